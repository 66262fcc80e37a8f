"""Leasing: crowds, full pools, huge pools, overlapping pools and crashes."""

import json
import re
from ipaddress import ip_network

import pytest

from finalizer_tools.testing import ClusterError, eventually
from support.wormhole import GROUP, fresh_range, uid_of


def hosts(cidr):
    return [str(each) for each in ip_network(cidr).hosts()]


def requests(cluster, verb, resource):
    metrics = cluster.kubectl("get", "--raw", "/metrics").stdout
    line = rf'^apiserver_request_total{{.*resource="{resource}".*verb="{verb}".*}} (\d+)$'
    return sum(map(int, re.findall(line, metrics, re.MULTILINE)))


def refuses_leases(cluster):
    """Admission reads quotas from a cache, so a new one takes a moment to apply."""
    path = f"/apis/coordination.k8s.io/v1/namespaces/{cluster.namespace}/leases?dryRun=All"
    try:
        cluster.request("POST", path, {"metadata": {"name": "trial"}})
    except ClusterError as error:
        return error.status == 403
    return False


def plant(cluster, lease, address, **terms):
    """A copy of a Lease at another address."""
    meta = lease["metadata"]
    text = json.loads(meta["annotations"][f"{GROUP}/terms"]) | {"address": address} | terms
    annotations = meta["annotations"] | {f"{GROUP}/terms": json.dumps(text)}
    names = {"name": f"address-{address}", "namespace": meta["namespace"]}
    return cluster.create(
        lease | {"metadata": names | {"labels": meta["labels"], "annotations": annotations}}
    )


@pytest.mark.slow
def test_200_at_once_fill_overlapping_pools_to_the_last_address(user, cluster, dns, no_resync):
    base = fresh_range().removesuffix("0/24")
    ranges = [f"{base}0/25", f"{base}128/26", f"{base}192/29", f"{base}200/29"]
    addresses = [address for each in ranges for address in hosts(each)]
    assert len(addresses) == 200
    pools = [user.pool(ranges=ranges), user.pool(ranges=ranges[::-1])]
    counted = [("LIST", "leases"), ("LIST", "services"), ("POST", "leases")]
    before = [requests(cluster, *each) for each in counted]

    made = [user.create(f"w{number}", pool=pools[number % 2]) for number in range(200)]
    ready = [cluster.wait_ready(each) for each in made]
    given = {each["status"]["address"]: each for each in ready}
    assert sorted(given) == sorted(addresses)
    holders = {each["metadata"]["name"]: uid_of(each) for each in user.leases()}
    assert holders == {f"address-{at}": each["metadata"]["uid"] for at, each in given.items()}
    published = {(each.name, each.value) for each in dns.records()}
    assert {(each["status"]["fqdn"], at) for at, each in given.items()} <= published

    for each in made:
        cluster.delete(each)
    for each in made:
        cluster.wait_gone(each)
    assert user.leases() == []
    assert not [each for each in dns.records() if each.value in addresses]
    lease_lists, service_lists, creations = (
        requests(cluster, *each) - earlier for each, earlier in zip(counted, before, strict=True)
    )
    assert lease_lists + service_lists < 30
    assert creations < 250


def test_an_exhausted_pool_waits_and_is_served_when_an_address_frees(user, cluster, dns):
    pool = user.pool(ranges=[fresh_range(32)])
    first = user.open("first", pool=pool)
    second = cluster.wait_reason(user.create("second", pool=pool), "PoolExhausted")
    assert "Stalled" not in [each["type"] for each in second["status"]["conditions"]]
    assert user.service(name="second") is None
    cluster.delete(first)
    assert cluster.wait_ready(second)["status"]["address"] == first["status"]["address"]
    assert user.service(name="first") is None
    assert dns.lookup(first["status"]["fqdn"], "A") == []


def test_an_address_that_someone_else_leased_is_passed_over(user, cluster, sandbox):
    cidr = fresh_range(30)
    pool = user.pool(ranges=[cidr])
    meta = {"name": f"address-{hosts(cidr)[0]}", "namespace": sandbox.namespace}
    foreign = cluster.create(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": meta}
    )
    wormhole = user.open(pool=pool)
    assert wormhole["status"]["address"] == hosts(cidr)[1]
    user.delete(wormhole)
    assert cluster.read(foreign) == foreign
    leader = cluster.get("Lease", "wormholes.wormhole.example.com", sandbox.namespace)
    assert leader["spec"]["holderIdentity"]
    cluster.delete(foreign)


