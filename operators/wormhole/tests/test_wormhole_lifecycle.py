"""Opening, editing, repairing and collapsing one Wormhole."""

import os
import shutil
import subprocess
import time

import pytest
from wormhole_world import ready_condition, unique

from finalizer_tools.testing import eventually


def test_a_name_resolves_and_everything_goes_with_the_object(world, cluster, server, zone):
    there = world.consenting()
    wormhole = world.open(pool=world.pool(server), exits=[there])
    address, fqdn = wormhole["status"]["address"], wormhole["status"]["fqdn"]
    assert zone.lookup(fqdn, "A") == [address]
    assert world.service()["spec"]["externalIPs"] == [address]
    coordinates = cluster.get("ConfigMap", "shop", world.namespace)["data"]
    assert coordinates == {"address": address, "fqdn": fqdn}
    target = world.service(there)["spec"]["externalName"]
    assert target == f"shop.{world.namespace}.svc.cluster.local"
    assert [each["metadata"]["name"] for each in world.leases()] == [f"address-{address}"]

    world.delete(wormhole)
    assert world.remains(wormhole, zone) == []
    assert world.service() is None


def test_names_that_differ_by_case_or_a_dot_are_one_name(world, cluster, server, zone):
    host = unique()
    original = world.open(pool=world.pool(server, zone="Sandbox.Test."), hostname=host.upper())
    assert original["status"]["fqdn"] == f"{host}.sandbox.test"
    duplicate = world.create("duplicate", pool=world.pool(server), hostname=f"{host}.")
    assert not cluster.wait_reason(duplicate, "Conflict")["status"].get("holds")
    world.delete(duplicate)
    assert zone.lookup(host, "A") == [original["status"]["address"]]
    world.delete(original)
    assert world.remains(original, zone) == []


def test_a_name_that_changed_hands_is_left_alone(world, cluster, dns):
    wormhole = world.open()
    fqdn = wormhole["status"]["fqdn"]
    dns.remove(f"_owner.{fqdn}")
    cluster.wait_reason(world.nudge(wormhole), "Conflict")
    world.delete(wormhole)
    assert [each.type for each in world.remains(wormhole, dns)] == ["A"]
    dns.remove(fqdn)


def test_editing_ports_and_selector_leaves_nothing_of_the_old(world, cluster):
    ports = [{"port": 80, "targetPort": "http"}, {"port": 53, "protocol": "UDP", "name": "dns"}]
    wormhole = world.open(ports=ports, selector={"app": "shop", "example.com/tier": "web"})
    assert [each["name"] for each in world.service()["spec"]["ports"]] == ["tcp-80", "dns"]
    world.edit(wormhole, ports=[{"port": 80}], selector={"app": "till", "example.com/tier": None})
    assert cluster.wait_ready(wormhole)["status"]["address"] == wormhole["status"]["address"]
    spec = world.service()["spec"]
    assert spec["selector"] == {"app": "till"}
    assert spec["ports"] == [{"name": "tcp-80", "port": 80, "protocol": "TCP", "targetPort": 80}]


def test_whatever_is_removed_by_hand_comes_back_at_the_same_address(world, cluster, dns):
    there = world.consenting()
    wormhole = world.open(exits=[there])
    address, fqdn = wormhole["status"]["address"], wormhole["status"]["fqdn"]
    configmap = cluster.get("ConfigMap", "shop", world.namespace)
    parts = [world.service(), world.service(there), configmap, *world.leases()]
    dns.remove(fqdn)
    for each in parts:
        cluster.delete(each)
    world.nudge(wormhole)
    eventually(lambda: all(map(cluster.read, parts)) and dns.lookup(fqdn, "A") == [address])
    assert len(world.leases()) == 1


def test_a_pass_over_a_healthy_wormhole_writes_nothing(world, cluster, dns):
    attach = {"mode": "LoadBalancer", "annotation": "example.com/address"}
    there = world.consenting()
    wormhole = world.open(pool=world.pool(attach=attach), exits=[there])
    service = world.service()
    assert service["spec"]["type"] == "LoadBalancer"
    assert "externalIPs" not in service["spec"]
    assert (
        service["metadata"]["annotations"]["example.com/address"] == wormhole["status"]["address"]
    )

    def state():
        configmap = cluster.get("ConfigMap", "shop", world.namespace)
        return world.service(), configmap, world.remains(wormhole, dns)

    before = state()
    after = cluster.wait_ready(world.nudge(wormhole))
    assert state() == before
    assert after["status"]["holds"] == wormhole["status"]["holds"]


def test_an_address_outlasts_the_longest_ttl_it_was_published_with(world, cluster, sandbox, dns):
    pool = world.pool(ttl=4)
    wormhole = world.open(pool=pool)
    cluster.wait_ready(world.edit(pool, ttl=1))
    cluster.wait_ready(world.nudge(wormhole))
    asked = time.monotonic()
    cluster.delete(wormhole)
    eventually(lambda: not dns.lookup(wormhole["status"]["fqdn"], "A"))
    eventually(lambda: not world.leases())
    assert time.monotonic() - asked >= 4


def test_the_address_is_kept_while_a_load_balancer_still_has_the_service(world, cluster):
    wormhole = world.open()
    service = cluster.patch(world.service(), {"metadata": {"finalizers": ["example.com/balancer"]}})
    cluster.delete(wormhole)
    cleanup = cluster.wait_reason(wormhole, "StillTerminating")["status"]["cleanup"]
    assert "example.com/balancer" in cleanup["message"]
    assert len(world.leases()) == 1
    cluster.patch(service, {"metadata": {"finalizers": None}})
    cluster.wait_gone(wormhole)
    assert world.leases() == []


@pytest.mark.parametrize("propagation", ["Foreground", "Orphan"])
def test_no_service_keeps_the_address_however_the_deletion_cascades(world, dns, propagation):
    wormhole = world.open(pool=world.pool())
    world.delete(wormhole, propagation=propagation)
    assert world.service() is None
    assert world.remains(wormhole, dns) == []


def test_a_foreign_service_of_the_same_name_is_untouched(world, cluster, dns):
    meta = {"name": "shop", "namespace": world.namespace}
    body = {"metadata": meta, "spec": {"clusterIP": "None"}}
    foreign = cluster.create({"apiVersion": "v1", "kind": "Service"} | body)
    wormhole = cluster.wait_reason(world.create(pool=world.pool()), "Conflict")
    world.delete(wormhole)
    assert world.service() == foreign
    assert world.remains(wormhole, dns) == []


def test_a_service_that_the_api_server_refuses_is_reported(world, cluster):
    wormhole = world.create(ports=[{"port": 80}, {"port": 81, "name": "tcp-80"}])
    assert "tcp-80" in ready_condition(cluster.wait_reason(wormhole, "ObjectRefused"))["message"]


@pytest.mark.skipif(not shutil.which("nsupdate"), reason="nsupdate is not installed")
def test_the_commands_in_holds_remove_everything(world, sandbox, cluster, dns):
    wormhole = world.open(exits=[world.consenting()], deletionPolicy="Retain")
    world.delete(wormhole)
    holds = wormhole["status"]["holds"]
    assert [each["kind"] for each in holds] == ["DNSRecord", "AddressLease", "Exit"]
    for each in holds:
        subprocess.run(["sh", "-c", each["command"]], env=os.environ | sandbox.env, check=True)
    assert world.remains(wormhole, dns) == []
    world.reap(wormhole)
