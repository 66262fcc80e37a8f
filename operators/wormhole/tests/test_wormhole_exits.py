"""Exits: consent, other people's Services, and edits."""

import pytest
from wormhole_world import CONSENT, ready_condition, unique

from finalizer_tools.testing import eventually


def consent(cluster, namespace, text):
    cluster.patch(
        cluster.get("Namespace", namespace), {"metadata": {"annotations": {CONSENT: text}}}
    )


def test_an_exit_follows_consent_with_no_resync(world, cluster, no_resync):
    there = unique("later")
    wormhole = cluster.wait_reason(world.create(exits=[there]), "ExitNamespaceMissing")
    cluster.ensure_namespace(there)
    assert CONSENT in str(cluster.wait_reason(wormhole, "ExitNotAccepted")["status"]["conditions"])
    assert world.service(there) is None

    consent(cluster, there, f"someone-else, {world.namespace.upper()}\n")
    assert cluster.wait_ready(wormhole)["status"]["exits"] == [there]
    assert world.service(there)

    consent(cluster, there, "someone-else")
    status = cluster.wait_reason(wormhole, "ExitNotAccepted")["status"]
    assert world.service(there) is None
    assert not status.get("exits")
    assert "Exit" not in [each["kind"] for each in status["holds"]]


def test_withdrawn_consent_closes_the_exit_while_dns_is_down(world, cluster, sandbox):
    there = world.consenting("*")
    wormhole = world.open(exits=[there])
    sandbox.kill("dns")
    cluster.wait_reason(world.nudge(wormhole), "BackendUnreachable")
    consent(cluster, there, None)
    eventually(lambda: world.service(there) is None)


def test_a_taken_name_is_untouched_and_holds_up_no_other_exit(world, cluster):
    taken, free = sorted([world.consenting(), world.consenting()])
    body = {"metadata": {"name": "shop", "namespace": taken}, "spec": {"clusterIP": "None"}}
    foreign = cluster.create({"apiVersion": "v1", "kind": "Service"} | body)
    wormhole = cluster.wait_reason(world.create(exits=[taken, free]), "Conflict")
    assert f"{taken}/shop" in ready_condition(wormhole)["message"]
    assert wormhole["status"]["exits"] == [free]
    world.delete(wormhole)
    assert (world.service(taken), world.service(free)) == (foreign, None)


def test_an_exit_belongs_to_the_first_of_two_wormholes_of_one_name(world, cluster):
    there = world.consenting("*")
    world.open(exits=[there])
    first = world.service(there)
    second = world.create(namespace=cluster.new_namespace(), exits=[there])
    world.delete(cluster.wait_reason(second, "Conflict"))
    assert world.service(there) == first


def test_editing_exits_converges(world, cluster):
    old, kept, new = (world.consenting() for _ in range(3))
    wormhole = world.open(exits=[old, kept])
    untouched = world.service(kept)
    status = cluster.wait_ready(world.edit(wormhole, exits=[new, kept, world.namespace]))["status"]
    assert (world.service(old), world.service(kept)) == (None, untouched)
    assert world.service()["spec"]["type"] == "ClusterIP"
    assert status["exits"] == sorted([new, kept])
    held = [each["name"] for each in status["holds"] if each["kind"] == "Exit"]
    assert sorted(held) == sorted([f"{new}/shop", f"{kept}/shop"])
    cluster.wait_ready(world.edit(wormhole, exits=None))
    assert (world.service(new), world.service(kept)) == (None, None)


def test_an_exit_that_was_pointed_elsewhere_is_repaired(world, cluster):
    there = world.consenting()
    wormhole = world.open(exits=[there])
    right = world.service(there)
    cluster.patch(right, {"spec": {"externalName": "elsewhere.invalid"}})
    cluster.wait_ready(world.nudge(wormhole))
    assert world.service(there)["spec"] == right["spec"]


@pytest.mark.slow
def test_an_exit_that_will_not_go_blocks_the_deletion_and_says_why(world, cluster):
    there = world.consenting()
    wormhole = world.open(pool=world.pool(), exits=[there])
    held = cluster.patch(world.service(there), {"metadata": {"finalizers": ["example.com/mesh"]}})
    cluster.delete(wormhole)
    cleanup = cluster.wait(wormhole, lambda now: now["status"]["cleanup"]["advice"])["status"][
        "cleanup"
    ]
    assert cleanup["reason"] == "StillTerminating"
    assert f"{there}/shop is held by example.com/mesh" in cleanup["message"]
    cluster.patch(held, {"metadata": {"finalizers": None}})
    cluster.wait_gone(wormhole)


def test_cleanup_finds_what_neither_spec_nor_status_names(world, cluster, sandbox, dns):
    wormhole = world.open(exits=[world.consenting()])
    sandbox.kill("wormhole-operator")
    world.edit(wormhole, exits=None)
    cluster.patch(wormhole, [{"op": "replace", "path": "/status", "value": {}}], "status")
    cluster.delete(wormhole)
    sandbox.start("wormhole-operator")
    cluster.wait_gone(wormhole)
    assert world.remains(wormhole, dns) == []
