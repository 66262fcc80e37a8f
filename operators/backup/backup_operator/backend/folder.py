"""One Backup's folder in a bucket: an owner mark, and the archive beside it.

    layout 2    <prefix>/_<group>/<namespace>/<name>/<uid>/
    layout 1    <prefix>/_<group>/<namespace>/<name>/

New folders have layout 2. A request that timed out can still reach the store minutes later, and
with the uid in its key it cannot touch the next Backup of the same name.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO

from backup_operator.backend import refusals
from backup_operator.backend.s3 import BATCH, Bucket, Version
from finalizers import Owner

MARK = "owner.json"
ARCHIVE = "objects.jsonl.gz"
UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

# No location's prefix has a folder that begins with "_", so the first such folder ends the prefix.
_LAYOUT_2 = re.compile(rf"(?P<named>(?:[^_/][^/]*/)*_[^/]+/[^/]+/[^/]+/)(?P<uid>{UID.pattern})/")


@dataclass(frozen=True)
class Mark:
    owner: Owner | None
    """None if the key is missing, or holds something other than a mark."""
    etag: str | None
    """None if the key is missing, or a delete marker hides it."""
    archive_etag: str | None = field(default=None, compare=False)
    """The ETag of the archive beside it, if the same listing showed that to be readable."""


NO_MARK = Mark(owner=None, etag=None)


@dataclass(frozen=True)
class Folder:
    """The keys under one prefix, less any folders of layout 2 inside it.

    The mark is written first and deleted last.
    """

    bucket: Bucket
    prefix: str

    @property
    def url(self) -> str:
        return f"s3://{self.bucket.name}/{self.prefix}"

    @property
    def archive(self) -> str:
        return self.prefix + ARCHIVE

    @property
    def mark_key(self) -> str:
        return self.prefix + MARK

    def inside(self, uid: str) -> "Folder":
        return Folder(self.bucket, f"{self.prefix}{uid}/")

    def folder_of(self, key: str) -> "Folder":
        """Where a key under this prefix belongs: here, or in a folder of layout 2 just inside."""
        inner = _LAYOUT_2.match(key)
        return self.inside(inner["uid"]) if inner and inner["named"] == self.prefix else self

    async def survey(self, seeker: Owner | None = None) -> dict["Folder", Mark]:
        """This folder and each inside it, with its mark, if it holds any version of any key."""
        listed: dict[Folder, dict[str, Version]] = {}
        async for version in self.bucket.versions(self.prefix):
            newest = listed.setdefault(folder := self.folder_of(version.key), {})
            if version.key in (folder.mark_key, folder.archive):
                newest.setdefault(version.key, version)
        return {each: await each._mark_among(newest, seeker) for each, newest in listed.items()}

    async def _mark_among(self, newest: dict[str, Version], seeker: Owner | None) -> Mark:
        """If the listing shows that the mark is `seeker`'s, it need not be fetched."""
        if (mark := newest.get(self.mark_key)) is None:
            return NO_MARK
        archive = newest.get(self.archive)
        for owner in (seeker.finished(), seeker) if seeker else ():
            if mark.latest and mark.has_contents(str(owner).encode()):
                readable = archive and archive.latest and not archive.may_be_cold
                return Mark(owner, mark.etag, archive.etag if archive and readable else None)
        return await self.mark()

    async def mark(self) -> Mark:
        """The newest mark. One that a delete marker hides still owns the versions beside it."""
        if found := await self.bucket.read(self.mark_key, read_mark):
            return Mark(*found)
        if newest := await self._newest_mark():
            found = await self.bucket.read(self.mark_key, read_mark, newest.id)
        return Mark(found[0], etag=None) if found else NO_MARK

    async def write_mark(self, owner: Owner, replacing: Mark = NO_MARK) -> Mark:
        """Fails if someone else has written one since `replacing` was read."""
        etag = await self.bucket.write(self.mark_key, str(owner).encode(), replacing=replacing.etag)
        return Mark(owner, etag)

    async def abort_uploads(self) -> None:
        if uploads := await self.uploads():
            for key, upload in uploads:
                await self.bucket.abort(key, upload)
            if left := await self.uploads():
                raise refusals.ignored(min(left)[0])

    async def delete_contents(self) -> None:
        """Delete every version and delete marker but the mark's."""
        await self._delete(lambda version: version.key != self.mark_key)

    async def delete_mark(self) -> None:
        """The newest version goes last: an older one may name the owner before an adoption."""
        if newest := await self._newest_mark():
            await self._delete(lambda version: version != newest)
            # Once it has gone the folder is free, and what a listing shows may be a new owner's.
            await self.bucket.delete([newest])
            if await self._batch(lambda version: version == newest):
                raise refusals.ignored(newest.key)

    async def _delete(self, chosen: Callable[[Version], bool]) -> None:
        """Delete until a fresh listing shows none, whatever the deletes were answered with."""
        deleted: set[Version] = set()
        while batch := await self._batch(chosen):
            if survivors := deleted.intersection(batch):
                raise refusals.ignored(min(each.key for each in survivors))
            await self.bucket.delete(batch)
            deleted = set(batch)

    async def _batch(self, chosen: Callable[[Version], bool]) -> list[Version]:
        batch = []
        async for version in self.bucket.versions(self.prefix):
            if self.folder_of(version.key) == self and chosen(version):
                batch.append(version)
            if len(batch) == BATCH:
                break
        return batch

    async def _newest_mark(self) -> Version | None:
        async for version in self.bucket.versions(self.mark_key):
            if version.key == self.mark_key and version.etag:
                return version
        return None

    async def uploads(self) -> set[tuple[str, str]]:
        found = await self.bucket.uploads(self.prefix, [self.archive])
        return {(key, upload) for key, upload in found if self.folder_of(key) == self}


def read_mark(body: IO[bytes]) -> Owner | None:
    return Owner.parse(body.read(4096))
