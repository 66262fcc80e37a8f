"""Opening, editing, repairing and collapsing one Wormhole."""

import os
import shutil
import subprocess
import time

import pytest

from finalizer_tools.testing import eventually
from support.shelves import events
from support.wormhole import ready_condition, unique


def test_a_name_resolves_and_everything_goes_with_the_object(user, cluster, server, zone):
    there = user.consenting()
    wormhole = user.open(pool=user.pool(server), exits=[there])
    address, fqdn = wormhole["status"]["address"], wormhole["status"]["fqdn"]
    assert zone.lookup(fqdn, "A") == [address]
    assert user.service()["spec"]["externalIPs"] == [address]
    coordinates = cluster.get("ConfigMap", "shop", user.namespace)["data"]
    assert coordinates == {"address": address, "fqdn": fqdn}
    target = user.service(there)["spec"]["externalName"]
    assert target == f"shop.{user.namespace}.svc.cluster.local"
    assert [each["metadata"]["name"] for each in user.leases()] == [f"address-{address}"]

    user.delete(wormhole)
    assert user.remains(wormhole, zone) == []
    assert user.service() is None


def test_names_that_differ_by_case_or_a_dot_are_one_name(user, cluster, server, zone):
    host = unique()
    original = user.open(pool=user.pool(server, zone="Sandbox.Test."), hostname=host.upper())
    assert original["status"]["fqdn"] == f"{host}.sandbox.test"
    duplicate = user.create("duplicate", pool=user.pool(server), hostname=f"{host}.")
    assert not cluster.wait_reason(duplicate, "Conflict")["status"].get("holds")
    user.delete(duplicate)
    assert zone.lookup(host, "A") == [original["status"]["address"]]
    user.delete(original)
    assert user.remains(original, zone) == []


def test_a_name_that_changed_hands_is_left_alone(user, cluster, dns):
    wormhole = user.open()
    fqdn = wormhole["status"]["fqdn"]
    dns.remove(f"_owner.{fqdn}")
    cluster.wait_reason(user.nudge(wormhole), "Conflict")
    user.delete(wormhole)
    eventually(lambda: [each.type for each in user.remains(wormhole, dns)] == ["A"])
    dns.remove(fqdn)


def test_editing_ports_and_selector_leaves_nothing_of_the_old(user, cluster):
    ports = [{"port": 80, "targetPort": "http"}, {"port": 53, "protocol": "UDP", "name": "dns"}]
    wormhole = user.open(ports=ports, selector={"app": "shop", "example.com/tier": "web"})
    assert [each["name"] for each in user.service()["spec"]["ports"]] == ["tcp-80", "dns"]
    user.edit(wormhole, ports=[{"port": 80}], selector={"app": "till", "example.com/tier": None})
    assert cluster.wait_ready(wormhole)["status"]["address"] == wormhole["status"]["address"]
    spec = user.service()["spec"]
    assert spec["selector"] == {"app": "till"}
    assert spec["ports"] == [{"name": "tcp-80", "port": 80, "protocol": "TCP", "targetPort": 80}]


def test_whatever_is_removed_by_hand_comes_back_at_the_same_address(user, cluster, dns):
    there = user.consenting()
    wormhole = user.open(exits=[there])
    address, fqdn = wormhole["status"]["address"], wormhole["status"]["fqdn"]
    configmap = cluster.get("ConfigMap", "shop", user.namespace)
    parts = [user.service(), user.service(there), configmap, *user.leases()]
    dns.remove(fqdn)
    for each in parts:
        cluster.delete(each)
    user.nudge(wormhole)
    eventually(lambda: all(map(cluster.read, parts)) and dns.lookup(fqdn, "A") == [address])
    assert len(user.leases()) == 1


def test_a_pass_over_a_healthy_wormhole_writes_nothing(user, cluster, dns):
    attach = {"mode": "LoadBalancer", "annotation": "example.com/address", "waitForAddress": False}
    there = user.consenting()
    wormhole = user.open(pool=user.pool(attach=attach), exits=[there])
    service = user.service()
    assert service["spec"]["type"] == "LoadBalancer"
    assert "externalIPs" not in service["spec"]
    assert (
        service["metadata"]["annotations"]["example.com/address"] == wormhole["status"]["address"]
    )

    def state():
        configmap = cluster.get("ConfigMap", "shop", user.namespace)
        return user.service(), configmap, user.remains(wormhole, dns)

    before = state()
    after = cluster.wait_ready(user.nudge(wormhole))
    assert state() == before
    assert after["status"]["holds"] == wormhole["status"]["holds"]


