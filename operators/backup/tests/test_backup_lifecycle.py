"""A Backup from creation to deletion, under the running operator."""

import asyncio
import gzip
import threading
from types import SimpleNamespace

import pytest

from backup_operator import expiry
from backup_operator.api import Backup
from backup_operator.backend.folder import ARCHIVE, MARK
from finalizer_tools.testing import eventually
from finalizers import Client, Owner
from support.backup import (
    HERE,
    backup,
    configmap,
    create,
    delete,
    on_both_stores,
    owner,
    poke,
    prefix_of,
    ready_message,
)


@on_both_stores
def test_the_snapshot_is_taken_once_and_later_passes_only_read(cluster, namespace, store, proxy):
    cluster.create(configmap(namespace, "early"))
    ready = create(cluster, namespace, store.location(endpoint=proxy.url))
    first = store.archive(ready)
    cluster.create(configmap(namespace, "late"))
    proxy.requests.clear()

    poke(cluster, ready)
    cluster.patch(ready, [{"op": "remove", "path": "/status"}], subresource="status")
    again = cluster.wait_ready(poke(cluster, ready))

    assert {each.command for each in proxy.requests} == {"GET", "HEAD"}
    assert store.archive(ready) == first and b'"early"' in gzip.decompress(first)
    for field in ("url", "objects", "size", "sha256", "completedAt", "holds"):
        assert again["status"][field] == ready["status"][field]
    delete(cluster, ready)


def test_a_missing_or_changed_archive_is_lost_until_it_is_put_back(cluster, namespace, store):
    ready = create(cluster, namespace, store.location())
    key, original = prefix_of(ready) + ARCHIVE, store.archive(ready)

    def becomes_lost(how):
        poke(cluster, ready)
        cluster.wait(ready, lambda now: how in ready_message(now))
        cluster.wait_reason(ready, "Lost")

    store.put(key, original[:-5])
    becomes_lost("is truncated")
    store.put(key, gzip.compress(b'{"version":1}\n' + b"[" * 400 + b"\n{}\n"))
    becomes_lost("is nested over 200 levels")
    store.put(key, (HERE / "samples/v1" / ARCHIVE).read_bytes())
    becomes_lost("was replaced")
    store.delete(key)
    cluster.patch(ready, [{"op": "remove", "path": "/status"}], subresource="status")
    becomes_lost("is gone")
    assert key not in store.contents()
    store.put(key, original)
    cluster.wait_ready(poke(cluster, ready))


def test_an_archive_in_cold_storage_is_not_ready_until_it_is_back(cluster, namespace, store):
    ready = create(cluster, namespace, store.location())
    key = prefix_of(ready) + ARCHIVE
    store.freeze(key)

    assert key in ready_message(cluster.wait_reason(poke(cluster, ready), "ColdStorage"))

    store.s3.restore_object(Bucket=store.bucket, Key=key, RestoreRequest={"Days": 7})
    cluster.wait_ready(poke(cluster, ready))


def test_a_damaged_archive_is_not_downloaded_on_every_retry(cluster, namespace, store, proxy):
    ready = create(cluster, namespace, store.location(endpoint=proxy.url))
    key = prefix_of(ready) + ARCHIVE
    store.put(key, b"junk")
    cluster.wait_reason(ready, "Lost")
    proxy.requests.clear()

    def asked():
        return [each.command for each in proxy.requests if each.path.endswith(key)]

    eventually(lambda: len(asked()) >= 2)
    assert set(asked()) == {"HEAD"}


def test_a_location_takes_four_snapshots_at_a_time(cluster, namespace, store, proxy):
    location, go_on = store.location(endpoint=proxy.url), threading.Event()
    other = store.location(prefix="other")
    store.undo.callback(go_on.set)

    def hold_the_uploads_open(request):
        while request.is_completion and not go_on.wait(1):
            request.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")  # Or the read would time out.

    def seen(wanted):
        return len({each.path for each in proxy.requests if wanted(each)})

    proxy.requests.clear()  # The probe has made an upload too.
    proxy.intercept = hold_the_uploads_open
    created = [cluster.create(backup(namespace, f"n{n}", location=location)) for n in range(6)]
    eventually(lambda: seen(lambda each: each.command == "HEAD") == 6)
    eventually(lambda: seen(lambda each: each.is_completion) >= 4)
    create(cluster, namespace, other, name="elsewhere")

    begun = seen(lambda each: each.write == "begin")
    go_on.set()
    assert begun == 4
    for each in created:
        cluster.wait_ready(each)


