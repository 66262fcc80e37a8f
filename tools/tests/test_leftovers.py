"""`finalizers leftovers`, on the records alone."""

from functools import partial

import pytest
import yaml

from finalizer_tools.testing import eventually
from finalizers.leftovers.record import KEY, LABEL, Held
from support.doctor_copy import HOLD

pytest_plugins = ["support.doctor_fixtures"]


def listed(scratch, *flags):
    return scratch.run("leftovers", "-n", scratch.namespace, "-o", "json", *flags).json


def uids(listing):
    return [each["owner"]["uid"] for each in listing["items"]]


def skipped(listing):
    return {each["object"]["uid"]: each["reason"] for each in listing["skipped"]}


def test_it_lists_records_as_a_table_json_and_yaml(scratch, queues):
    cleanup = {"step": "drop", "reason": "Busy", "message": "in use", "since": "2020-01-01T00:00Z"}
    first = queues.record(scratch, "Deferred", "a", cleanup=cleanup)
    second = queues.record(scratch, "Orphaned", "b")

    [row] = [line for line in scratch.run("leftovers").out.splitlines() if first in line]
    assert row.split()[:4] == [first, "Deferred", scratch.namespace, "queue/a"]
    assert "topic orders" in row and "held at drop: in use" in row
    listing = listed(scratch)
    assert uids(listing) == [first, second]
    assert listing["items"][1]["holds"] == [HOLD.to_body()]
    assert (
        yaml.safe_load(scratch.run("leftovers", f"-n={scratch.namespace}", "-o=yaml").out)
        == listing
    )
    assert first not in scratch.run("leftovers", "-n", "kube-public").out


def test_an_unreadable_record_is_reported_and_can_only_be_forgotten(scratch, queues, cluster):
    good, bad = queues.record(scratch), queues.record(scratch, name="newer")
    broken = cluster.patch(queues.configmap(bad), {"data": {KEY: '{"version": 2}'}})

    listing = listed(scratch)
    assert uids(listing) == [good] and "can read" in skipped(listing)[broken["metadata"]["uid"]]
    run = scratch.run("leftovers")
    assert run.status == 0 and f"skipped ConfigMap {queues.home}/leftover-{bad}" in run.err
    assert scratch.run("leftovers", "reap", bad, "--yes").refused("can read")
    assert scratch.run("leftovers", "forget", bad, "--yes").status == 0
    assert queues.configmap(bad) is None


def test_a_look_alike_in_a_tenants_namespace_is_not_the_operators(scratch, queues):
    real = queues.record(scratch)
    forged = queues.record(scratch, place=scratch.namespace)
    queues.record(scratch, uid=real, place=scratch.namespace)

    listing = listed(scratch)
    assert uids(listing) == [real]
    assert (
        list(skipped(listing).values()).count(
            f"the operator of Queue.{queues.group} is in {queues.home}"
        )
        == 2
    )
    assert scratch.run("leftovers", "reap", forged, "--yes").refused(queues.home)
    assert scratch.run("leftovers", "reap", real, "--yes").status == 0
    assert queues.stored(real).state == "Deferred"


def test_two_leases_need_the_operators_namespace(scratch, queues):
    uid = queues.record(scratch)
    queues.lease(scratch, scratch.namespace)
    assert scratch.run("leftovers", "approve", uid).refused("--operator-namespace")
    assert uids(listed(scratch)) == []
    assert uids(listed(scratch, "--operator-namespace", queues.home)) == [uid]


def test_records_are_found_after_their_crd_has_gone(scratch, own_queues, cluster):
    uid = own_queues.record(scratch)
    cluster.delete(own_queues.crd)
    cluster.wait_gone(own_queues.crd)
    reap = "leftovers", "reap", "Queues/orders", "-n", scratch.namespace
    eventually(lambda: "Nothing happens until the CRD" in scratch.run(*reap).err)
    assert uids(listed(scratch)) == [uid]


def test_reap_shows_what_goes_asks_and_only_changes_the_state(scratch, queues):
    uid = queues.record(scratch, "Orphaned", backend="east")
    before = queues.stored(uid)
    declined = scratch.run("leftovers", "reap", uid, answer="n\n")
    assert declined.refused("not confirmed") and "topic orders" in declined.err
    assert queues.stored(uid) == before

    assert scratch.run("leftovers", "reap", uid, answer="y\n").status == 0
    after, changing = queues.stored(uid), {"state", "cause", "since"}
    assert after.state == queues.configmap(uid)["metadata"]["labels"][LABEL] == "Deferred"
    assert after.model_dump(exclude=changing) == before.model_dump(exclude=changing)
    assert scratch.run("leftovers", "reap", uid).status == 0, "a second time asks nothing"


