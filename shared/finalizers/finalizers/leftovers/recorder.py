"""Every way in which an object leaves a record, and when records keep a new object waiting."""

import math
import time
from datetime import datetime
from typing import Any

from finalizers.api.controller import Controller
from finalizers.api.durations import seconds
from finalizers.api.failures import explain, failing_as
from finalizers.api.models import Managed, is_ready
from finalizers.api.schema import immutable_values
from finalizers.api.settings import Settings
from finalizers.backends.subject import Subject
from finalizers.kube.client import Body
from finalizers.leftovers.history import History, unanswered_in, until_no_call_can_land
from finalizers.leftovers.inherited import inherited_status
from finalizers.leftovers.record import (
    NOT_FOUND,
    SPEC_LIMIT,
    UNANSWERED_CALL,
    UNINSTALLED,
    Leftover,
    State,
    is_too_large,
)
from finalizers.leftovers.records import Records
from finalizers.leftovers.retain import (
    CrdReader,
    Retention,
    recovery_window,
    why_object_retains,
    why_retain,
)
from finalizers.lifecycle import CleanupSkipped
from finalizers.steps import Blocked, Unfinished


def cleanup_deadline(parsed: Managed, settings: Settings) -> float:
    """When a cleanup that has not finished is deferred, as a `time.time()`."""
    own, deleted = parsed.spec.cleanup_timeout, parsed.metadata.deletion_timestamp
    timeout = settings.cleanup_timeout if own is None else seconds(own)
    return math.inf if timeout is None or deleted is None else deleted.timestamp() + timeout


