"""Owning a resource outside the cluster. The author describes it; `ensure` and `remove` decide."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from typing_extensions import TypeVar

from finalizers.kube.models import Model
from finalizers.owner import Owner
from finalizers.steps import Blocked, Postponed, Step, Unreachable, Wait, ensure_leading


class Hold(Model):
    """Something that exists outside the object because of it."""

    kind: str
    """What sort of thing it is."""
    name: str
    """Which one."""
    command: str
    """The command that removes it by hand."""


class StepContext(Protocol):
    """The part of a `Context` that the steps below use."""

    owner: Owner
    inherited: bool

    def listed(self, kind: str) -> list[Hold]: ...
    def hold(self, hold: Hold, *, first: bool = False) -> None: ...
    def removed(self, kind: str, name: str) -> None: ...
    def mark_gone(self, kind: str) -> None: ...
    def repaired(self, what: str) -> None: ...
    def check_not_awaited(self, kind: str, what: str) -> None: ...
    async def claim(self, mark: Owner | None, what: str, *, if_imported: str = "") -> bool: ...


C = TypeVar("C", bound=StepContext, default=Any)
"""The operator's `Context`."""
V = TypeVar("V", default=None)
"""Whatever else `observe` learns that the other methods need, such as an ETag."""


@dataclass(frozen=True)
class Observed(Generic[V]):
    """A resource that exists, whoever it belongs to."""

    mark: Owner | None
    hold: Hold | None = None
    state: V = None  # type: ignore[assignment]


class Ours(Generic[V]):
    """A resource that was just seen with this object's mark. Only the steps below make one."""

    mark: Owner
    hold: Hold | None
    state: V

    def __init__(self, owner: Owner, seen: Observed[V]) -> None:
        if seen.mark is None or not owner.owns(seen.mark):
            raise ValueError("the resource does not carry this object's mark")
        self.mark, self.hold, self.state = seen.mark, seen.hold, seen.state


class External(ABC, Generic[C, V]):
    """One resource of an object. Where the backend can, make each write depend on the mark."""

    kind: str
    """Its `Hold.kind`. No other resource of the same object may have it."""
    has_data = False
    """True if it holds data. If it then goes missing, that is `Lost`, and it is not made again."""
    if_lost = "restore it, or delete this object and create it again to start empty"
    """The advice that goes with `Lost`."""

    @abstractmethod
    def describe(self, ctx: C) -> str:
        """How messages name it, such as `role "shop"`."""

    @abstractmethod
    async def observe(self, ctx: C) -> Observed[V] | None:
        """What is there now. Return None only if it is surely absent, and raise if in doubt."""

    @abstractmethod
    async def create(self, ctx: C, mark: Owner) -> Observed[V] | Wait | None:
        """Create it with `mark` on it. Returning what was made saves another `observe`."""

    @abstractmethod
    async def remark(self, ctx: C, seen: Observed[V], mark: Owner) -> None:
        """Put `mark` on a resource that is adopted, imported or inherited, or raise `Blocked`."""

    @abstractmethod
    async def delete(self, ctx: C, ours: Ours[V]) -> Wait | None:
        """Delete it. Return a `Wait` if that takes time, and this is called until it has gone."""

    async def update(self, ctx: C, ours: Ours[V]) -> Wait | None:
        """Repair drift and set status. This is called on every pass."""
        return None

    async def suspend(self, ctx: C, ours: Ours[V]) -> Wait | None:
        """Close it to its users for a recovery window, and lose nothing. `update` opens it."""
        return None

    async def existed(self, ctx: C) -> bool:
        """Whether it is known to have existed, for `Lost`. `has_data` goes by `status.holds`."""
        return False

    def if_imported(self, ctx: C) -> str:
        """What `finalizers import` must warn of, such as a password that would change."""
        return ""

    def inherited(self, ctx: C, seen: Observed[V]) -> bool:
        """Whether an earlier program made this unmarked resource for this very object.

        It counts only while `ctx.inherited`. Later, an unmarked resource is someone else's.
        """
        return False


