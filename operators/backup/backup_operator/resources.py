"""What a Backup has in its bucket: one folder. `main.py` puts the steps in order."""

from backup_operator import snapshot
from backup_operator.backend.folder import MARK
from backup_operator.backend.location import Folders
from backup_operator.context import Ctx
from finalizers import (
    Blocked,
    External,
    Observed,
    Ours,
    Owner,
    Wait,
)


class Prefix(External[Ctx, Folders]):
    """An object's folder. The store refuses a new mark unless the old one is as we saw it."""

    kind = "S3Prefix"
    if_lost = snapshot.IF_LOST

    def describe(self, ctx: Ctx) -> str:
        return f"the folder {ctx.backend.named(ctx.owner).url}"

    async def observe(self, ctx: Ctx) -> Observed[Folders] | None:
        folders = await ctx.backend.find(ctx.owner)
        if not folders:
            return None
        folder, mark = next(iter(folders.items()))
        return Observed(mark.owner, ctx.backend.hold(folder, ctx.owner), folders)

    async def existed(self, ctx: Ctx) -> bool:
        return ctx.object.status.completed_at is not None

    async def create(self, ctx: Ctx, mark: Owner) -> Observed[Folders]:
        folder = ctx.backend.folder(mark)
        written = await folder.write_mark(mark)
        return Observed(mark, ctx.backend.hold(folder, mark), {folder: written})

    async def remark(self, ctx: Ctx, seen: Observed[Folders], mark: Owner) -> None:
        for folder, earlier in seen.state.items():
            if earlier.owner is None and earlier.etag:
                message = f"{folder.url} cannot be imported: its {MARK} may be another's mark"
                advice = f"delete this object, which leaves it untouched, or else that {MARK}"
                raise Blocked("Conflict", message, advice)
            finished = earlier.owner and earlier.owner.provisioned
            await folder.write_mark(mark if finished else ctx.owner, earlier)

    async def update(self, ctx: Ctx, ours: Ours[Folders]) -> Wait | None:
        """Put back a mark that a delete marker hides."""
        # The next step need not list the folder again, unless it is changed here.
        ctx.memo[Prefix] = Observed(ours.mark, ours.hold, ours.state)
        for folder, mark in ours.state.items():
            if mark.owner and mark.etag is None:
                ctx.memo.pop(Prefix, None)
                await folder.write_mark(mark.owner, mark)
                ctx.repaired(f"the mark in {folder.url}")
        return None

    async def delete(self, ctx: Ctx, ours: Ours[Folders]) -> None:
        """Delete the mark. The two steps before this one have emptied the folder."""
        for folder in ours.state:
            await folder.delete_mark()
        ctx.backend.rejected.pop(ctx.owner.uid, None)


class PrefixWithArchive(Prefix):
    """The same folder, for the step that fills it. That step has a longer timeout."""

    async def observe(self, ctx: Ctx) -> Observed[Folders] | None:
        return ctx.memo.pop(Prefix, None) or await super().observe(ctx)

    async def update(self, ctx: Ctx, ours: Ours[Folders]) -> Wait | None:
        return await snapshot.keep_archive(ctx, ours)


async def abort_uploads(ctx: Ctx, ours: Ours[Folders]) -> None:
    """Abort unfinished uploads first, so that none can complete after the purge."""
    for folder in ours.state:
        await folder.abort_uploads()


async def delete_archive(ctx: Ctx, ours: Ours[Folders]) -> None:
    """Delete all that is in the folder but the mark, old versions and delete markers too."""
    for folder in ours.state:
        await folder.delete_contents()
