"""Retaining, adopting, deferring and sweeping, when the owned Service is long gone."""

import pytest

from finalizer_tools.testing import eventually
from support.records import run_out, wait_record
from support.wormhole import ready_condition, uid_of


def retained(user, propagation=None, **spec):
    wormhole = user.open(deletionPolicy="Retain", **spec)
    user.delete(wormhole, propagation=propagation)
    if not propagation:
        eventually(lambda: not user.cluster.get("ConfigMap", "shop", user.namespace))
        eventually(lambda: not user.service())
    return wormhole


def adopter(user, earlier, **spec):
    return user.create(hostname=earlier["spec"]["hostname"], adopt=True, **spec)


def test_adopting_keeps_the_address_and_closes_exits_no_longer_named(user, cluster, server, zone):
    pool, kept, dropped = user.pool(server), user.consenting(), user.consenting()
    earlier = retained(user, pool=pool, exits=[kept, dropped])
    address = earlier["status"]["address"]
    assert zone.lookup(earlier["status"]["fqdn"], "A") == [address]
    exit_uid = user.service(kept)["metadata"]["uid"]

    heir = cluster.wait_ready(adopter(user, earlier, pool=pool, exits=[kept]))
    assert user.service()["spec"]["externalIPs"] == [address]
    assert [uid_of(each) for each in user.leases()] == [heir["metadata"]["uid"]]
    assert (user.service(kept)["metadata"]["uid"], user.service(dropped)) == (exit_uid, None)
    user.delete(heir)
    assert user.remains(heir, zone) == []


def test_a_successor_that_does_not_adopt_takes_nothing_and_destroys_nothing(user, cluster, dns):
    earlier = retained(user, exits=[user.consenting()])
    before = user.remains(earlier, dns)
    user.delete(cluster.wait_reason(user.create(hostname=earlier["spec"]["hostname"]), "Conflict"))
    other = cluster.wait_reason(user.create(adopt=True), "Conflict")
    assert earlier["spec"]["hostname"] in ready_condition(other)["message"]
    user.delete(other)
    assert user.remains(earlier, dns) == before
    user.reap(earlier)
    assert user.remains(earlier, dns) == []


@pytest.mark.parametrize("then", ["adopt", "reap"])
def test_deleting_halfway_through_an_adoption_destroys_nothing(user, cluster, dns, then):
    there, pool = user.consenting(), user.pool()
    earlier = retained(user, pool=pool, exits=[there])
    meta = {"name": "shop", "namespace": user.namespace}
    obstacle = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})
    heir = cluster.wait_reason(adopter(user, earlier, pool=pool), "Conflict")
    assert [uid_of(each) for each in user.leases()] == [heir["metadata"]["uid"]]
    (mark,) = dns.lookup(f"_owner.{heir['spec']['hostname']}", "TXT")
    assert earlier["metadata"]["uid"] in mark.replace('" "', "")
    before = user.remains(earlier, dns)
    user.delete(heir)
    assert user.remains(earlier, dns) == before
    assert user.service(there)
    assert cluster.read(obstacle)

    cluster.delete(obstacle)
    if then == "adopt":
        user.delete(cluster.wait_ready(adopter(user, earlier, pool=pool)))
        eventually(lambda: not user.leftover(earlier) and not user.leftover(heir))
    else:
        user.reap(heir)
        user.reap(earlier)
    assert user.remains(earlier, dns) == []


def test_an_adoption_that_was_cut_short_finishes_without_being_asked_again(user, cluster, dns):
    there = user.consenting()
    earlier = retained(user, exits=[there])
    meta = {"name": "shop", "namespace": user.namespace}
    obstacle = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})
    heir = cluster.wait_reason(adopter(user, earlier, exits=[there]), "Conflict")
    user.edit(heir, adopt=False)
    cluster.delete(obstacle)
    uid = cluster.wait_ready(heir)["metadata"]["uid"]
    assert uid_of(user.service(there)) == uid
    assert uid in dns.lookup(f"_owner.{heir['spec']['hostname']}", "TXT")[0].replace('" "', "")


def test_a_name_whose_lease_was_lost_is_adopted_at_its_address(user, cluster):
    pool = user.pool()
    filler = user.open("filler", pool=pool)
    earlier = retained(user, pool=pool)
    user.delete(filler)
    cluster.delete(*user.leases())
    heir = cluster.wait_ready(adopter(user, earlier, pool=pool))
    assert heir["status"]["address"] == earlier["status"]["address"]


