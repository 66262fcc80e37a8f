"""Tab completion of kinds, names, namespaces, contexts, finalizers and leftovers."""

import contextlib
import os
import shlex
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import typer

from finalizer_tools.errors import Failure

if TYPE_CHECKING:
    from finalizer_tools.doctor.session import Session

_PATIENCE = 5


def main() -> None:
    """`kubectl_complete-finalizers`: kubectl passes the words so far, and reads one per line."""
    from finalizer_tools.cli import app

    words = ["finalizers", *(sys.argv[1:] or [""])]
    os.environ.update(
        _FINALIZERS_COMPLETE="complete_bash",
        COMP_WORDS=shlex.join(words),
        COMP_CWORD=str(len(words) - 1),
    )
    with contextlib.suppress(SystemExit):
        app(args=[], prog_name="finalizers")
    print(":4")  # Do not fall back on file names.


def targets(ctx: typer.Context, incomplete: str) -> list[str]:
    async def find(session: "Session") -> list[str]:
        kind, slash, _ = incomplete.partition("/")
        if slash:
            return [f"{kind}/{name}" for name in await _names(session, kind)]
        if given := ctx.params.get("target"):
            return await _names(session, given[0]) if len(given) == 1 else []
        return sorted(session.kinds.spell(each) for each in session.kinds.resources)

    return _ask(ctx, find)


def namespaces(ctx: typer.Context) -> list[str]:
    return _ask(ctx, lambda session: _names(session, "namespaces"))


def finalizers(ctx: typer.Context) -> list[str]:
    async def find(session: "Session") -> list[str]:
        # Behind an option that still lacks its value, the arguments are left unparsed.
        return (await session.find(ctx.params.get("target") or ctx.args)).finalizers

    return _ask(ctx, find)


def leftovers(ctx: typer.Context) -> list[str]:
    from finalizer_tools.leftovers.records import load

    async def find(session: "Session") -> list[str]:
        return [each.uid for each in await load(session) if not each.problem]

    return _ask(ctx, find)


def contexts(ctx: typer.Context) -> list[str]:
    from finalizer_tools.doctor import kubeconfig

    with contextlib.suppress(Failure):
        return list(kubeconfig.read(ctx.params.get("kubeconfig")).namespaces)
    return []


async def _names(session: "Session", kind: str) -> list[str]:
    resource = session.kinds.resolve(kind)
    found = await session.items(resource, session.namespace, metadata_only=True)
    return [item.name for item in found if item.name.isprintable()]


def _ask(ctx: typer.Context, find: Callable[["Session"], Awaitable[list[str]]]) -> list[str]:
    """Completion has nowhere to report a problem, so it then offers nothing."""
    from finalizer_tools.doctor.session import Where

    with contextlib.suppress(Failure):
        where = Where(*(ctx.params.get(key) for key in ("kubeconfig", "context", "namespace")))
        return where.run(find, timeout=_PATIENCE)
    return []
