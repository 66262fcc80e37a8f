"""Retaining, adopting, deferring and sweeping, when the owned Service is long gone."""

from wormhole_world import ready_condition, uid_of

from finalizer_tools.testing import eventually


def retained(world, propagation=None, **spec):
    wormhole = world.open(deletionPolicy="Retain", **spec)
    world.delete(wormhole, propagation=propagation)
    if not propagation:
        eventually(lambda: not world.cluster.get("ConfigMap", "shop", world.namespace))
        eventually(lambda: not world.service())
    return wormhole


def adopter(world, earlier, **spec):
    return world.create(hostname=earlier["spec"]["hostname"], adopt=True, **spec)


def test_adopting_keeps_the_address_and_closes_exits_no_longer_named(world, cluster, server, zone):
    pool, kept, dropped = world.pool(server), world.consenting(), world.consenting()
    earlier = retained(world, pool=pool, exits=[kept, dropped])
    address = earlier["status"]["address"]
    assert zone.lookup(earlier["status"]["fqdn"], "A") == [address]
    exit_uid = world.service(kept)["metadata"]["uid"]

    heir = cluster.wait_ready(adopter(world, earlier, pool=pool, exits=[kept]))
    assert world.service()["spec"]["externalIPs"] == [address]
    assert [uid_of(each) for each in world.leases()] == [heir["metadata"]["uid"]]
    assert (world.service(kept)["metadata"]["uid"], world.service(dropped)) == (exit_uid, None)
    world.delete(heir)
    assert world.remains(heir, zone) == []


def test_a_successor_that_does_not_adopt_takes_nothing_and_destroys_nothing(world, cluster, dns):
    earlier = retained(world, exits=[world.consenting()])
    before = world.remains(earlier, dns)
    world.delete(
        cluster.wait_reason(world.create(hostname=earlier["spec"]["hostname"]), "Conflict")
    )
    other = cluster.wait_reason(world.create(adopt=True), "Conflict")
    assert earlier["spec"]["hostname"] in ready_condition(other)["message"]
    world.delete(other)
    assert world.remains(earlier, dns) == before
    world.reap(earlier)
    assert world.remains(earlier, dns) == []


def test_deleting_halfway_through_an_adoption_leaves_nothing(world, cluster, dns):
    there = world.consenting()
    earlier = retained(world, exits=[there])
    meta = {"name": "shop", "namespace": world.namespace}
    obstacle = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})
    heir = cluster.wait_reason(adopter(world, earlier, exits=[there]), "Conflict")
    assert [uid_of(each) for each in world.leases()] == [heir["metadata"]["uid"]]
    (mark,) = dns.lookup(f"_owner.{heir['spec']['hostname']}", "TXT")
    assert earlier["metadata"]["uid"] in mark.replace('" "', "")
    world.delete(heir)
    assert world.remains(earlier, dns) == []
    assert cluster.read(obstacle)
    eventually(lambda: not world.leftover(earlier))


def test_an_adoption_that_was_cut_short_finishes_without_being_asked_again(world, cluster, dns):
    there = world.consenting()
    earlier = retained(world, exits=[there])
    meta = {"name": "shop", "namespace": world.namespace}
    obstacle = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})
    heir = cluster.wait_reason(adopter(world, earlier, exits=[there]), "Conflict")
    world.edit(heir, adopt=False)
    cluster.delete(obstacle)
    uid = cluster.wait_ready(heir)["metadata"]["uid"]
    assert uid_of(world.service(there)) == uid
    assert uid in dns.lookup(f"_owner.{heir['spec']['hostname']}", "TXT")[0].replace('" "', "")


def test_a_name_whose_lease_was_lost_is_adopted_at_its_address(world, cluster):
    pool = world.pool()
    filler = world.open("filler", pool=pool)
    earlier = retained(world, pool=pool)
    world.delete(filler)
    cluster.delete(*world.leases())
    heir = cluster.wait_ready(adopter(world, earlier, pool=pool))
    assert heir["status"]["address"] == earlier["status"]["address"]


def test_an_orphaned_service_is_adopted_without_a_break(world, cluster):
    earlier = retained(world, propagation="Orphan")
    service = world.service()
    heir = cluster.wait_ready(adopter(world, earlier))
    meta = world.service()["metadata"]
    assert meta["uid"] == service["metadata"]["uid"]
    assert [each["uid"] for each in meta["ownerReferences"]] == [heir["metadata"]["uid"]]


def test_a_deferred_cleanup_spares_a_new_service_of_the_same_name(world, cluster, sandbox, dns):
    wormhole = world.open(exits=[world.consenting()], cleanupTimeout="1s")
    sandbox.kill("dns")
    world.delete(wormhole)
    eventually(lambda: not world.service())
    assert len(world.leases()) == 1
    body = {
        "metadata": {"name": "shop", "namespace": world.namespace},
        "spec": {"clusterIP": "None"},
    }
    newcomer = cluster.create({"apiVersion": "v1", "kind": "Service"} | body)
    sandbox.start("dns")
    eventually(lambda: not world.leftover(wormhole))
    assert world.remains(wormhole, dns) == []
    assert world.service() == newcomer


def test_an_orphan_is_found_and_reaped_with_no_zone_transfer(world, cluster, sandbox, bind):
    wormhole = world.open(pool=world.pool("bind"), exits=[world.consenting()])
    sandbox.kill("wormhole-operator")
    cluster.delete(cluster.patch(wormhole, {"metadata": {"finalizers": None}}))
    sandbox.start("wormhole-operator")
    record = eventually(lambda: world.leftover(wormhole))
    assert (record["state"], record["holds"]) == ("Orphaned", wormhole["status"]["holds"])
    world.reap(wormhole)
    assert world.remains(wormhole, bind) == []