def test_an_orphaned_service_is_adopted_without_a_break(user, cluster):
    earlier = retained(user, propagation="Orphan")
    service = user.service()
    heir = cluster.wait_ready(adopter(user, earlier))
    meta = user.service()["metadata"]
    assert meta["uid"] == service["metadata"]["uid"]
    assert [each["uid"] for each in meta["ownerReferences"]] == [heir["metadata"]["uid"]]


def test_a_deferred_cleanup_spares_a_new_service_of_the_same_name(user, cluster, sandbox, dns):
    wormhole = user.open(exits=[user.consenting()], cleanupTimeout="1s")
    sandbox.kill("dns")
    user.delete(wormhole)
    eventually(lambda: not user.service())
    assert len(user.leases()) == 1
    body = {
        "metadata": {"name": "shop", "namespace": user.namespace},
        "spec": {"clusterIP": "None"},
    }
    newcomer = cluster.create({"apiVersion": "v1", "kind": "Service"} | body)
    sandbox.start("dns")
    eventually(lambda: not user.leftover(wormhole))
    assert user.remains(wormhole, dns) == []
    assert user.service() == newcomer


def test_an_orphan_is_found_and_reaped_with_no_zone_transfer(user, cluster, sandbox, bind):
    wormhole = user.open(pool=user.pool("bind"), exits=[user.consenting()])
    sandbox.kill("wormhole-operator")
    cluster.delete(cluster.patch(wormhole, {"metadata": {"finalizers": None}}))
    sandbox.start("wormhole-operator")
    record = eventually(lambda: user.leftover(wormhole))
    assert (record["state"], record["holds"]) == ("Orphaned", wormhole["status"]["holds"])
    user.reap(wormhole)
    assert user.remains(wormhole, bind) == []


def test_an_orphaned_service_that_another_has_taken_is_not_adopted(user, cluster):
    earlier = retained(user, propagation="Orphan")
    meta = {"name": "new-owner", "namespace": user.namespace}
    owner = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "new-owner"}
    reference["uid"] = owner["metadata"]["uid"]
    taken = cluster.patch(user.service(), {"metadata": {"ownerReferences": [reference]}})
    heir = cluster.wait_reason(adopter(user, earlier), "Conflict")
    assert user.service() == taken
    cluster.delete(taken)
    cluster.wait_ready(user.nudge(heir))


def test_a_window_withdraws_the_name_and_keeps_it_and_its_address_for_an_undo(user, cluster, bind):
    pool = user.pool("bind")
    earlier = user.open(pool=pool, recoveryWindow="1h")
    host, address = earlier["spec"]["hostname"], earlier["status"]["address"]
    user.delete(earlier)
    wait_record(cluster, earlier, suspended=True)

    assert bind.lookup(host, "A") == []
    cluster.wait_reason(user.create("rival", pool=pool, hostname=host), "Conflict")
    assert user.open("other", pool=pool)["status"]["address"] != address

    cluster.wait_ready(adopter(user, earlier, pool=pool))
    assert bind.lookup(host, "A") == [address]


@pytest.mark.parametrize("version", [1, 2])
def test_nothing_of_a_suspended_name_outlasts_its_window(user, cluster, dns, version):
    earlier = user.open(recoveryWindow="1h", exits=[user.consenting()])
    if version == 1:
        user.as_first_released(earlier, dns)
    user.delete(earlier)
    wait_record(cluster, earlier, suspended=True)

    run_out(cluster, earlier)

    eventually(lambda: not user.leftover(earlier))
    assert user.remains(earlier, dns) == []


@pytest.mark.not_copied
def test_adopting_only_an_exit_leaves_the_old_name_to_its_window(user, cluster, dns):
    there = user.consenting()
    earlier = user.open(recoveryWindow="1h", exits=[there])
    user.delete(earlier)
    eventually(lambda: not (user.service() or cluster.get("ConfigMap", "shop", user.namespace)))
    renamed = cluster.wait_reason(user.create(exits=[there]), "Conflict")

    renamed = cluster.wait_ready(user.edit(renamed, adopt=True))

    assert {each["kind"] for each in user.leftover(earlier)["holds"]} == {
        "DNSRecord",
        "AddressLease",
    }
    run_out(cluster, earlier)
    eventually(lambda: not user.leftover(earlier))
    assert dns.lookup(f"_owner.{earlier['spec']['hostname']}", "TXT") == []
    assert [uid_of(each) for each in user.leases()] == [renamed["metadata"]["uid"]]
    assert uid_of(user.service(there)) == renamed["metadata"]["uid"] and user.service()