def test_a_folder_emptied_by_hand_is_lost_and_deletes_quietly(cluster, namespace, store):
    ready = create(cluster, namespace, store.location())
    for key in store.contents():
        store.delete(key)

    cluster.wait_reason(poke(cluster, ready), "Lost")

    cluster.wait(ready, lambda now: not now["status"].get("holds"))
    assert store.contents() == []
    delete(cluster, ready)


@on_both_stores
def test_a_mark_behind_a_delete_marker_is_put_back(cluster, namespace, store):
    store.versioning("Enabled")
    ready = create(cluster, namespace, store.location())
    key = prefix_of(ready) + MARK
    mark = store.get(key)
    store.delete(key)

    cluster.wait_ready(poke(cluster, ready))

    eventually(lambda: store.contents().count(key) == 4)
    assert store.get(key) == mark
    delete(cluster, ready)
    assert store.contents() == []


@pytest.mark.parametrize(
    "found", ["key", "old version", "upload", "another cluster's mark", "the same in layout 2"]
)
def test_what_was_there_before_is_a_conflict_and_survives(cluster, namespace, store, found):
    store.versioning("Enabled")
    prefix = store.client().named(owner(namespace)).prefix
    if found == "upload":
        store.begin_upload(prefix + "theirs")
    elif found == "the same in layout 2":
        store.plant(store.client(), owner(namespace))
    elif found == "another cluster's mark":
        store.put(prefix + MARK, str(owner(namespace)))
    else:
        store.put(prefix + "theirs")
    if found == "old version":
        store.delete(prefix + "theirs")
    before = store.contents()

    created = cluster.create(backup(namespace, location=store.location(), adopt=True))

    assert not cluster.wait_reason(created, "Conflict")["status"].get("holds")
    delete(cluster, created)
    assert store.contents() == before


def plant_earlier(cluster, store, namespace, location, *, layout, archive):
    """The folder that an earlier Backup of this cluster would have left; returns its prefix."""
    other = create(cluster, namespace, location, name="other")
    mark = Owner.parse(store.get(prefix_of(other) + MARK))
    delete(cluster, other)
    earlier = mark.model_copy(update={"name": "nightly", "provisioned": archive})
    prefix = store.plant(store.client(), earlier, layout)
    if archive:
        store.put(prefix + ARCHIVE, (HERE / "samples/v1" / ARCHIVE).read_bytes())
    else:
        store.delete(prefix + ARCHIVE)
    return prefix


def test_a_layout_1_folder_is_adopted_in_place_and_cleaned(cluster, namespace, store):
    location = store.location()
    prefix = plant_earlier(cluster, store, namespace, location, layout=1, archive=True)

    ready = create(cluster, namespace, location, adopt=True)

    assert (prefix_of(ready), ready["status"]["objects"]) == (prefix, 2)
    assert store.contents() == [prefix + ARCHIVE, prefix + MARK]
    assert Owner.parse(store.get(prefix + MARK)).uid == ready["metadata"]["uid"]
    assert b"currency" in gzip.decompress(store.archive(ready))
    delete(cluster, ready)
    assert store.contents() == []


def test_adopters_of_an_empty_folder_keep_it_and_one_of_their_own(cluster, namespace, store):
    location = store.location()
    prefix = plant_earlier(cluster, store, namespace, location, layout=1, archive=False)

    first = create(cluster, namespace, location, adopt=True, deletionPolicy="Retain")
    delete(cluster, first)
    second = create(cluster, namespace, location, adopt=True)

    assert prefix_of(second) == prefix_of(first) == f"{prefix}{first['metadata']['uid']}/"
    assert [each["name"] for each in second["status"]["holds"]] == [second["status"]["url"]]
    delete(cluster, second)
    assert store.contents() == []
    eventually(lambda: namespace not in str(cluster.leftovers()))


