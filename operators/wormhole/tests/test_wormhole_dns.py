"""The DNS client, directly against the sandbox's server and BIND."""

import asyncio
import base64
import os
import shutil
import subprocess
import time
import types
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import dns.message
import dns.renderer
import dns.zone
import pytest

import wormhole_operator.backend.dns_client
from finalizers import Blocked, Owner, Unreachable
from support.wormhole import unique
from support.wormhole_relays import lossy_dns
from wormhole_operator.backend.dns_index import IndexEntry, index_name, read_index, text_record

OURS = Owner(
    cluster="c" * 63,
    kind="Wormhole.wormhole.example.com",
    namespace="n" * 63,
    namespace_uid="1" * 36,
    name="w" * 63,
    uid="2" * 36,
)
THEIRS = Owner(cluster="c", kind="k", namespace="n", namespace_uid="3", name="w", uid="4")
THEIR_TEXT = '"{}"'.format(str(THEIRS).replace('"', '\\"'))
ADDRESS = "192.0.2.1"
SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(wormhole_operator.backend.dns_client, "SERVED_WITHIN", 0.05)


@pytest.fixture
def name(zone):
    name = f"{unique()}.{zone.zone}"
    yield name
    for each in at(zone, name):
        zone.remove(*each)


@pytest.fixture
def published(run, client, name):
    run(publish(client, name, ADDRESS, OURS))
    return run(client.read(name))


def at(zone, name):
    """The name's records, its mark and its entry in the index."""
    host = name.partition(".")[0]
    return [each for each in zone.records() if host in each.name + each.value]


async def publish(client, name, address, owner):
    return await client.point(name, await client.claim(name, address, owner), address, owner)


@pytest.mark.parametrize(("address", "kind"), [(ADDRESS, "A"), ("2001:db8::1", "AAAA")])
def test_a_name_is_published_and_withdrawn(run, client, zone, name, address, kind):
    assert run(client.read(name)) is None
    run(publish(client, name, address, OURS))
    assert zone.lookup(name, kind) == [address]
    entry = run(client.read(name))
    assert entry.mark == OURS
    run(client.withdraw(name, entry))
    assert at(zone, name) == []


def test_a_name_that_is_right_is_not_written_again(run, watched, name, published):
    client, changes = watched
    run(client.point(name, published, ADDRESS, OURS))
    assert changes == []


def test_stray_addresses_and_a_wrong_ttl_are_repaired(run, client, zone, name, published):
    zone.add(name, "A", "192.0.2.99", ttl=300)
    run(client.point(name, run(client.read(name)), ADDRESS, OURS))
    assert zone.lookup(name, "A") == [ADDRESS]
    assert run(client.read(name)).ttl == client.pool.ttl


@pytest.mark.parametrize("version", [1, 2])
def test_an_address_of_the_other_family_outlives_all_that_we_do(run, client, zone, name, version):
    zone.add(f"_owner.{name}", "TXT", (SAMPLES / f"mark-v{version}.txt").read_text().strip())
    zone.add(name, "A", "192.0.2.99")
    zone.add(name, "AAAA", "2001:db8::99")
    assert "AAAA" not in client.hold(name, run(client.read(name))).command

    run(client.unpoint(name, run(client.read(name))))
    assert zone.lookup(name, "A") == []
    run(client.point(name, run(client.read(name)), ADDRESS, OURS))
    assert zone.lookup(name, "A") == [ADDRESS]
    run(client.withdraw(name, run(client.read(name))))

    assert [each.value for each in at(zone, name)] == ["2001:db8::99"]


def test_a_name_that_moves_to_the_other_family_loses_its_old_address(
    run, client, zone, name, published
):
    run(client.point(name, published, "2001:db8::1", OURS))
    assert (zone.lookup(name, "A"), zone.lookup(name, "AAAA")) == ([], ["2001:db8::1"])


