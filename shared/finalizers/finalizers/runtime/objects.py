"""All the work for one namespace and name: its object, and then its leftover records.

They share one key in the queue, so a deferred cleanup can never race a successor.
"""

import math
import random
from collections.abc import Callable, Set

from finalizers.api.failures import explain
from finalizers.api.parsing import parse_managed
from finalizers.api.pause import PAUSED
from finalizers.backends.subject import Subject
from finalizers.kube.client import Body, Name
from finalizers.leftovers.deferred import DeferredCleanups
from finalizers.leftovers.record import Leftover
from finalizers.lifecycle import State, state_of
from finalizers.reporting import status
from finalizers.reporting.telemetry import outcome_fields
from finalizers.runtime.reconciler import PassResult, Reconciler
from finalizers.steps import Unfinished, Wait

_FIRST_RETRY, _LONGEST_RETRY = 0.25, 30


class Objects:
    def __init__(
        self,
        reconciler: Reconciler,
        deferred: DeferredCleanups,
        wake: Callable[[Name, float], None],
        wake_gone: Callable[[Name], None],
        cancel_resync: Callable[[Name], None],
    ) -> None:
        """`wake` asks for `reconcile` in so many seconds, and `wake_gone` for `record_gone`."""
        self._reconciler, self._deferred = reconciler, deferred
        self._wake, self._wake_gone, self._cancel_resync = wake, wake_gone, cancel_resync
        self._cache, self._records = reconciler.cache, reconciler.records
        self._controller, self._source = reconciler.controller, reconciler.source
        self._resync = reconciler.settings.resync
        self._failures: dict[Name, int] = {}
        """Passes in a row that did not run to their end."""
        self._retained_during_pass: dict[Name, set[str]] = {}
        """The uids of objects that went with the policy Retain while a pass was running."""
        self._gone: dict[Name, list[Body]] = {}
        """The last state of objects that have gone, until their records agree with it."""
        self._listing = True

    def is_unfinished(self, name: Name) -> bool:
        # A running pass counts: it may have met the trouble already, and be about to wait.
        return name in self._failures or self._cache.is_in_pass(name)

    @property
    def unfinished_count(self) -> int:
        waiting = map(self._cache.get, self._failures)
        return sum(not (cached and cached.paused) for cached in waiting)

    def deferred(self, name: Name) -> list[Leftover]:
        return [record for record in self._records.named(name) if record.state == "Deferred"]

    def _awaits_cleanup(self, name: Name) -> bool:
        return any(record.awaits_cleanup for record in self._records.named(name))

    def on_event(self, body: Body, deleted: bool) -> None:
        name, uid = Name.of(body), body["metadata"]["uid"]
        held = state_of(body, self._controller.finalizers) is State.LIVE_WITH_FINALIZER
        if not deleted:
            if self._cache.on_event(body):
                # A new leader first lists everything: a deletion may wait at the end of the list.
                self._wake(name, self._resync if held and self._listing else 0)
            return
        overtaken = held  # Its DELETE was under way when our finalizer was added.
        if overtaken or self._records.get(uid):
            self._gone.setdefault(name, []).append(body)
            self._wake_gone(name)
        if self._cache.is_in_pass(name) and body["spec"].get("deletionPolicy") == "Retain":
            self._retained_during_pass.setdefault(name, set()).add(uid)
        if self._cache.on_deleted(body):
            self._failures.pop(name, None)
            self._forget_reader(name)
            if not self._awaits_cleanup(name):
                self._cancel_resync(name)
        if not (overtaken or self._cache.is_in_pass(name) or self._records.get(uid)):
            self._reconciler.history.forget(uid)
            self._reconciler.runner.take_removed(uid)

    def on_watch_open(self) -> None:
        """The first listing has ended, so the objects that waited for that get their passes."""
        if self._listing:
            self._listing = False
            for name, _ in list(self._cache.items()):
                if self._cache.has_changed(name) and not self._cache.is_in_pass(name):
                    self._wake(name, 0)

    def on_relist(self, existing: Set[Name]) -> None:
        for name, cached in list(self._cache.items()):
            if cached.state and name not in existing:
                self._wake(name, 0)

    def on_record_change(self, record: Leftover) -> None:
        if record.awaits_cleanup or self._cache.get(record.name):
            self._wake(record.name, 0)

    async def record_gone(self, name: Name) -> None:
        """This has a key of its own in the queue: a record must not wait for a pass that hangs."""
        recorder = self._reconciler.recorder
        while bodies := self._gone.get(name):
            subject = await self.subject(bodies[0])
            if subject.parsed.metadata.deletion_timestamp:
                await recorder.follow_policy(subject, visible=False)
            else:
                await recorder.for_overtaken_finalizer(subject)
            del bodies[0]
        self._gone.pop(name, None)
        if self._awaits_cleanup(name):
            self._wake(name, 0)

    async def reconcile(self, name: Name) -> float | None:
        """Returns the seconds until the next pass, or None if nothing of that name is left."""
        self._retained_during_pass.pop(name, None)
        with self._cache.in_pass(name) as event_body:
            usable = event_body if self._source.can_use_event else None
            result = await self._reconcile_object(usable or await self._read(name))
            delays = [result.again_in]
            unfinished = [(result.unfinished, self.backend_of(name))] if result.unfinished else []
            for record in self.deferred(name):
                if waiting := await self._finish_deferred(record):
                    unfinished.append((waiting, record.place.backend))
                elif result.unfinished and not self._records.get(record.owner.uid):
                    delays.append(0)  # That record may be what a successor was waiting for.
            # Last, so that a waiting adopter gets a pass both before and after a window ends.
            for record in self._records.named(name):
                if record.expires_at:
                    delays.append(min(await self._deferred.end_window(record), self._resync))
            await self._report_if_released(result.body)
        self._retained_during_pass.pop(name, None)
        delays += [self._retry_in(name, *each) for each in unfinished]
        if unfinished:
            self._failures[name] = self._failures.get(name, 0) + 1
        else:
            self._failures.pop(name, None)
        if self._cache.has_changed(name):
            delays.append(0)
        elif self._cache.get(name):
            delays.append(self._resync * random.uniform(0.9, 1.1))
        elif not unfinished:
            self._forget_reader(name)
        return None if min(delays) == math.inf else min(delays)

    def note_error(self, name: Name) -> float:
        """Call this when `reconcile` has raised. Returns the seconds until the next try."""
        delay = self._backoff(name)
        self._failures[name] = self._failures.get(name, 0) + 1
        return delay

    def backend_of(self, name: Name) -> str:
        """The backend that the next pass is likely to call."""
        cached = self._cache.get(name)
        if cached and cached.state is not State.DELETING_WITHOUT_FINALIZER:
            return cached.backend
        return next((record.place.backend for record in self.deferred(name)), "")

    async def _read(self, name: Name) -> Body | None:
        version = self._cache.version(name)
        body = await self._source.read(name)
        self._cache.on_read(name, body, version)
        return body

    async def _reconcile_object(self, body: Body | None) -> PassResult:
        await self._records.load()
        if body is None:
            return PassResult(None)
        self._cache.acting_on(body)
        if not self._is_released(body):
            return await self._reconciler.reconcile(body)
        if self._records.get(body["metadata"]["uid"]):
            await self._reconciler.recorder.follow_policy(await self.subject(body), visible=True)
        return PassResult(body)

    async def _finish_deferred(self, summary: Leftover) -> Unfinished | None:
        name, uid = summary.name, summary.owner.uid
        stored = await self._records.read(uid)
        cached = self._cache.get(name, uid)
        if cached and cached.state is not State.DELETING_WITHOUT_FINALIZER:
            return None  # Its object is still ours to release, and that pass decides.
        if stored is None or stored.record.state != "Deferred" or name in self._gone:
            return None
        if cached and cached.retain and stored.record.follows_policy:
            return None  # Reaped during this pass. The next one makes it Retained again.
        with self._reconciler.telemetry.log_line("deferred", name.name, name.namespace) as fields:
            result = await self._deferred.finish(stored)
            fields |= {"uid": uid, **result.log_fields}
            fields |= outcome_fields(result.unfinished, success="cleaned")
            fields["removed"] = self._reconciler.runner.take_removed(uid)
        return result.unfinished

    def why_stop(self, subject: Subject, in_cleanup: bool) -> Unfinished | None:
        """A pause, or a switch to Retain, that the watch has seen since the pass began."""
        name, uid = subject.name, subject.owner.uid
        cached = self._cache.get(name, uid)
        if cached and cached.paused:
            return PAUSED
        retains = uid in self._retained_during_pass.get(name, ()) or (
            cached is not None and cached.retain and self._cache.has_changed(name)
        )
        if in_cleanup and retains:
            return explain("", Wait(0, "SpecChanged", "the policy is now Retain"))
        return None

    async def _report_if_released(self, body: Body | None) -> None:
        if body is None or not self._is_released(body):
            return
        parsed, _ = parse_managed(self._controller.kind, body)
        if status.describe_released(parsed, self._records.get(parsed.metadata.uid)):
            stored = await status.store(
                self._source.client, self._controller.kind.resource, body, parsed
            )
            self._cache.on_write(body, stored)

    def _forget_reader(self, name: Name) -> None:
        self._reconciler.namespaces.forget_reader(name)
        self._reconciler.runner.related.forget_reader(name)

    def _is_released(self, body: Body) -> bool:
        return state_of(body, self._controller.finalizers) is State.DELETING_WITHOUT_FINALIZER

    async def subject(self, body: Body) -> Subject:
        return await self._reconciler.subject(body, *parse_managed(self._controller.kind, body))

    def _retry_in(self, name: Name, unfinished: Unfinished, backend: str) -> float:
        if unfinished.retry_in is not None:
            return min(unfinished.retry_in, self._resync)
        if unfinished.outcome == "unreachable" and self._reconciler.backends.is_down(backend):
            return self._resync  # The backend's own check wakes us sooner.
        return self._backoff(name)

    def _backoff(self, name: Name) -> float:
        doubled = _FIRST_RETRY * 2.0 ** min(self._failures.get(name, 0), 10)
        return min(doubled, _LONGEST_RETRY, self._resync) * random.uniform(0.5, 1)
