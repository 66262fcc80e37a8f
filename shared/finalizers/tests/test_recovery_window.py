"""spec.recoveryWindow: a deletion can be undone for a while, and is then carried out."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

import support
from finalizer_tools.testing import eventually
from support.doctor import finding, target
from support.shelves import FINALIZER, OPERATOR, conditions, events, remove, uid

pytestmark = pytest.mark.slow

# With these, only a timer of its own can end a window in time.
SETTINGS = {"resync": "1h", "sweep_interval": "1h"}
TESTS = str(Path(support.__file__).parents[1])
HOLD = "other.example.com/hold"


def seconds_left(record):
    return datetime.fromisoformat(record["expiresAt"]).timestamp() - time.time()


def end_window(shelf, widget):
    shelf.edit_record(uid(widget), expiresAt="2020-01-01T00:00:00Z")


def deleted(cluster, shelf, **spec):
    remove(cluster, widget := shelf.ready(**{"recoveryWindow": "1h"} | spec))
    return widget


def first_record(cluster, widget):
    """The record as it was first completed, whatever has become of it since."""
    path = (
        f"/api/v1/namespaces/{cluster.namespace}/configmaps?watch=true&timeoutSeconds=1"
        f"&fieldSelector=metadata.name=leftover-{uid(widget)}"
        f"&resourceVersion={widget['metadata']['resourceVersion']}"
    )

    def stored():
        changes = map(json.loads, cluster.kubectl("get", "--raw", path).stdout.splitlines())
        records = (json.loads(each["object"]["data"]["record.json"]) for each in changes)
        return next((each for each in records if each["cause"] != "being recorded"), None)

    return eventually(stored)


def test_the_object_goes_at_once_and_its_resource_when_the_window_ends(cluster, shelf):
    widget = deleted(cluster, shelf, recoveryWindow="2s", cleanupTimeout="0s")
    record = first_record(cluster, widget)
    assert (record["state"], record["cause"]) == ("Retained", "recoveryWindow")

    eventually(lambda: shelf.calls("unpack"))
    assert seconds_left(record) <= 0
    eventually(lambda: not shelf.records())
    assert shelf.files() == []


def test_a_window_ends_after_a_restart(sandbox, cluster, shelf):
    widget = deleted(cluster, shelf)
    sandbox.kill(OPERATOR)
    end_window(shelf, widget)
    assert shelf.files() == ["one"]
    sandbox.start(OPERATOR)
    eventually(lambda: not shelf.records())
    assert shelf.files() == []


def test_retain_still_means_for_ever_and_zero_means_no_window(cluster, shelf):
    deleted(cluster, shelf, name="kept", deletionPolicy="Retain", recoveryWindow="1s")
    deleted(cluster, shelf, name="gone", recoveryWindow="0s")
    [record] = shelf.records()
    assert "expiresAt" not in record
    assert shelf.files() == ["kept"]


@pytest.mark.parametrize(("own", "hours"), [(None, 2), ("0s", 2), ("1h", 2), ("3h", 3)])
def test_a_backend_s_window_is_the_least_for_its_objects(cluster, new_shelf, own, hours):
    shelf = new_shelf(recoveryWindow="2h")
    deleted(cluster, shelf, recoveryWindow=own)
    assert seconds_left(shelf.records()[0]) == pytest.approx(hours * 3600, abs=120)
    assert shelf.files() == ["one"]


def test_one_pipe_undoes_a_deletion(cluster, shelf, run):
    first = deleted(cluster, shelf, colour="red")

    printed = run("leftovers", "manifest", "widget/one", "-n", shelf.namespace)
    assert shelf.records()[0]["expiresAt"] in printed.err
    cluster.kubectl("apply", "-f", "-", input=printed.out)

    second = cluster.wait_ready(cluster.get("Widget", "one", shelf.namespace))
    assert second["spec"] == first["spec"] | {"adopt": True}
    assert (shelf.mark()["uid"], shelf.records(), shelf.calls("unpack")) == (uid(second), [], [])
    assert events(cluster, second) == ["Adopted"]


def test_a_deleted_namespace_comes_back_only_with_approval(cluster, shelf, run):
    for name in ("one", "two"):
        shelf.ready(name, recoveryWindow="1h")
    remove(cluster, cluster.get("Namespace", shelf.namespace))
    command = ("leftovers", "manifest", "-n", shelf.namespace)
    assert run(*command).refused(f"kubectl create namespace {shelf.namespace}")

    cluster.ensure_namespace(shelf.namespace)
    printed = run(*command)
    assert "--approve" in printed.err
    cluster.kubectl("apply", "-f", "-", input=printed.out)
    widgets = [cluster.wait_reason(w, "Conflict") for w in cluster.list("Widget", shelf.namespace)]

    assert run(*command, "--approve").out == printed.out
    adopters = [uid(cluster.wait_ready(each)) for each in widgets]
    assert [shelf.mark(name)["uid"] for name in ("one", "two")] == adopters
    assert run(*command).refused("nothing that can be adopted")


def test_an_adoption_that_has_begun_outlasts_the_window(cluster, shelf):
    deleted(cluster, shelf)
    shelf.fault("paint", "blocked")
    second = cluster.wait_reason(shelf.widget(adopt=True, colour="red"), "Glued")

    [record] = shelf.records()
    assert (record["adoptedBy"], record.get("expiresAt")) == (uid(second), None)
    shelf.mend()
    cluster.wait_ready(second)
    assert (shelf.mark()["uid"], shelf.calls("unpack")) == (uid(second), [])


def test_an_adopter_that_is_too_late_is_refused_and_does_not_start_empty(cluster, shelf):
    first = deleted(cluster, shelf)
    shelf.fault("unpack", "blocked")
    end_window(shelf, first)
    eventually(lambda: shelf.calls("unpack"))
    second = cluster.wait_reason(shelf.widget(adopt=True), "RecoveryWindowEnded")

    shelf.mend()

    eventually(lambda: not shelf.records())
    edited = cluster.patch(second, {"spec": {"colour": "red"}})["metadata"]["generation"]
    refused = cluster.wait(second, lambda now: now["status"]["observedGeneration"] == edited)
    assert conditions(refused)["Ready"]["reason"] == "RecoveryWindowEnded"
    assert (shelf.files(), events(cluster, second)) == ([], ["RecoveryWindowEnded"])
    cluster.patch(second, {"spec": {"adopt": False}})
    assert list(conditions(cluster.wait_ready(second))) == ["Ready"]


def test_an_adoption_at_the_very_end_wins_whole_or_finds_nothing(cluster, shelf):
    firsts = [deleted(cluster, shelf, name=f"w{n}") for n in range(8)]
    seconds = []
    for n, first in enumerate(firsts):
        end = datetime.fromtimestamp(time.time() + n * 0.01, UTC)
        shelf.edit_record(uid(first), expiresAt=end.isoformat())
        seconds.append(shelf.widget(first["metadata"]["name"], adopt=True))

    eventually(lambda: not shelf.records())
    for second in seconds:
        name = second["metadata"]["name"]
        ends = ("Ready", "RecoveryWindowEnded")
        settled = cluster.wait(
            second, lambda now, ends=ends: conditions(now)["Ready"]["reason"] in ends
        )
        if conditions(settled)["Ready"]["status"] == "True":
            assert shelf.mark(name)["uid"] == uid(second)
        assert ("Adopted" in events(cluster, second)) == (name not in shelf.calls("unpack"))


def test_the_backend_is_held_until_the_last_window_ends(cluster, shelf, run):
    widget = deleted(cluster, shelf)
    end = shelf.records()[0]["expiresAt"]
    cluster.delete(shelf.body)

    held = cluster.wait_reason(shelf.body, "InUse")
    assert end in conditions(held)["Ready"]["message"]
    assert end in str(finding(run("why", *target(shelf.body), "-o", "json").json, "RecoveryWindow"))
    assert run("release", *target(shelf.body), "--finalizer", "widgets.test/in-use").refused(
        f"Retained leftover {uid(widget)}"
    )

    reaped = run("leftovers", "reap", uid(widget), "--yes")
    assert end in reaped.err
    cluster.wait_gone(shelf.body)
    assert (shelf.files(), shelf.records()) == ([], [])


def test_preview_and_leftovers_show_the_time(cluster, new_shelf, run):
    shelf = new_shelf(recoveryWindow="1h")
    widget = shelf.ready()
    [fate] = run("preview", *target(widget), "-o", "json").json["external"]
    assert fate["fate"] == "recoverable"
    assert seconds_left({"expiresAt": fate["why"].split()[-1]}) == pytest.approx(3600, abs=120)

    remove(cluster, widget)
    listed = run("leftovers", "-n", shelf.namespace).out
    assert f"kept until {shelf.records()[0]['expiresAt']}" in listed


def test_release_honours_the_window(sandbox, cluster, new_shelf, run):
    shelf = new_shelf(recoveryWindow="1h")
    widget = shelf.ready()
    sandbox.kill(OPERATOR)
    try:
        cluster.delete(widget)
        released = run("release", *target(widget), "--finalizer", FINALIZER, "--yes")
    finally:
        sandbox.start(OPERATOR)
    [record] = shelf.records()
    assert "kept until" in released.err
    assert seconds_left(record) == pytest.approx(3600, abs=120)
    shelf.ready("witness")
    assert shelf.files() == ["one", "witness"]


def test_while_the_object_is_visible_retain_and_back_follow_the_window(cluster, shelf):
    widget = shelf.ready(recoveryWindow="1h", finalizers=[HOLD])
    cluster.delete(widget)
    assert "is held" in conditions(cluster.wait_reason(widget, "Retained"))["Ready"]["message"]

    cluster.patch(widget, {"spec": {"deletionPolicy": "Retain"}})
    eventually(lambda: "windowSeconds" not in shelf.records()[0])
    cluster.patch(widget, {"spec": {"deletionPolicy": "Delete"}})
    eventually(lambda: shelf.records()[0].get("windowSeconds") == 3600)
    assert (shelf.files(), shelf.calls("unpack")) == (["one"], [])


def test_the_operator_is_still_needed_during_a_window(cluster, shelf):
    widget = deleted(cluster, shelf)
    done = subprocess.run(
        [sys.executable, "-c", "from support.widgets import cli; cli()", "check-unused"],
        env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "PYTHONPATH": TESTS},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert f"leftover-{uid(widget)}" in done.stdout + done.stderr
