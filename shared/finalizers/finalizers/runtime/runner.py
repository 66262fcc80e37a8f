"""Running an object's steps in order, each with a deadline, a metric and a span."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from finalizers.api.calls import Calls
from finalizers.api.context import Context, StepReport
from finalizers.api.controller import Controller, as_steps
from finalizers.api.failures import explain, failing_as, one_line
from finalizers.api.settings import Settings
from finalizers.backends.subject import Subject
from finalizers.kube.client import Client
from finalizers.leftovers.adoption import Adoption
from finalizers.leftovers.history import History, unanswered_in
from finalizers.leftovers.inherited import is_inherited, set_inherited
from finalizers.leftovers.record import IMPORT
from finalizers.leftovers.records import Records
from finalizers.lifecycle import StepsResult
from finalizers.reporting.events import Events
from finalizers.reporting.telemetry import Telemetry
from finalizers.runtime.namespaces import Namespaces
from finalizers.runtime.related import RelatedObjects
from finalizers.shapes.unowned import real_uid
from finalizers.steps import Step, Unfinished, Wait


@dataclass(frozen=True)
class StepRunner:
    controller: Controller[Any]
    client: Client
    settings: Settings
    calls: Calls
    telemetry: Telemetry
    namespaces: Namespaces
    related: RelatedObjects
    records: Records
    history: History
    events: Events
    why_stop: Callable[[Subject, bool], Unfinished | None]
    """What the newest version of the object has against another step. The flag means cleanup."""
    check_backend: Callable[[str], None]
    """Asks for a health check of the backend of that name."""
    _removed: dict[str, list[str]] = field(default_factory=dict)
    """By uid, for the audit line: a cleanup can take several passes."""

    async def run_steps(self, subject: Subject) -> StepsResult:
        """Run the normal steps, and bring `status.holds` up to date."""
        status, report, adoption = subject.parsed.status, StepReport(), self._adoption(subject)
        await adoption.resume()
        self.related.forget_reader(subject.name)  # The steps say again what they depend on.
        self.history.note_steps_starting(subject.owner.uid)
        steps = as_steps(self.controller.steps)
        result = await self._run(subject, self._context(subject, report), report, steps)
        # A pass that ended early did not get to name everything, so what was listed stays.
        named = {(hold.kind, hold.name) for hold in report.holds}.union(report.removed)
        unnamed = [hold for hold in status.holds if (hold.kind, hold.name) not in named]
        holds = [*report.holds, *unnamed] if result.unfinished else report.holds
        # Nor may it reorder them: they are listed in the order in which to remove them.
        if result.unfinished and all(hold in status.holds for hold in holds):
            holds.sort(key=status.holds.index)
        status.holds = holds
        await self._send_events(subject, report)
        if result.unfinished:
            return result
        set_inherited(status, False)
        with failing_as("finish-adoption"):
            if (taken := await adoption.finish()) is None:
                return result
        if taken.cause == IMPORT:
            await self._send(subject, "Imported", "it now owns what an administrator approved")
            return replace(result, log_fields={**result.log_fields, "imported": True})
        earlier = taken.owner.uid
        await self._send(subject, "Adopted", f"it now owns what the object of uid {earlier} left")
        return replace(result, log_fields={**result.log_fields, "adopted": earlier})

    async def run_finalize_steps(self, subject: Subject, until: float = math.inf) -> StepsResult:
        """Run the finalize steps, for an object or its record. `until` is a `time.time()`."""
        if obstacle := subject.invalid or subject.backend.why_not_clean_up():
            return StepsResult(obstacle)
        status, report, group = subject.parsed.status, StepReport(), self.controller.finalize
        ctx = self._context(subject, report)
        result = await self._run(subject, ctx, report, as_steps(group.steps), group.name, until)
        kept = [hold for hold in status.holds if (hold.kind, hold.name) not in report.removed]
        status.holds = kept + [hold for hold in report.holds if hold not in kept]
        if report.removed:
            removed = [*self._removed.get(subject.owner.uid, ()), *map(" ".join, report.removed)]
            self._removed[subject.owner.uid] = list(dict.fromkeys(removed))
        return result

    def removed_any(self, uid: str) -> bool:
        return uid in self._removed

    def take_removed(self, uid: str) -> str | None:
        """All that the finalize steps have removed for this object since the last call."""
        return ", ".join(self._removed.pop(uid, ())) or None

    async def _send_events(self, subject: Subject, report: StepReport) -> None:
        for reason, message in report.events:
            await self._send(subject, reason, message)
        if report.repaired and not report.events:  # Otherwise those Events explain the writes.
            message = (
                f"written again, as it was missing or out of date: {', '.join(report.repaired)}"
            )
            await self._send(subject, "Repaired", message)

    async def _send(self, subject: Subject, reason: str, message: str) -> None:
        text = one_line(subject.backend.scrub(message))
        await self.events.send(subject.parsed.metadata, real_uid(subject.body), reason, text)

    def _adoption(self, subject: Subject) -> Adoption:
        return Adoption(subject, self.records, self.history, self.namespaces.read)

    def _context(self, subject: Subject, report: StepReport) -> Context[Any]:
        owner, stored = subject.owner, unanswered_in(subject.parsed.status)
        unanswered_at = self.history.unanswered_at(owner.uid, stored, in_cleanup_too=False)
        return Context(
            object=subject.parsed,
            client=self.client,
            settings=self.settings,
            owner=owner,
            late_calls_pending=unanswered_at is not None,
            inherited=is_inherited(subject.parsed.status),
            backend_name=subject.backend.place.backend,
            _report=report,
            _backend=subject.backend.client,
            _namespace=partial(self.namespaces.get, subject.name),
            _adoption=self._adoption(subject),
            _watch=partial(self.related.note_read, subject.name),
        )

    async def _run(
        self,
        subject: Subject,
        ctx: Context[Any],
        report: StepReport,
        steps: Sequence[Step[Any]],
        finalize_group: str | None = None,
        until: float = math.inf,
    ) -> StepsResult:
        in_cleanup, backend = finalize_group is not None, subject.backend
        fields: dict[str, object] = {}
        unfinished = None
        with backend.in_use():
            for step in steps:
                name = f"{finalize_group}.{step.name}" if finalize_group else step.name
                # A step can run for a minute. If the object was paused in that time, or its policy
                # became Retain, stop before the next step destroys anything.
                if stop := self.why_stop(subject, in_cleanup):
                    unfinished = replace(stop, step=step.name)
                    break
                try:
                    if step.when and not step.when(ctx):
                        fields[f"{name}.outcome"] = "skip"
                        continue
                except Exception as error:
                    unfinished = backend.sanitize(explain(step.name, error))
                else:
                    unfinished = await self._run_one(subject, ctx, step, name, until)
                fields[f"{name}.outcome"] = unfinished.outcome if unfinished else "continue"
                if unfinished:
                    if unfinished.outcome != "wait":
                        fields[f"{name}.error"] = unfinished.message
                        fields["raised_at"] = unfinished.raised_at
                    break
        if unfinished and unfinished.may_land:
            self.history.note_unanswered(subject.owner.uid, in_cleanup=in_cleanup)
        if unfinished and unfinished.outcome == "unreachable" and backend.down is None:
            self.check_backend(backend.place.backend)  # It may be down for every object.
        fields |= {key: _scrubbed(subject, value) for key, value in report.log_fields.items()}
        return StepsResult(unfinished, fields, min(report.again_in, default=None))

    async def _run_one(
        self, subject: Subject, ctx: Context[Any], step: Step[Any], name: str, until: float
    ) -> Unfinished | None:
        """None means that the step succeeded. Nothing that goes wrong can be taken for that."""
        timeout = min(step.timeout or self.settings.step_timeout, until - time.time())
        started = time.monotonic()
        with self.telemetry.span(name) as span:
            try:
                key = ("step", subject.owner.kind, subject.name)
                returned = await self.calls.run(key, name, partial(step.run, ctx), timeout)
                # `return Blocked(...)` for `raise Blocked(...)` must not release a finalizer.
                if not isinstance(returned, Wait | None):
                    raise TypeError(f"a step returns None or Wait, not {type(returned).__name__}")
                unfinished = explain(step.name, returned) if returned else None
            except Exception as error:
                unfinished = explain(step.name, error)
            if unfinished:
                unfinished = subject.backend.sanitize(unfinished)
                span["wait" if unfinished.outcome == "wait" else "error"] = unfinished.message
        self.telemetry.count(name, time.monotonic() - started, unfinished)
        return unfinished


def _scrubbed(subject: Subject, value: object) -> object:
    return subject.backend.scrub(value) if isinstance(value, str) else value
