"""The finalize steps, on stores as they really behave."""

import asyncio
import base64
import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ClientError

from backup_operator.backend.folder import ARCHIVE, MARK
from finalizer_tools.testing import eventually
from finalizers import Blocked
from support.backup import blocked, clean_up, on_both_stores, on_minio, owner
from support.backup_proxy import error

WHO = owner()


@on_both_stores
@pytest.mark.parametrize("versioning", ["Enabled", "Suspended"])
def test_no_version_and_no_delete_marker_is_left(store, versioning):
    location = store.client()
    prefix = store.plant(location, WHO)
    store.versioning("Enabled")
    for _ in range(2):
        store.put(prefix + ARCHIVE)
        store.put(prefix + MARK, str(WHO).encode())
        store.delete(prefix + ARCHIVE)
    store.versioning(versioning)
    store.put(prefix + ARCHIVE)

    clean_up(location, WHO)

    assert store.contents() == []


@on_both_stores
def test_a_hidden_mark_still_says_whose_the_old_versions_are(store):
    store.versioning("Enabled")
    location = store.client()
    prefix = store.plant(location, WHO)
    store.delete(prefix + MARK)
    store.delete(prefix + ARCHIVE)

    clean_up(location, owner())
    assert len(store.contents()) == 4

    clean_up(location, WHO)
    assert store.contents() == []


@on_both_stores
def test_unfinished_uploads_are_aborted_and_a_neighbours_are_not(store):
    location = store.client()
    prefix = store.plant(location, WHO)
    neighbour = location.folder(owner(name="nightly-2")).archive
    for key in (prefix + ARCHIVE, prefix + ARCHIVE, prefix + "other", neighbour):
        store.begin_upload(key)

    clean_up(location, WHO)

    assert store.contents() == [neighbour]


@on_both_stores
@pytest.mark.parametrize("layout", [1, 2])
def test_a_successors_folder_survives_the_cleanup_of_either_layout(store, layout):
    location = store.client()
    store.begin_upload(store.plant(location, owner()) + ARCHIVE)
    successors = store.contents()
    prefix = store.plant(location, WHO, layout)
    store.begin_upload(prefix + ARCHIVE)
    store.put(prefix + "notes/today.txt")

    clean_up(location, WHO)

    assert store.contents() == successors


@on_minio
def test_an_upload_is_found_after_minio_has_restarted(store, sandbox):
    location = store.client()
    asyncio.run(location.probe())  # Its upload shows how the store lists them.
    key = store.plant(location, WHO) + ARCHIVE
    store.begin_upload(key)
    sandbox.kill("minio")
    sandbox.start("minio")
    assert store.uploads(key)

    clean_up(location, WHO)

    assert not store.uploads(key)


@on_minio
def test_an_upload_of_the_same_key_in_another_bucket_blocks_nothing(store):
    store.begin_upload(store.client().folder(WHO).archive)
    store.new_bucket()
    location = store.client()
    store.plant(location, WHO)

    clean_up(location, WHO)

    assert store.contents() == []


@pytest.mark.slow
@on_both_stores
def test_2500_keys_go_in_batches_of_1_to_1000(store, proxy):
    location = store.client(endpoint=proxy.url)
    prefix = store.plant(location, WHO)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store.put, [f"{prefix}part/{n}" for n in range(2499)]))

    clean_up(location, WHO)

    assert store.contents() == []
    batches = [each.body.count(b"<Object>") for each in proxy.requests if each.is_batch_delete]
    assert batches == [1000, 1000, 500, 1]


@on_minio  # moto cannot list a key with a control character.
def test_keys_that_xml_and_urls_mangle_are_deleted(store):
    location = store.client()
    prefix = store.plant(location, WHO)
    for name in ("a b+c%20", "<&>", "naïve/✓", "bell\x07", f"{MARK}.bak", f"deep/{MARK}"):
        store.put(prefix + name)

    clean_up(location, WHO)

    assert store.contents() == []


@on_both_stores
def test_a_200_with_an_error_for_one_key_blocks_and_keeps_the_mark(store, proxy):
    location = store.client(endpoint=proxy.url)
    prefix = store.plant(location, WHO)
    refusal = f"<Error><Key>{prefix}{ARCHIVE}</Key><Code>InternalError</Code></Error>"
    answer = 200, f"<DeleteResult>{refusal}</DeleteResult>"
    proxy.intercept = lambda request: request.is_batch_delete and answer

    why = blocked(clean_up, location, WHO)

    assert why.reason == "DeleteRefused"
    assert prefix + ARCHIVE in why.message and "InternalError" in why.message
    assert prefix + MARK in store.contents()
    proxy.intercept = lambda request: None
    clean_up(location, WHO)
    assert store.contents() == []


@pytest.mark.parametrize("ignoring", ["POST", "DELETE"])
def test_a_delete_or_an_abort_that_changes_nothing_is_not_success(store, proxy, ignoring):
    location = store.client(endpoint=proxy.url)
    prefix = store.plant(location, WHO)
    store.begin_upload(prefix + ARCHIVE)
    proxy.intercept = lambda request: request.command == ignoring and (200, "<DeleteResult/>")

    assert blocked(clean_up, location, WHO).reason == "DeleteIgnored"
    assert prefix + MARK in store.contents()


