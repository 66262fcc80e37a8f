"""One pass over a managed object: prepare it, run the lifecycle, and report how that went."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from finalizers import lifecycle
from finalizers.api.controller import Controller, qualified_kind
from finalizers.api.failures import Failed, explain, failing_as
from finalizers.api.models import Managed, is_ready, ready_condition
from finalizers.api.parsing import parse_managed
from finalizers.api.settings import Settings
from finalizers.backends.handle import BackendHandle
from finalizers.backends.registry import BackendRegistry
from finalizers.backends.subject import Subject
from finalizers.kube.client import NAMESPACES, Body, Name
from finalizers.leftovers.adoption import TOO_LATE
from finalizers.leftovers.history import History, put_unanswered_in, unanswered_in
from finalizers.leftovers.inherited import inherited_status, says_inherited, set_inherited
from finalizers.leftovers.recorder import Recorder, cleanup_deadline
from finalizers.leftovers.records import Records
from finalizers.lifecycle import Result, State, StepsResult, state_of
from finalizers.owner import Owner
from finalizers.patches import is_terminating
from finalizers.reporting import status
from finalizers.reporting.events import Events
from finalizers.reporting.telemetry import Telemetry, outcome_fields
from finalizers.runtime.cache import Cache
from finalizers.runtime.namespaces import Namespaces
from finalizers.runtime.runner import StepRunner
from finalizers.runtime.seams import ObjectSeams
from finalizers.runtime.source import Source
from finalizers.shapes.unowned import real_uid
from finalizers.steps import Blocked, Unfinished, Wait

_ACTION_NAMES = {
    State.LIVE_WITHOUT_FINALIZER: "add-finalizer",
    State.LIVE_WITH_FINALIZER: "admit",
    State.DELETING_WITH_FINALIZER: "release",
}
"""What status calls the step if the lifecycle itself fails in that state."""
_LOGGED_AS = {"cleaned": "released", "nothing made": "released"}
_WORTH_AN_EVENT = ("Conflict", "Lost", TOO_LATE)
"""What a person may want to find after a live object's status has moved on."""


@dataclass(frozen=True)
class PassResult:
    body: Body | None
    """The object as the pass left it, unless it has gone."""
    unfinished: Unfinished | None = None
    again_in: float = math.inf
    """Seconds after which it needs another pass, apart from any retry."""