def test_nothing_is_deleted_if_the_mark_changes_after_the_read(
    client, zone, name, published, refusal
):
    zone.remove(f"_owner.{name}")
    zone.add(f"_owner.{name}", "TXT", THEIR_TEXT)
    before = at(zone, name)
    assert refusal(client.withdraw(name, published)).reason == "RecordChanged"
    assert refusal(client.unpoint(name, published)).reason == "RecordChanged"
    assert refusal(client.point(name, published, "192.0.2.2", OURS)).reason == "RecordChanged"
    assert at(zone, name) == before


@pytest.mark.parametrize(
    ("prefix", "kind", "value"),
    [
        ("", "A", "192.0.2.50"),
        ("", "CNAME", "elsewhere.invalid."),
        ("", "MX", "10 mail.invalid."),
        ("", "NS", "ns.invalid."),
        ("_owner.", "TXT", '"heritage=another-tool"'),
    ],
)
def test_a_name_in_any_other_use_is_not_free(run, client, zone, name, refusal, prefix, kind, value):
    zone.add(prefix + name, kind, value)
    before = at(zone, name)
    assert run(client.read(name)).mark is None
    assert refusal(publish(client, name, ADDRESS, OURS)).reason == "RecordChanged"
    assert at(zone, name) == before


def test_other_peoples_records_beside_ours_survive(run, client, zone, name, published):
    zone.add(f"_owner.{name}", "TXT", '"a note"')
    zone.add(name, "MX", "10 mail.invalid.")
    run(client.withdraw(name, run(client.read(name))))
    assert [each.value for each in at(zone, name)] == ['"a note"', "10 mail.invalid."]


def test_two_marks_on_one_name_are_reported(client, zone, name, published, refusal):
    zone.add(f"_owner.{name}", "TXT", THEIR_TEXT)
    assert refusal(client.read(name)).reason == "AmbiguousMark"


def test_a_wildcard_does_not_make_a_name_look_taken(run, client, zone, name):
    zone.add("*", "A", "192.0.2.200")
    zone.add("*", "TXT", '"v=spf1 -all"')
    try:
        assert run(client.read(name)) is None
        run(publish(client, name, ADDRESS, OURS))
        run(client.withdraw(name, run(client.read(name))))
    finally:
        zone.remove("*")
    assert at(zone, name) == []


def test_an_update_that_is_accepted_but_not_applied_is_noticed(
    run, client, server, zone, name, published, refusal, impatient
):
    zone.remove(name)
    zone.add(name, "CNAME", "elsewhere.invalid.")
    entry = run(client.read(name))
    blocked = refusal(client.point(name, entry, ADDRESS, OURS))
    assert blocked.reason == ("Refused" if server == "powerdns" else "UpdateIgnored")
    assert "CNAME" in blocked.advice
    assert zone.lookup(name, "CNAME") == ["elsewhere.invalid."]


def test_a_record_hidden_by_a_delegation_is_not_taken_for_gone(
    client, zone, name, published, refusal, impatient
):
    zone.add(name, "NS", "ns.invalid.")
    assert refusal(client.read(name)).reason == "MarkHidden"


@pytest.mark.parametrize(
    ("key", "error"),
    [
        ({"secret": base64.b64encode(b"not the right secret").decode()}, "BADSIG"),
        ({"name": "nobody"}, "BADKEY"),
        ({"algorithm": "hmac-sha512"}, "BADKEY"),
    ],
)
def test_a_wrong_key_is_named_and_its_secret_is_not(sandbox, connect, server, refusal, key, error):
    blocked = refusal(connect(server, key).read("shop.sandbox.test"))
    assert blocked.reason == "KeyRejected"
    assert "NOTAUTH" in blocked.message
    assert error in blocked.message or server == "powerdns"  # It sends no TSIG error.
    assert (sandbox.backend(server)[1] | key)["secret"] not in blocked.message + blocked.advice


def test_a_skewed_clock_is_named(client, server, refusal, monkeypatch):
    skewed = types.SimpleNamespace(time=lambda: time.time() - 3600)
    monkeypatch.setattr(dns.message, "time", skewed)
    monkeypatch.setattr(dns.renderer, "time", skewed)
    blocked = refusal(client.check())
    assert "NOTAUTH" in blocked.message
    if server == "powerdns":  # It answers just as it does to a wrong key.
        assert blocked.reason == "KeyRejected" and "clocks" in blocked.advice
    else:
        assert blocked.reason == "ClockSkew" and "BADTIME" in blocked.message


