"""Carrying out the policy for records: storing them, their windows, and cleanups from them."""

import math
import time
from dataclasses import replace
from datetime import UTC, datetime

from finalizers.api.failures import Stopped, Unfinished, explain, failing_as, stop
from finalizers.api.models import Cleanup, Managed
from finalizers.kube.client import ApiError, Body
from finalizers.kube.store import Stored
from finalizers.leftovers import policy
from finalizers.leftovers.memory import until_no_call_can_land
from finalizers.leftovers.policy import Action, Decision, World
from finalizers.leftovers.record import Leftover, is_too_large
from finalizers.lifecycle import State, state_of
from finalizers.reporting.telemetry import outcome_fields
from finalizers.runtime.context import PassContext, context_of_object, context_of_record
from finalizers.runtime.runner import Phase, log_fields, run_steps, suspension_steps
from finalizers.runtime.state import KindState
from finalizers.steps import Blocked

_REPEAT_EVERY = 30
"""Seconds between cleanups while a late call may land, so that what it makes is short-lived."""


async def world_of_deletion(ctx: PassContext) -> World:
    kind, backend = ctx.kind, ctx.handle
    world = World(
        ctx.records,
        namespace=kind.namespaces.known(ctx.owner.namespace),
        backend_window=backend.recovery_window,
        backend_usable=backend.healthy and not ctx.invalid,
        late_call_window=kind.memories.late_call_window,
    )
    if policy.why_kept_for_ever(ctx.object, world):
        return world  # So that Retain works even if the CRD cannot be read.
    cached = kind.cache.get(ctx.name, ctx.owner.uid)
    with failing_as("read-crd"):
        crd = await kind.read_crd(after=cached.seen_deleted_at if cached else time.monotonic())
    return replace(world, crd=crd)


async def store_record(
    ctx: PassContext, decision: Decision, world: World | None = None, *, visible: bool = False
) -> None:
    """`visible`: other finalizers will keep the object."""
    with failing_as("store-leftover"):
        record = ctx.new_record(decision)
        obj = ctx.object if visible else None
        await ctx.kind.records.store(policy.decided(record, decision, obj, world or World()))


async def clean_up(
    ctx: PassContext, until: float = math.inf, *, inherited: bool
) -> Decision | None:
    """Run the finalize steps, for an object or its record. Returns what must stay on record."""
    if obstacle := ctx.handle.why_not_clean_up():
        raise Stopped(obstacle)
    # Judged before the steps: the last cleanup must begin when no call can land any more.
    call_may_land = _call_that_outlives_cleanup(ctx) is not None
    await run_steps(ctx, Phase.CLEAN_UP, until)
    return policy.after_cleanup(
        left_unmarked=ctx.report.left_unmarked,
        inherited=inherited,
        removed_any=bool(ctx.memory.removed),
        call_may_land=call_may_land,
    )


def _call_that_outlives_cleanup(ctx: PassContext) -> datetime | None:
    """When a call went unanswered that can still land, and so needs a record after the cleanup."""
    return ctx.unanswered_at(in_cleanup_too=ctx.kind.controller.late_calls_harm_successors)


async def record_gone(kind: KindState, body: Body) -> None:
    """For the last state of an object that has gone, or is going, without a pass of ours."""
    ctx = await context_of_object(kind, body)
    obj, uid = ctx.object, ctx.owner.uid
    if state_of(body, kind.controller.finalizers) is State.LIVE_WITH_FINALIZER:
        world = await world_of_deletion(ctx)
        await store_record(ctx, policy.on_finalizer_lost(obj, world, overtaken=True), world)
    elif not await kind.records.exists(uid):
        if ctx.memory.unreleased and not ctx.memory.only_conflicts:
            await record_stripped(ctx)
    elif kind.records.get(uid) and (stored := await kind.records.read(uid)):
        record = _with_late_calls(kind, stored.value)
        if policy.was_edited(record, obj):
            world = await _world(kind, record, obj)
            await kind.records.update(
                stored, policy.follow_edits(record, obj, world, visible=False)
            )
    ctx.memory.unreleased = False


async def record_stripped(ctx: PassContext) -> None:
    """Someone else has removed our finalizer. If they stored a record first, that one stays."""
    decision = policy.on_finalizer_lost(ctx.object, World(), overtaken=False)
    spec, records = ctx.body["spec"], ctx.kind.records
    if is_too_large(spec):  # The object has gone, so nobody can make that smaller.
        spec = records.identity(spec)
    try:
        await records.create(ctx.new_record(decision, spec))
    except ApiError as error:
        if error.status != 409:
            raise


