"""Taking the snapshot once, and checking from then on that it is intact."""

from backup_operator import selection
from backup_operator.backend import archive, refusals
from backup_operator.backend.folder import Folder
from backup_operator.backend.location import Folders
from backup_operator.context import Ctx
from finalizers import Blocked, Ours, Wait

IF_LOST = "put the original back, or delete this object and create a new one for a new snapshot"


async def keep_archive(ctx: Ctx, ours: Ours[Folders]) -> Wait | None:
    """Take the snapshot if none was ever stored. From then on, only check that it is intact."""
    folder, mark = next(iter(ours.state.items()))
    status, summary = ctx.object.status, None
    unchanged = (folder.url, mark.archive_etag) == (status.url, status.etag)
    if unchanged and mark.archive_etag and ours.mark.provisioned:
        return None
    stored = await folder.bucket.stat(folder.archive)
    if not (stored or ours.mark.provisioned or status.completed_at):
        if folder != ctx.backend.folder(ctx.owner):
            # It is adopted, or of layout 1. A late upload can be traced only by its key's uid.
            await ctx.backend.folder(ctx.owner).write_mark(ctx.owner)
            return Wait(0, "Provisioning", f"{folder.url} has no archive, so one is taken")
        summary = await _take_snapshot(ctx, folder)
        stored = await folder.bucket.stat(folder.archive)
    if stored is None:
        raise _lost(ctx, folder, "is gone")
    if stored.cold:  # Its ETag stays the same, but no restore would work.
        raise refusals.cold(folder.bucket.name, folder.archive)
    if not ours.mark.provisioned:
        await folder.write_mark(ctx.owner.finished(), mark)
    if (folder.url, stored.etag) != (status.url, status.etag):
        summary = summary or await _verify(ctx, folder, stored.etag)
        status.url, status.size, status.etag = folder.url, stored.size, stored.etag
        status.objects, status.sha256 = summary.objects, summary.sha256
        status.completed_at = status.completed_at or stored.modified
    return None


async def _take_snapshot(ctx: Ctx, folder: Folder) -> archive.Summary:
    spec = ctx.object.spec
    resources = await selection.resolve(ctx.client, spec.resources, ctx.settings.allowed_resources)
    objects = selection.objects(ctx.client, resources, ctx.object.metadata.namespace, spec.selector)
    writer = archive.Writer()
    await folder.abort_uploads()  # What an interrupted try left.
    async with ctx.backend.transfers:
        await folder.bucket.upload(folder.archive, writer.chunks(objects))
    ctx.log(objects=writer.summary.objects)
    return writer.summary


async def _verify(ctx: Ctx, folder: Folder, etag: str) -> archive.Summary:
    """Read an archive that the status does not describe: after a crash, an adoption or a change."""
    rejected_etag, problem = ctx.backend.rejected.get(ctx.owner.uid, (None, ""))
    if etag != rejected_etag:
        try:
            async with ctx.backend.transfers:
                found = await folder.bucket.read(folder.archive, archive.verify)
        except archive.Unreadable as error:
            problem = str(error)
        else:
            if found is None:
                raise _lost(ctx, folder, "is gone")
            if ctx.object.status.sha256 in (None, found[0].sha256):
                return found[0]
            problem = "was replaced by another"
        ctx.backend.rejected[ctx.owner.uid] = etag, problem
    raise _lost(ctx, folder, problem)


def _lost(ctx: Ctx, folder: Folder, how: str) -> Blocked:
    advice = IF_LOST
    if ctx.adopting:  # Deleting this object would retain the folder, in the way of a new one.
        advice = "put the original back, or delete this object and use `finalizers leftovers reap`"
    return Blocked("Lost", f"the archive in {folder.url} {how}", advice)
