"""Things that happen between our read and our write."""

import asyncio
import subprocess
import sys

import pytest

from finalizer_tools.testing import eventually
from finalizers import (
    ApiError,
    Client,
    Resource,
    Settings,
    add_finalizer,
    has_finalizer,
    remove_finalizer,
)
from finalizers.kube.client import Name, intercepted
from finalizers.runtime.running import RunningController
from support.shelves import FINALIZER, OPERATOR, uid
from support.webhooks import slow_delete
from support.widgets import controller

CONFIGMAPS = Resource("v1", "ConfigMap")
OURS, THEIRS = "ours.test/cleanup", "theirs.test/cleanup"


@pytest.fixture
def by_hand(sandbox):
    def call(function, *args):
        async def run():
            async with Client.connect(str(sandbox.kubeconfig)) as client:
                return await function(client, CONFIGMAPS, *args)

        return asyncio.run(run())

    return call


@pytest.fixture
def configmap(cluster, namespace):
    def create(*finalizers):
        meta = {"name": "thing", "namespace": namespace, "finalizers": finalizers}
        return cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta})

    return create


def set_finalizers(cluster, body, *names):
    cluster.patch(body, {"metadata": {"finalizers": names}})


def test_the_by_hand_functions_work_alone_and_twice(cluster, by_hand, configmap):
    held = by_hand(add_finalizer, configmap(), OURS)
    assert has_finalizer(held, OURS)
    assert by_hand(add_finalizer, held, OURS) == held
    cluster.delete(held)
    assert cluster.read(held)
    by_hand(remove_finalizer, held, OURS)
    assert cluster.read(held) is None
    assert by_hand(remove_finalizer, held, OURS) is None


def test_adding_from_a_stale_copy_keeps_a_finalizer_added_since(cluster, by_hand, configmap):
    stale = configmap()
    set_finalizers(cluster, stale, THEIRS)
    assert by_hand(add_finalizer, stale, OURS)["metadata"]["finalizers"] == [THEIRS, OURS]


def test_removing_from_a_stale_copy_brings_nothing_back(cluster, by_hand, configmap):
    stale = configmap(THEIRS, OURS)
    set_finalizers(cluster, stale, OURS, "third.test/new")
    assert by_hand(remove_finalizer, stale, OURS)["metadata"]["finalizers"] == ["third.test/new"]


def test_nothing_is_added_once_deletion_has_begun(cluster, by_hand, configmap):
    stale = configmap(THEIRS)
    cluster.delete(stale)
    assert by_hand(add_finalizer, stale, OURS) is None
    assert cluster.read(stale)["metadata"]["finalizers"] == [THEIRS]


def test_no_late_write_lands_on_a_successor(cluster, by_hand, configmap):
    stale = configmap(OURS)
    set_finalizers(cluster, stale)
    cluster.delete(stale)
    successor = configmap(OURS)
    assert by_hand(remove_finalizer, stale, OURS) is None
    assert by_hand(add_finalizer, stale, THEIRS) is None
    by_hand(Client.delete, stale)
    assert cluster.read(successor) == successor


def test_a_refusal_is_not_taken_for_a_race(by_hand, configmap):
    bad = [{"op": "add", "path": "/metadata/labels", "value": {"a b": "c"}}]
    with pytest.raises(ApiError, match=r"metadata\.labels"):
        by_hand(Client.patch, configmap(), bad)


# A resync that the pause interrupted would rightly go on to repair the file.
@pytest.mark.parametrize("new_shelf", [{"resync": "1h"}], indirect=True)
def test_an_object_forced_away_while_we_were_not_watching_is_not_repaired(sandbox, cluster, shelf):
    cluster.wait_ready(shelf.body)
    widget, witness = shelf.ready(), shelf.ready("witness")
    sandbox.pause(OPERATOR)
    cluster.patch(widget, {"spec": {"colour": "red"}})
    set_finalizers(cluster, widget)
    cluster.delete(widget)
    (shelf.path / "files/one").unlink()
    sandbox.resume(OPERATOR)
    for colour in ("red", "green", "blue"):
        cluster.wait_ready(cluster.patch(witness, {"spec": {"colour": colour}}))
    assert shelf.files() == ["witness"]