def test_a_quota_on_leases_is_reported_and_costs_no_address(user, cluster, sandbox):
    pool, limit = user.pool(ranges=[fresh_range(32)]), {"count/leases.coordination.k8s.io": "0"}
    body = {
        "metadata": {"name": "no-leases", "namespace": sandbox.namespace},
        "spec": {"hard": limit},
    }
    quota = cluster.create({"apiVersion": "v1", "kind": "ResourceQuota"} | body)
    try:
        cluster.patch(quota, {"status": {"hard": limit, "used": limit}}, "status")
        eventually(lambda: refuses_leases(cluster))
        wormhole = cluster.wait_reason(user.create(pool=pool), "LeaseRefused")
    finally:
        cluster.delete(quota)
    cluster.wait_ready(user.nudge(wormhole))


def test_an_ipv6_slash_64_works(user, server, zone):
    cidr = f"2001:db8:77:{len(server)}::/64"
    wormhole = user.open(pool=user.pool(server, ranges=[cidr.upper()]))
    address = wormhole["status"]["address"]
    assert address == cidr.replace("/64", "1")
    assert zone.lookup(wormhole["status"]["fqdn"], "AAAA") == [address]
    assert user.service()["spec"]["externalIPs"] == [address]


def test_a_wormhole_keeps_its_address_when_the_range_is_removed(user, cluster):
    pool = user.pool()
    wormhole = user.open(pool=pool)
    cluster.wait_ready(user.edit(pool, ranges=[fresh_range()]))
    again = cluster.wait_ready(user.nudge(wormhole))
    assert again["status"]["address"] == wormhole["status"]["address"]


def test_a_restart_with_no_status_and_a_spare_lease_ends_with_one(user, cluster, sandbox, dns):
    wormhole = user.open(pool=user.pool())
    (lease,) = user.leases()
    sandbox.kill("wormhole-operator")
    cluster.patch(wormhole, [{"op": "replace", "path": "/status", "value": {}}], "status")
    plant(cluster, lease, "10.76.0.1")
    sandbox.start("wormhole-operator")
    assert cluster.wait_ready(wormhole)["status"]["address"] == wormhole["status"]["address"]
    assert user.leases() == [lease]


@pytest.mark.slow
def test_a_leader_that_leads_again_finds_what_the_other_leased(user, cluster, sandbox, dns):
    sandbox.stop("wormhole-operator")
    env = {"FINALIZERS_LEASE_DURATION": "3s", "FINALIZERS_SWEEP_INTERVAL": "1h"}
    first = sandbox.add_operator("wormhole_operator.main:controller", "wormhole-first", env)
    try:
        pool = user.pool()
        user.open("early", pool=pool)
        (early_lease,) = user.leases()
        sandbox.pause(first)
        sandbox.start("wormhole-operator")
        late = user.open("late", pool=pool, exits=[user.consenting()])
        sandbox.stop("wormhole-operator")
        cluster.delete(user.edit(late, exits=None))
        sandbox.resume(first)
        cluster.wait_gone(late)
        assert user.remains(late, dns) == [early_lease]
    finally:
        sandbox.remove(first)
        sandbox.start("wormhole-operator")


def test_a_lease_from_a_later_release_is_neither_doubled_nor_forgotten(user, cluster):
    wormhole = user.open(pool=user.pool())
    (lease,) = user.leases()
    cluster.patch(lease, {"metadata": {"annotations": {f"{GROUP}/terms": '{"version": 2}'}}})
    cluster.delete(wormhole)
    cluster.wait_reason(wormhole, "LeaseUnreadable")
    cluster.patch(lease, {"metadata": {"annotations": lease["metadata"]["annotations"]}})
    cluster.wait_gone(wormhole)
    assert user.leases() == []


