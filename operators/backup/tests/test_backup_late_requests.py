"""Every write that the operator sends, left unanswered and then delivered late.

A proxy keeps the request and closes the connection. The same request is then delivered at each
moment at which it could do harm.
"""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from backup_operator import expiry
from backup_operator.api import Backup
from backup_operator.backend.folder import ARCHIVE, MARK
from finalizer_tools.testing import eventually
from finalizers import ApiError, Client
from support.backup import backup, create, delete, on_both_stores, prefix_of, ready_message
from support.backup_proxy import HANG_UP

MAKING = ["mark-create", "begin", "part", "complete", "mark-replace"]
REMOVING = ["abort", "single-delete", "batch-delete", "mark-delete"]

with_and_without_versions = pytest.mark.parametrize("versioned", [False, True])


class LateWrites:
    """Each Backup is named after a type of write, and its first write of that type is kept."""

    def __init__(self, proxy):
        self.kept = {}
        self.refusing_retries = False
        proxy.intercept = self._intercept

    def _intercept(self, request):
        write = request.write
        if write is None or f"/{write}/".encode() not in request.path.encode() + request.body:
            return None
        is_first = self.kept.setdefault(write, request) is request
        return HANG_UP if is_first or self.refusing_retries else None

    def deliver(self, writes):
        for write in writes:
            self.kept[write].forward()


def create_all(cluster, namespace, location, names, **spec):
    created = [cluster.create(backup(namespace, name, location=location, **spec)) for name in names]
    return [cluster.wait_ready(each) for each in created]


def delete_all(cluster, objects):
    for each in objects:
        cluster.delete(each)
    for each in objects:
        cluster.wait_gone(each)


def litter(store, ready):
    """Give the cleanup an upload to abort, and a key that it cannot put in a batch."""
    store.begin_upload(prefix_of(ready) + ARCHIVE)
    store.put(prefix_of(ready) + "zero\u200bwidth")


def stored(store, objects):
    return [(store.archive(each), store.get(prefix_of(each) + MARK)) for each in objects]


def test_a_late_delete_spares_the_successors_archive(cluster, namespace, store, proxy):
    location, late = store.location(endpoint=proxy.url), LateWrites(proxy)
    delete(cluster, create(cluster, namespace, location, name="batch-delete"))
    successor = create(cluster, namespace, location, name="batch-delete")
    before = store.contents()

    late.deliver(["batch-delete"])

    assert store.contents() == before == [prefix_of(successor) + key for key in (ARCHIVE, MARK)]


@pytest.mark.slow
@on_both_stores
@with_and_without_versions
@pytest.mark.not_copied
def test_no_late_write_leaks_or_harms_a_successor(
    cluster, namespace, store, proxy, replace_operator, versioned
):
    if versioned:
        store.versioning("Enabled")
    location, late = store.location(endpoint=proxy.url), LateWrites(proxy)
    replace_operator(LATE_CALL_WINDOW="15m", RESYNC="2s")
    firsts = create_all(cluster, namespace, location, MAKING + REMOVING)
    before = stored(store, firsts)

    late.deliver(MAKING)  # After the retry.
    assert stored(store, firsts) == before

    for each in firsts:
        litter(store, each)
    delete_all(cluster, firsts)
    assert store.contents() == []
    late.deliver(MAKING + REMOVING)  # After the cleanup.
    assert store.records(namespace) == dict.fromkeys(MAKING, "Deferred")
    eventually(lambda: store.contents() == [])

    late.deliver(MAKING + REMOVING)  # As the successors come.
    successors = create_all(cluster, namespace, location, MAKING + REMOVING)
    theirs = tuple(map(prefix_of, successors))
    before = stored(store, successors)
    keys = [key for key in store.contents() if key.startswith(theirs)]

    late.deliver(MAKING + REMOVING)  # When they are Ready.
    eventually(lambda: store.contents() == keys)
    assert stored(store, successors) == before
    delete_all(cluster, successors)
    assert store.contents() == []


@pytest.mark.slow
@with_and_without_versions
def test_an_adopter_waits_for_late_writes_and_is_then_truthful(
    cluster, namespace, store, proxy, replace_operator, versioned
):
    if versioned:
        store.versioning("Enabled")
    location, late = store.location(endpoint=proxy.url), LateWrites(proxy)
    back_to_a_short_window = replace_operator(LATE_CALL_WINDOW="15m")
    names = MAKING + REMOVING
    firsts = dict(zip(names, create_all(cluster, namespace, location, names), strict=True))
    late.refusing_retries = True
    for name in REMOVING:
        litter(store, firsts[name])
        cluster.delete(firsts[name])
    eventually(lambda: late.kept.keys() == set(names))
    for each in firsts.values():
        cluster.patch(each, {"spec": {"deletionPolicy": "Retain"}})
    delete_all(cluster, firsts.values())
    late.refusing_retries = False

    adopters = {
        name: cluster.create(backup(namespace, name, location=location, adopt=True))
        for name in names
    }
    for each in adopters.values():
        cluster.wait_reason(each, "LateCallsPending")
    late.deliver(names)
    back_to_a_short_window()

    intact = [cluster.wait_ready(adopters[name]) for name in [*MAKING, "abort", "single-delete"]]
    for each in intact:
        assert each["status"]["url"] == firsts[each["metadata"]["name"]]["status"]["url"]
    lost = cluster.wait_reason(adopters["batch-delete"], "Lost")  # The archive went first.
    assert "finalizers leftovers reap" in ready_message(lost)
    cluster.wait_reason(adopters["mark-delete"], "Lost")  # It takes no new snapshot in its place.
    before = stored(store, intact)

    late.deliver(names)  # S3 would refuse them by now. The stores in these tests do not.
    assert stored(store, intact) == before


@pytest.mark.parametrize("meanwhile", ["the ttl is extended", "a successor takes the name"])
def test_a_late_delete_for_the_ttl_is_refused(sandbox, cluster, namespace, store, meanwhile):
    # With no such location the operator runs no step, so the ttl's only delete is this test's.
    sandbox.ensure("backup-operator")
    body = backup(namespace, location="nowhere", ttl="1ms")
    expired = cluster.wait_reason(cluster.create(body), "BackendNotFound")

    async def expire():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            send = client.request

            async def delayed(method, *args, **options):
                if method == "DELETE" and meanwhile == "the ttl is extended":
                    cluster.patch(expired, {"spec": {"ttl": "720h"}})
                elif method == "DELETE":
                    delete(cluster, expired)
                    cluster.create(body)
                return await send(method, *args, **options)

            client.request = delayed
            ctx = SimpleNamespace(object=Backup.model_validate(expired), client=client)
            with contextlib.suppress(ApiError):
                await expiry.expire(ctx)

    asyncio.run(expire())

    survivor = cluster.get("Backup", "nightly", namespace)
    assert "deletionTimestamp" not in survivor["metadata"]
    delete(cluster, survivor)
