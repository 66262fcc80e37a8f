"""A Namespace as the kind, watches, and two processes on one backend."""

import asyncio
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from finalizer_tools.testing import crash_test, eventually
from finalizers import Client, Settings, command_line, manifests
from finalizers.runtime.running import RunningController
from support import gadgets, shapes, widgets
from support.doctor import finalizers
from support.recipes import records_in, tool
from support.shelves import OPERATOR, conditions, pause, remove
from support.user import drop_record

pytestmark = pytest.mark.slow

NO_RESYNC = {"FINALIZERS_RESYNC": "1h"}
NOTED = {"shapes.test/noted": ""}


@pytest.fixture
def start(sandbox, tmp_path):
    names = []

    def start(controller, **env):
        env = NO_RESYNC | {"NOTES": str(tmp_path)} | env
        names.append(sandbox.add_operator(f"support.shapes:{controller}", env=env))
        return names[-1]

    yield start
    for name in names:
        sandbox.remove(name)


def test_a_namespace_is_cleaned_up_when_it_is_deleted_or_no_longer_selected(
    start, cluster, namespace, tmp_path
):
    start("namespaces")
    deleted, unlabelled = (cluster.get("Namespace", cluster.new_namespace(NOTED)) for _ in "12")
    eventually(lambda: len(list(tmp_path.iterdir())) == 2)
    name = deleted["metadata"]["name"]
    assert "shapes.test/note" in tool(cluster, "preview", f"namespace/{name}")

    remove(cluster, deleted)
    assert [file.name for file in tmp_path.iterdir()] == [unlabelled["metadata"]["name"]]
    cluster.patch(unlabelled, {"metadata": {"labels": {"shapes.test/noted": None}}})
    released = cluster.wait(unlabelled, lambda now: "finalizers" not in now["metadata"])
    assert list(tmp_path.iterdir()) == []
    assert (released["spec"], released["status"]) == (unlabelled["spec"], unlabelled["status"])
    assert "finalizers" not in cluster.get("Namespace", namespace)["metadata"]


def test_an_edit_that_is_reverted_while_paused_destroys_nothing(start, cluster, tmp_path):
    def seen_by_now():
        """The operator gets its events in order."""
        later = cluster.new_namespace(NOTED)
        eventually((tmp_path / later).exists)
        return cluster.get("Namespace", later)

    start("namespaces")
    paused = pause(cluster, first := seen_by_now())
    note = tmp_path / first["metadata"]["name"]
    mark, made = note.read_text(), [first]
    (tmp_path / "same-file").hardlink_to(note)
    for value in (None, ""):
        cluster.patch(paused, {"metadata": {"labels": {"shapes.test/noted": value}}})
        made.append(seen_by_now())
    pause(cluster, paused, None)
    made.append(seen_by_now())
    assert note.read_text() == mark and note.samefile(tmp_path / "same-file")

    # It has no sweep, so `forget` must not promise one.
    retain = {"metadata": {"annotations": {"shapes.test/deletion-policy": "Retain"}}}
    cluster.patch(first, retain)
    for each in made:
        cluster.patch(each, {"metadata": {"labels": {"shapes.test/noted": None}}})
        cluster.wait(each, lambda now: "finalizers" not in now["metadata"])
    uid = json.loads(mark)["uid"]
    said = finalizers(cluster.kubeconfig, "leftovers", "forget", uid, "--yes")
    assert "has no sweep" in said.err and note.exists()


def test_a_change_to_a_child_or_to_what_a_step_read_causes_a_pass(start, cluster, namespace):
    def copied():
        return (cluster.get("ConfigMap", "copy", namespace) or {}).get("data")

    start("mirrors")
    meta = {"name": "original", "namespace": namespace}
    mirror = {"apiVersion": "shapes.test/v1", "kind": "Mirror", "metadata": meta, "spec": {}}
    mirror = cluster.wait_reason(cluster.create(mirror), "NoOriginal")
    original = cluster.create({"kind": "ConfigMap", "metadata": meta, "data": {"n": "1"}})
    cluster.wait_ready(mirror)
    cluster.patch(original, {"data": {"n": "2"}})
    eventually(lambda: copied() == {"n": "2"})

    child = cluster.patch(cluster.get("ConfigMap", "copy", namespace), {"data": {"n": "drift"}})
    eventually(lambda: copied() == {"n": "2"})
    cluster.delete(child)
    eventually(copied)
    remove(cluster, mirror)