@pytest.mark.parametrize(
    ("wrong", "reason", "rcode"),
    [("other.test", "Refused", "REFUSED"), ("sub.sandbox.test", "WrongZone", "NOTAUTH")],
)
def test_a_wrong_zone_is_never_taken_for_an_empty_one(
    connect, server, refusal, wrong, reason, rcode
):
    client = connect(server, zone=wrong)
    assert refusal(client.check()).reason == reason
    blocked = refusal(client.read(client.fqdn("shop")))
    assert (blocked.reason, rcode in blocked.message) == (reason, True)


def test_a_key_and_a_zone_work_as_people_type_them(sandbox, run, connect, server):
    secret = sandbox.backend(server)[1]
    key = {
        "name": f"{secret['name'].upper()}.",
        "algorithm": "HMAC-SHA256.",
        "secret": f' "{secret["secret"][:8]} {secret["secret"][8:]}"',
    }
    client = connect(server, key, zone="Sandbox.TEST.")
    run(client.check())
    assert client.fqdn("Shop.") == "shop.sandbox.test"


@pytest.mark.parametrize("field", ["name", "algorithm", "secret"])
def test_a_malformed_key_names_the_field_but_not_its_value(connect, field):
    with pytest.raises(Blocked, match=f'"{field}"') as caught:
        connect("dns", {field: "hunter2..!"})
    assert caught.value.reason == "InvalidKey"
    assert "hunter2" not in caught.value.message


