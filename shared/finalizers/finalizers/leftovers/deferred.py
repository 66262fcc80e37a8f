"""Finishing a cleanup whose object has gone, at once or when its recovery window ends."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from finalizers.api.controller import Controller
from finalizers.api.failures import explain
from finalizers.api.models import Cleanup
from finalizers.api.parsing import parse_managed
from finalizers.backends.handle import BackendHandle
from finalizers.backends.registry import BackendRegistry
from finalizers.backends.subject import Subject
from finalizers.leftovers.history import History, put_unanswered_in, until_no_call_can_land
from finalizers.leftovers.inherited import set_inherited
from finalizers.leftovers.record import (
    NOT_FOUND,
    UNANSWERED_CALL,
    UNFINISHED_ADOPTION,
    WINDOW_ENDED,
    Leftover,
)
from finalizers.leftovers.records import Records, StoredRecord
from finalizers.lifecycle import StepsResult
from finalizers.steps import Blocked, Unfinished, Wait

_REPEAT_EVERY = 30
"""Seconds between cleanups while a late call may land, so that what it makes is short-lived."""


class DeferredCleanups:
    def __init__(
        self,
        controller: Controller[Any],
        records: Records,
        history: History,
        backends: BackendRegistry,
        run_finalize_steps: Callable[[Subject], Awaitable[StepsResult]],
        removed_any: Callable[[str], bool],
    ) -> None:
        self._controller, self._records, self._history = controller, records, history
        self._backends, self._run_finalize_steps = backends, run_finalize_steps
        self._removed_any = removed_any

    async def end_window(self, summary: Leftover) -> float:
        """Make a record Deferred if its window has ended. Returns the seconds until the next pass.

        This write and an adopter's claim both depend on the record's version, so only one succeeds.
        """
        if (remaining := _remaining(summary)) > 0:
            return remaining
        stored = await self._records.read(summary.owner.uid)
        if stored and _remaining(stored.record) <= 0:
            await self._records.update(stored, **stored.record.changes_to_reap(WINDOW_ENDED))
        return 0

    async def finish(self, stored: StoredRecord) -> StepsResult:
        """Run the finalize steps for a Deferred record, and drop it if nothing can be left."""
        record, history = stored.record, self._history
        if self._never_finished_adopting(record):
            await self._records.update(stored, state="Retained", cause=UNFINISHED_ADOPTION)
            return StepsResult(explain("admit", Wait(0, "SpecChanged", "it is retained instead")))
        history.note_earlier_cleanup(record.owner.uid, record.since)
        # Judged before the steps: the last cleanup must begin when no call can land any more.
        unanswered_at = history.unanswered_at(
            record.owner.uid,
            record.unanswered_at,
            in_cleanup_too=self._controller.late_calls_harm_successors,
        )
        end = history.ends_at(unanswered_at)
        subject = self._subject(record, await self._backends.get(record.place.backend))
        if moved := _why_not_there(subject.backend, record):
            result = StepsResult(moved)
        else:
            result = await self._run_finalize_steps(subject)

        changes: dict[str, object] = {"holds": subject.parsed.status.holds}
        unfinished = result.unfinished
        if record.inherited_status is not None and not unfinished:
            if not (self._removed_any(record.owner.uid) or record.cause.startswith("reaped")):
                await self._records.update(stored, state="Retained", cause=NOT_FOUND, cleanup=None)
                return result
            changes["inherited_status"] = None  # Repeated cleanups will rightly find nothing.
        if unfinished is None and end:
            wait = until_no_call_can_land(end, "the cleanup has succeeded, and is repeated")
            unfinished = explain("settle", replace(wait, seconds=min(wait.seconds, _REPEAT_EVERY)))
            changes |= {"cause": UNANSWERED_CALL, "unanswered_at": unanswered_at}
        if unfinished is None:
            await self._records.drop(stored)
            history.forget(record.owner.uid)
        else:
            cleanup = Cleanup.of(unfinished, record.cleanup)
            await self._records.update(stored, cleanup=cleanup, **changes)
        return replace(result, unfinished=unfinished)

    def _never_finished_adopting(self, record: Leftover) -> bool:
        """`finalizers release` can store its record just before the adopter's first claim."""
        asked_for = record.cause.startswith(("reaped", UNFINISHED_ADOPTION, UNANSWERED_CALL))
        namesakes = self._records.named(record.name)
        return not asked_for and any(each.adopted_by == record.owner.uid for each in namesakes)

    def _subject(self, record: Leftover, backend: BackendHandle) -> Subject:
        """The object as the finalize steps would have seen it, as far as the record tells."""
        owner = record.owner
        meta = {"name": owner.name, "namespace": owner.namespace, "uid": owner.uid}
        times = {"creationTimestamp": record.since, "deletionTimestamp": record.since}
        status = (record.inherited_status or {}) | {"holds": record.holds}
        body = {"metadata": meta | times, "spec": record.spec, "status": status}
        parsed, invalid = parse_managed(self._controller.kind, body)
        put_unanswered_in(parsed.status, record.unanswered_at)
        set_inherited(parsed.status, record.inherited_status is not None)
        if invalid:
            invalid.advice = "correct the record's spec, or clean up by hand and forget the record"
        problem = backend.sanitize(explain("admit", invalid)) if invalid else None
        return Subject(body, parsed, problem, owner, backend, no_step_ran=False)


def _remaining(record: Leftover) -> float:
    return record.expires_at.timestamp() - time.time() if record.expires_at else math.inf


def _why_not_there(backend: BackendHandle, record: Leftover) -> Unfinished | None:
    """Finding nothing on another server would pass for a finished cleanup."""
    by_hand = "clean up by hand and `finalizers leftovers forget` this"
    if missing := backend.why_not_clean_up():
        return replace(missing, advice=f"create it again as it was, or {by_hand}")
    if backend.is_at(record.place, record.since):
        return None
    if was := ", ".join(f"{key}={value}" for key, value in record.backend_location.items()):
        message = f'the backend "{record.backend}" no longer points at {was}'
        advice = f"create it again as it was, or {by_hand}"
    else:
        message = f'the backend "{record.backend}" is newer than this record, which has no location'
        advice = f"the cleanup goes on if a sweep finds the resource there; if not, {by_hand}"
    return backend.sanitize(explain("admit", Blocked("BackendMoved", message, advice)))