@pytest.mark.parametrize("last", ["Widget", "Gizmo"])
def test_a_backend_waits_for_the_objects_of_another_process(start, sandbox, cluster, shelf, last):
    start("gizmos", FINALIZERS_RESYNC="1s")
    widget = shelf.ready()
    gizmo = {"kind": "Gizmo", "metadata": {"name": "two", "namespace": shelf.namespace}}
    gizmo |= {"apiVersion": "widgets.test/v1", "spec": widget["spec"] | {"file": "two"}}
    bodies = {"Widget": widget, "Gizmo": cluster.wait_ready(cluster.create(gizmo))}
    remaining = bodies.pop(last)
    [first] = bodies.values()
    sandbox.stop(operator := f"{last.lower()}-operator")

    cluster.delete(shelf.body)
    cluster.delete(shelf.secret)
    remove(cluster, first)
    waiting = f"used by the operator of {last}.widgets.test"
    cluster.wait(shelf.body, lambda now: waiting in conditions(now)["Ready"]["message"])
    assert cluster.read(shelf.secret)

    sandbox.start(operator)
    remove(cluster, remaining)
    assert shelf.files() == []
    cluster.wait_gone(shelf.body)
    cluster.wait_gone(shelf.secret)


def test_a_backend_deleted_before_the_upgrade_waits_for_another_kind_of_the_process(
    sandbox, cluster, shelf
):
    cluster.install_crd(manifests.managed_crd(shapes.gizmos))
    shelf.ready()
    sandbox.stop(OPERATOR)
    for body in (shelf.body, shelf.secret):  # The first release left only the finalizer.
        cluster.delete(cluster.patch(body, {"metadata": {"annotations": None}}))

    async def gizmos_look_first():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            loops, start = [], RunningController.for_single_passes
            for each in (shapes.gizmos, widgets.controller):
                start(each, client, Settings(), "c", backend_loops=loops)
            await loops[0].reconcile_backend(shelf.name)

    asyncio.run(gizmos_look_first())
    kept = cluster.read(shelf.body), cluster.read(shelf.secret)
    sandbox.start(OPERATOR)
    assert all(kept)


def test_going_back_gives_the_old_finalizer_only_to_the_kinds_that_had_it(
    sandbox, cluster, namespace
):
    old = "old.test/cleanup"
    moved, new = (gadgets.new_controller(with_backend=False) for _ in "12")
    controllers, bodies = [replace(moved, earlier_finalizers=[old]), new], []
    for each in controllers:
        cluster.install_crd(manifests.managed_crd(each))
        body = gadgets.body(each.kind.resource, "one", namespace, finalizers=[each.finalizer])
        bodies.append(cluster.apply(body))

    env = {"KUBECONFIG": str(sandbox.kubeconfig)}
    arguments = ["release-all", "--replace-with", old]
    done = CliRunner().invoke(command_line(controllers), arguments, env=env)

    assert done.exit_code == 0, done.output
    assert [cluster.read(each)["metadata"].get("finalizers") for each in bodies] == [[old], None]
    assert [each["state"] for each in records_in(cluster, namespace)] == ["Retained"]
    cluster.patch(bodies[0], {"metadata": {"finalizers": None}})
    drop_record(cluster, bodies[1])
    for each in controllers:
        cluster.delete(manifests.managed_crd(each))


def test_the_crash_test_refuses_a_sample_that_is_not_selected(sandbox, tmp_path):
    with pytest.raises(AssertionError, match="does not select the sample"):
        crash_test(sandbox, shapes.namespaces, {}, tmp_path.iterdir)
