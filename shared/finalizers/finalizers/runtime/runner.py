"""Running an object's steps in order, each with a deadline, a metric and a span."""

import enum
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from finalizers.api.controller import Controller, as_steps
from finalizers.api.failures import Stopped, Unfinished, explain, failing_as, stop
from finalizers.kube.models import now
from finalizers.reporting.status import PAUSED
from finalizers.runtime.context import PassContext
from finalizers.steps import Postponed, Step, Wait


class Phase(enum.Enum):
    PROVISION = enum.auto()
    SUSPEND = enum.auto()
    CLEAN_UP = enum.auto()


async def run_steps(ctx: PassContext, phase: Phase, until: float = math.inf) -> None:
    """Raises `Stopped` at the first step that does not succeed. `until` is a `time.time()`."""
    if ctx.invalid:
        raise stop("admit", ctx.invalid)
    (steps, prefix), key = _steps_of(ctx, phase), ("step", ctx.owner.kind, ctx.name)
    try:
        with ctx.handle.in_use():
            for step in steps:
                name = prefix + step.name
                if ctx.kind.cache.is_behind and phase is not Phase.PROVISION:
                    await _catch_up(ctx, step)
                if not _is_to_run(ctx, phase, step, name):
                    continue
                timeout = min(step.timeout or ctx.settings.step_timeout, until - time.time())
                with _reported(ctx, phase, step, name):
                    returned = await ctx.kind.calls.run(key, name, partial(step.run, ctx), timeout)
                    if isinstance(returned, Wait):
                        raise Postponed(returned)
                    # `return Blocked(...)` for `raise Blocked(...)` must not release a finalizer.
                    if returned is not None:
                        given = type(returned).__name__
                        raise TypeError(f"a step returns None or Wait, not {given}")
    except Stopped:
        _update_holds(ctx, phase, complete=False)
        raise
    _update_holds(ctx, phase, complete=True)


def _steps_of(ctx: PassContext, phase: Phase) -> tuple[Sequence[Step[Any]], str]:
    """The steps, and what their names begin with in logs and metrics."""
    controller = ctx.kind.controller
    if phase is Phase.CLEAN_UP:
        return as_steps(controller.finalize.steps), f"{controller.finalize.name}."
    return suspension_steps(controller) if phase is Phase.SUSPEND else as_steps(
        controller.steps
    ), ""


def suspension_steps(controller: Controller[Any]) -> list[Step[Any]]:
    return [step.suspension for step in reversed(as_steps(controller.steps)) if step.suspension]


async def _catch_up(ctx: PassContext, step: Step[Any]) -> None:
    """Until the watch opens, only a read can tell `_is_to_run` of a pause or of Retain."""
    kind, name = ctx.kind, ctx.name
    if (cached := kind.cache.get(name, ctx.owner.uid)) is None:
        return  # The steps are run from a record.
    with failing_as(step.name):
        body = await kind.source.client.get(kind.resource, name.name, name.namespace)
    kind.cache.on_read(name, body, cached.version)
    if not kind.cache.get(name, ctx.owner.uid):  # Only its event will tell of its last policy.
        raise stop(step.name, Wait(0, "SpecChanged", "the object has just gone"))


def _is_to_run(ctx: PassContext, phase: Phase, step: Step[Any], name: str) -> bool:
    # A step can run for a minute. The watch may have seen a pause, or Retain, in that time.
    cache = ctx.kind.cache
    cached = cache.get(ctx.name, ctx.owner.uid)
    if cached and cached.paused:
        raise Stopped(replace(PAUSED, step=step.name))
    switched = cached and cached.retain and cache.has_changed(ctx.name)
    if (switched or ctx.memory.went_with_retain) and phase is not Phase.PROVISION:
        raise stop(step.name, Wait(0, "SpecChanged", "the policy is now Retain"))
    try:
        if step.when is None or step.when(ctx):
            return True
    except Exception:
        with _reported(ctx, phase, step, name):
            raise
    ctx.log(**{f"{name}.outcome": "skip"})
    return False


@contextmanager
def _reported(ctx: PassContext, phase: Phase, step: Step[Any], name: str) -> Iterator[None]:
    """Give the step its span, metric and log fields, and raise any error as `Stopped`."""
    telemetry, started, why = ctx.kind.telemetry, time.monotonic(), None
    with telemetry.span(name) as span:
        try:
            yield
        except Exception as error:
            why = ctx.handle.sanitize(explain(step.name, error))
            span["wait" if why.outcome == "wait" else "error"] = why.message
    telemetry.count(name, time.monotonic() - started, why)
    ctx.log(**{f"{name}.outcome": why.outcome if why else "continue"})
    if why:
        if why.outcome != "wait":
            ctx.log(**{f"{name}.error": why.message}, raised_at=why.raised_at)
        _note_trouble(ctx, phase, why)
        raise Stopped(why)


def _note_trouble(ctx: PassContext, phase: Phase, unfinished: Unfinished) -> None:
    # A late suspension destroys nothing, and the adopter's next pass undoes it.
    if unfinished.may_land and phase is Phase.PROVISION:
        ctx.memory.unanswered_at = now()
    elif unfinished.may_land and phase is Phase.CLEAN_UP:
        ctx.memory.unanswered_in_cleanup_at = now()
    if unfinished.outcome == "unreachable" and ctx.backend_name and ctx.handle.down is None:
        ctx.kind.backends.queue.add(ctx.backend_name)  # It may be down for every object.


def _update_holds(ctx: PassContext, phase: Phase, *, complete: bool) -> None:
    status, report = ctx.object.status, ctx.report
    # Only a complete run of the normal steps names everything. Otherwise what was listed stays.
    named = {(hold.kind, hold.name) for hold in report.holds}.union(report.removed)
    unnamed = [hold for hold in status.holds if (hold.kind, hold.name) not in named]
    holds = report.holds if complete and phase is Phase.PROVISION else [*report.holds, *unnamed]
    # Nor may the others reorder them: they are listed in the order in which to remove them.
    order = [(hold.kind, hold.name) for hold in status.holds]
    if holds is not report.holds and all((hold.kind, hold.name) in order for hold in holds):
        holds.sort(key=lambda hold: order.index((hold.kind, hold.name)))
    status.holds = holds
    if phase is Phase.CLEAN_UP:
        removed = [*ctx.memory.removed, *map(" ".join, report.removed)]
        ctx.memory.removed = tuple(dict.fromkeys(removed))


def log_fields(ctx: PassContext) -> dict[str, object]:
    """What the steps have added to the log line, with no secret in it."""
    fields = ctx.report.log_fields.items()
    return {key: ctx.handle.scrub(each) if isinstance(each, str) else each for key, each in fields}
