"""One pass over an object, top to bottom. leftovers/policy.py makes the decisions.

    read
    live:     add the finalizer, stop if paused, admit, run the steps
    deleted:  stop if paused, decide, clean up or store a record, release
    report

A pass releases the finalizer only when `_finalize` returns: after a cleanup that has succeeded, or
with none if the spec is still the one that the decision came from. Whatever does not succeed raises
`Stopped`, which leaves the finalizer on and goes into the status. Outside a pass, only the commands
`finalizers release` and `release-all` remove it, and they store a record first.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

from finalizers import lifecycle
from finalizers.api.durations import seconds
from finalizers.api.failures import Stopped, Unfinished, explain, failing_as, stop
from finalizers.api.parsing import parse_managed
from finalizers.backends.handle import BackendHandle
from finalizers.kube.client import NAMESPACES, Body, Name
from finalizers.leftovers import policy
from finalizers.leftovers.memory import put_unanswered_in
from finalizers.leftovers.policy import Action, Decision, Made
from finalizers.leftovers.record import Cause
from finalizers.lifecycle import State, Verdict, state_of
from finalizers.patches import finalizers_of, is_terminating
from finalizers.reporting import status
from finalizers.reporting.events import is_news
from finalizers.reporting.telemetry import outcome_fields
from finalizers.runtime.context import PassContext, context_of_object, note_inherited
from finalizers.runtime.leftovers import clean_up, store_record, world_of_deletion
from finalizers.runtime.provision import admit, provision
from finalizers.runtime.runner import log_fields
from finalizers.runtime.state import KindState
from finalizers.steps import Blocked, Wait

_LOGGED_AS = {Action.RETAIN: "retained", Action.DEFER: "deferred"}


@dataclass(frozen=True)
class Outcome:
    body: Body | None
    """The object as the pass left it, unless it has gone."""
    unfinished: Unfinished | None = None
    again_in: float = math.inf
    """Seconds after which it needs another pass, apart from any retry."""


class Pass:
    """For an object that is live, or that still has our finalizer."""

    def __init__(self, kind: KindState, body: Body, log_line: dict[str, Any]) -> None:
        self.kind, self.body, self.log_line = kind, body, log_line
        self.obj, self.invalid = parse_managed(kind.controller.kind, body)
        self.memory = kind.memories.of(Name.of(body), self.obj.metadata.uid)
        self.made = kind.memories.what_was_made(body, self.obj, kind.controller.finalizers)
        self.ctx: PassContext | None = None
        self.action = Action.CLEAN_UP
        self.timeout_at = self._cleanup_deadline()

    async def run(self) -> Outcome:
        kind, body, names = self.kind, self.body, self.kind.controller.finalizers
        deleted = is_terminating(body)
        # If only the release is still to do, whoever removes the finalizer orphans nothing.
        only_release = self.obj.status.cleanup and self.obj.status.cleanup.step == "release"
        self.memory.unreleased |= self.made is not Made.NO_STEP_RAN and not only_release
        if deleted:
            self.log_line |= {"uid": self.obj.metadata.uid, "policy": self.obj.spec.deletion_policy}
        # Judged before the pass, so that a deadline which passes during it is not missed.
        timeout_is_ahead = time.time() < self.timeout_at
        try:
            self._check_may_hold()
            with failing_as("release" if deleted else "add-finalizer"):
                after = await lifecycle.advance(
                    kind.source.client,
                    kind.resource,
                    body,
                    names,
                    apply=self._apply,
                    cleanup=self._finalize,
                )
        except Stopped as stopped:
            return await self._report(stopped.why, timeout_is_ahead)
        if deleted:
            return self._report_release(after)
        return await self._report(None) if after else Outcome(None, again_in=0)

    # Read.

    async def _context(self) -> PassContext:
        self.ctx = await context_of_object(self.kind, self.body, (self.obj, self.invalid))
        return self.ctx

    def _check_may_hold(self) -> None:
        """A live object that can get no step at all gets no finalizer either."""
        kind, body, meta = self.kind, self.body, self.obj.metadata
        inherited = policy.inherited_status(body, kind.controller.earlier_finalizers) is not None
        if inherited:
            note_inherited(self.obj)
        if is_terminating(body):
            return
        if inherited and not policy.says_inherited(body):
            raise stop("admit", Wait(0, "Provisioning"))  # First store that it is inherited.
        if kind.settings.namespace == (
            meta.name if kind.resource == NAMESPACES else meta.namespace
        ):
            message = "objects here could outlive the operator that must clean up after them"
            advice = "create it in another namespace"
            raise stop("admit", Blocked("OperatorNamespace", message, advice))
        if self.invalid:
            raise stop("admit", self.invalid)

    def _stop_if_paused(self) -> None:
        if policy.is_paused(self.obj.metadata.annotations):
            raise Stopped(status.PAUSED)

    # A live object, once it has the finalizer.

    async def _apply(self, body: Body) -> None:
        with failing_as("admit"):
            if body is not self.body:
                await self._take_up(body)
            self._stop_if_paused()
            ctx = await self._context()
            await admit(ctx, self.made)
            if self.obj.status.admitted is False or self.memory.admitted_false_in_flight:
                # `admitted: false` lets the object and its backend go with no cleanup. So this pass
                # only stores a status without it, and the next one runs the steps.
                raise stop("admit", Wait(0, "Provisioning"))
            await provision(ctx, self.made)

    async def _take_up(self, written: Body) -> None:
        """We have just added the finalizer. Our own write is as fresh as a read."""
        kind = self.kind
        kind.cache.on_write(self.body, written)
        kind.cache.acting_on(written)
        self.body = written
        self.obj, self.invalid = parse_managed(kind.controller.kind, written)
        self._check_may_hold()
        await kind.records.load()
        own = kind.records.get(self.obj.metadata.uid)
        if own and own.cause is Cause.UNINSTALLED:  # The operator is back, so nothing is left over.
            await self._drop_own_record()

    # A deleted object. If this returns, the finalizer is released.

    async def _finalize(self, body: Body) -> Verdict:
        self._stop_if_paused()
        with failing_as("admit"):
            ctx = await self._context()
        timed_out = time.time() >= self.timeout_at
        world = await world_of_deletion(ctx)
        decision = policy.on_deletion(self.obj, world, self.made, timed_out=timed_out)
        stays_visible = bool({*finalizers_of(body)} - {*self.kind.controller.finalizers})

        deadline, store_failure = self.timeout_at, None
        if decision.action in (Action.RETAIN, Action.DEFER):
            try:
                await store_record(ctx, decision, world, visible=stays_visible)
            except Stopped as failure:
                if decision.action is Action.RETAIN:
                    raise
                # With no record to defer it to, only a real cleanup can release the object.
                decision, deadline, store_failure = Decision(Action.CLEAN_UP), math.inf, failure

        if decision.action is Action.CLEAN_UP:
            try:
                still_to_record = await clean_up(ctx, deadline, inherited=ctx.inherited)
            except Stopped as failure:
                raise store_failure or failure from None
            if still_to_record:
                await store_record(ctx, still_to_record)
            else:
                await self._drop_own_record()  # An earlier pass stored it, and did not release.

        self.action, self.memory.unreleased = decision.action, False
        cleaned = decision.action is Action.CLEAN_UP
        return Verdict.RELEASE if cleaned else Verdict.RELEASE_UNLESS_EDITED

    async def _drop_own_record(self) -> None:
        records, uid = self.kind.records, self.obj.metadata.uid
        if records.get(uid) and (stored := await records.read(uid)):
            await records.drop(stored)

    def _cleanup_deadline(self) -> float:
        """When a cleanup that has not finished is deferred, as a `time.time()`."""
        own, deleted = self.obj.spec.cleanup_timeout, self.obj.metadata.deletion_timestamp
        timeout = self.kind.settings.cleanup_timeout if own is None else seconds(own)
        return math.inf if timeout is None or deleted is None else deleted.timestamp() + timeout

    # Report.

    def _report_release(self, after: Body | None) -> Outcome:
        kind = self.kind
        kind.cache.on_write(self.body, after)
        self.log_line |= log_fields(self.ctx) if self.ctx else {}
        if after and state_of(after, kind.controller.finalizers) is State.DELETING_WITH_FINALIZER:
            changed = explain("release", Wait(0, "SpecChanged", "the spec has just changed"))
            self.log_line |= outcome_fields(changed)
            return Outcome(after, changed)
        if after:
            kind.cache.acting_on(after)
        result = _LOGGED_AS.get(self.action, "released")
        self.log_line |= {"result": result, "removed": self.memory.take_removed()}
        # The API server answers with the object even when removing its last finalizer deleted it.
        return Outcome(after if after and finalizers_of(after) else None)

    async def _report(self, why: Unfinished | None, timeout_is_ahead: bool = False) -> Outcome:
        """Store the status, and send an Event about new trouble that it would not show enough."""
        kind, ctx, body, obj, memory = self.kind, self.ctx, self.body, self.obj, self.memory
        if why:
            why = (ctx.handle if ctx else BackendHandle()).sanitize(why)
            why = replace(why, advice=kind.source.reword(why.advice))
        said_by_steps = log_fields(ctx) if ctx else {}
        self.log_line |= said_by_steps | outcome_fields(why)
        if why and why.message in said_by_steps.values():
            del self.log_line["message"]

        news = why and is_news(why, obj, has_status=kind.source.has_status)
        # `admitted: false` vouches that no step has run. `_apply` says "Provisioning" to lift it.
        admitted = why is None or why.reason == "Provisioning"
        refused = self.made is Made.NO_STEP_RAN and not (admitted or memory.steps_started)
        obj.status.admitted = False if refused else None
        memory.admitted_false_in_flight |= refused
        memory.only_conflicts |= self.made is Made.NO_STEP_RAN and not memory.steps_started
        status.describe(obj, why)
        if ctx and status.as_stored(body, obj) != body.get("status"):
            # The time of an unanswered call is not worth a write of its own.
            put_unanswered_in(obj.status, ctx.unanswered_at(in_cleanup_too=False))
        stored = await status.store(kind.source.client, kind.resource, body, obj)
        memory.steps_started = memory.admitted_false_in_flight = False
        if stored is not body:
            kind.cache.on_write(body, stored)
        if why and news and stored:
            await kind.events.blocked(obj.metadata, kind.controller.kind.shape.api_uid(body), why)

        delays = [*(ctx.report.again_in if ctx else ())]
        delays += [max(self.timeout_at - time.time(), 0)] if timeout_is_ahead else []
        return Outcome(stored, why, min(delays, default=math.inf))