@pytest.mark.parametrize(("policy", "left"), [("Delete", []), ("Retain", ["one"])])
def test_a_delete_that_overtakes_our_finalizer_leaks_nothing(sandbox, cluster, shelf, policy, left):
    cluster.wait_ready(shelf.body)
    sandbox.pause(OPERATOR)
    widget = shelf.widget(deletionPolicy=policy)
    with slow_delete(sandbox, widget):
        shelf.fault("make-file", "hang")
        sandbox.resume(OPERATOR)
        eventually(lambda: shelf.calls("make-file"))
        assert cluster.read(widget)["metadata"]["finalizers"] == [FINALIZER]
    cluster.wait_gone(widget)
    [record] = eventually(shelf.records, timeout=30)  # The pass that makes the file still runs.
    assert record["backendLocation"] == {"path": str(shelf.path)}
    shelf.mend()
    eventually(lambda: [each["state"] for each in shelf.records()] == ["Retained"] * len(left))
    assert eventually(lambda: shelf.files() == left)


def single_passes(client, shelf, **options):
    settings, cluster_id = Settings(late_call_window="0s"), shelf.mark()["cluster"]
    return RunningController.for_single_passes(controller, client, settings, cluster_id, **options)


def test_a_switch_to_retain_that_we_have_not_seen_beats_a_deferral(sandbox, cluster, shelf):
    widget = shelf.ready(cleanupTimeout="0s")
    sandbox.stop(OPERATOR)
    cluster.delete(widget)
    stale = cluster.read(widget)
    cluster.patch(widget, {"spec": {"deletionPolicy": "Retain"}})

    async def two_passes():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            running = single_passes(client, shelf)
            running.kind.cache.on_event(stale)
            for _ in range(2):
                await running.objects.work(Name.of(stale))

    asyncio.run(two_passes())
    assert cluster.read(widget) is None
    assert ([each["state"] for each in shelf.records()], shelf.files()) == (["Retained"], ["one"])


def test_a_reap_during_a_pass_does_not_overrule_a_visible_object(sandbox, cluster, shelf):
    widget = shelf.ready(finalizers=["other.test/keep"], deletionPolicy="Retain")
    cluster.delete(widget)
    cluster.wait_reason(widget, "Retained")
    sandbox.stop(OPERATOR)
    record, reap_now = f"leftover-{uid(widget)}", asyncio.Event()

    async def race():
        async def reap_before_the_answer_arrives(method, path, body, send):
            answer = await send()
            if reap_now.is_set() and path.endswith(record):
                reap_now.clear()
                shelf.edit_record(uid(widget), state="Deferred")
                await running.kind.records.refresh(record)  # As the watch would ask for.
            return answer

        async with Client.connect(str(sandbox.kubeconfig)) as client:
            running = single_passes(intercepted(client, reap_before_the_answer_arrives), shelf)
            await running.objects.work(Name.of(widget))
            reap_now.set()
            for _ in range(2):
                await running.objects.work(Name.of(widget))

    asyncio.run(race())
    assert not reap_now.is_set()
    assert ([each["state"] for each in shelf.records()], shelf.files()) == (["Retained"], ["one"])


def test_a_release_that_finds_its_object_gone_does_not_forget_a_successor(sandbox, cluster, shelf):
    widget = shelf.ready()
    sandbox.stop(OPERATOR)
    cluster.delete(widget)
    terminating = cluster.read(widget)
    shelf.fault("remove-file", "hang")

    async def race():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            running = single_passes(client, shelf)
            running.kind.cache.on_event(terminating)
            cleanup = asyncio.create_task(running.objects.work(Name.of(widget)))
            await asyncio.to_thread(eventually, lambda: shelf.calls("remove-file"))
            set_finalizers(cluster, widget)
            running.kind.cache.on_event(shelf.widget())
            shelf.mend()
            return await cleanup

    assert asyncio.run(race()) == 0, "the successor's event came during the pass, so it is next"


