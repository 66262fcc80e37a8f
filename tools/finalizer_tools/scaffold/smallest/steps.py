"""One step makes the directory and one removes it. Either may be cut short and run again."""

import shlex
import shutil
from pathlib import Path

from finalizer_tools.scaffold.smallest import api
from finalizers import Blocked, Context, Hold, Owner, in_thread

Ctx = Context[api.Smallest, None, api.SmallestSettings]
MARK = ".owner.json"


async def create_directory(ctx: Ctx) -> None:
    """Make it aside and move it into place, so that it never exists without its mark."""
    path, aside = _paths(ctx)
    if not path.exists():
        if ctx.object.status.holds:
            raise Blocked("Lost", f"{path} has gone", "restore it, or create this object anew")
        aside.mkdir(exist_ok=True)
        (aside / MARK).write_text(str(ctx.owner))
        aside.rename(path)
    elif await ctx.claim(_mark(path), str(path)):  # Raises a Conflict unless ours or adopted.
        (path / f"{MARK}.new").write_text(str(ctx.owner))
        (path / f"{MARK}.new").replace(path / MARK)
    check = shlex.join(["grep", "-qF", ctx.owner.uid, str(path / MARK)])
    command = f"{check} && rm -r {shlex.quote(str(path))}"
    ctx.hold(Hold(kind="directory", name=str(path), command=command))


async def remove_directory(ctx: Ctx) -> None:
    """Remove it if it is ours. Once aside, it is known by its name even when its mark has gone."""
    path, aside = _paths(ctx)
    if ctx.owner.owns(_mark(path)):
        path.rename(aside)
    if aside.exists():
        await in_thread(shutil.rmtree, aside)
        ctx.removed("directory", str(path))


def _paths(ctx: Ctx) -> tuple[Path, Path]:
    root = ctx.settings.root.absolute()
    if not root.is_dir():  # A volume that is not there must not pass for "already gone".
        raise Blocked("RootMissing", f"{root} is not a folder", "mount it, or set FINALIZERS_ROOT")
    return root / ctx.object.spec.directory, root / f".{ctx.owner.uid}"


def _mark(path: Path) -> Owner | None:
    try:
        return Owner.parse((path / MARK).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
