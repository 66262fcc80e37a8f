"""The client for one BackupLocation, and how an object's folder is found there."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Mapping

from backup_operator.api import Backup, BackupLocation
from backup_operator.backend.folder import MARK, NO_MARK, Folder, Mark, read_mark
from backup_operator.backend.probe import Probe
from backup_operator.backend.s3 import Bucket, Version
from finalizers import Blocked, Hold, Owner, Unreachable

Folders = dict[Folder, Mark]
"""The folders that carry one object's mark. The first is the one that has, or gets, the archive.

There is a second if the object adopted an empty one, or if a late request brought a mark back.
"""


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
        # No namespace's name begins with "_", so this is no Backup's folder.
        self._probe = Probe(Folder(self._bucket, f"{self._root}_probe/{location.metadata.uid}/"))
        self.transfers = asyncio.Semaphore(4)
        """Held while an archive is written or read. Many at once would use up the memory."""
        self.rejected: dict[str, tuple[str, str]] = {}
        """By uid, a bad archive's ETag and what is wrong, so that no retry downloads it again."""
        self._swept: dict[Version, Owner | None] = {}

    async def check(self) -> None:
        await self._bucket.check(self._root)
        await self._probe.clear()

    async def probe(self) -> None:
        await self._probe.run()

    async def close(self) -> None:
        self._bucket.close()

    def named(self, owner: Owner) -> Folder:
        """What all objects of this namespace and name share. It is also their layout 1 folder."""
        return Folder(self._bucket, f"{self._root}{owner.namespace}/{owner.name}/")

    def folder(self, owner: Owner) -> Folder:
        """The folder that this object makes. One that it adopts keeps its maker's uid."""
        return self.named(owner).inside(owner.uid)

    def hold(self, folder: Folder, owner: Owner) -> Hold:
        everything = self.named(owner).url  # The command finds the owner's folders in it.
        command = [f"{Backup.resource.kind.lower()}-operator", "purge", everything]
        command += ["--uid", owner.uid]
        if self.endpoint:
            command += ["--endpoint-url", self.endpoint]
        return Hold(kind="S3Prefix", name=folder.url, command=shlex.join(command))

    async def find(self, seeker: Owner) -> Folders:
        """This object's folders. If it has none, whatever else is stored under its name."""
        found = await self.named(seeker).survey(seeker)
        if not any(seeker.owns(mark.owner) for mark in found.values()):
            found = await self._with_uploads(seeker) | found
        if len(found) < 2:
            return found
        archived = {each for each in found if await self._bucket.stat(each.archive)}

        def rank(folder: Folder) -> tuple[bool, ...]:
            owner = found[folder].owner
            if owner is None:
                return ()
            whose = seeker.owns(owner), owner.cluster == seeker.cluster
            return *whose, owner.provisioned, folder in archived, folder == self.folder(seeker)

        best, *others = sorted(found, key=rank, reverse=True)
        owner = found[best].owner
        same_owner = [each for each in others if owner and owner.owns(found[each].owner)]
        return {each: found[each] for each in (best, *same_owner)}

    async def _with_uploads(self, seeker: Owner) -> Folders:
        """The folders with an unfinished upload, as they count if they hold nothing else.

        A request to begin an upload can land after its object's cleanup, when the mark has gone.
        The uid in the key still says whose it is, and it is in no other object's way.
        """
        named, own = self.named(seeker), self.folder(seeker)
        found = {}
        for key, _ in await self._bucket.uploads(named.prefix, [named.archive, own.archive]):
            folder = named.folder_of(key)
            if folder == own:
                found[own] = Mark(seeker, etag=None)
            elif folder == named or key != folder.archive:
                found[folder] = NO_MARK
        return found

    async def marks(self) -> AsyncIterator[tuple[Folder, Owner]]:
        """Every marked folder here. Only marks that are new since the last call are fetched.

        A mark that the store will not give out is reported last, after all that can be read.
        """
        known: dict[Version, Owner | None] = {}
        keys, refused = set(), None
        async for version in self._bucket.versions(self._root):
            if not version.etag or not version.key.endswith(f"/{MARK}") or version.key in keys:
                continue
            keys.add(version.key)
            try:
                owner = known[version] = await self._owner_in(version)
            except Unreachable:
                raise
            except Blocked as error:
                message = f"the mark {version.key!r} cannot be read: {error.message}"
                refused = refused or Blocked(error.reason, message, error.advice)
                continue
            # A mark that was copied to some other key owns nothing there.
            if owner and version.key.startswith((named := self.named(owner)).prefix):
                folder = named.folder_of(version.key)
                if version.key == folder.mark_key:
                    yield folder, owner
        self._swept = known
        if refused:
            raise refused

    async def _owner_in(self, version: Version) -> Owner | None:
        if version in self._swept:
            return self._swept[version]
        found = await self._bucket.read(version.key, read_mark, version.id)
        return found[0] if found else None