def test_an_outage_is_unreachable_and_a_restart_goes_unnoticed(
    sandbox, run, connect, client, server, name, published, refusal, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(wormhole_operator.backend.dns_client, "TIMEOUT", 0.2)
        sandbox.pause(server)
        assert "timed out" in refusal(connect(server).read(name)).message
    sandbox.resume(server)
    sandbox.kill(server)
    assert isinstance(refusal(connect(server).read(name)), Unreachable)
    sandbox.start(server)
    assert run(client.read(name)) == published


def test_an_unsigned_answer_is_not_believed(connect, refusal):
    async def answer_no_such_name(reader, writer):
        wire = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
        request = dns.message.from_wire(wire, keyring=False)
        request.tsig = None
        writer.write(dns.message.make_response(request).to_wire(prepend_length=True))
        writer.close()

    async def read():
        async with await asyncio.start_server(answer_no_such_name, "127.0.0.1", 0) as listener:
            port = listener.sockets[0].getsockname()[1]
            await connect("dns", port=port).read("shop.sandbox.test")

    assert refusal(read()).reason == "BadAnswer"


@pytest.mark.skipif(not shutil.which("nsupdate"), reason="nsupdate is not installed")
def test_the_command_by_hand_removes_only_what_is_ours(
    sandbox, server, client, zone, name, published
):
    def paste(entry):
        key = "{algorithm}:{name}:{secret}".format(**sandbox.backend(server)[1])
        command = client.hold(name, entry).command
        assert key.rpartition(":")[2] not in command
        return subprocess.run(["sh", "-c", command], env=os.environ | {"DNS_TSIG": key}).returncode

    assert paste(replace(published, texts=(text_record(str(THEIRS)),))) != 0
    assert zone.lookup(name, "A") == [ADDRESS]
    assert paste(published) == 0
    assert at(zone, name) == []


def test_binds_refusals_are_named_and_the_least_grant_is_enough(run, connect, strict_bind, refusal):
    static, broken, granted = (
        connect("bind", port=strict_bind, zone=f"{each}.test")
        for each in ("static", "broken", "granted")
    )
    assert refusal(publish(static, "a.static.test", ADDRESS, OURS)).reason == "Refused"
    assert refusal(broken.read("a.broken.test")).reason == "ServerFailure"
    assert refusal(static.check()).reason == "Refused"  # It answers queries, and takes no update.
    run(granted.check())
    run(granted.probe())
    run(publish(granted, "a.granted.test", ADDRESS, OURS))
    assert run(read_index(granted.client)) == {(ADDRESS, "a")}
    run(granted.withdraw("a.granted.test", run(granted.read("a.granted.test"))))
    assert run(granted.read("a.granted.test")) is None


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_mark_is_read_indexed_and_withdrawn(run, client, zone, name, version):
    zone.add(f"_owner.{name}", "TXT", (SAMPLES / f"mark-v{version}.txt").read_text().strip())
    zone.add(name, "A", ADDRESS)
    entry = run(client.read(name))
    assert entry.mark.uid == "7d0c1f0e-52b6-4a0f-9d53-0c6f5a3b8e21"
    assert bool(entry.claim) == (version == 2)
    run(client.reindex(name, entry, set()))
    assert run(client.is_pointed_at(ADDRESS, besides=""))
    run(client.withdraw(name, entry))
    assert at(zone, name) == []


def test_a_stored_index_entry_is_read():
    stored = dns.zone.from_file(str(SAMPLES / "index-v1.zone"), "example.com", check_origin=False)
    ((where, _, record),) = stored.iterate_rdatas()
    assert IndexEntry.parse(record) == ("2001:db8::1", "shop")
    assert f"{where}.example.com" == index_name("example.com", "2001:db8::1")


@pytest.mark.slow
def test_ten_thousand_names_fit_in_binds_index(run, connect, strict_bind):
    client = connect("bind", port=strict_bind, zone="granted.test")
    addresses = [str(ip_address("10.0.0.0") + number) for number in range(10_000)]
    entries = [IndexEntry(address, "h" * 63) for address in addresses]
    for start in range(0, len(entries), 400):
        update = client.client.new_update()
        for each in entries[start : start + 400]:
            update.add(f"{index_name(client.name, each.address)}.", 1, each.record)
        assert run(client.client.send(update))
    assert run(read_index(client.client)) == set(entries)


def test_no_late_update_points_a_name_or_touches_a_successor(
    sandbox, run, connect, server, zone, name
):
    """Each update is lost and then retried. The lost ones arrive together, again and again."""

    def retried(call):
        with pytest.raises(Unreachable) as caught:
            run(call())
        assert caught.value.may_land
        return run(call())

    def changes_nothing():
        before = at(zone, name)
        relay.deliver()
        return at(zone, name) == before

    direct, heir = connect(server), OURS.model_copy(update={"uid": "5" * 36})
    with lossy_dns(sandbox, server) as relay:
        client = connect(server, port=relay.port)
        run(client.check())  # This leaves an idle connection, on which a read would be resent.
        entry = retried(lambda: client.claim(name, ADDRESS, OURS))
        entry = retried(lambda: client.point(name, entry, ADDRESS, OURS))
        entry = retried(lambda: client.point(name, entry, "192.0.2.2", OURS))
        entry = retried(lambda: client.point(name, entry, "192.0.2.2", heir))
        retried(lambda: client.reindex(name, entry, set()))
        assert changes_nothing()
        retried(lambda: client.withdraw(name, entry))
        retried(lambda: client.reindex(name, None, {ADDRESS}))
        assert len(relay.lost) == 7

        assert relay.deliver(lambda: zone.lookup(name, "A")) == []
        assert not run(direct.is_pointed_at(ADDRESS, besides=""))
        assert (ADDRESS, name.partition(".")[0]) in run(read_index(direct.client))
        run(direct.withdraw(name, run(direct.read(name))))
        assert at(zone, name) == []

        for successor in (THEIRS, heir, OURS):
            entry = run(publish(direct, name, ADDRESS, successor))
            assert changes_nothing()
            run(direct.withdraw(name, entry))


def test_an_update_is_not_sent_on_a_connection_that_the_server_has_closed(
    sandbox, run, client, server, zone, name
):
    run(client.check())  # This leaves an idle connection.
    sandbox.stop(server)
    sandbox.start(server)
    run(asyncio.sleep(0))  # An operator's event loop runs all the time, and so sees the close.

    run(client.claim(name, ADDRESS, OURS))

    assert at(zone, name) != []
