"""What we remember of each managed object: enough to know when it needs a pass, and no more."""

import asyncio
import time
from collections.abc import ItemsView, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json

from finalizers.api.controller import Controller
from finalizers.kube.client import Body, Name
from finalizers.kube.watch import fingerprint
from finalizers.leftovers.policy import is_paused, was_never_admitted
from finalizers.lifecycle import State, state_of
from finalizers.patches import finalizers_of

_TOMBSTONE_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Cached:
    """The newest version of an object that was seen, by the watch, a read or a write."""

    uid: str
    version: int
    fingerprint: int
    state: State | None
    """None once it has gone."""
    backend: str
    uses_backend: bool
    retain: bool
    paused: bool
    deleted_at: datetime | None
    seen_deleted_at: float
    """When we first saw its deletionTimestamp, as a `time.monotonic()`."""


def uses_backend(body: Body, finalizers: Sequence[str]) -> bool:
    """Whether the object's backend may have something that its cleanup must remove."""
    return not set(finalizers).isdisjoint(finalizers_of(body)) and not was_never_admitted(body)


class Cache:
    def __init__(self, controller: Controller[Any]) -> None:
        self._controller, self._finalizers = controller, controller.finalizers
        self._objects: dict[Name, Cached] = {}
        self._event_bodies: dict[Name, bytes] = {}
        """The watch's copy of an object, until one pass has used it."""
        self._reconciled: dict[Name, int] = {}
        """The fingerprint that the last pass acted on."""
        self._in_pass: set[Name] = set()
        self.is_behind = False
        """True until the first listing has ended: no edit has an event before that."""

    def items(self) -> ItemsView[Name, Cached]:
        return self._objects.items()

    def get(self, name: Name, uid: str = "") -> Cached | None:
        """The object of that name unless it has gone, and with `uid` only if it is that one."""
        cached = self._objects.get(name)
        return cached if cached and cached.state and uid in ("", cached.uid) else None

    def is_known(self, body: Body) -> bool:
        """Whether we have seen this version or a newer one, as we have after our own writes."""
        return _version(body) <= self.version(Name.of(body))

    def version(self, name: Name) -> int:
        return cached.version if (cached := self._objects.get(name)) else 0

    def on_event(self, body: Body) -> bool:
        """Returns whether to queue a pass. A change of status alone needs none."""
        if self.is_known(body):
            return False
        name = Name.of(body)
        earlier = self._objects.get(name)
        if earlier and earlier.state is None and earlier.uid == body["metadata"]["uid"]:
            return True  # We found it gone, so this event is late. The pass reads the truth.
        cached = self._store(name, body)
        if not self.has_changed(name):
            return False
        # Normal steps get a live read instead: from a stale copy they could make again what a
        # cleanup has removed.
        if cached.state is not State.LIVE_WITH_FINALIZER:
            slim = body | {"metadata": body["metadata"] | {"managedFields": None}}
            self._event_bodies[name] = to_json(slim)
        return name not in self._in_pass  # A running pass looks for changes when it ends.

    def on_deleted(self, body: Body) -> None:
        cached = self._objects.get(name := Name.of(body))
        if cached and cached.uid == body["metadata"]["uid"]:
            self._drop(name)

    def on_read(self, name: Name, body: Body | None, version_before: int) -> None:
        """Learn from a live read, unless an event has brought something newer meanwhile."""
        no_event = self.version(name) == version_before
        if body and (no_event or not self.is_known(body)):
            self._store(name, body)
        elif no_event:
            self._bury(name)

    def on_write(self, before: Body, after: Body | None) -> None:
        """Learn from our own write. It says nothing about a successor of the same name."""
        name = Name.of(before)
        if self.get(name, before["metadata"]["uid"]) is None:
            return
        if after is None:
            self._bury(name)
        elif _version(after) >= self.version(name):
            self._store(name, after)

    @contextmanager
    def in_pass(self, name: Name) -> Iterator[Body | None]:
        """Yields the watch's copy, if there is one that no pass has used."""
        self._in_pass.add(name)
        try:
            unused = self._event_bodies.pop(name, None)
            yield from_json(unused) if unused else None
        finally:
            self._in_pass.remove(name)

    def is_in_pass(self, name: Name) -> bool:
        return name in self._in_pass

    def acting_on(self, body: Body) -> None:
        if (name := Name.of(body)) in self._objects:
            self._reconciled[name] = fingerprint(body)

    def has_changed(self, name: Name) -> bool:
        """Whether the object differs, status aside, from the one that the last pass acted on."""
        cached = self.get(name)
        return cached is not None and cached.fingerprint != self._reconciled.get(name)

    def _store(self, name: Name, body: Body) -> Cached:
        meta, deleted = body["metadata"], body["metadata"].get("deletionTimestamp")
        earlier = self.get(name, meta["uid"])
        seen_at = earlier.seen_deleted_at if earlier and earlier.deleted_at else time.monotonic()
        self._event_bodies.pop(name, None)
        cached = self._objects[name] = Cached(
            uid=meta["uid"],
            version=_version(body),
            fingerprint=fingerprint(body),
            state=state_of(body, self._finalizers),
            backend=self._controller.backend_in(body["spec"]),
            uses_backend=uses_backend(body, self._finalizers),
            retain=body["spec"].get("deletionPolicy") == "Retain",
            paused=is_paused(meta.get("annotations") or {}),
            deleted_at=datetime.fromisoformat(deleted) if deleted else None,
            seen_deleted_at=seen_at,
        )
        return cached

    def _bury(self, name: Name) -> None:
        """No DELETED event may come. Its version stays a while, so that late events are ignored."""
        if (cached := self.get(name)) is None:
            return
        tombstone = self._objects[name] = replace(cached, state=None, uses_backend=False)

        def expire() -> None:
            if self._objects.get(name) is tombstone:
                self._drop(name)

        asyncio.get_running_loop().call_later(_TOMBSTONE_SECONDS, expire)

    def _drop(self, name: Name) -> None:
        del self._objects[name]
        self._event_bodies.pop(name, None)
        self._reconciled.pop(name, None)


def _version(body: Body) -> int:
    return int(body["metadata"]["resourceVersion"])
