"""For a live object: whether its steps may run, and what follows from them for earlier objects."""

from finalizers.api.conditions import Fact
from finalizers.api.failures import Stopped, failing_as, one_line, stop
from finalizers.api.models import is_ready
from finalizers.leftovers import policy, refusals
from finalizers.leftovers.memory import until_no_call_can_land
from finalizers.leftovers.policy import Made, World
from finalizers.leftovers.record import SPEC_LIMIT, Cause, is_too_large
from finalizers.runtime.context import PassContext
from finalizers.runtime.runner import Phase, run_steps
from finalizers.steps import Blocked, Wait

_MAKES_NOTHING = ("Conflict", "LateCallsPending")
"""The reasons with which a step stops before a resource that is not its object's."""


async def admit(ctx: PassContext, made: Made) -> None:
    """Raises `Stopped` unless the backend and the records let the object's steps run."""
    kind, obj, records, new = ctx.kind, ctx.object, ctx.records, made is Made.NO_STEP_RAN
    adoptable = [each for each in records if obj.spec.adopt and policy.is_adoptable(each)]
    # Such an object, or the window that it comes to adopt from, keeps a deleted backend there.
    keeps_backend = policy.has_begun(obj) or any(
        each in ctx.claims or policy.needs_backend(each, ctx.handle.place) for each in adoptable
    )
    refusal = await ctx.handle.why_not_admit(
        ctx.owner.namespace, ctx.namespace, new=new, keeps_backend=keeps_backend
    )
    if refusal:
        raise Stopped(refusal)

    if new and is_too_large(ctx.body["spec"]):
        message = f"the spec is over the limit of {SPEC_LIMIT} bytes"
        raise stop("admit", Blocked("SpecTooLarge", message, "make it smaller"))
    # A deletion is never refused its record, so the limit has to stop new objects instead.
    limit = ctx.settings.max_leftovers
    if new and not adoptable and kind.records.count_in(ctx.owner.namespace) >= limit:
        message = f"this namespace has reached its limit of {limit} leftover records"
        advice = "have an administrator reap some, or raise FINALIZERS_MAX_LEFTOVERS"
        raise stop("admit", Blocked("TooManyLeftovers", message, advice))

    if ctx.name in kind.gone:  # Its record may be in this object's way.
        message = "an earlier object of this name has gone, and has yet to be recorded"
        if error := kind.gone_queue.errors.get(ctx.name):
            raise stop("admit", Blocked("RecordNotStored", f"{message}: {error}", "mend that"))
        raise stop("admit", Wait(1, "Provisioning", message))
    if Fact.TOO_LATE.of(obj.status) and obj.spec.adopt:
        raise stop("admit", refusals.TooLate())
    Fact.TOO_LATE.clear(obj.status)
    if records and kind.controller.keeps_data:
        world = World(records, namespace=await ctx.namespace(ctx.owner.namespace))
        identity = kind.records.identity(ctx.body["spec"])
        if conflict := policy.why_not_start(obj, identity, ctx.handle.place, world):
            raise stop("admit", conflict)
    if kind.controller.late_calls_harm_successors and not is_ready(obj):
        _wait_for_late_calls(ctx)


def _wait_for_late_calls(ctx: PassContext) -> None:
    """A call for an earlier object could hit what this one would make."""
    kind, earlier = ctx.kind, ctx.records
    identity = kind.records.identity(ctx.body["spec"]) if any(kind.records) else {}
    # If only the backend's name is immutable, resources are named after their objects.
    if identity.keys() - {kind.controller.backend_field}:
        earlier += kind.records.alike(identity)
    times = (kind.memories.unanswered_for(r) for r in earlier if r.owner.uid != ctx.owner.uid)
    if end := kind.memories.late_calls_end(max(filter(None, times), default=None)):
        raise stop("admit", until_no_call_can_land(end, "an earlier object is in the way"))


async def provision(ctx: PassContext, made: Made) -> None:
    """Run the normal steps. An adoption is all or nothing: it ends when they have all succeeded."""
    status, memory = ctx.object.status, ctx.memory
    first = not policy.has_begun(ctx.object)
    for claim in ctx.claims:
        if stored := await ctx.kind.records.read(claim.owner.uid):
            ctx.list_holds_of(stored.value)
    ctx.kind.related.forget_reader(ctx.name)  # The steps say again what they depend on.
    memory.steps_started = memory.unreleased = True
    # A new leader believes the status only once a pass of its own has borne it out.
    nothing_so_far = made is not Made.UNKNOWN or Fact.HOLDS_NOTHING.of(status) is not None
    memory.only_conflicts = False
    Fact.IMPORTABLE.clear(status)
    try:
        await run_steps(ctx, Phase.PROVISION)
    except Stopped as stopped:
        if status.holds or ctx.claims:
            Fact.HOLDS_NOTHING.clear(status)
        elif nothing_so_far and stopped.why.reason in _MAKES_NOTHING:
            Fact.HOLDS_NOTHING.set(status, "Conflict", "nothing has been made for it")
            memory.only_conflicts = not ctx.late_calls_pending
        await _send_events(ctx, made_first=first and bool(status.holds))
        raise
    Fact.HOLDS_NOTHING.clear(status)
    await _send_events(ctx, made_first=first)
    with failing_as("finish-adoption"):
        await _settle_records(ctx)
    for fact in (Fact.INHERITED, Fact.ADOPTING, Fact.IMPORTING):
        fact.clear(status)


async def _settle_records(ctx: PassContext) -> None:
    records, claims, uid = ctx.kind.records, ctx.claims, ctx.owner.uid
    others = [
        each
        for each in ctx.records
        if each not in claims and (claims or (each.in_window and each.passed_over_by != uid))
    ]
    for summary in [*others, *claims]:  # The claims last: they say that there is more to do.
        if stored := await records.read(summary.owner.uid):
            differs = policy.differences(records.identity(ctx.body["spec"]), summary)
            after = policy.after_success(
                stored.value,
                ctx.object,
                same_resources=summary.is_on(ctx.handle.place) and not differs,
                adopted=bool(claims),
                keeps_data=ctx.kind.controller.keeps_data,
            )
            await (records.update(stored, after) if after else records.drop(stored))
    if claims and claims[-1].cause is Cause.IMPORT:
        await _send(ctx, "Imported", "it now owns what an administrator approved")
        ctx.log(imported=True)
    elif claims:
        earlier = claims[-1].owner.uid
        await _send(ctx, "Adopted", f"it now owns what the object of uid {earlier} left")
        ctx.log(adopted=earlier)


async def _send_events(ctx: PassContext, *, made_first: bool) -> None:
    report = ctx.report
    if made_first and ctx.object.spec.adopt and not (ctx.claims or ctx.inherited):
        message = "spec.adopt is set, but no earlier object has left anything, so it starts empty"
        await _send(ctx, "NothingToAdopt", message, "Warning")
    for reason, message in report.events:
        await _send(ctx, reason, message)
    if report.repaired and not report.events:  # Otherwise those Events explain the writes.
        repaired = ", ".join(report.repaired)
        await _send(ctx, "Repaired", f"written again, as it was missing or out of date: {repaired}")


async def _send(ctx: PassContext, reason: str, message: str, type: str = "Normal") -> None:
    uid, text = ctx._api_uid, ctx.handle.scrub(message)
    await ctx.kind.events.send(ctx.object.metadata, uid, reason, one_line(text), type)
