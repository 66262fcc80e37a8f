"""Whatever keeps an undo waiting, the data is still there when it can go on."""

import json
import re

import pytest

from finalizer_tools.testing import eventually
from finalizers.leftovers.record import Leftover
from support.doctor import finding, target
from support.shelves import OPERATOR, conditions, events, metric, remove, uid

pytestmark = pytest.mark.slow

SETTINGS = {"resync": "1h", "sweep_interval": "1h"}
HOLD = "other.example.com/hold"


def deleted(cluster, shelf, name="one", **spec):
    remove(cluster, widget := shelf.ready(name, **{"recoveryWindow": "1h"} | spec))
    return widget


def record_of(shelf, widget):
    return next((each for each in shelf.records() if each["owner"]["uid"] == uid(widget)), {})


def held_past_its_end(shelf, widget, reason):
    """Move the window's end into the past, and see the operator hold the window instead."""
    eventually(lambda: record_of(shelf, widget).get("held") == reason)
    shelf.edit_record(uid(widget), expiresAt="2020-01-01T00:00:00Z")
    eventually(lambda: "expiresAt" not in record_of(shelf, widget))
    assert (record_of(shelf, widget)["held"], shelf.calls("unpack")) == (reason, [])


def counting(shelf, widget):
    return eventually(lambda: (now := record_of(shelf, widget)).get("expiresAt") and now)


def message(widget):
    return conditions(widget)["Ready"]["message"]


def test_an_adopter_that_waits_for_its_backend_keeps_the_data(cluster, shelf):
    first = deleted(cluster, shelf)
    shelf.fault("all", "down")
    second = cluster.wait_reason(shelf.widget(adopt=True), "BackendUnreachable")
    held_past_its_end(shelf, first, "Wanted")
    shelf.mend()
    assert "Adopted" in events(cluster, cluster.wait_ready(second))
    assert (shelf.mark()["uid"], shelf.calls("unpack")) == (uid(second), [])


def test_a_reverted_prune_holds_the_window_and_is_told_both_ways_on(sandbox, cluster, shelf, run):
    first = deleted(cluster, shelf)
    second = cluster.wait_reason(shelf.widget(recoveryWindow="1h"), "Conflict")
    held_past_its_end(shelf, first, "Wanted")

    for words in ("window is held", "spec.adopt", f"leftovers reap {uid(first)}"):
        assert words in message(second)
    assert "window is held while a new object" in run("leftovers", "-n", shelf.namespace).out
    assert uid(first) in str(finding(run("why", *target(second), "-o", "json").json, "WindowHeld"))
    assert metric(sandbox, "held_windows", reason="Wanted") == 1
    assert run("leftovers", "--pending", "-n", shelf.namespace).status == 1
    assert run("leftovers", "manifest", "-n", shelf.namespace).refused("kubectl patch")

    assert "will then start empty" in run("leftovers", "reap", uid(first), "--yes").err
    cluster.wait_ready(second)
    assert (shelf.calls("unpack"), shelf.mark()["uid"]) == (["one"], uid(second))
    assert run("leftovers", "--pending", "-n", shelf.namespace).status == 0


def test_a_mistyped_adopter_is_refused_and_its_deletion_starts_the_window_again(cluster, shelf):
    first = deleted(cluster, shelf)
    second = cluster.wait_reason(shelf.widget(adopt=True, file="onw"), "Conflict")
    assert 'spec.file (it was "one")' in message(second)
    held_past_its_end(shelf, first, "Wanted")

    remove(cluster, second)
    assert counting(shelf, first)["expiresAt"] > first["metadata"]["creationTimestamp"]
    assert (shelf.files(), len(shelf.records())) == (["one"], 1)


def test_an_object_that_is_told_to_start_empty_lets_the_window_end(cluster, shelf):
    first = deleted(cluster, shelf)
    second = cluster.wait_reason(shelf.widget(file="two"), "Conflict")
    key, value = re.search(r"annotate this object with (\S+)=([-\w]+)", message(second)).groups()
    told = {"metadata": {"annotations": {key: value}}, "spec": {"recoveryWindow": "1h"}}
    cluster.wait_ready(cluster.patch(second, told))
    counting(shelf, first)
    shelf.edit_record(uid(first), expiresAt="2020-01-01T00:00:00Z")
    eventually(lambda: shelf.files() == ["two"] and not shelf.records())

    # The annotation stays in git, and says nothing about the data that this object has gathered.
    remove(cluster, second)
    cluster.patch(shelf.widget(file="two"), told)
    eventually(lambda: cluster.get("Widget", "one", shelf.namespace)["status"].get("conditions"))
    shelf.edit_record(uid(second), held=None, expiresAt="2020-01-01T00:00:00Z")
    eventually(lambda: record_of(shelf, second).get("held") == "Wanted")
    assert shelf.files() == ["two"]


