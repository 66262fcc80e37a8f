"""Saying what to watch, and what to do with its events."""

import asyncio
from collections.abc import Awaitable, Callable, Set
from dataclasses import KW_ONLY, dataclass

from pydantic_core import to_json

from finalizers.kube.client import Body, Name, Resource


@dataclass(frozen=True)
class Watch:
    resource: Resource
    on_event: Callable[[Body, bool], None]
    """Takes the object, and whether this is its DELETED event. An event may be repeated."""
    on_relist: Callable[[Set[Name]], None]
    """Takes all that exists after a gap in the watch. What went meanwhile gets no DELETED event."""
    _: KW_ONLY
    own_namespace: bool = False
    """Watch only the operator's namespace."""
    labels: str = ""
    metadata_only: bool = False
    is_known: Callable[[Body], bool] = lambda body: False
    """Whether an event can be dropped, because it tells us nothing new. It changes nothing."""
    on_open: Callable[[], None] = lambda: None
    """Called whenever the watch connects, which it first does after listing everything."""
    before_next_page: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
    """A listing waits for this between pages. Each change from then on will have its event."""


def fingerprint(body: Body) -> int:
    """Changes with everything but status. Deletion counts, because it raises the generation."""
    meta = body["metadata"]
    parts = ("uid", "generation", "finalizers", "labels", "annotations")
    return hash(to_json([meta.get(part) for part in parts]))