@on_both_stores
def test_a_store_that_demands_content_md5_is_purged(store, proxy):
    def demand(request):
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        if request.is_batch_delete and request.headers.get_all("Content-MD5") != [digest]:
            return error(400, "MissingContentMD5")
        return None

    location = store.client(endpoint=proxy.url)
    store.plant(location, WHO)
    proxy.intercept = demand

    clean_up(location, WHO)

    assert store.contents() == []


@on_both_stores
def test_a_lock_blocks_with_its_expiry_and_is_waited_out_not_bypassed(store, proxy):
    store.new_bucket(ObjectLockEnabledForBucket=True)
    location = store.client(endpoint=proxy.url)
    key = store.plant(location, WHO) + ARCHIVE
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    locked = store.put(key, ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=until)

    why = blocked(clean_up, location, WHO)

    assert why.reason == "ObjectLocked"
    assert key in why.message and f"{until:%Y-%m-%dT%H:%M:%SZ}" in why.message
    store.s3.put_object_retention(
        Bucket=store.bucket,
        Key=key,
        VersionId=locked["VersionId"],
        Retention={
            "Mode": "GOVERNANCE",
            "RetainUntilDate": datetime.now(UTC) + timedelta(seconds=3),
        },
        BypassGovernanceRetention=True,
    )

    def finishes():
        try:
            clean_up(location, WHO)
        except Blocked:
            return False
        return True

    eventually(finishes)
    assert store.contents() == []
    assert not any("x-amz-bypass-governance-retention" in each.headers for each in proxy.requests)


@on_both_stores
def test_a_legal_hold_is_named(store):
    store.new_bucket(ObjectLockEnabledForBucket=True)
    location = store.client()
    key = store.plant(location, WHO) + ARCHIVE
    store.s3.put_object_legal_hold(Bucket=store.bucket, Key=key, LegalHold={"Status": "ON"})

    assert blocked(clean_up, location, WHO).reason == "LegalHold"
    assert key in store.contents()


@on_both_stores
def test_an_interrupted_cleanup_never_uncovers_the_mark_from_before_an_adoption(store, proxy):
    store.versioning("Enabled")
    location = store.client(endpoint=proxy.url)
    prefix = store.plant(location, owner())
    newest = store.put(prefix + MARK, str(WHO).encode())["VersionId"]

    clean_up(location, WHO)

    # A batch is not atomic, so the mark that names us must go alone, and last.
    last = [each.body for each in proxy.requests if each.is_batch_delete][-1]
    assert last.count(b"<Object>") == 1 and newest.encode() in last
    assert store.contents() == []


@on_both_stores
def test_whoever_claims_the_folder_as_our_mark_goes_keeps_it(store, proxy):
    location, successor = store.client(endpoint=proxy.url), str(owner()).encode()
    prefix = store.plant(location, WHO)

    def claim_as_soon_as_it_is_free(_request):
        if not store.contents():
            store.put(prefix + MARK, successor)

    proxy.intercept = claim_as_soon_as_it_is_free
    clean_up(location, WHO)

    assert store.get(prefix + MARK) == successor


@on_both_stores
@pytest.mark.parametrize(
    "mark",
    [None, b"not a mark", str(owner()), str(WHO.model_copy(update={"cluster": "another"}))],
    ids=["none", "unreadable", "another object's", "another cluster's"],
)
def test_a_folder_without_our_mark_is_left_alone(store, mark):
    location = store.client()
    folder = location.folder(WHO)
    store.put(folder.archive)
    store.begin_upload(folder.archive)
    if mark:
        store.put(folder.prefix + MARK, mark)
    before = store.contents()

    clean_up(location, WHO)

    assert store.contents() == before


@on_both_stores
def test_of_two_that_claim_or_adopt_at_once_only_the_first_does(store):
    folder, second = store.client().folder(WHO), owner()
    for winner in (owner(), WHO):
        seen = asyncio.run(folder.mark())
        asyncio.run(folder.write_mark(winner, seen))

        with pytest.raises(ClientError, match="PreconditionFailed"):
            asyncio.run(folder.write_mark(second, seen))

        assert store.get(folder.prefix + MARK) == str(winner).encode()


@pytest.mark.parametrize("outer", ["", "team", "team/"])
def test_nested_locations_and_similar_names_never_purge_each_other(store, outer):
    location = store.client(prefix=outer)
    inner = store.client(prefix=f"{outer.rstrip('/')}/shop/nightly".lstrip("/"))
    store.plant(inner, owner())
    for other in (owner(name="nightly-2"), owner(name="nightly.2"), owner(namespace="shop-2")):
        store.plant(location, other)
    others = store.contents()
    store.plant(location, WHO)

    clean_up(location, WHO)

    assert store.contents() == others