def test_a_recovery_wakes_a_pass_that_is_about_to_wait_for_it(sandbox, cluster, shelf):
    widget = shelf.ready()
    sandbox.stop(OPERATOR)
    cluster.delete(widget)
    shelf.fault("unpack", "hang")

    async def race():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            running = single_passes(client, shelf)
            running.kind.cache.on_event(cluster.read(widget))
            cleanup = asyncio.create_task(running.objects.work(Name.of(widget)))
            await asyncio.to_thread(eventually, lambda: shelf.calls("unpack"))
            running.kind.queue.waiting.clear()
            running.kind.users.wake(shelf.name, only_unfinished=True)
            shelf.fault("unpack", "down")
            await cleanup
            return running.kind.queue.waiting

    assert Name.of(widget) in asyncio.run(race())


def test_a_refusal_that_lands_late_cannot_say_that_nothing_was_made(sandbox, cluster, new_shelf):
    shelf = new_shelf(create=False)
    sandbox.stop(OPERATOR)
    widget, late = shelf.widget(), []

    async def delay_the_refusal(method, path, body, send):
        if path.endswith("/status") and not late:
            late.append(send)
            raise TimeoutError
        return await send()

    async def race():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            slow = intercepted(client, delay_the_refusal)
            running = RunningController.for_single_passes(controller, slow, Settings(), "any")
            with pytest.raises(TimeoutError):
                await running.objects.work(Name.of(widget))
            shelf.fault("make-file", "hang")
            shelf.create()

            async def passes():
                while True:
                    await running.objects.work(Name.of(widget))

            working = asyncio.create_task(passes())
            await asyncio.to_thread(eventually, lambda: shelf.calls("make-file"))
            with pytest.raises(ApiError):
                await late[0]()
            working.cancel()

    asyncio.run(race())
    assert "admitted" not in cluster.read(widget)["status"]


def test_a_record_that_is_created_late_cannot_undo_a_forget(sandbox, cluster, shelf):
    widget, late = shelf.ready(cleanupTimeout="0s"), []
    sandbox.stop(OPERATOR)
    cluster.delete(widget)

    async def delay_the_record(method, path, body, send):
        if method == "POST" and path.endswith("/configmaps") and not late:
            late.append(send)
            cluster.patch(widget, {"spec": {"deletionPolicy": "Retain"}})
            shelf.fault("unpack", "blocked")
            raise TimeoutError
        return await send()

    async def race():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            running = single_passes(intercepted(client, delay_the_record), shelf)
            while cluster.read(widget):
                await running.objects.work(Name.of(widget))
            cluster.delete(shelf.record_map(uid(widget)))
            await late[0]()

    asyncio.run(race())
    assert [each["state"] for each in shelf.records()] == ["Orphaned"], "Deferred would destroy it"


BYSTANDER = """
import kopf

@kopf.on.create("widgets.test", "v1", "widgets")
def create(**_): ...

@kopf.on.delete("widgets.test", "v1", "widgets")
def delete(**_): ...
"""


def test_an_unrelated_kopf_operator_on_the_same_kind_causes_no_fight(
    sandbox, cluster, shelf, tmp_path
):
    (tmp_path / "bystander.py").write_text(BYSTANDER)
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-A", "bystander.py"]
    with subprocess.Popen(command, cwd=tmp_path, env={"KUBECONFIG": sandbox.kubeconfig}) as other:
        try:
            widget = cluster.wait(shelf.ready(), lambda now: now["metadata"]["annotations"])
            assert len(widget["metadata"]["finalizers"]) == 2
            shelf.wait_calls("make-file", 3)
            assert cluster.read(widget) == widget
            cluster.delete(widget)
            cluster.wait_gone(widget)
            assert (shelf.files(), shelf.record_map(uid(widget))) == ([], None)
        finally:
            other.kill()