async def tend(kind: KindState, summary: Leftover) -> tuple[Unfinished | None, float]:
    """One pass over a record. Returns what did not succeed, and the seconds until it is due."""
    name, uid = summary.name, summary.owner.uid
    if not (stored := await kind.records.read(uid)):
        return None, math.inf
    # A window ends only if a live read, begun after its end, finds no object of its name.
    body, now = None, datetime.now(UTC)
    if stored.value.in_window or kind.cache.get(name, uid):
        body = await kind.source.client.get(kind.resource, name.name, name.namespace)
    namesake, own = Managed.model_validate(body) if body else None, None
    if body and body["metadata"]["uid"] == uid:
        if state_of(body, kind.controller.finalizers) is not State.DELETING_WITHOUT_FINALIZER:
            return None, math.inf  # The object is still ours to release, and its pass decides.
        own = namesake
    elif kind.is_being_recorded(name, uid) or kind.cache.get(name, uid):
        return None, 1  # The object's last edit may still be on its way to us.
    kind.memories.of(name, uid).unreleased = False  # Whoever released it has stored this record.
    record = _with_late_calls(kind, stored.value)
    reviewed = policy.review(record, namesake, replace(await _world(kind, record, own), now=now))
    if reviewed != record:
        stored = await kind.records.update(stored, reviewed)

    if record.in_window and reviewed.state == "Deferred":
        return None, 0  # An adopter that has only just come gets a pass first, to be told so.
    unfinished, can_suspend = None, bool(suspension_steps(kind.controller))
    if reviewed.state == "Deferred" or (can_suspend and policy.needs_suspension(reviewed)):
        unfinished = await _run_from_record(kind, stored)
    if reviewed.held or not (reviewed.in_window and reviewed.expires_at):
        return unfinished, kind.settings.resync if reviewed.in_window else math.inf
    left = (reviewed.expires_at - datetime.now(UTC)).total_seconds()
    return unfinished, min(max(left, 0), kind.settings.resync)


def _with_late_calls(kind: KindState, record: Leftover) -> Leftover:
    """If a cleanup that has begun is called off, an adopter must wait for its unanswered calls."""
    if record.state != "Deferred":
        return record
    memory = kind.memories.of(record.name, record.owner.uid)
    kind.memories.note_earlier_cleanup(memory, record.since)
    return record.changed(unanswered_at=kind.memories.unanswered_for(record))


async def _world(kind: KindState, record: Leftover, own: Managed | None) -> World:
    """`own` is the record's object, if its edits still count."""
    backend = await kind.backends.get(record.backend or "")
    world = World(
        kind.records.named(record.name),
        backend_window=backend.recovery_window,
        backend_usable=record.is_on(backend.place) and backend.down is None,
        late_call_window=kind.memories.late_call_window,
    )
    if policy.why_kept_for_ever(own, world) if own else not record.in_window:
        return world  # Nothing else has a say.
    await kind.namespaces.get(record.name, record.owner.namespace)  # A change to it wakes us.
    namespace = await kind.namespaces.read(record.owner.namespace)
    return replace(world, namespace=namespace, crd=await kind.read_crd(after=time.monotonic()))


async def _run_from_record(kind: KindState, stored: Stored[Leftover]) -> Unfinished | None:
    """Clean up a Deferred record, or suspend the resources of one that is in its window."""
    record = stored.value
    event, success = ("suspend", "suspended") if record.in_window else ("deferred", "cleaned")
    with kind.telemetry.log_line(event, record.name.name, record.name.namespace) as fields:
        ctx, unfinished = await context_of_record(kind, record), None
        try:
            _check_is_there(ctx, record)
            after = await (_suspend if record.in_window else _finish)(ctx, record)
        except Stopped as stopped:
            unfinished, after = ctx.handle.sanitize(stopped.why), record
        if after and after.state == "Deferred" and not unfinished:
            end = kind.memories.late_calls_end(after.unanswered_at) or datetime.now(UTC)
            wait = until_no_call_can_land(end, "the cleanup has succeeded, and is repeated")
            unfinished = explain("settle", replace(wait, seconds=min(wait.seconds, _REPEAT_EVERY)))
        if after is None:
            await kind.records.drop(stored)
        else:
            cleanup = unfinished and Cleanup.of(unfinished, record.cleanup)
            after = after.changed(holds=ctx.object.status.holds, cleanup=cleanup)
            await kind.records.update(stored, after)
        fields |= {"uid": record.owner.uid} | log_fields(ctx) | outcome_fields(unfinished, success)
        fields["removed"] = ctx.memory.take_removed()
    return unfinished


async def _suspend(ctx: PassContext, record: Leftover) -> Leftover:
    await run_steps(ctx, Phase.SUSPEND)
    return record.changed(suspended=True)


async def _finish(ctx: PassContext, record: Leftover) -> Leftover | None:
    unanswered_at = _call_that_outlives_cleanup(ctx)
    # Someone who reaps an inherited object's record has been told that nothing was found.
    kept = await clean_up(ctx, inherited=ctx.inherited and not policy.was_reaped(record))
    if kept is None:
        return None
    if kept.action is Action.DEFER:  # Repeated cleanups will rightly find nothing.
        return record.changed(cause=kept.cause, unanswered_at=unanswered_at, inherited_status=None)
    return policy.decided(record, kept, None, World())


def _check_is_there(ctx: PassContext, record: Leftover) -> None:
    """Finding nothing on another server would pass for a finished cleanup."""
    by_hand = "clean up by hand and `finalizers leftovers forget` this"
    advice = f"create it again as it was, or {by_hand}"
    if missing := ctx.handle.why_not_clean_up():
        raise Stopped(replace(missing, advice=advice))
    if record.is_on(ctx.handle.place):
        return
    if was := ", ".join(f"{key}={value}" for key, value in record.backend_location.items()):
        message = f'the backend "{record.backend}" no longer points at {was}'
    else:
        message = f'the backend "{record.backend}" is newer than this record, which has no location'
        advice = f"the cleanup goes on if a sweep finds the resource there; if not, {by_hand}"
    raise stop("admit", Blocked("BackendMoved", message, advice))