@dataclass(frozen=True)
class Reconciler:
    controller: Controller[Any]
    source: Source
    settings: Settings
    cluster_id: str
    cache: Cache
    namespaces: Namespaces
    backends: BackendRegistry
    records: Records
    history: History
    recorder: Recorder
    runner: StepRunner
    events: Events
    telemetry: Telemetry

    async def reconcile(self, body: Body) -> PassResult:
        """For an object that is live, or that still has our finalizer."""
        name = Name.of(body)
        with self.telemetry.log_line("pass", name.name, name.namespace) as log_fields:
            parsed, invalid = parse_managed(self.controller.kind, body)
            no_step_ran = self.history.no_step_ran(body, parsed, self.controller.finalizers)
            self.history.note_earlier_leader(parsed, no_step_ran=no_step_ran)
            if inherited_status(body, self.controller.earlier_finalizers) is not None:
                set_inherited(parsed.status, True)
            # Read before the pass, so that a deadline which passes during it is not missed.
            defer_in = cleanup_deadline(parsed, self.settings) - time.time()

            result = await self._run(body, parsed, invalid, no_step_ran)
            if result.action == "added":
                if result.body is None:
                    return PassResult(None, again_in=0)  # It has just been deleted.
                self._note_write(body, result.body)
                await self.recorder.after_reinstall(parsed.metadata.uid)
                body = result.body  # Our own write is as fresh as a read, so the steps can run.
                parsed, invalid = parse_managed(self.controller.kind, body)
                result = await self._run(body, parsed, invalid, no_step_ran)

            log_fields |= result.steps.log_fields
            if is_terminating(body):
                log_fields |= {"uid": parsed.metadata.uid, "policy": parsed.spec.deletion_policy}
            if result.action != "kept":
                return self._released(body, result, log_fields)
            unfinished = result.steps.unfinished
            if unfinished and unfinished.reason == "BackendTerminating" and is_ready(parsed):
                unfinished = None  # It still works. It only gets no more drift repair.
            if unfinished:
                unfinished = replace(unfinished, advice=self.source.reword(unfinished.advice))
            log_fields |= outcome_fields(unfinished)
            if unfinished and unfinished.message in result.steps.log_fields.values():
                del log_fields["message"]
            stored = await self._report(body, parsed, unfinished, no_step_ran)
            delays = (result.steps.again_in, defer_in if defer_in > 0 else None)
            again_in = min((each for each in delays if each is not None), default=math.inf)
            return PassResult(stored, unfinished, again_in)

    async def subject(
        self, body: Body, parsed: Managed, invalid: Blocked | None, no_step_ran: bool = False
    ) -> Subject:
        meta = parsed.metadata
        await self.records.load()
        owner = Owner(
            cluster=self.cluster_id,
            kind=qualified_kind(self.controller),
            namespace=meta.namespace,
            namespace_uid=await self.namespaces.uid(meta.namespace, meta.creation_timestamp),
            name=meta.name,
            uid=meta.uid,
        )
        backend = await self.backends.get(self.backends.name_in(body))
        problem = backend.sanitize(explain("admit", invalid)) if invalid else None
        return Subject(body, parsed, problem, owner, backend, no_step_ran)

    async def _run(
        self, body: Body, parsed: Managed, invalid: Blocked | None, no_step_ran: bool
    ) -> Result:
        """Run the lifecycle once. A failure of the helper's own comes back as a result too."""
        try:
            with failing_as("admit"):
                subject = await self.subject(body, parsed, invalid, no_step_ran)
            if not is_terminating(body) and (refusal := self._why_no_finalizer(subject)):
                return Result("kept", body, StepsResult(refusal))
            try:
                return await self._lifecycle(subject, cleanup_deadline(parsed, self.settings))
            except Failed as failed:
                timed_out = time.time() >= cleanup_deadline(parsed, self.settings)
                if not (timed_out and failed.unfinished.step == "store-leftover"):
                    raise
                # With no record to defer it to, only a real cleanup can release the object.
                result = await self._lifecycle(subject, defer_at=math.inf)
                if result.steps.unfinished:
                    raise
                return result
        except Failed as failed:
            return Result("kept", body, StepsResult(BackendHandle().sanitize(failed.unfinished)))

    async def _lifecycle(self, subject: Subject, defer_at: float) -> Result:
        cached = self.cache.get(subject.name, subject.owner.uid)
        seams = ObjectSeams(
            subject,
            self.runner,
            self.recorder,
            self.history,
            partial(self.namespaces.get, subject.name),
            cached.seen_deleted_at if cached else time.monotonic(),
            defer_at,
            self.recorder.late_call_may_land(subject),
        )
        resource, names = self.controller.kind.resource, self.controller.finalizers
        with failing_as(_ACTION_NAMES[state_of(subject.body, names)]):
            return await lifecycle.reconcile(
                self.source.client, resource, subject.body, names, seams
            )

    def _why_no_finalizer(self, subject: Subject) -> Unfinished | None:
        """A live object that can get no step at all gets no finalizer either."""
        owner, body = subject.owner, subject.body
        earlier = self.controller.earlier_finalizers
        if inherited_status(body, earlier) is not None and not says_inherited(body):
            return explain("admit", Wait(0, "Provisioning"))  # First store that it is inherited.
        home = owner.name if self.controller.kind.resource == NAMESPACES else owner.namespace
        if home == self.settings.namespace:
            message = "objects here could outlive the operator that must clean up after them"
            advice = "create it in another namespace"
            return explain("admit", Blocked("OperatorNamespace", message, advice))
        return subject.invalid

    def _released(self, before: Body, result: Result, log_fields: dict[str, Any]) -> PassResult:
        after, uid = result.body, before["metadata"]["uid"]
        self.cache.on_write(before, after)
        if after and state_of(after, self.controller.finalizers) is State.DELETING_WITH_FINALIZER:
            changed = explain("release", Wait(0, "SpecChanged", "the spec has just changed"))
            log_fields |= outcome_fields(changed)
            return PassResult(after, changed)
        if after:
            self.cache.acting_on(after)
        log_fields |= {
            "result": _LOGGED_AS.get(result.action, result.action),
            "removed": self.runner.take_removed(uid),
        }
        if self.records.get(uid) is None:
            self.history.forget(uid)
        # The API server answers with the object even when removing its last finalizer deleted it.
        return PassResult(after if after and after["metadata"].get("finalizers") else None)

    async def _report(
        self, body: Body, parsed: Managed, unfinished: Unfinished | None, no_step_ran: bool
    ) -> Body | None:
        """Store the status, and send an Event about new trouble that it would not show enough."""
        uid, earlier = parsed.metadata.uid, parsed.status.cleanup
        was = ready_condition(parsed.status)
        admitted = unfinished is None or unfinished.reason == "Provisioning"
        refused = no_step_ran and not admitted and not self.history.steps_started(uid)
        parsed.status.admitted = False if refused else None
        if refused:
            self.history.note_refusal_sent(uid)
        status.describe(parsed, unfinished)
        # The time of an unanswered call is not worth a write of its own.
        if status.as_stored(body, parsed) != body.get("status"):
            at = self.history.unanswered_at(uid, unanswered_in(parsed.status), in_cleanup_too=False)
            put_unanswered_in(parsed.status, at)
        stored = await status.store(self.source.client, self.controller.kind.resource, body, parsed)
        self.history.note_status_stored(uid)
        if stored is not body:
            self.cache.on_write(body, stored)
        if unfinished and unfinished.outcome != "wait" and stored:
            if is_terminating(body):
                said = earlier and (earlier.reason, earlier.advice)
                is_news = said != (unfinished.reason, unfinished.advice)
            else:
                notable = unfinished.reason in _WORTH_AN_EVENT or not self.source.has_status
                is_news = notable and (was and was.reason) != unfinished.reason
            if is_news:
                await self.events.blocked(parsed.metadata, real_uid(body), unfinished)
        return stored

    def _note_write(self, before: Body, after: Body) -> None:
        self.cache.on_write(before, after)
        self.cache.acting_on(after)
