"""What is kept where in a bucket: a folder for each object, with a mark that says whose it is."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import IO

from backup_operator import refusals
from backup_operator.api import Backup, BackupLocation
from backup_operator.s3 import BATCH, Bucket, Version
from finalizers import Owner

MARK = "owner.json"
ARCHIVE = "objects.jsonl.gz"


@dataclass(frozen=True)
class Mark:
    owner: Owner | None
    """None if the key holds something else than a mark."""
    etag: str | None
    """None if a delete marker hides it."""


@dataclass(frozen=True)
class Folder:
    """Everything under one prefix. The mark is written first and deleted last."""

    bucket: Bucket
    prefix: str

    @property
    def url(self) -> str:
        return f"s3://{self.bucket.name}/{self.prefix}"

    @property
    def archive(self) -> str:
        return self.prefix + ARCHIVE

    @property
    def _mark(self) -> str:
        return self.prefix + MARK

    async def mark(self) -> Mark | None:
        """The newest mark. One that a delete marker hides still owns the versions beside it."""
        if found := await self.bucket.read(self._mark, _parse):
            if found[0] is None:  # It may be a web page, from something that is no store at all.
                await self.bucket.probe(self.prefix)
            return Mark(*found)
        if newest := await self._newest_mark():
            found = await self.bucket.read(self._mark, _parse, newest.id)
        return Mark(found[0], etag=None) if found else None

    async def belongs_to(self, owner: Owner) -> bool:
        mark = await self.mark()
        return mark is not None and owner.owns(mark.owner)

    async def write_mark(self, owner: Owner, replacing: Mark | None) -> None:
        """Fails if someone else has written one since `replacing` was read."""
        etag = replacing.etag if replacing else None
        await self.bucket.write(self._mark, str(owner).encode(), replacing=etag)

    async def is_empty(self) -> bool:
        return not await self._batch(lambda _: True) and not await self._uploads()

    async def abort_uploads(self) -> None:
        if uploads := await self._uploads():
            for key, upload in uploads:
                await self.bucket.abort(key, upload)
            if left := await self._uploads():
                raise refusals.ignored(min(left)[0])

    async def delete_contents(self) -> None:
        """Delete every version and delete marker but the mark's."""
        await self._delete(lambda version: version.key != self._mark)

    async def delete_mark(self) -> None:
        """The newest version goes last: an older one may name the owner before an adoption."""
        if newest := await self._newest_mark():
            await self._delete(lambda version: version != newest)
            # Once it has gone the folder is free, and what a listing shows may be a new owner's.
            await self._delete(lambda version: version == newest)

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
            if chosen(version):
                batch.append(version)
            if len(batch) == BATCH:
                break
        return batch

    async def _newest_mark(self) -> Version | None:
        async for version in self.bucket.versions(self._mark):
            if version.key == self._mark and version.etag:
                return version
        return None

    async def _uploads(self) -> set[tuple[str, str]]:
        return await self.bucket.uploads(self.prefix, self.archive)


class Location:
    """The client for one BackupLocation."""

    def __init__(self, location: BackupLocation, secret: Mapping[str, str]) -> None:
        spec = location.spec
        keys = {}
        if spec.secret_name:
            keys = {
                "aws_access_key_id": secret["AWS_ACCESS_KEY_ID"],
                "aws_secret_access_key": secret["AWS_SECRET_ACCESS_KEY"],
                "aws_session_token": secret.get("AWS_SESSION_TOKEN") or None,
            }
        self.endpoint = spec.endpoint
        self._bucket = Bucket(
            spec.bucket,
            pinned=True,
            ca_bundle=spec.ca_bundle,
            endpoint_url=spec.endpoint or None,
            region_name=spec.region,
            **keys,
        )
        self._root = f"{spec.prefix.rstrip('/')}/_{Backup.resource.group}/".lstrip("/")
        self.rejected: dict[tuple[str, str], str] = {}
        """What is wrong with an archive, by uid and ETag, so that no retry downloads it again."""
        self._swept: dict[Version, Owner | None] = {}

    async def check(self) -> None:
        await self._bucket.probe(self._root)

    async def close(self) -> None:
        self._bucket.close()

    def folder(self, owner: Owner) -> Folder:
        """`<prefix>/_<group>/<namespace>/<name>/`, which can never lie inside another.

        No location's prefix has a folder that begins with "_", so the first such folder marks
        where the prefix ends, and exactly two follow it.
        """
        return Folder(self._bucket, f"{self._root}{owner.namespace}/{owner.name}/")

    async def owners(self) -> AsyncIterator[Owner]:
        """Who has a folder here. Only marks that are new since the last call are fetched."""
        known: dict[Version, Owner | None] = {}
        keys = set()
        async for version in self._bucket.versions(self._root):
            if not version.etag or not version.key.endswith(f"/{MARK}") or version.key in keys:
                continue
            keys.add(version.key)
            if version in self._swept:
                known[version] = self._swept[version]
            elif found := await self._bucket.read(version.key, _parse, version.id):
                known[version] = found[0]
            # A mark that was copied to some other key owns nothing there.
            if (owner := known.get(version)) and self.folder(owner).prefix + MARK == version.key:
                yield owner
        self._swept = known


def _parse(body: IO[bytes]) -> Owner | None:
    return Owner.parse(body.read(4096))
