"""Finding out whether a Backup's whole life will work on a store, by trying each of its calls.

Stores that call themselves S3-compatible differ, and some accept a condition and then ignore it.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from botocore.exceptions import ClientError

from backup_operator.backend.folder import Folder
from backup_operator.backend.s3 import Version
from finalizers import Blocked

LOCK_SECONDS = 3
"""How long the probe's keys are locked, in a bucket that locks every new key."""

_WRONG_ETAG = "0" * 32
_NO_GUARANTEE = "so it cannot keep two owners of a folder apart"


class Probe:
    """It writes two small keys in a folder that only its own location uses, and deletes them."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._bucket = folder, folder.bucket
        self._store_is_ahead_by: timedelta | None = None
        """Known only for a bucket that locks every new key."""

    async def clear(self) -> None:
        """Remove what a probe has left. If there is nothing, this only reads."""
        await self._folder.abort_uploads()
        try:
            await self._folder.delete_contents()
        except Blocked as refusal:
            if refusal.reason != "ObjectLocked":  # A lock ends, and a later check then succeeds.
                raise

    async def run(self) -> None:
        # New names each time, so that a late request of an earlier probe cannot mislead this one.
        key = self._folder.prefix + secrets.token_hex(8)
        await self._try_removing(key)
        self._store_is_ahead_by = await self._bucket.clock_if_locking()
        try:
            await self._try_conditions(key)
            await self._try_uploads(f"{key}.upload")
        except Exception:
            with contextlib.suppress(Blocked):  # The next check tries again.
                await self._finish()
            raise
        await self._finish()

    async def _finish(self) -> None:
        if self._lock_end():
            await asyncio.sleep(LOCK_SECONDS)
        await self.clear()

    async def _try_removing(self, key: str) -> None:
        """Delete what does not exist, to learn of a missing right before anything is written."""
        await self._bucket.delete([Version(key, "null", None)])
        try:
            await self._bucket.abort(key, "none")
        except Blocked as refusal:
            if refusal.reason != "StoreRefused":  # Some stores object to the form of the id.
                raise

    async def _try_conditions(self, key: str) -> None:
        async def is_written(replacing: str | None) -> bool:
            until = self._lock_end()
            try:
                await self._bucket.write(key, b"probe", replacing=replacing, locked_until=until)
            except ClientError:  # Any other refusal has become a `Blocked`.
                return False
            return True

        if not await is_written(None):
            raise self._lacks("refuses If-None-Match on a key that does not exist")
        listed = [each async for each in self._bucket.versions(key)]
        found = await self._bucket.read(key, lambda body: body.read(16))
        if not (listed and found):
            raise self._lacks("does not show a key as soon as it is written")
        if not listed[0].id:
            raise self._lacks("lists versions with no VersionId, so old ones cannot be deleted")
        await self._bucket.read(key, lambda body: body.read(16), listed[0].id)
        if await is_written(None):
            raise self._lacks(f"ignores If-None-Match, {_NO_GUARANTEE}")
        if await is_written(_WRONG_ETAG):
            raise self._lacks(f"ignores If-Match, {_NO_GUARANTEE}")
        if not await is_written(found[1]):
            raise self._lacks("refuses If-Match with the right ETag, so no mark can be changed")

    async def _try_uploads(self, key: str) -> None:
        async def chunks() -> AsyncIterator[bytes]:
            if not await self._bucket.uploads(self._folder.prefix, [key]):
                raise self._lacks("does not list unfinished uploads, so they cannot be aborted")
            yield b"probe"

        await self._bucket.upload(key, chunks(), self._lock_end())

    def _lock_end(self) -> datetime | None:
        """A key's own lock replaces the bucket's default, which may last for years."""
        if self._store_is_ahead_by is None:
            return None
        return datetime.now(UTC) + self._store_is_ahead_by + timedelta(seconds=LOCK_SECONDS)

    def _lacks(self, what: str) -> Blocked:
        advice = "use another store, or a bucket without versioning if that is what it fails with"
        return Blocked(
            "NotSupported", f"the store of the bucket {self._bucket.name} {what}", advice
        )