def test_an_address_outlasts_the_longest_ttl_it_was_published_with(user, cluster, sandbox, dns):
    pool = user.pool(ttl=4)
    wormhole = user.open(pool=pool)
    cluster.wait_ready(user.edit(pool, ttl=1))
    cluster.wait_ready(user.nudge(wormhole))
    asked = time.monotonic()
    cluster.delete(wormhole)
    eventually(lambda: not dns.lookup(wormhole["status"]["fqdn"], "A"))
    eventually(lambda: not user.leases())
    assert time.monotonic() - asked >= 4


def test_the_address_is_kept_while_a_load_balancer_still_has_the_service(user, cluster):
    wormhole = user.open()
    service = cluster.patch(user.service(), {"metadata": {"finalizers": ["example.com/balancer"]}})
    cluster.delete(wormhole)
    cleanup = cluster.wait_reason(wormhole, "StillTerminating")["status"]["cleanup"]
    assert "example.com/balancer" in cleanup["message"]
    assert len(user.leases()) == 1
    cluster.patch(service, {"metadata": {"finalizers": None}})
    cluster.wait_gone(wormhole)
    assert user.leases() == []


@pytest.mark.parametrize("propagation", ["Foreground", "Orphan"])
def test_no_service_keeps_the_address_however_the_deletion_cascades(user, dns, propagation):
    wormhole = user.open(pool=user.pool())
    user.delete(wormhole, propagation=propagation)
    assert user.service() is None
    assert user.remains(wormhole, dns) == []


def test_a_foreign_service_of_the_same_name_is_untouched(user, cluster, dns):
    meta = {"name": "shop", "namespace": user.namespace}
    body = {"metadata": meta, "spec": {"clusterIP": "None"}}
    foreign = cluster.create({"apiVersion": "v1", "kind": "Service"} | body)
    wormhole = cluster.wait_reason(user.create(pool=user.pool()), "Conflict")
    user.delete(wormhole)
    assert user.service() == foreign
    assert user.remains(wormhole, dns) == []


def test_a_service_that_the_api_server_refuses_is_reported(user, cluster):
    wormhole = user.open()
    user.edit(wormhole, ports=[{"port": 80}, {"port": 81, "name": "tcp-80"}])
    refused = cluster.wait_reason(wormhole, "ObjectRefused")
    assert "tcp-80" in ready_condition(refused)["message"]
    assert refused["status"]["holds"] == wormhole["status"]["holds"]  # The name, then the Lease.


@pytest.mark.skipif(not shutil.which("nsupdate"), reason="nsupdate is not installed")
def test_the_commands_in_holds_remove_everything(user, sandbox, cluster, dns):
    wormhole = user.open(exits=[user.consenting()], deletionPolicy="Retain")
    user.delete(wormhole)
    holds = wormhole["status"]["holds"]
    assert [each["kind"] for each in holds] == ["DNSRecord", "AddressLease", "Exit"]
    for each in holds:
        subprocess.run(["sh", "-c", each["command"]], env=os.environ | sandbox.env, check=True)
    assert user.remains(wormhole, dns) == []
    user.reap(wormhole)


@pytest.mark.slow
def test_what_never_made_anything_in_a_mistyped_zone_can_be_deleted(user, cluster, sandbox):
    spec, secret = sandbox.backend("dns")
    pool = cluster.add_backend("WormholePool", spec | {"zone": f"typo.{spec['zone']}"}, secret)
    user.made.append(pool)
    new = cluster.wait_reason(user.create("new", pool=pool), "WrongZone")
    user.delete(new)
    assert "create them again" in str(new["status"]["conditions"])

    # The first release let such an object in, so its status does not say that no step has run.
    sandbox.kill("wormhole-operator")
    admitted = user.create("admitted", pool=pool)
    cluster.patch(admitted, {"metadata": {"finalizers": ["wormhole.example.com/collapse"]}})
    cluster.delete(admitted)
    sandbox.start("wormhole-operator")
    cluster.wait_gone(admitted)
    eventually(lambda: not user.leftover(admitted))


@pytest.mark.slow
def test_a_repair_is_an_event_that_names_what_it_removed(user, cluster, dns):
    wormhole = user.open()
    dns.add(wormhole["status"]["fqdn"], "A", "192.0.2.1")
    eventually(lambda: events(cluster, wormhole) == ["Repaired"])
    assert dns.lookup(wormhole["status"]["fqdn"], "A") == [wormhole["status"]["address"]]
    assert "(removed: 192.0.2.1)" in cluster.list("Event", user.namespace)[0]["message"]