def test_an_adoption_keeps_the_record_of_a_namesake_on_another_server(cluster, shelf):
    elsewhere = deleted(cluster, shelf, deletionPolicy="Retain")
    moved = record_of(shelf, elsewhere) | {"backendLocation": {"path": "/elsewhere"}}
    moved["owner"] = moved["owner"] | {"uid": f"0{uid(elsewhere)}"}
    cluster.create(Leftover.model_validate(moved).to_configmap(cluster.namespace))
    shelf.ready("witness")  # By now the operator has seen that record.
    shelf.ready(adopt=True)
    assert [each["backendLocation"] for each in shelf.records()] == [{"path": "/elsewhere"}]


def test_an_adopter_on_a_backend_that_points_elsewhere_does_not_start_empty(cluster, shelf):
    first = deleted(cluster, shelf, deletionPolicy="Retain")
    shelf.edit_record(uid(first), backendLocation={"path": "/elsewhere"})
    (shelf.path / "files/one").unlink()
    shelf.ready("witness")  # By now the operator has seen the edit.
    assert "no longer points" in message(cluster.wait_reason(shelf.widget(adopt=True), "Conflict"))
    assert shelf.files() == ["witness"]


def test_with_nothing_to_adopt_an_event_says_so(cluster, shelf):
    assert events(cluster, shelf.ready(adopt=True)) == ["NothingToAdopt"]


def test_the_window_waits_for_another_finalizer_and_follows_edits(cluster, shelf, run):
    widget = shelf.ready(recoveryWindow="1s", finalizers=[HOLD])
    cluster.delete(widget)
    held_past_its_end(shelf, widget, "ObjectVisible")
    assert run("leftovers", "manifest", *target(widget)).refused(HOLD, "finalizers why")
    assert shelf.calls("close-file") == []

    cluster.patch(widget, {"spec": {"recoveryWindow": "2h"}})
    cluster.patch(widget, {"metadata": {"finalizers": None}})
    assert (counting(shelf, widget)["windowSeconds"], shelf.files()) == (7200, ["one"])


def test_the_window_waits_while_its_namespace_is_being_deleted(cluster, shelf):
    meta = {"name": "slow", "namespace": shelf.namespace, "finalizers": [HOLD]}
    slow = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})
    widget = deleted(cluster, shelf)
    cluster.delete(cluster.get("Namespace", shelf.namespace))
    held_past_its_end(shelf, widget, "NamespaceTerminating")
    cluster.patch(slow, {"metadata": {"finalizers": None}})
    counting(shelf, widget)


def test_a_backend_that_is_being_deleted_serves_adopters_and_repairs(cluster, shelf):
    deleted(cluster, shelf)
    other = shelf.ready("other")
    cluster.delete(shelf.body)
    cluster.wait_reason(shelf.body, "InUse")

    cluster.wait_reason(shelf.widget("new", adopt=True), "BackendTerminating")
    assert uid(cluster.wait_ready(shelf.widget(adopt=True))) == shelf.mark()["uid"]
    cluster.wait_ready(cluster.patch(other, {"spec": {"colour": "red"}}))
    assert (shelf.files(), set(shelf.calls("paint"))) == (["one", "other"], {"other"})


def test_a_suspension_is_retried_and_holds_nothing_up(cluster, shelf):
    shelf.fault("close-file", "blocked")
    deleted(cluster, shelf, "kept", deletionPolicy="Retain")
    ends, stays = deleted(cluster, shelf, "ends"), deleted(cluster, shelf, "stays")
    eventually(lambda: record_of(shelf, ends).get("cleanup", {}).get("reason") == "Glued")
    shelf.edit_record(uid(ends), expiresAt="2020-01-01T00:00:00Z")
    eventually(lambda: shelf.files() == ["kept", "stays"])

    shelf.mend()
    eventually(lambda: record_of(shelf, stays).get("suspended"))
    assert "cleanup" not in record_of(shelf, stays)
    assert set(shelf.calls("close-file")) == {"ends", "stays"}