@pytest.mark.slow
def test_addresses_outlive_their_leases_and_their_names_are_listed(
    user, cluster, sandbox, server, zone
):
    pool, there = user.pool(server, ranges=[fresh_range(29)]), user.consenting()
    retained, old = (
        user.open(name, pool=pool, exits=[there], deletionPolicy="Retain") for name in ("a", "b")
    )
    live, leaving = user.open("live", pool=pool), user.open("leaving", pool=pool)
    user.delete(retained)
    user.delete(old)
    sandbox.kill("wormhole-operator")
    user.as_first_released(old, zone)
    sandbox.start("wormhole-operator")
    eventually(lambda: any(old["spec"]["hostname"] in each.value for each in zone.records()))

    # The operator's namespace is lost, with its Leases and its records.
    sandbox.kill("wormhole-operator")
    for each in user.leases():
        cluster.delete(each)
    user.forget(retained)
    user.forget(old)
    cluster.patch(live, [{"op": "replace", "path": "/status", "value": {}}], "status")
    # With a long TTL it drains until the test says otherwise.
    zone.remove(leaving["status"]["fqdn"], "A")
    zone.add(leaving["status"]["fqdn"], "A", leaving["status"]["address"], ttl=3600)
    cluster.delete(leaving)
    newcomer = user.create("first-in-line", pool=pool)
    sandbox.start("wormhole-operator")

    cluster.wait_reason(leaving, "Draining")
    (lease,) = (each for each in user.leases() if uid_of(each) == leaving["metadata"]["uid"])
    terms = json.loads(lease["metadata"]["annotations"][f"{GROUP}/terms"]) | {"ttl": 1}
    cluster.patch(lease, {"metadata": {"annotations": {f"{GROUP}/terms": json.dumps(terms)}}})
    named = {each["status"]["address"] for each in (retained, old, live)}
    assert cluster.wait_ready(newcomer)["status"]["address"] not in named
    assert cluster.wait_ready(live)["status"]["address"] == live["status"]["address"]
    for each in (retained, old):
        record = eventually(lambda each=each: user.leftover(each))
        assert [hold["kind"] for hold in record["holds"]] == ["DNSRecord", "Exit"]
        user.reap(each)
        assert not [it for it in zone.records() if each["spec"]["hostname"] in it.name + it.value]
    assert cluster.list("Service", there) == []


@pytest.mark.slow
def test_a_bad_lease_or_mark_is_reported_and_stops_nothing_else(user, cluster, sandbox, dns):
    pool = user.pool()
    doubled, orphan = user.open("doubled", pool=pool), user.open("orphan", pool=pool)
    healthy = user.open(pool=pool)
    lease = next(each for each in user.leases() if uid_of(each) == healthy["metadata"]["uid"])
    annotations = lease["metadata"]["annotations"]
    earlier = json.dumps(json.loads(annotations[f"{GROUP}/owner"]) | {"uid": "an-earlier-object"})
    annotations[f"{GROUP}/owner"] = earlier
    sandbox.kill("wormhole-operator")
    bad = [
        plant(cluster, lease, "10.76.1.1", withdrawnAt="2026-01-02T03:04:05"),
        plant(cluster, lease, "10.76.1.2", hostname="two..dots"),
        plant(cluster, lease, "not-an-address"),
    ]
    second_mark = (
        f"_owner.{doubled['spec']['hostname']}",
        "TXT",
        json.dumps(earlier[:200]) + " " + json.dumps(earlier[200:]),
    )
    dns.add(*second_mark)
    cluster.delete(cluster.patch(orphan, {"metadata": {"finalizers": None}}))
    sandbox.start("wormhole-operator")
    try:
        eventually(lambda: user.leftover(orphan))
        eventually(lambda: "address-10.76.1.1" in json.dumps(cluster.read(pool)["status"]))
        user.delete(cluster.wait_ready(user.nudge(healthy)))
    finally:
        dns.remove(*second_mark)
        for each in bad:
            cluster.delete(each)
    user.reap(orphan)


def test_an_adopter_keeps_the_published_address_and_frees_a_late_spare(user, cluster):
    pool = user.pool()
    earlier = user.open(pool=pool, deletionPolicy="Retain")
    user.delete(earlier)
    (lease,) = user.leases()
    spare = plant(cluster, lease, "10.76.2.1")
    user.delete(user.open("other", pool=pool))  # Its TTL outlasts the operator's last listing.
    heir = user.open(pool=pool, hostname=earlier["spec"]["hostname"], adopt=True)
    assert heir["status"]["address"] == earlier["status"]["address"]
    assert cluster.read(spare) is None