def test_a_record_is_named_by_a_unique_prefix_or_by_kind_and_name(scratch, queues):
    first = queues.record(scratch, uid="abc0de-1111")
    second = queues.record(scratch, uid="abc0de-2222")
    other = queues.record(scratch, name="other")
    reap = "leftovers", "reap", "--yes", "-n", scratch.namespace

    assert scratch.run(*reap, "abc0de").refused("2 leftovers match", first, second)
    assert scratch.run(*reap, "queue/orders").refused("2 leftovers match")
    assert scratch.run(*reap, " ").refused("no leftover")
    assert scratch.run(*reap, "configmap/other").refused("no leftover")
    assert scratch.run(*reap[:3], "queue/other").refused("no leftover", "namespace default")
    assert (
        scratch.run(*reap, "ABC0DE-1").status == scratch.run(*reap, "QUEUES", "other").status == 0
    )
    states = [queues.stored(uid).state for uid in (first, second, other)]
    assert states == ["Deferred", "Retained", "Deferred"]


def test_reap_refuses_what_a_live_object_is_adopting(scratch, queues, cluster):
    heir = queues.queue(scratch, "orders", finalizers=[], adopt=True)
    uid = queues.record(scratch, adopted_by=heir["metadata"]["uid"])
    assert scratch.run("leftovers", "reap", uid, "--yes").refused("has begun to adopt")
    assert queues.stored(uid).state == "Retained"
    cluster.delete(heir)
    assert scratch.run("leftovers", "reap", uid, "--yes").status == 0


def test_reap_refuses_the_record_of_an_object_that_still_lives(scratch, queues):
    uid = queues.record(scratch, "Orphaned", uid=queues.queue(scratch, "orders")["metadata"]["uid"])
    assert scratch.run("leftovers", "reap", uid, "--yes").refused("still exists")
    assert queues.stored(uid).state == "Orphaned"


def amend(queues, uid, **fields):
    changed = queues.stored(uid).changed(**fields)
    queues.cluster.patch(queues.configmap(uid), changed.to_configmap(queues.home))


@pytest.mark.parametrize("change", [{"adopted_by": "someone"}, {"held": Held.WANTED}], ids=str)
def test_a_record_that_changes_during_the_question_is_left_alone(scratch, queues, change):
    for action in ("reap", "forget"):
        uid = queues.record(scratch)
        expected = queues.stored(uid).changed(**change)
        meanwhile = partial(amend, queues, uid, **change)

        run = scratch.run("leftovers", action, uid, answer="y\n", meanwhile=meanwhile)

        assert run.refused("changed meanwhile")
        assert queues.stored(uid) == expected


def test_the_operators_progress_notes_stop_neither_an_approval_nor_a_reap(
    scratch, queues, before_request
):
    uid = queues.record(scratch)
    notes = [{"held": Held.WANTED}]

    def operator_is_first(method, path, options):
        if method == "PUT" and notes:
            amend(queues, uid, **notes.pop())

    before_request(operator_is_first)
    assert scratch.run("leftovers", "approve", uid).status == 0
    assert queues.stored(uid).approved_namespace_uid and queues.stored(uid).held == Held.WANTED

    notes.append({"suspended": True})
    assert scratch.run("leftovers", "reap", uid, "--yes").status == 0
    assert (queues.stored(uid).state, queues.stored(uid).suspended) == ("Deferred", True)


def test_approve_stores_the_uid_that_the_namespace_has_now(scratch, queues):
    uid = queues.record(scratch)
    assert scratch.run("leftovers", "approve", uid).status == 0
    record = queues.stored(uid)
    assert record.approved_namespace_uid == scratch.whole_namespace()["metadata"]["uid"]
    assert record.state == "Retained"


def test_approve_refuses_a_deferred_record_and_a_missing_namespace(scratch, queues):
    assert scratch.run("leftovers", "approve", queues.record(scratch, "Deferred")).refused(
        "cleaned up"
    )
    scratch.namespace = "not-recreated-yet"
    assert scratch.run("leftovers", "approve", queues.record(scratch)).refused("create it first")


def test_forget_warns_and_asks(scratch, queues):
    uid = queues.record(scratch, "Deferred")
    declined = scratch.run("leftovers", "forget", uid)
    assert declined.refused("not confirmed") and queues.stored(uid)
    assert all(each in declined.err for each in ("Orphaned", "abandoned", HOLD.command))
    assert scratch.run("leftovers", "forget", uid, answer="y\n").status == 0
    assert queues.stored(uid) is None


def test_flags_before_the_action_are_refused_rather_than_ignored(scratch, queues):
    uid = queues.record(scratch)
    assert scratch.run("leftovers", "--context", "other", "reap", uid, "-y").refused("after 'reap'")
    assert queues.stored(uid).state == "Retained"