def ensure(resource: External[C, V], *, name: str = "", **options: Any) -> Step[C]:
    """The step that creates the resource, adopts it, or reports why it can do neither."""

    async def run(ctx: C) -> Wait | None:
        what, seen = resource.describe(ctx), await _observe(resource, ctx)
        if seen is None:
            if resource.has_data and ctx.listed(resource.kind):
                raise Blocked("Lost", f"{what} is gone", resource.if_lost)
            _unlist(resource, ctx)
            if await resource.existed(ctx):
                raise Blocked("Lost", f"{what} is gone", resource.if_lost)
            if resource.has_data or _overrides(resource, "existed"):
                ctx.check_not_awaited(resource.kind, what)
            ensure_leading()
            if isinstance(made := await resource.create(ctx, ctx.owner), Wait):
                return made
            ctx.repaired(what)
            seen = made or await _observe(resource, ctx)
        elif seen.mark is None or (resource.has_data and not ctx.owner.owns(seen.mark)):
            ctx.mark_gone(resource.kind)  # Its command must not stay ready to be pasted.
        elif not resource.has_data:
            _unlist(resource, ctx)  # It is listed again below if it is ours.
        # `claim` raises Conflict unless the resource is ours, or may be adopted or imported.
        if seen and await ctx.claim(seen.mark, what, if_imported=resource.if_imported(ctx)):
            complete = seen.mark is not None and seen.mark.provisioned
            ensure_leading()
            await resource.remark(ctx, seen, ctx.owner.finished() if complete else ctx.owner)
            seen = await _observe(resource, ctx)
        if seen is None or not ctx.owner.owns(seen.mark):
            return Wait(1, "MarkChanged", f"{what} does not show the mark that was just written")
        if seen.hold:
            ctx.hold(seen.hold, first=True)  # What was made last is removed first.
        ensure_leading()
        return await resource.update(ctx, Ours(ctx.owner, seen))

    kind = resource.kind.lower()
    if _overrides(resource, "suspend"):
        options["suspension"] = if_ours(resource, resource.suspend, name=f"suspend-{kind}")
    return Step(run, name=name or f"ensure-{kind}", **options)


def remove(resource: External[C, V], *, name: str = "", **options: Any) -> Step[C]:
    """The finalize step that deletes the resource if it is ours, and sees that it has gone."""

    async def run(ctx: C) -> Wait | None:
        seen = await _observe(resource, ctx)
        if seen and seen.mark is None:
            ctx.mark_gone(resource.kind)  # It may be ours or another's, so it stays and is listed.
            return None
        if seen and ctx.owner.owns(seen.mark):
            ensure_leading()
            if (wait := await resource.delete(ctx, Ours(ctx.owner, seen))) is not None:
                return wait
            if (after := await _observe(resource, ctx)) and ctx.owner.owns(after.mark):
                message = f"{resource.describe(ctx)} is still there after it was removed"
                advice = "see the backend's log; the removal is retried"
                raise Blocked("StillPresent", message, advice)
            if seen.hold:
                ctx.removed(seen.hold.kind, seen.hold.name)
        _unlist(resource, ctx)
        return None

    return Step(run, name=name or f"remove-{resource.kind.lower()}", **options)


def if_ours(
    resource: External[C, V],
    action: Callable[[C, Ours[V]], Awaitable[Wait | None]],
    *,
    name: str = "",
    **options: Any,
) -> Step[C]:
    """A finalize step that runs `action` only if the resource carries this object's mark."""

    async def run(ctx: C) -> Wait | None:
        seen = await _observe(resource, ctx)
        if seen is None or not ctx.owner.owns(seen.mark):
            return None  # It has gone already, or it is someone else's and must not be touched.
        ensure_leading()
        return await action(ctx, Ours(ctx.owner, seen))

    return Step(run, name=name or action.__name__.replace("_", "-"), **options)


async def _observe(resource: External[C, V], ctx: C) -> Observed[V] | None:
    try:
        seen = await resource.observe(ctx)
    except Unreachable as error:
        error.may_land = False  # A read changes nothing, however late it arrives.
        raise
    if seen and seen.mark is None and resource.inherited(ctx, seen) and ctx.inherited:
        ensure_leading()
        await resource.remark(ctx, seen, ctx.owner)
        raise Postponed(Wait(0, "MarkChanged", f"{resource.describe(ctx)} has been taken over"))
    return seen


def _unlist(resource: External[C, V], ctx: C) -> None:
    for hold in ctx.listed(resource.kind):
        ctx.removed(hold.kind, hold.name)


def _overrides(resource: External[C, V], method: str) -> bool:
    return getattr(type(resource), method) is not getattr(External, method)
