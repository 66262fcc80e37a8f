"""A location is Ready only if a Backup's whole life will work there."""

import asyncio
import threading

import pytest

from backup_operator.api import Backup
from finalizer_tools.testing import eventually
from support.backup import backup, blocked, create, delete, on_both_stores
from support.backup_proxy import HANG_UP, error

PROBED = f"backup.example.com/probed-{Backup.resource.plural}"


def probe(location):
    asyncio.run(location.check())
    asyncio.run(location.probe())


def is_probing(request):
    return request.write and b"/_probe/" in request.path.encode() + request.body


def ignoring(header):
    """moto checks no signature, so a request can lose a header on its way."""

    def intercept(request):
        del request.headers[header]

    return intercept


def listing_as_google_does(request):
    if "?versions" not in request.path:
        return None
    status, _, page = request.forward()
    return status, page.decode().replace("VersionId>", "Generation>")


def refusing(write, answer):
    return lambda request: answer if request.write == write else None


def refusing_each_delete(request):
    refusal = "<Error><Key>any</Key><Code>AccessDenied</Code></Error>"
    return request.is_batch_delete and (200, f"<DeleteResult>{refusal}</DeleteResult>")


def listing_no_uploads(request):
    empty = 200, "<ListMultipartUploadsResult/>"
    return request.command == "GET" and "?uploads" in request.path and empty


@on_both_stores
@pytest.mark.parametrize("versioned", [False, True], ids=["plain", "versioned"])
def test_a_probe_leaves_nothing_and_a_check_writes_nothing(store, proxy, versioned):
    if versioned:
        store.versioning("Enabled")
    location = store.client(endpoint=proxy.url)

    probe(location)

    assert store.contents() == []
    proxy.requests.clear()
    asyncio.run(location.check())
    assert {each.command for each in proxy.requests} == {"GET"}


@pytest.mark.parametrize("store", ["s3"], indirect=True)
@pytest.mark.parametrize(
    ("flaw", "reason", "lacks"),
    [
        (ignoring("If-None-Match"), "NotSupported", "ignores If-None-Match"),
        (ignoring("If-Match"), "NotSupported", "ignores If-Match"),
        (refusing("mark-replace", error(412, "PreconditionFailed")), "NotSupported", "right ETag"),
        (listing_as_google_does, "NotSupported", "no VersionId"),
        (listing_no_uploads, "NotSupported", "unfinished uploads"),
        (refusing("complete", error(501, "NotImplemented")), "NotSupported", "CompleteMultipart"),
        (refusing("abort", error(403, "AccessDenied")), "AccessDenied", "AbortMultipartUpload"),
        (refusing_each_delete, "DeleteRefused", "AccessDenied"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_store_lacks_is_named_and_nothing_is_left(store, proxy, flaw, reason, lacks):
    proxy.intercept = flaw

    why = blocked(probe, store.client(endpoint=proxy.url))

    assert why.reason == reason and lacks in why.message
    assert store.contents() == []


@pytest.mark.slow
def test_a_check_removes_what_a_probe_left_wherever_it_was_cut_off(store, proxy):
    location, neighbour = store.client(endpoint=proxy.url), store.client(uid="2")
    probe(location)
    writes, ever_left = [each for each in proxy.requests if each.write], set()

    def cut_off_after(count):
        def intercept(request):
            done = sum(bool(each.write) for each in proxy.requests)
            return HANG_UP if request.write and done > count else None

        proxy.requests.clear()
        proxy.intercept = intercept
        blocked(probe, location)
        proxy.intercept = lambda request: None

    for count in range(len(writes)):
        cut_off_after(count)
        ever_left.add(len(left := store.contents()))
        asyncio.run(neighbour.check())
        assert store.contents() == left, "another location's probe may be under way"
        [each for each in proxy.requests if each.write][count].forward()  # It arrives after all.
        asyncio.run(location.check())
        assert store.contents() == []
    assert ever_left == {0, 1, 2}


@pytest.mark.slow
@pytest.mark.parametrize("may_see_the_default", [True, False])
@pytest.mark.parametrize("store", ["minio"], indirect=True)
def test_a_bucket_that_locks_every_key_passes(store, proxy, may_see_the_default):
    store.new_bucket(ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Years": 7}}
    store.s3.put_object_lock_configuration(
        Bucket=store.bucket, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    if not may_see_the_default:
        denied = error(403, "AccessDenied")
        proxy.intercept = lambda request: "?object-lock" in request.path and denied
    location = store.client(endpoint=proxy.url)

    probe(location)

    asyncio.run(location.check())
    assert (store.contents() == []) == may_see_the_default


@pytest.mark.slow
def test_a_probe_runs_when_the_location_changes_and_not_at_a_restart(
    sandbox, cluster, namespace, store, proxy
):
    def probes():
        return sum(each.write == "complete" for each in proxy.requests if is_probing(each))

    def wait_for_a_new_record():
        return cluster.wait(location, lambda now: now["metadata"]["annotations"][PROBED] != record)

    location = cluster.wait_ready(store.add_location(endpoint=proxy.url))
    record = location["metadata"]["annotations"][PROBED]
    sandbox.stop("backup-operator")
    sandbox.start("backup-operator")
    create(cluster, namespace, location["metadata"]["name"])
    assert probes() == 1

    secret = cluster.get("Secret", location["spec"]["secretName"], sandbox.namespace)
    cluster.patch(secret, {"stringData": {"note": "new"}})
    wait_for_a_new_record()
    assert probes() == 2

    cluster.patch(location, {"metadata": {"annotations": {PROBED: None, "team": "R&D <ops>"}}})
    assert wait_for_a_new_record()["metadata"]["annotations"]["team"] == "R&D <ops>"
    assert probes() == 3


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        pytest.param(error(501, "NotImplemented"), "NotSupported", marks=pytest.mark.slow),
        (HANG_UP, "BackendUnreachable"),
    ],
)
def test_a_failed_probe_turns_new_backups_away_and_stops_no_cleanup(
    cluster, namespace, store, proxy, answer, reason
):
    location = cluster.wait_ready(store.add_location(endpoint=proxy.url))
    name = location["metadata"]["name"]
    existing = create(cluster, namespace, name)

    proxy.intercept = lambda request: answer if is_probing(request) else None
    cluster.patch(location, {"metadata": {"annotations": {PROBED: None}}})
    cluster.wait_reason(location, reason)
    new = cluster.wait_reason(cluster.create(backup(namespace, "new", location=name)), reason)
    assert new["status"]["admitted"] is False
    delete(cluster, existing)
    assert store.contents() == []

    proxy.intercept = lambda request: None
    cluster.wait_ready(new)


@pytest.mark.slow
@pytest.mark.parametrize("deleted_meanwhile", [False, True])
def test_a_crash_in_the_middle_of_a_probe_leaves_nothing(
    sandbox, cluster, store, proxy, deleted_meanwhile
):
    reached, killed = threading.Event(), threading.Event()

    def hold_the_part(request):
        if request.write == "part" and is_probing(request) and not killed.is_set():
            reached.set()
            killed.wait(60)

    proxy.intercept = hold_the_part
    location = store.add_location(endpoint=proxy.url)
    eventually(reached.is_set)
    sandbox.kill("backup-operator")
    killed.set()
    assert len(store.contents()) == 2

    if deleted_meanwhile:
        cluster.delete(location)
    sandbox.start("backup-operator")
    (cluster.wait_gone if deleted_meanwhile else cluster.wait_ready)(location)
    assert store.contents() == []