class Recorder:
    def __init__(
        self,
        controller: Controller[Any],
        settings: Settings,
        records: Records,
        history: History,
        crd: CrdReader,
    ) -> None:
        self._controller, self._settings = controller, settings
        self._records, self._history, self._crd = records, history, crd

    async def record_if_skipping_cleanup(
        self, subject: Subject, *, seen_deleted_at: float, defer_at: float
    ) -> CleanupSkipped | None:
        """Whether a deleted object may go with no cleanup. If it leaves anything, record that."""
        out_of_time = time.time() >= defer_at
        if subject.no_step_ran:
            # Nothing was made, so nothing may keep it. On a healthy backend the finalize steps
            # still get one try, in case someone has edited the status that says so.
            tried = subject.parsed.status.cleanup is not None
            if subject.invalid or tried or out_of_time or not subject.backend.healthy:
                return "nothing made"
            return "nothing made" if await self._why_retain(subject, seen_deleted_at) else None
        if kept := await self._why_retain(subject, seen_deleted_at):
            await self._store(subject, "Retained", *kept)
            return "retained"
        if out_of_time:
            await self._store(subject, "Deferred", "cleanupTimeout")
            return "deferred"
        return None

    def late_call_may_land(self, subject: Subject) -> bool:
        """Whether a cleanup that begins now could be followed by a late call that matters."""
        return self._unanswered_at(subject, "Deferred") is not None

    async def after_cleanup(self, subject: Subject, *, repeat: bool, removed_any: bool) -> None:
        """Leave a record if the cleanup may have missed something, and otherwise leave none."""
        if not removed_any and self._inherited_status(subject) is not None:
            await self._store(subject, "Retained", NOT_FOUND)
        elif repeat:
            await self._store(subject, "Deferred", UNANSWERED_CALL)
        elif self._records.get(subject.owner.uid) and (
            stale := await self._records.read(subject.owner.uid)
        ):
            await self._records.drop(stale)  # An earlier pass stored it, and then did not release.

    async def for_overtaken_finalizer(self, subject: Subject) -> None:
        """Record an object that was removed though it had our finalizer.

        A DELETE that found no finalizer goes ahead even if ours is stored a moment later. The
        object never gets a deletionTimestamp, and its steps may be running right now.
        """
        if kept := await self._why_retain(subject, time.monotonic()):
            await self._store(subject, "Retained", *kept)
        else:
            await self._store(subject, "Deferred", "deleted as its finalizer was added")

    async def for_stripped_finalizer(self, subject: Subject) -> None:
        """Record an object that has gone because someone else removed our finalizer."""
        if not await self._records.exists(subject.owner.uid):
            await self._records.create(self._new(subject, "Orphaned", "finalizer removed"))

    async def for_uninstall(self, subject: Subject) -> None:
        """Record a live object whose finalizer is about to be removed."""
        await self._store(subject, "Retained", UNINSTALLED)

    async def after_reinstall(self, uid: str) -> None:
        """The object has its finalizer again, so its resources are no leftover any more."""
        record = self._records.get(uid)
        if record and record.cause == UNINSTALLED and (stored := await self._records.read(uid)):
            await self._records.drop(stored)

    async def follow_policy(self, subject: Subject, *, visible: bool) -> None:
        """Bring a released object's record in line with its `deletionPolicy`.

        Another finalizer can keep the object visible, and its owner can still edit it then.
        """
        stored = await self._records.read(subject.owner.uid)
        if stored is None or not stored.record.follows_policy:
            return
        record, policy = stored.record, subject.parsed.spec.deletion_policy
        switched = policy != record.spec.get("deletionPolicy", "Delete")
        # If the object has gone, Deferred with Retain means that an administrator has reaped it.
        if not switched and not (visible and (policy, record.state) == ("Retain", "Deferred")):
            return
        kept = await self._why_retain(subject, time.monotonic())
        self._history.note_earlier_cleanup(record.owner.uid, record.since)
        await self._records.update(
            stored,
            state="Retained" if kept else "Deferred",
            cause=kept.cause if kept else "deletionPolicy",
            expires_at=kept and kept.until,
            spec=record.spec | {"deletionPolicy": policy},
            cleanup=None,
            unanswered_at=self._history.unanswered_at(
                record.owner.uid, record.unanswered_at, in_cleanup_too=True
            ),
        )

    def why_not_admit(self, subject: Subject) -> Unfinished | None:
        """What the records, present or future, have against running an object's normal steps."""
        spec, limit = subject.body["spec"], self._settings.max_leftovers
        if subject.no_step_ran and is_too_large(spec):
            message = f"the spec is over the limit of {SPEC_LIMIT} bytes"
            return explain("admit", Blocked("SpecTooLarge", message, "make it smaller"))
        namesakes = self._records.named(subject.name)
        adopts = subject.parsed.spec.adopt and any(each.state != "Deferred" for each in namesakes)
        full = self._records.count_in(subject.owner.namespace) >= limit
        # A deletion is never refused its record, so the limit has to stop new objects instead.
        if subject.no_step_ran and full and not adopts:
            message = f"this namespace has reached its limit of {limit} leftover records"
            advice = "have an administrator reap some, or raise FINALIZERS_MAX_LEFTOVERS"
            return explain("admit", Blocked("TooManyLeftovers", message, advice))
        if end := self._late_calls_end(subject, namesakes):
            return explain("admit", until_no_call_can_land(end, "an earlier object is in the way"))
        return None

    def _late_calls_end(self, subject: Subject, namesakes: list[Leftover]) -> datetime | None:
        """Until when a call for an earlier object could hit what this one would make."""
        if not self._controller.late_calls_harm_successors or is_ready(subject.parsed):
            return None
        spec = subject.body["spec"]
        # If only the backend's name is immutable, resources are named after their objects.
        named_by_spec = immutable_values(spec, self._records.crd).keys() - {
            self._controller.backend_field
        }
        times = [
            self._history.unanswered_at(each.owner.uid, each.unanswered_at, in_cleanup_too=True)
            for each in [*namesakes, *(self._records.alike(spec) if named_by_spec else ())]
            if each.owner.uid != subject.owner.uid
        ]
        return self._history.ends_at(max(filter(None, times), default=None))

    async def _why_retain(self, subject: Subject, seen_deleted_at: float) -> Retention | None:
        records = self._records.named(subject.name)
        if cause := why_object_retains(subject.parsed, records):
            return Retention(cause)
        with failing_as("read-crd"):
            crd = await self._crd.read_after(seen_deleted_at)
        if cause := why_retain(subject.parsed, records, crd):
            return Retention(cause)
        return recovery_window(subject.parsed.spec.recovery_window, subject.backend.recovery_window)

    def _unanswered_at(self, subject: Subject, state: State) -> datetime | None:
        # A late delete makes nothing, so it only matters if there is something that it can harm.
        harmful = state == "Retained" or self._controller.late_calls_harm_successors
        stored = unanswered_in(subject.parsed.status)
        return self._history.unanswered_at(subject.owner.uid, stored, in_cleanup_too=harmful)

    async def _store(
        self, subject: Subject, state: State, cause: str, until: datetime | None = None
    ) -> None:
        with failing_as("store-leftover"):
            await self._records.store(self._new(subject, state, cause, until))

    def _new(
        self, subject: Subject, state: State, cause: str, until: datetime | None = None
    ) -> Leftover:
        return Leftover.new(
            state,
            cause,
            owner=subject.owner,
            spec=subject.body["spec"],
            crd=self._records.crd,
            place=subject.backend.place,
            holds=subject.parsed.status.holds,
            expires_at=until,
            unanswered_at=self._unanswered_at(subject, state),
            inherited_status=None if cause == UNANSWERED_CALL else self._inherited_status(subject),
        )

    def _inherited_status(self, subject: Subject) -> Body | None:
        return inherited_status(subject.body, self._controller.earlier_finalizers)
