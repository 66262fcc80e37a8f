"""Two replicas, one at work."""

import asyncio
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from finalizer_tools.testing import eventually
from finalizers import Client, Group, Settings, ensure_leading, in_thread
from finalizers.kube.client import Name
from finalizers.runtime.leader import Leader, NotLeader
from finalizers.runtime.running import RunningController
from support.shelves import OPERATOR, fetch, without_right
from support.widgets import controller

SETTINGS = {"lease_duration": "4s"}
STANDBY = "widget-standby"

long_lease = pytest.mark.parametrize("new_shelf", [{"lease_duration": "1h"}], indirect=True)


def lease_object(cluster):
    """An operator is ready before it has created its Lease."""
    return eventually(lambda: cluster.get("Lease", "widgets.widgets.test", cluster.namespace))


def lease(cluster):
    return lease_object(cluster)["spec"]


def wait_leader(cluster, name):
    return eventually(lambda: (spec := lease(cluster))["holderIdentity"] == name and spec)


@pytest.fixture
def standby(sandbox, cluster, shelf):
    wait_leader(cluster, OPERATOR)
    sandbox.add_operator("support.widgets:controller", STANDBY)
    yield
    sandbox.remove(STANDBY)


@long_lease
def test_a_standby_is_ready_does_nothing_and_takes_over_from_a_dead_leader(
    sandbox, cluster, shelf, standby
):
    widget = shelf.ready()
    assert fetch(sandbox, "/readyz", STANDBY)[0] == 200
    assert 'finalizers_leader{controller="widget"} 0.0' in fetch(sandbox, "/metrics", STANDBY)[1]
    assert "event=pass" not in sandbox.logs(STANDBY)

    sandbox.kill(OPERATOR)
    # The Lease is short only from here on, so that a live leader cannot lose it on a busy machine.
    last = {"leaseDurationSeconds": 4, "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
    cluster.patch(lease_object(cluster), {"spec": last})
    cluster.delete(widget)
    taken = wait_leader(cluster, STANDBY)
    renewed, acquired = (datetime.fromisoformat(each["renewTime"]) for each in (last, taken))
    assert (acquired - renewed).total_seconds() > 0.7 * 4, "not while the leader might still act"
    cluster.wait_gone(widget)
    assert shelf.files() == []


@long_lease
def test_sigterm_lets_a_step_finish_and_then_hands_over_at_once(sandbox, cluster, shelf, standby):
    widget = shelf.ready()
    shelf.fault("remove-file", "hang")
    cluster.delete(widget)
    eventually(lambda: shelf.calls("remove-file"))
    statuses = []
    stopping = threading.Thread(target=lambda: statuses.append(sandbox.stop(OPERATOR)))
    stopping.start()
    eventually(lambda: "event=stopping" in sandbox.logs(OPERATOR))
    assert lease(cluster)["holderIdentity"] == OPERATOR

    shelf.mend()
    stopping.join()
    assert statuses == [0]
    assert "result=released" in sandbox.logs(OPERATOR).partition("event=stopping")[2]
    assert "Traceback" not in sandbox.logs(OPERATOR)
    wait_leader(cluster, STANDBY)  # An hour before the Lease would have run out.


def test_a_frozen_leader_starts_no_step_when_it_wakes(sandbox, cluster, shelf):
    widget = shelf.ready()
    shelf.fault("unpack", "hang")
    cluster.delete(widget)
    eventually(lambda: shelf.calls("unpack"))
    sandbox.pause(OPERATOR)
    calls = len(shelf.calls("unpack"))
    sandbox.add_operator("support.widgets:controller", STANDBY, {"FINALIZERS_LEASE_DURATION": "1h"})
    try:
        # The new leader hangs in the same step and is frozen too, so what follows is the old one's.
        eventually(lambda: len(shelf.calls("unpack")) > calls)
        sandbox.pause(STANDBY)
        before, losses = shelf.calls("remove-file"), sandbox.logs(OPERATOR).count("lost the Lease")
        shelf.mend()
        sandbox.resume(OPERATOR)
        eventually(lambda: sandbox.logs(OPERATOR).count("lost the Lease") > losses)
        assert shelf.calls("remove-file") == before
        assert cluster.read(widget)["metadata"]["finalizers"]
        sandbox.resume(STANDBY)
        cluster.wait_gone(widget)
    finally:
        sandbox.remove(STANDBY)
        if lease(cluster)["holderIdentity"] == STANDBY:  # It had only 2 s to give the Lease up.
            cluster.patch(lease_object(cluster), {"spec": {"holderIdentity": ""}})


@pytest.mark.parametrize("then", ["the release", "a backend call", "in a thread"])
def test_a_leader_whose_time_runs_out_in_a_step_makes_no_write(sandbox, cluster, shelf, then):
    """In a real process this races with the leader noticing, so one pass is run by itself."""
    widget = shelf.ready()
    sandbox.stop(OPERATOR)
    cluster.delete(widget)
    terminating, settings = cluster.read(widget), Settings(lease_duration=2)

    def freeze_in_thread():
        time.sleep(2)
        ensure_leading()
        (shelf.path / "files/one").unlink()

    async def freeze(ctx):
        if then == "in a thread":
            return await in_thread(freeze_in_thread)
        time.sleep(2)  # Blocks the whole event loop, as a freeze does.
        if then == "a backend call":
            await in_thread((shelf.path / "files/one").unlink)
        return None

    async def one_pass():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            leader = Leader(client, ["widgets.widgets.test"], settings)
            frozen = replace(controller, finalize=Group("scrap", [freeze]))
            running = RunningController.for_single_passes(
                frozen, client, settings, "any", check_leading=leader.check
            )
            await running.kind.backends.get(shelf.name)
            await leader.acquire()
            with pytest.raises(NotLeader):
                await running.objects.work(Name(shelf.namespace, "one"))

    asyncio.run(one_pass())
    assert (cluster.read(widget), shelf.files()) == (terminating, ["one"])


def test_an_api_server_outage_fails_readiness_but_not_liveness(sandbox, cluster, shelf):
    widget = shelf.ready()
    losses = sandbox.logs(OPERATOR).count("lost the Lease")
    sandbox.pause("apiserver")
    eventually(lambda: sandbox.logs(OPERATOR).count("lost the Lease") > losses)
    eventually(lambda: fetch(sandbox, "/readyz")[0] == 503)
    assert fetch(sandbox, "/healthz")[0] == 200
    sandbox.resume("apiserver")
    cluster.delete(widget)
    cluster.wait_gone(widget)
    assert eventually(lambda: fetch(sandbox, "/readyz")[0] == 200)


def test_a_check_that_never_returns_does_not_keep_a_replica_from_leading_again(
    sandbox, cluster, new_shelf
):
    hung, well = new_shelf(), new_shelf()
    widget = well.ready()
    hung.fault("check", "hang-in-thread")
    eventually(lambda: hung.calls("check-hangs"))
    losses = sandbox.logs(OPERATOR).count("lost the Lease")
    cluster.delete(lease_object(cluster))
    eventually(lambda: sandbox.logs(OPERATOR).count("lost the Lease") > losses)
    cluster.delete(widget)
    cluster.wait_gone(widget)
    assert (well.files(), hung.calls("check-returned")) == ([], [])


def test_an_operator_that_cannot_work_says_so_on_its_lease(cluster, shelf):
    def problem():
        meta = lease_object(cluster)["metadata"]
        return meta["annotations"].get("finalizers.example.com/problem", "")

    shelf.ready()
    give_back = without_right(cluster, "ClusterRole", "widgets", "get")
    try:
        eventually(lambda: 'cannot get resource "widgets"' in problem())
    finally:
        give_back()
    assert eventually(lambda: not problem())
