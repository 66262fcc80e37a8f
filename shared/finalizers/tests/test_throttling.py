"""Within limits, a request that gets a 429 is sent again, and a listing that gets a 410."""

import asyncio

import pytest

from finalizer_tools.testing import eventually
from finalizers import ApiError, Client, Settings
from finalizers.kube.client import CONFIGMAPS
from finalizers.kube.watch import Watch
from finalizers.runtime.leader import NotLeader, fenced
from finalizers.runtime.watcher import Watcher
from support.doctor import finalizers

pytest_plugins = ["support.doctor_fixtures"]


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait, none of which takes any time."""
    asked, sleep = [], asyncio.sleep

    async def note(seconds):
        asked.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return asked


def throttle(gateway, retry_after, times):
    gateway.retry_after = retry_after
    gateway.fails = lambda method, path: len(gateway.withheld) < times


def create(gateway, namespace, wrap=lambda client: client):
    async def send():
        async with Client.connect(str(gateway.kubeconfig)) as client:
            body = {"metadata": {"name": "one", "namespace": namespace}}
            await wrap(client).create(CONFIGMAPS, body)

    asyncio.run(send())


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("0", 1), ("Fri, 1 Jan 2027", 1)])
def test_a_write_is_sent_again(gateway, cluster, namespace, waits, header, seconds):
    throttle(gateway, header, times=2)
    create(gateway, namespace)
    assert cluster.get("ConfigMap", "one", namespace)
    assert waits == [seconds, seconds]


@pytest.mark.parametrize(("header", "expected"), [("8", [8, 8]), ("3600", [])])
def test_it_never_waits_beyond_the_limit(gateway, namespace, waits, header, expected):
    throttle(gateway, header, times=100)
    with pytest.raises(ApiError, match="429"):
        create(gateway, namespace)
    assert waits == expected


def test_a_replica_that_stopped_leading_during_the_wait_does_not_write(
    gateway, cluster, namespace, waits
):
    def check_leading():
        if waits:
            raise NotLeader

    throttle(gateway, "1", times=1)
    with pytest.raises(NotLeader):
        create(gateway, namespace, lambda client: fenced(client, check_leading))
    assert cluster.get("ConfigMap", "one", namespace) is None


def test_a_command_outlasts_it(gateway, namespace, waits):
    throttle(gateway, "2", times=1)
    assert finalizers(gateway.kubeconfig, "stuck", "-n", namespace).status == 0
    assert waits == [2]


def test_a_watch_waits_as_long_as_it_is_told(gateway, namespace, waits):
    gateway.retry_after, gateway.fails = "77", lambda method, path: "watch=true" in path

    async def watch():
        async with Client.connect(str(gateway.kubeconfig)) as client:
            watches = [Watch(CONFIGMAPS, lambda *_: None, lambda _: None)]
            watcher = Watcher(client, Settings(), watches, namespace)
            running = asyncio.create_task(watcher.run(lambda: None))
            while len(gateway.withheld) < 2:
                await asyncio.wait([running], timeout=0.01)
            running.cancel()
            await asyncio.wait([running])

    asyncio.run(watch())
    assert 76 in waits  # kopf adds its own second.


@pytest.mark.parametrize("may_be_stale", [False, True])
def test_a_listing_whose_snapshot_expires_is_complete_and_repeats_nothing(
    gateway, cluster, namespace, may_be_stale
):
    def add(name):
        cluster.create({"kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}})

    async def names():
        async with Client.connect(str(gateway.kubeconfig)) as client:
            listing = client.list(CONFIGMAPS, namespace, page=1, may_be_stale=may_be_stale)
            return [each["metadata"]["name"] async for each in listing]

    def expires_once(method, path):
        if expired := "continue=e" in path and not gateway.withheld:
            add("a")
        return expired

    add("b"), add("c")
    eventually(lambda: asyncio.run(names()) == ["b", "c"])  # The API server's cache has them.
    gateway.status, gateway.fails = 410, expires_once
    assert asyncio.run(names()) == ["b", "a", "c"]

    gateway.fails = lambda method, path: "continue=e" in path
    with pytest.raises(ApiError, match="410"):
        asyncio.run(names())
