"""Importing a DNS name that was made by hand."""

import pytest

from finalizers import Owner
from support.doctor import finalizers, target
from support.shelves import events
from support.wormhole import ready_condition, unique

pytestmark = pytest.mark.slow


def approve(cluster, wormhole):
    cluster.wait_reason(wormhole, "Conflict")
    done = finalizers(cluster.kubeconfig, "import", *target(wormhole), "--yes")
    assert done.status == 0 and "another address" in done.err, done.err


@pytest.mark.parametrize("in_pool", [True, False])
def test_a_name_keeps_its_address_if_that_is_in_the_pool(user, cluster, server, zone, in_pool):
    pool, host = user.pool(server), unique()
    old = pool["spec"]["ranges"][0].replace("0/24", "9") if in_pool else "192.0.2.1"
    zone.add(host, "A", old)
    zone.add(host, "AAAA", "2001:db8::1")
    zone.add(host, "TXT", '"v=spf1 -all"')

    approve(cluster, wormhole := user.create(pool=pool, hostname=host))

    address = cluster.wait_ready(wormhole)["status"]["address"]
    assert (address == old) == in_pool
    assert (zone.lookup(host, "A"), zone.lookup(host, "AAAA")) == ([address], [])
    assert events(cluster, wormhole) == ["Conflict", "Imported"]
    user.delete(wormhole)
    assert [each.value for each in user.remains(wormhole, zone)] == ['"v=spf1 -all"']


@pytest.mark.parametrize(
    "records",
    [
        [("{}", "CNAME", "elsewhere.example.")],
        [("{}", "A", "192.0.2.1"), ("{}", "NS", "ns.example.")],
        [("{}", "A", "192.0.2.1"), ("_owner.{}", "TXT", '"a mark of a later release"')],
    ],
    ids=["alias", "delegation", "unreadable mark"],
)
def test_what_is_more_than_an_address_is_refused(user, cluster, server, zone, records):
    host = unique()
    for name, kind, value in records:
        zone.add(name.format(host), kind, value)
    wormhole = user.create(pool=user.pool(server), hostname=host)
    before = user.remains(wormhole, zone)

    approve(cluster, wormhole)

    cluster.wait(wormhole, lambda now: "cannot be imported" in ready_condition(now)["message"])
    user.delete(wormhole)
    assert user.remains(wormhole, zone) == before


def test_a_name_that_was_repointed_after_it_was_read_is_not_taken(client, zone, run, refusal):
    name = f"{unique()}.{zone.zone}"
    zone.add(name, "A", "192.0.2.1")
    seen = run(client.read_for_import(name))
    zone.add(name, "A", "192.0.2.2")
    owner = Owner(cluster="c", kind="k", namespace="n", namespace_uid="3", name="w", uid="4")

    assert refusal(client.point(name, seen, "192.0.2.3", owner)).reason == "RecordChanged"
    assert sorted(zone.lookup(name, "A")) == ["192.0.2.1", "192.0.2.2"]
