"""Every test runs on our server and on BIND, so each expectation is also BIND's answer."""

import base64
import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import patch

import dns.flags
import dns.message
import dns.query
import dns.tsig
import dns.update
import dns.xfr
import pytest

HOST = "127.0.0.1"


@pytest.fixture(params=["dns", "bind"])
def server(request, sandbox):
    zone = request.getfixturevalue(request.param)
    spec, secret = sandbox.backend(request.param)
    key = dns.tsig.Key(secret["name"], secret["secret"], secret["algorithm"])
    label = f"t{secrets.token_hex(4)}"

    def own_records():
        return [record for record in zone.records() if label in record.name]

    yield SimpleNamespace(
        name=request.param,
        zone=zone,
        key=key,
        port=spec["port"],
        label=label,
        fqdn=f"{label}.{zone.zone}.",
        records=own_records,
        update=lambda: dns.update.UpdateMessage(zone.zone, keyring=key),
        send=lambda message: dns.query.tcp(message, HOST, port=spec["port"], timeout=30),
    )
    cleanup = dns.update.UpdateMessage(zone.zone, keyring=key)
    for record in own_records():
        cleanup.delete(f"{record.name}.")
    dns.query.tcp(cleanup, HOST, port=spec["port"], timeout=30)


def exchange(server, wire):
    """The reply with its signature unchecked, so that an error in it can be read."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.settimeout(30)
        udp.sendto(wire, (HOST, server.port))
        return dns.message.from_wire(udp.recv(65535), keyring=False)


@pytest.mark.parametrize(
    ("prerequisite", "prefix", "arguments", "rcode"),
    [
        ("present", "", (), "NOERROR"),
        ("present", "no.", (), "NXDOMAIN"),
        ("present", "b.", (), "NXDOMAIN"),
        ("present", "", ("TXT",), "NOERROR"),
        ("present", "", ("A",), "NXRRSET"),
        ("present", "", ("TXT", "one", "two"), "NOERROR"),
        ("present", "", ("TXT", "one"), "NXRRSET"),
        ("present", "", ("TXT", "ONE", "two"), "NXRRSET"),
        ("present", "", ("TXT", "one", "two", "three"), "NXRRSET"),
        ("present", "no.", ("TXT", "one"), "NXRRSET"),
        ("absent", "", (), "YXDOMAIN"),
        ("absent", "b.", (), "NOERROR"),
        ("absent", "", ("TXT",), "YXRRSET"),
        ("absent", "", ("A",), "NOERROR"),
    ],
)
def test_an_update_applies_only_if_its_prerequisite_holds(
    server, prerequisite, prefix, arguments, rcode
):
    server.zone.add(server.fqdn, "TXT", "one")
    server.zone.add(server.fqdn, "TXT", "two")
    server.zone.add(f"a.b.{server.fqdn}", "TXT", "deep")
    update = server.update()
    getattr(update, prerequisite)(prefix + server.fqdn.upper(), *arguments)
    update.add(f"new.{server.fqdn}", 2, "A", "192.0.2.1")

    assert server.send(update).rcode().name == rcode
    assert server.zone.lookup(f"new.{server.fqdn}") == (["192.0.2.1"] if rcode == "NOERROR" else [])


def test_an_update_that_leaves_the_zone_changes_nothing(server):
    update = server.update()
    update.add(server.fqdn, 2, "A", "192.0.2.1")
    update.add("elsewhere.invalid.", 2, "A", "192.0.2.1")
    assert server.send(update).rcode().name == "NOTZONE"
    assert server.records() == []


def test_only_one_of_many_claims_to_a_name_wins(server):
    def claim(number):
        update = server.update()
        update.absent(server.fqdn)
        update.add(server.fqdn, 2, "TXT", str(number))
        return server.send(update).rcode().name

    with ThreadPoolExecutor(16) as pool:
        rcodes = list(pool.map(claim, range(16)))
    assert sorted(rcodes) == ["NOERROR"] + ["YXDOMAIN"] * 15
    assert server.zone.lookup(server.fqdn, "TXT") == [f'"{rcodes.index("NOERROR")}"']


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        ((), []),
        (("A",), ['"text"']),
        (("A", "192.0.2.1"), ["192.0.2.2", '"text"']),
        (("A", "192.0.2.9"), ["192.0.2.1", "192.0.2.2", '"text"']),
    ],
)
def test_a_delete_removes_what_it_names(server, arguments, left):
    for type, value in [("A", "192.0.2.1"), ("A", "192.0.2.2"), ("TXT", "text")]:
        server.zone.add(server.fqdn, type, value)
    update = server.update()
    update.delete(server.fqdn, *arguments)
    assert server.send(update).rcode().name == "NOERROR"
    assert [record.value for record in server.records()] == left


def test_the_zone_keeps_its_soa_and_last_ns(server):
    update = server.update()
    update.delete("@", "SOA")
    update.delete("@", "NS")
    assert server.send(update).rcode().name == "NOERROR"
    assert server.zone.lookup("@", "SOA")
    assert server.zone.lookup("@", "NS") == ["ns.invalid."]


@pytest.mark.parametrize("order", [1, -1])
def test_a_cname_beside_other_data_is_dropped_without_an_error(server, order):
    first, second = [("CNAME", "elsewhere.invalid."), ("A", "192.0.2.1")][::order]
    server.zone.add(server.fqdn, *first)
    server.zone.add(server.fqdn, *second)
    assert [(record.type, record.value) for record in server.records()] == [first]


@pytest.mark.parametrize(
    ("prefix", "type", "rcode", "authoritative", "answers"),
    [
        ("host", "A", "NOERROR", True, ["192.0.2.1"]),
        ("HOST", "A", "NOERROR", True, ["192.0.2.1"]),
        ("host", "AAAA", "NOERROR", True, []),
        ("missing", "A", "NXDOMAIN", True, []),
        ("wild", "A", "NOERROR", True, []),
        ("any.thing.wild", "A", "NOERROR", True, ["192.0.2.2"]),
        ("alias", "A", "NOERROR", True, ["CNAME", "192.0.2.1"]),
        ("alias", "CNAME", "NOERROR", True, ["CNAME"]),
        ("host.child", "A", "NOERROR", False, []),
    ],
)
def test_queries(server, prefix, type, rcode, authoritative, answers):
    server.zone.add(f"host.{server.fqdn}", "A", "192.0.2.1")
    server.zone.add(f"*.wild.{server.fqdn}", "A", "192.0.2.2")
    server.zone.add(f"alias.{server.fqdn}", "CNAME", f"host.{server.fqdn}")
    server.zone.add(f"child.{server.fqdn}", "NS", "ns.invalid.")

    reply = exchange(server, dns.message.make_query(f"{prefix}.{server.fqdn}", type).to_wire())

    assert reply.rcode().name == rcode
    assert bool(reply.flags & dns.flags.AA) == authoritative
    assert [getattr(rrset[0], "address", "CNAME") for rrset in reply.answer] == answers


def test_a_long_answer_is_truncated_over_udp(server):
    for letter in "abc":
        server.zone.add(server.fqdn, "TXT", letter * 250)
    reply = exchange(server, dns.message.make_query(server.fqdn, "TXT").to_wire())
    assert reply.flags & dns.flags.TC
    assert len(server.zone.lookup(server.fqdn, "TXT")) == 3


def test_other_zones_are_not_served(server):
    update = dns.update.UpdateMessage("other.test", keyring=server.key)
    update.add("a", 2, "A", "192.0.2.1")
    assert server.send(update).rcode().name == "NOTAUTH"
    assert server.send(dns.message.make_query("a.other.test", "A")).rcode().name == "REFUSED"


def test_an_unsigned_update_is_refused(server):
    update = dns.update.UpdateMessage(server.zone.zone)
    update.add(server.fqdn, 2, "A", "192.0.2.1")
    assert server.send(update).rcode().name == "REFUSED"
    assert server.records() == []


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ({"name": "stranger"}, 17),
        ({"algorithm": "hmac-sha512"}, 17),
        ({"secret": base64.b64encode(b"wrong" * 6).decode()}, 16),
        ({"skew": 3600}, 18),
    ],
    ids=["BADKEY-name", "BADKEY-algorithm", "BADSIG", "BADTIME"],
)
def test_a_bad_signature_gets_its_tsig_error(server, wrong, error):
    key = dns.tsig.Key(
        *(wrong.get(field, getattr(server.key, field)) for field in ("name", "secret", "algorithm"))
    )
    update = dns.update.UpdateMessage(server.zone.zone, keyring=key)
    update.add(server.fqdn, 2, "A", "192.0.2.1")
    with patch("time.time", return_value=time.time() + wrong.get("skew", 0)):
        wire = update.to_wire()

    reply = exchange(server, wire)

    assert (reply.rcode().name, reply.tsig_error) == ("NOTAUTH", error)
    assert bool(reply.mac) == ("skew" in wrong)
    assert server.records() == []


def test_the_operators_key_may_not_transfer_the_zone(server):
    with pytest.raises(dns.xfr.TransferError, match="REFUSED"):
        list(dns.query.xfr(HOST, server.zone.zone, port=server.port, keyring=server.key))


def test_a_zone_larger_than_one_message_is_transferred(server):
    for batch in range(4):
        update = server.update()
        for number in range(100):
            update.add(f"{batch}-{number}.{server.fqdn}", 2, "TXT", "x" * 200)
        assert server.send(update).rcode().name == "NOERROR"
    assert len(server.records()) == 400


def test_a_damaged_message_gets_formerr(server):
    wire = dns.message.make_query(server.fqdn, "A").to_wire()
    assert exchange(server, wire[:-6]).rcode().name == "FORMERR"


def test_records_survive_a_kill(server, sandbox):
    server.zone.add(server.fqdn, "A", "192.0.2.1")
    server.zone.add(server.fqdn, "TXT", "gone")
    server.zone.remove(server.fqdn, "TXT")
    sandbox.kill(server.name)
    with pytest.raises(ConnectionRefusedError):
        server.zone.lookup(server.fqdn)
    sandbox.start(server.name)
    assert [record.value for record in server.records()] == ["192.0.2.1"]
