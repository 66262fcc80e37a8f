"""The directory: how to look at it, make it and remove it. The helper decides when each is safe."""

import shlex
import shutil
from pathlib import Path

from finalizer_tools.scaffold.smallest import api
from finalizers import Blocked, Context, External, Hold, Observed, Ours, Owner, in_thread

Ctx = Context[api.Smallest, None, api.SmallestSettings]
MARK = ".owner.json"


class Directory(External[Ctx]):
    kind = "directory"
    has_data = True  # So if it goes missing, that is reported, and it is not made again empty.

    def describe(self, ctx: Ctx) -> str:
        return str(_path(ctx))

    async def observe(self, ctx: Ctx) -> Observed | None:
        if not (path := _path(ctx)).exists():
            return None
        mark = Owner.parse((path / MARK).read_bytes()) if (path / MARK).is_file() else None
        check = shlex.join(["grep", "-qF", ctx.owner.uid, str(path / MARK)])
        command = f"{check} && rm -r {shlex.quote(str(path))}"
        return Observed(mark, Hold(kind=self.kind, name=str(path), command=command))

    async def create(self, ctx: Ctx, mark: Owner) -> None:
        """Make it aside and move it into place, so that it never exists without its mark."""
        _aside(ctx).mkdir(exist_ok=True)
        (_aside(ctx) / MARK).write_text(str(mark))
        _aside(ctx).rename(_path(ctx))

    async def remark(self, ctx: Ctx, seen: Observed, mark: Owner) -> None:
        (new := _path(ctx) / f"{MARK}.new").write_text(str(mark))
        new.replace(_path(ctx) / MARK)

    async def delete(self, ctx: Ctx, ours: Ours) -> None:
        """Move it aside: if it were emptied in place, a crash could leave it with no mark."""
        _path(ctx).rename(_aside(ctx))


async def remove_aside(ctx: Ctx) -> None:
    if _aside(ctx).exists():  # It needs no mark, because it is named after this object's uid.
        await in_thread(shutil.rmtree, _aside(ctx))


def _path(ctx: Ctx) -> Path:
    root = ctx.settings.root.absolute()
    if not root.is_dir():  # A volume that is not there must not pass for "already gone".
        raise Blocked("RootMissing", f"{root} is not a folder", "mount it, or set FINALIZERS_ROOT")
    return root / ctx.object.spec.directory


def _aside(ctx: Ctx) -> Path:
    return _path(ctx).with_name(f".{ctx.owner.uid}")
