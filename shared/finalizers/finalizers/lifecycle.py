"""The life of a finalizer. This is the only place that adds one to an object or releases it."""

import enum
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from finalizers import patches
from finalizers.kube.client import Body, Client, Resource
from finalizers.steps import Unfinished

CleanupSkipped = Literal["retained", "deferred", "nothing made"]
"""The reasons for which an object may go without its cleanup."""


class State(enum.Enum):
    LIVE_WITHOUT_FINALIZER = enum.auto()
    """It may have one of the finalizer's earlier names, which is then replaced."""
    LIVE_WITH_FINALIZER = enum.auto()
    DELETING_WITH_FINALIZER = enum.auto()
    DELETING_WITHOUT_FINALIZER = enum.auto()


def state_of(body: Body, names: Sequence[str]) -> State:
    """`names` is our finalizer's name, followed by any names that it had before."""
    ours = set(patches.finalizers_of(body)).intersection(names)
    if patches.is_terminating(body):
        return State.DELETING_WITH_FINALIZER if ours else State.DELETING_WITHOUT_FINALIZER
    return State.LIVE_WITH_FINALIZER if names[0] in ours else State.LIVE_WITHOUT_FINALIZER


@dataclass(frozen=True)
class StepsResult:
    """How a list of steps went. They run in order, and stop at the first that does not succeed."""

    unfinished: Unfinished | None = None
    log_fields: Mapping[str, object] = field(default_factory=dict)
    again_in: float | None = None
    """How soon a step asked for another pass."""


@dataclass(frozen=True)
class Result:
    action: Literal["added", "kept", "cleaned", "absent"] | CleanupSkipped
    """What became of the finalizer. With `cleaned` and `CleanupSkipped`, it was released."""
    body: Body | None
    """None if the object has gone, or was deleted before the finalizer could be stored."""
    steps: StepsResult = field(default_factory=StepsResult)


class Seams(Protocol):
    """All that the lifecycle asks of the rest of the operator, about one object."""

    async def why_not_provision(self) -> Unfinished | None:
        """What keeps the normal steps from running, such as a backend that refuses the object."""

    async def run_steps(self) -> StepsResult: ...

    async def record_if_skipping_cleanup(self) -> CleanupSkipped | None:
        """If the object may go with no cleanup, record whatever it leaves, and say why it may."""

    async def run_finalize_steps(self) -> StepsResult: ...

    async def after_cleanup(self) -> None:
        """The last chance to record anything, such as a call that is still unanswered."""


async def reconcile(
    client: Client, kind: Resource, body: Body, names: Sequence[str], seams: Seams
) -> Result:
    """Take one object one state further. An error anywhere leaves the finalizer as it was."""
    match state_of(body, names):
        case State.LIVE_WITHOUT_FINALIZER:
            # No step runs yet. If we made something and crashed before the finalizer was stored,
            # the object could be deleted with no cleanup.
            name, *earlier = names
            stored = await patches.add_finalizer(client, kind, body, name, replacing=earlier)
            return Result("added", stored)

        case State.LIVE_WITH_FINALIZER:
            if refusal := await seams.why_not_provision():
                return Result("kept", body, StepsResult(refusal))
            return Result("kept", body, await seams.run_steps())

        case State.DELETING_WITH_FINALIZER:
            if skipped := await seams.record_if_skipping_cleanup():
                # That answer came from the spec, so it only counts if the spec is still the same.
                stored = await patches.remove_unless_edited(client, kind, body, names)
                return Result(skipped, stored)
            cleanup = await seams.run_finalize_steps()
            if cleanup.unfinished:
                return Result("kept", body, cleanup)
            await seams.after_cleanup()
            stored = await patches.remove_finalizer(client, kind, body, *names)
            return Result("cleaned", stored, cleanup)

        case State.DELETING_WITHOUT_FINALIZER:
            # Either we have released it already, or it was deleted before we made anything.
            return Result("absent", body)


class Verdict(enum.Enum):
    """What a cleanup says of the finalizer."""

    KEEP = enum.auto()
    RELEASE = enum.auto()
    RELEASE_UNLESS_EDITED = enum.auto()
    """The answer came from the spec, so it counts only if the spec is still the same."""


async def advance(
    client: Client,
    kind: Resource,
    body: Body,
    names: Sequence[str],
    *,
    apply: Callable[[Body], Awaitable[None]],
    cleanup: Callable[[Body], Awaitable[Verdict]],
) -> Body | None:
    """Do what the object's state calls for. An error anywhere leaves the finalizer on.

    Returns the object as it was last written, or None if it went, or was deleted, meanwhile.
    """
    match state_of(body, names):
        case State.LIVE_WITHOUT_FINALIZER:
            # The finalizer comes first. If we made something and crashed before it was stored,
            # the object could be deleted with no cleanup.
            name, *earlier = names
            stored = await patches.add_finalizer(client, kind, body, name, replacing=earlier)
            if stored:
                await apply(stored)
            return stored

        case State.LIVE_WITH_FINALIZER:
            await apply(body)

        case State.DELETING_WITH_FINALIZER:
            verdict = await cleanup(body)
            if verdict is Verdict.RELEASE:
                return await patches.remove_finalizer(client, kind, body, *names)
            if verdict is Verdict.RELEASE_UNLESS_EDITED:
                return await patches.remove_unless_edited(client, kind, body, names)

        case State.DELETING_WITHOUT_FINALIZER:
            pass  # Either we have released it already, or it was deleted before we made anything.
    return body
