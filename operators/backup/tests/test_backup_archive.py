"""The archive's format, its upload, and the purge command."""

import asyncio
import io
import random
import tracemalloc

import pytest
from botocore.exceptions import ClientError

from backup_operator.backend import archive
from backup_operator.backend.folder import ARCHIVE
from support.backup import HERE, blocked, chunks, configmap, on_both_stores, owner, pack, run

SAMPLE = (HERE / "samples/v1" / ARCHIVE).read_bytes()


def test_an_object_that_could_not_be_restored_is_not_archived():
    why = blocked(pack, [configmap("shop", "huge", x="a" * (32 << 20))])

    assert (why.reason, why.message) == ("ObjectTooLarge", "ConfigMap huge is over 32 MiB")


def test_every_truncation_and_every_changed_byte_is_noticed():
    cut = [SAMPLE[:length] for length in range(len(SAMPLE))]
    # Bytes 4 to 9 of a gzip file are a date and hints, which no checksum covers.
    flipped = [
        SAMPLE[:at] + bytes([SAMPLE[at] ^ 0xFF]) + SAMPLE[at + 1 :] for at in range(10, len(SAMPLE))
    ]
    for damaged in cut + flipped:
        with pytest.raises(archive.Unreadable):
            archive.Contents(io.BytesIO(damaged))


@on_both_stores
def test_an_archive_of_several_parts_is_read_back_an_object_at_a_time(store):
    noise = random.Random(0)
    bodies = [
        configmap("shop", f"n{n}", data={"k": noise.randbytes(100_000).hex()}) for n in range(100)
    ]
    folder = store.client().folder(owner())

    asyncio.run(folder.bucket.upload(folder.archive, chunks(bodies)))

    assert asyncio.run(folder.bucket.stat(folder.archive)).etag.endswith('-2"')
    file = io.BytesIO(store.get(folder.archive))
    tracemalloc.start()
    try:
        assert all(a == b for a, b in zip(archive.Contents(file), bodies, strict=True))
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@on_both_stores
def test_a_late_second_upload_never_replaces_the_archive(store):
    folder = store.client().folder(owner())
    store.put(folder.archive, SAMPLE)

    with pytest.raises(ClientError, match="PreconditionFailed"):
        asyncio.run(folder.bucket.upload(folder.archive, chunks([])))

    assert store.get(folder.archive) == SAMPLE


def test_a_failed_snapshot_leaves_neither_an_archive_nor_an_upload(store):
    def failing():
        yield configmap("shop", "a")
        raise ConnectionError

    folder = store.client().folder(owner())

    with pytest.raises(ConnectionError):
        asyncio.run(folder.bucket.upload(folder.archive, chunks(failing())))

    assert store.contents() == []


def test_purge_deletes_nothing_unless_the_mark_has_the_uid(store):
    location, who = store.client(), owner()
    store.plant(location, who)
    url, namespace = location.folder(who).url, location.named(who).url.removesuffix("nightly/")

    for wrong in ([url, "--uid", owner().uid], [namespace, "--uid", who.uid]):
        result = run(store, "purge", *wrong)
        assert result.exit_code == 1 and "nothing was deleted" in result.stderr

    assert len(store.contents()) == 2


@pytest.mark.parametrize("left", ["layout 1", "layout 2", "a late upload"])
def test_purge_removes_one_objects_folder_and_spares_its_successors(store, left):
    location, who = store.client(), owner()
    store.plant(location, owner())
    successors = store.contents()
    if left == "a late upload":
        store.begin_upload(location.folder(who).archive)
    else:
        store.plant(location, who, layout=int(left[-1]))

    result = run(store, "purge", location.named(who).url, "--uid", who.uid)

    assert result.exit_code == 0 and "Nothing with that uid is left" in result.stdout
    assert store.contents() == successors