def test_a_window_of_the_last_release_is_held_and_counts_again_in_full(cluster, shelf):
    first = deleted(cluster, shelf)
    eventually(lambda: record_of(shelf, first).get("suspended"))
    shelf.edit_record(uid(first), windowSeconds=None, suspended=None)  # It stored only the end.
    eventually(lambda: record_of(shelf, first).get("suspended"))
    second = cluster.wait_reason(shelf.widget(), "Conflict")
    held_past_its_end(shelf, first, "Wanted")
    remove(cluster, second)
    assert counting(shelf, first)["windowSeconds"] == pytest.approx(3600, abs=5)


def test_the_undo_takes_only_the_latest_deletion_and_no_live_object(cluster, shelf, run):
    earlier_tenant = deleted(cluster, shelf, "payroll", deletionPolicy="Retain")
    long_ago = deleted(cluster, shelf, "archive", deletionPolicy="Retain")
    owner = record_of(shelf, earlier_tenant)["owner"] | {"namespaceUid": "another"}
    shelf.edit_record(uid(earlier_tenant), owner=owner)
    shelf.edit_record(uid(long_ago), since="2020-01-01T00:00:00Z")
    for name in ("blog", "back"):
        deleted(cluster, shelf, name)
    shelf.widget("back", deletionPolicy="Retain")

    printed = run("leftovers", "manifest", "-n", shelf.namespace, "--approve", "-o", "json")

    assert [each["metadata"]["name"] for each in printed.json["items"]] == ["blog"]
    assert printed.err.count("Left out") == 3 and uid(earlier_tenant) in printed.err
    assert "approvedNamespaceUid" not in record_of(shelf, earlier_tenant)
    assert run("leftovers", "manifest", uid(long_ago), "-o", "json").json["spec"]["adopt"]


def test_a_record_that_lacks_a_required_field_gets_no_manifest_but_is_cleaned(cluster, shelf, run):
    widget = deleted(cluster, shelf, deletionPolicy="Retain")
    spec = record_of(shelf, widget)["spec"]
    shelf.edit_record(uid(widget), spec={"shelf": shelf.name})
    assert run("leftovers", "manifest", uid(widget)).refused("spec.file", "write the object")

    shelf.edit_record(uid(widget), spec=spec | {"colour": "octarine"})
    run("leftovers", "reap", uid(widget), "--yes")
    eventually(lambda: not shelf.files())


def test_an_adopter_remembers_without_its_record_that_it_has_not_finished(cluster, shelf):
    first = deleted(cluster, shelf, deletionPolicy="Retain")
    shelf.fault("paint", "blocked")
    second = cluster.wait_reason(shelf.widget(adopt=True, colour="red"), "Glued")
    damaged = shelf.record_map(uid(first))
    cluster.patch(damaged, {"data": {"record.json": json.dumps({"version": 99})}})
    try:
        shelf.ready("witness")  # By now the operator has seen the damage.
        remove(cluster, second)
    finally:
        cluster.delete(damaged)
    assert record_of(shelf, second)["cause"] == "adoption not finished"
    assert shelf.files() == ["one", "witness"]


def test_an_object_in_conflict_leaves_no_record_of_nothing(sandbox, cluster, shelf):
    (shelf.path / "files/one").write_text("made by hand")
    widget = cluster.wait_reason(shelf.widget(deletionPolicy="Retain"), "Conflict")
    sandbox.stop(OPERATOR)
    sandbox.start(OPERATOR)
    shelf.wait_calls("make-file", 2)
    remove(cluster, widget)
    assert (shelf.files(), shelf.records()) == (["one"], [])


def test_a_finalizer_that_is_stripped_is_listed_at_once(cluster, shelf):
    widget = shelf.ready()
    shelf.fault("unpack", "blocked")
    cluster.delete(widget)
    cluster.wait_reason(widget, "Glued")
    cluster.patch(widget, {"metadata": {"finalizers": None}})
    [record] = eventually(shelf.records)
    assert (record["state"], record["cause"]) == ("Orphaned", "finalizer removed")
    assert [hold["name"] for hold in record["holds"]] == ["one"]


def test_a_backend_is_swept_before_it_goes(cluster, shelf):
    widget = deleted(cluster, shelf, deletionPolicy="Retain")
    cluster.delete(shelf.record_map(uid(widget)))
    remove(cluster, shelf.body)
    assert record_of(shelf, widget)["state"] == "Orphaned"
