"""The loop over one kind's names: what the watch asks for, one pass, and when the next is due."""

import asyncio
import contextlib
import math
import random
from collections.abc import Set

from finalizers.api.failures import Unfinished
from finalizers.api.parsing import parse_managed
from finalizers.kube.client import Body, Name
from finalizers.kube.watch import Watch
from finalizers.lifecycle import State, state_of
from finalizers.reporting import status
from finalizers.runtime import leftovers
from finalizers.runtime.reconcile import Outcome, Pass
from finalizers.runtime.state import KindState

_UNKNOWN_BACKENDS = "unknown backends"
_WAIT_FOR_LISTING_SECONDS = 1
"""A deletion waits this long for the first listing. Until that ends, each step costs a read."""
_LONG_LISTING_OBJECTS = 1000
"""With more than these, the listing takes longer than that, so deletions do not wait."""
_EARLY_DELETIONS = 500
"""This many keep the workers busy until kopf's listing has the rest."""
_HEAD_START_SECONDS = 1
_WATCH_BACKLOG_SECONDS = 0.1
"""A new watch first brings the edits that were made during the listing."""


class ObjectLoop:
    def __init__(self, kind: KindState) -> None:
        self._kind, self._cache, self._queue = kind, kind.cache, kind.queue
        self._looked_for_deletions = False

    # From the watch.

    def watch(self) -> Watch:
        self._cache.is_behind = True
        own = Watch(
            self._kind.resource,
            self._on_event,
            self._on_relist,
            on_open=self._on_watch_open,
            is_known=self._cache.is_known,
            before_next_page=self._find_deletions,
        )
        return self._kind.source.adapt(own)

    def _on_event(self, body: Body, deleted: bool) -> None:
        kind, name, uid = self._kind, Name.of(body), body["metadata"]["uid"]
        state = self._state(body)
        if not deleted:
            if state is State.DELETING_WITHOUT_FINALIZER:
                self._notice_if_unreleased(body)
            if self._cache.on_event(body):
                self._queue.add(name, self._wait_for_listing(state))
            return
        held = state is State.LIVE_WITH_FINALIZER  # Its DELETE overtook our finalizer.
        if held or kind.records.get(uid) or kind.memories.of(name, uid).unreleased:
            self._notice_gone(body)
        if self._cache.is_in_pass(name) and body["spec"].get("deletionPolicy") == "Retain":
            kind.memories.of(name, uid).went_with_retain = True
        self._cache.on_deleted(body)
        kind.forget_what_has_gone(name)

    def _wait_for_listing(self, state: State) -> float:
        """The most seconds for which an object's pass waits for the first listing to end."""
        if not self._cache.is_behind or state is State.LIVE_WITHOUT_FINALIZER:
            return 0
        settled = state is State.LIVE_WITH_FINALIZER
        return self._kind.settings.resync if settled else _WAIT_FOR_LISTING_SECONDS

    def _notice_if_unreleased(self, body: Body) -> None:
        name, uid = Name.of(body), body["metadata"]["uid"]
        if self._kind.memories.of(name, uid).unreleased and not self._kind.is_being_recorded(
            name, uid
        ):
            self._notice_gone(body)

    def _notice_gone(self, body: Body) -> None:
        self._kind.gone.setdefault(Name.of(body), []).append(body)
        self._kind.gone_queue.add(Name.of(body))

    async def _find_deletions(self) -> None:
        """Start on the deletions that wait for a long first listing. One of metadata is faster.

        No pass needs a full cache: what is not in it is never taken to be absent without a read.
        """
        if self._looked_for_deletions or not self._cache.is_behind:
            return
        self._looked_for_deletions = True
        kind, listed, deleted = self._kind, 0, []
        with contextlib.suppress(Exception):  # kopf's listing finds them too, and reports errors.
            async for body in kind.client.list(
                kind.resource, metadata_only=True, may_be_stale=True
            ):
                listed += 1
                if self._state(body) is State.DELETING_WITH_FINALIZER:
                    deleted.append(Name.of(body))
        early = deleted[:_EARLY_DELETIONS]
        for name in early:
            self._queue.add(
                name, 0 if listed > _LONG_LISTING_OBJECTS else _WAIT_FOR_LISTING_SECONDS
            )
        # Once kopf goes on, each request of a pass waits while a whole page is delivered.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START_SECONDS):
                while any(map(self._queue.is_due, early)):
                    await asyncio.sleep(0.02)

    def _on_watch_open(self) -> None:
        asyncio.get_running_loop().call_later(_WATCH_BACKLOG_SECONDS, self._on_caught_up)

    def _on_caught_up(self) -> None:
        """The first listing has ended, so the objects that waited for that get their passes."""
        if self._cache.is_behind:
            self._cache.is_behind = False
            for name, _ in list(self._cache.items()):
                if self._cache.has_changed(name) and not self._cache.is_in_pass(name):
                    self._queue.add(name)

    def _on_relist(self, existing: Set[Name]) -> None:
        for name, cached in list(self._cache.items()):
            if cached.state and name not in existing:
                self._queue.add(name)

    # From the queues.

    async def record_gone(self, name: Name) -> None:
        kind = self._kind
        while bodies := kind.gone.get(name):
            await leftovers.record_gone(kind, bodies[0])
            del bodies[0]
        kind.gone.pop(name, None)
        kind.forget_what_has_gone(name)
        if kind.has_work_without_object(name) or name in self._queue.failures:
            self._queue.add(name)

    def pool_of(self, name: Name) -> str:
        """Two pools of workers for each backend, so that uploads cannot keep a deletion waiting."""
        backend, cached = self._backend_of(name), self._cache.get(name)
        if not self._kind.backends.is_loaded(backend):
            return _UNKNOWN_BACKENDS
        return f"{'provisioning' if cached and not cached.deleted_at else 'cleanup'} on {backend}"

    async def work(self, name: Name) -> float | None:
        """One pass over the object of that name, and then over the records of that name.

        Returns the seconds until the next, or None if nothing of that name is left.
        """
        kind, cache = self._kind, self._cache
        if kind.queue.started and await self._found_its_pool(name):
            return 0
        for memory in kind.memories.named(name):
            memory.went_with_retain = False
        with cache.in_pass(name) as event_body:
            body = (event_body if kind.source.can_use_event else None) or await self._read(name)
            await kind.records.load()
            outcome = Outcome(body)
            if body:
                cache.acting_on(body)
            if body and self._state(body) is State.DELETING_WITHOUT_FINALIZER:
                self._notice_if_unreleased(body)
            elif body:
                with kind.telemetry.log_line("pass", name.name, name.namespace) as log_line:
                    outcome = await Pass(kind, body, log_line).run()
            delays = [outcome.again_in]
            trouble = [(outcome.unfinished, self._backend_of(name))] if outcome.unfinished else []
            for record in kind.records.named(name):
                if record.awaits_cleanup or cache.get(name, record.owner.uid):
                    unfinished, again_in = await leftovers.tend(kind, record)
                    trouble += [(unfinished, record.backend or "")] if unfinished else []
                    # A record that has gone may be what a successor was waiting for.
                    made_way = outcome.unfinished and not kind.records.get(record.owner.uid)
                    delays.append(0 if made_way else again_in)
            await self._report_if_released(outcome.body)

        delays += [self._retry_in(name, *each) for each in trouble]
        if trouble:
            self._queue.failures[name] += 1
        else:
            self._queue.failures.pop(name, None)
        if cache.has_changed(name):
            delays.append(0)
        elif cache.get(name):
            delays.append(kind.settings.resync * random.uniform(0.9, 1.1))
        kind.forget_what_has_gone(name)
        return None if min(delays) == math.inf else min(delays)

    async def _found_its_pool(self, name: Name) -> bool:
        """Whether the name's backend was unknown and is now known, so that it has to move."""
        only_listed_by_us = self._cache.is_behind and not self._cache.version(name)
        if only_listed_by_us and await self._read(name):
            return True
        if self.pool_of(name) == _UNKNOWN_BACKENDS:
            with contextlib.suppress(Exception):  # The pass meets it again, and puts it in status.
                return (await self._kind.backends.get(self._backend_of(name))).exists
        return False

    async def _read(self, name: Name) -> Body | None:
        version = self._cache.version(name)
        body = await self._kind.source.read(name)
        self._cache.on_read(name, body, version)
        return body

    async def _report_if_released(self, body: Body | None) -> None:
        kind = self._kind
        if body is None or self._state(body) is not State.DELETING_WITHOUT_FINALIZER:
            return
        obj, _ = parse_managed(kind.controller.kind, body)
        if status.describe_released(obj, kind.records.get(obj.metadata.uid)):
            stored = await status.store(kind.source.client, kind.resource, body, obj)
            self._cache.on_write(body, stored)

    def _backend_of(self, name: Name) -> str:
        """The backend that the next pass is likely to call."""
        cached = self._cache.get(name)
        if cached and cached.state is not State.DELETING_WITHOUT_FINALIZER:
            return cached.backend
        waiting = (each for each in self._kind.records.named(name) if each.awaits_cleanup)
        return next((each.backend or "" for each in waiting), "")

    def _retry_in(self, name: Name, unfinished: Unfinished, backend: str) -> float:
        resync = self._kind.settings.resync
        if unfinished.retry_in is not None:
            return min(unfinished.retry_in, resync)
        if unfinished.outcome == "unreachable" and self._kind.backends.is_down(backend):
            return resync  # The backend's own check wakes us sooner.
        return self._queue.backoff(name)

    def _state(self, body: Body) -> State:
        return state_of(body, self._kind.controller.finalizers)