def kill_at(sandbox, proxy, chosen, *, after):
    """Kill the operator in its next request that is `chosen`, which `after` lets through."""
    killed = threading.Event()

    def intercept(request):
        if killed.is_set() or not chosen(request):
            return None
        if after:
            request.forward()
        sandbox.kill("backup-operator")
        killed.set()
        return 500, ""

    proxy.intercept = intercept
    return killed


@pytest.mark.parametrize("completed", [False, True], ids=["midway", "just after"])
def test_an_upload_that_is_killed_ends_as_one_archive(
    sandbox, cluster, namespace, store, proxy, completed
):
    location = store.location(endpoint=proxy.url)
    killed = kill_at(sandbox, proxy, lambda request: request.is_completion, after=completed)
    created = cluster.create(
        backup(namespace, location=location, selector={"matchLabels": {"app": "shop"}})
    )
    assert killed.wait(60)
    cluster.create(configmap(namespace, "late"))

    sandbox.start("backup-operator")

    ready = cluster.wait_ready(created)
    assert ready["status"]["objects"] == (0 if completed else 1)
    assert store.contents() == [prefix_of(ready) + ARCHIVE, prefix_of(ready) + MARK]
    assert Owner.parse(store.get(prefix_of(ready) + MARK)).provisioned
    delete(cluster, ready)


def test_an_adoption_that_is_killed_halfway_keeps_the_first_snapshot(
    sandbox, cluster, namespace, store, proxy
):
    store.versioning("Enabled")
    location = store.location(endpoint=proxy.url)
    first = create(cluster, namespace, location, deletionPolicy="Retain")
    original = store.archive(first)
    delete(cluster, first)
    cluster.create(configmap(namespace, "late"))
    killed = kill_at(sandbox, proxy, lambda request: request.command == "PUT", after=True)
    second = cluster.create(backup(namespace, location=location, adopt=True))
    assert killed.wait(60)

    sandbox.start("backup-operator")

    assert cluster.wait_ready(second)["status"]["sha256"] == first["status"]["sha256"]
    assert store.archive(first) == original
    eventually(lambda: namespace not in str(cluster.leftovers()))
    delete(cluster, second)
    assert store.contents() == []


def test_the_ttl_deletes_the_object_and_its_archive(cluster, namespace, store):
    ready = create(cluster, namespace, store.location(), ttl="720h")
    assert ready["status"]["expiresAt"] > ready["status"]["completedAt"]
    cluster.patch(ready, {"spec": {"ttl": None}})
    cluster.wait(ready, lambda now: "expiresAt" not in now["status"])

    cluster.patch(ready, {"spec": {"ttl": "2s"}})

    cluster.wait_gone(ready)
    assert store.contents() == []


def test_a_ttl_that_was_extended_a_moment_ago_deletes_nothing(sandbox, cluster, namespace, store):
    live = create(cluster, namespace, store.location(), ttl="720h")
    stale = Backup.model_validate(live | {"spec": {"ttl": "1ms"}})

    async def expire():
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            return await expiry.expire(SimpleNamespace(object=stale, client=client))

    assert asyncio.run(expire()).reason == "Expired"
    assert "deletionTimestamp" not in cluster.read(live)["metadata"]


def test_the_ttl_deletes_an_object_that_is_blocked(cluster, namespace, store):
    created = cluster.create(
        backup(namespace, location=store.location(), resources=["secrets"], ttl="2s")
    )

    cluster.wait_gone(created)

    assert store.contents() == []


@on_both_stores
def test_the_command_in_holds_removes_everything(cluster, namespace, store):
    store.versioning("Enabled")
    ready = create(cluster, namespace, store.location())
    store.begin_upload(prefix_of(ready) + ARCHIVE)
    (hold,) = ready["status"]["holds"]

    done = store.shell(hold["command"])

    assert done.returncode == 0, done.stderr
    assert store.secret["AWS_SECRET_ACCESS_KEY"] not in hold["command"]
    assert store.contents() == []
