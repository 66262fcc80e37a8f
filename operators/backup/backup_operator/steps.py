"""What happens to a Backup while it lives, and when it is deleted."""

import shlex
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from backup_operator import archive, snapshot
from backup_operator.api import Backup, BackupSettings, BackupSpec
from backup_operator.location import Folder, Location
from finalizers import Blocked, Context, Found, Hold, Owner, Sweep, Wait, seconds

Ctx = Context[Backup, Location, BackupSettings]

_HOLD = "S3Prefix"


async def expire(ctx: Ctx) -> Wait | None:
    """Delete the object when its ttl is over. This comes first, so no blocked step delays it."""
    meta, ttl, status = ctx.object.metadata, ctx.object.spec.ttl, ctx.object.status
    if ttl is None:
        status.expires_at = None
        return None
    expiry = meta.creation_timestamp + timedelta(seconds=seconds(ttl))
    status.expires_at = expiry.replace(microsecond=0)
    if (left := (expiry - datetime.now(UTC)).total_seconds()) > 0:
        ctx.again_in(left)
        return None
    # Our copy may be a moment old, and someone may just have extended the ttl.
    live = await ctx.client.get(Backup.resource, meta.name, meta.namespace)
    if live and (live["metadata"]["uid"], live["spec"].get("ttl")) == (meta.uid, ttl):
        await ctx.client.delete(Backup.resource, live, if_unchanged=True)
    return Wait(1, "Expired", f"the ttl of {ttl} is over")


async def claim_prefix(ctx: Ctx) -> None:
    """Put our mark on the folder, unless something of someone else's is in it."""
    folder = ctx.backend.folder(ctx.owner)
    mark = await folder.mark()
    if mark is None:
        if not await folder.is_empty():
            await ctx.claim(None, folder.url)
        if ctx.object.status.completed_at:
            ctx.removed(_HOLD, folder.url)
            raise _lost(folder, "is gone")
        await folder.write_mark(ctx.owner, None)
    elif await ctx.claim(mark.owner, folder.url) or mark.etag is None:
        finished = mark.owner and mark.owner.provisioned
        await folder.write_mark(ctx.owner.finished() if finished else ctx.owner, mark)
    ctx.hold(_hold(ctx.backend, ctx.owner))


async def store_archive(ctx: Ctx) -> Wait | None:
    """Take the snapshot if none was ever stored. From then on, only check that it is intact."""
    folder, status = ctx.backend.folder(ctx.owner), ctx.object.status
    mark = await folder.mark()
    if not (mark and mark.owner and ctx.owner.owns(mark.owner)):
        return Wait(1, "MarkChanged", f"the mark on {folder.url} has just changed")
    summary = None
    stored = await folder.bucket.stat(folder.archive)
    if not (stored or mark.owner.provisioned or status.completed_at):
        summary = await _take_snapshot(ctx, folder)
        stored = await folder.bucket.stat(folder.archive)
    if stored is None:
        raise _lost(folder, "is gone")
    if not mark.owner.provisioned:
        await folder.write_mark(ctx.owner.finished(), mark)
    if stored.etag != status.etag:
        summary = summary or await _verify(ctx, folder, stored.etag)
        status.url, status.size, status.etag = folder.url, stored.size, stored.etag
        status.objects, status.sha256 = summary.objects, summary.sha256
        status.completed_at = status.completed_at or stored.modified
    return None


async def abort_uploads(ctx: Ctx) -> None:
    """Abort unfinished uploads first, so that none can complete after the purge."""
    if folder := await _ours(ctx):
        await folder.abort_uploads()


async def delete_archive(ctx: Ctx) -> None:
    """Delete all that is in the folder but the mark, old versions and delete markers too."""
    if folder := await _ours(ctx):
        await folder.delete_contents()


async def release_prefix(ctx: Ctx) -> None:
    """Delete the mark, now that it has nothing left to vouch for."""
    if folder := await _ours(ctx):
        await folder.delete_mark()
        ctx.removed(_HOLD, folder.url)


async def sweep(ctx: Sweep[Location]) -> AsyncIterator[Found]:
    async for owner in ctx.backend.owners():
        yield Found(owner, BackupSpec(location=ctx.backend_name), [_hold(ctx.backend, owner)])


async def _ours(ctx: Ctx) -> Folder | None:
    folder = ctx.backend.folder(ctx.owner)
    return folder if await folder.belongs_to(ctx.owner) else None


async def _take_snapshot(ctx: Ctx, folder: Folder) -> archive.Summary:
    spec = ctx.object.spec
    resources = await snapshot.resolve(ctx.client, spec.resources, ctx.settings.allowed_resources)
    objects = snapshot.objects(ctx.client, resources, ctx.object.metadata.namespace, spec.selector)
    writer = archive.Writer()
    await folder.abort_uploads()  # What an interrupted try left.
    await folder.bucket.upload(folder.archive, writer.chunks(objects))
    ctx.log(objects=writer.summary.objects)
    return writer.summary


async def _verify(ctx: Ctx, folder: Folder, etag: str) -> archive.Summary:
    """Read an archive that the status does not describe: after a crash, an adoption or a change."""
    rejected, key = ctx.backend.rejected, (ctx.owner.uid, etag)
    if key not in rejected:
        try:
            found = await folder.bucket.read(folder.archive, archive.verify)
        except archive.Unreadable as error:
            rejected[key] = str(error)
        else:
            if found is None:
                raise _lost(folder, "is gone")
            if ctx.object.status.sha256 in (None, found[0].sha256):
                return found[0]
            rejected[key] = "was replaced by another"
    raise _lost(folder, rejected[key])


def _lost(folder: Folder, how: str) -> Blocked:
    advice = "put the original back, or delete this object and create a new one for a new snapshot"
    return Blocked("Lost", f"the archive in {folder.url} {how}", advice)


def _hold(location: Location, owner: Owner) -> Hold:
    url = location.folder(owner).url
    command = [f"{Backup.resource.kind.lower()}-operator", "purge", url, "--uid", owner.uid]
    if location.endpoint:
        command += ["--endpoint-url", location.endpoint]
    return Hold(kind=_HOLD, name=url, command=shlex.join(command))
