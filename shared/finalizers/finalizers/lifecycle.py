"""The life of a finalizer. This is the only place that adds one to an object or releases it."""

import enum
from collections.abc import Awaitable, Callable, Sequence

from finalizers import patches
from finalizers.kube.client import Body, Client, Resource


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


class Verdict(enum.Enum):
    """What a cleanup returns. To keep the finalizer, it raises."""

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
