"""`release`: removes one finalizer from a terminating object, and loses track of nothing."""

from dataclasses import dataclass, replace
from pathlib import Path

from finalizer_tools.doctor import foreign, known, saved
from finalizer_tools.doctor.admission import remove_finalizer
from finalizer_tools.doctor.evidence import setters
from finalizer_tools.doctor.item import PODS, Item
from finalizer_tools.doctor.operators import Operator, operator_of, operators_of
from finalizer_tools.doctor.output import clip, note, say, some
from finalizer_tools.doctor.refusals import Attempt, explain_refusal, unreadable
from finalizer_tools.doctor.release_record import PlannedRecord, plan_record
from finalizer_tools.doctor.retention import (
    CANNOT_TELL,
    as_managed,
    made_nothing,
    record_after_release,
    resume_command,
)
from finalizer_tools.doctor.scan import gap_lines
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe, is_refusal
from finalizer_tools.doctor.users import content_finalizers, unknown_protection, users_of
from finalizer_tools.doctor.views import view_of
from finalizer_tools.errors import Failure
from finalizers.kube.client import CONFIGMAPS, ApiError, Body
from finalizers.leftovers import policy, record
from finalizers.leftovers.record import Cause

_CHANGED = "changed meanwhile, so nothing was released; look again"


@dataclass(frozen=True)
class Plan:
    item: Item
    finalizer: str
    bypassed: list[str]
    leftover: PlannedRecord | None = None
    guard: str = ""
    """A field of the metadata that must not change before the write, besides uid and finalizers."""
    is_foreign: bool = False
    """Then no record tells what it held, so the object itself is saved first."""

    def facts(self) -> list[str]:
        heading = f"Removing {self.finalizer} from {self.item}:"
        copy = [f"the object is first saved in {saved.folder()}"] if self.is_foreign else []
        return [heading, *(f"  {line}" for line in (*self.bypassed, *copy))]

    def terms(self) -> object:
        """What the user confirms. If this changes before the write, nothing is released."""
        if not self.leftover:
            return self.item.uid
        left = self.leftover.record
        return self.item.uid, left.state, left.cause, left.owner, self.leftover.namespace


@dataclass(frozen=True)
class Released:
    plan: Plan
    remaining: list[str]
    saved: Path | None

    def data(self) -> Body:
        plan = self.plan
        return {
            "object": plan.item.reference(),
            "finalizer": plan.finalizer,
            "bypassed": plan.bypassed,
            "leftover": plan.leftover.record.to_body() if plan.leftover else None,
            "remaining": self.remaining,
            "saved": str(self.saved) if self.saved else None,
        }

    def show(self) -> None:
        if self.saved:
            say(f"Saved {self.plan.item} as {self.saved}.")
        if self.plan.leftover:
            left = self.plan.leftover.record
            say(f"Stored the {left.state} leftover {left.owner.uid}.")
        rest = f" It is still held by {', '.join(self.remaining)}." if self.remaining else ""
        say(f"Removed {self.plan.finalizer} from {self.plan.item}.{rest}")


async def plan(session: Session, item: Item, finalizer: str, cluster_id: str | None) -> Plan:
    """Raises `Failure` if the release must not, or cannot, be done."""
    present = [*content_finalizers(item), *item.finalizers]
    if not item.due:
        raise Failure(f"{item} is not being deleted, so its finalizers hold nothing up")
    if finalizer not in present:
        raise Failure(f"{item} has no finalizer {finalizer!r}; it has {some(present) or 'none'}")
    try:
        bypassed = await _check_protection(session, item, finalizer)
    except ApiError as error:
        raise await unreadable(session, error, item) from None

    operator = await operator_of(session, item.resource, finalizer)
    if operator and operator.crd_problem:  # The finalizer may be one that needs a record.
        raise Failure(operator.crd_problem)
    if operator and finalizer in operator.finalizers:
        result = await _plan_managed(session, operator, Plan(item, finalizer, []), cluster_id)
    else:
        result = Plan(item, finalizer, _cost(item, finalizer, bypassed), is_foreign=True)
        for each in await operators_of(session, item.resource):
            if not result.leftover:
                result = await _keep_retained(session, each, result, cluster_id)
    try:
        await remove_finalizer(session, item, finalizer, result.guard, dry_run=True)
    except ApiError as error:
        raise await _explain(session, item, error) from None
    return result


async def _plan_managed(
    session: Session, operator: Operator, plan: Plan, cluster_id: str | None
) -> Plan:
    """For the operator's own finalizer."""
    skipped = f"the object goes without waiting for {operator}"
    view = await view_of(session, operator, plan.item)
    if made_nothing(view):
        # The status says so, and only the resourceVersion shows that a status has not changed.
        facts = [skipped, "it was never admitted, so nothing was made and no record is needed"]
        return replace(plan, bypassed=facts, guard="resourceVersion")
    if policy.is_paused(view.annotations):
        raise Failure(f"{plan.item} is paused; first run: {resume_command(session, plan.item)}")
    leftover = await plan_record(session, operator, view, cluster_id)
    facts = [skipped, *leftover.facts]
    return replace(plan, bypassed=facts, leftover=leftover, guard=_policy_guard(operator))


def _policy_guard(operator: Operator) -> str:
    """What changes if the policy does, so that a switch to Retain stops a Deferred release."""
    return "generation" if operator.crd else "resourceVersion"


async def _keep_retained(
    session: Session, operator: Operator, plan: Plan, cluster_id: str | None
) -> Plan:
    """For someone else's finalizer, which may be all that keeps a switch to Retain visible.

    If the object went before the operator saw the switch, its Deferred record would be cleaned up.
    """
    try:
        view = await view_of(session, operator, plan.item)
        stored = await record_after_release(session, operator, view)
    except CANNOT_TELL as error:
        unchecked = f"its leftover record, if any, was not checked: {describe(error)}"
        return replace(plan, bypassed=[*plan.bypassed, unchecked])
    if not (stored and stored.record and policy.overrules(as_managed(view), stored.record)):
        return plan
    leftover = await plan_record(session, operator, view, cluster_id)
    facts = [*plan.bypassed, *leftover.facts]
    return replace(plan, bypassed=facts, leftover=leftover, guard=_policy_guard(operator))


async def _check_protection(session: Session, item: Item, finalizer: str) -> list[str]:
    """Refuse while the object is in use. Returns what is bypassed, if this finalizer protects."""
    if finalizer in content_finalizers(item) and finalizer != known.NAMESPACE_CONTENT:
        return ["it is in spec.finalizers; whatever may look for it there is skipped"]
    if advice := unknown_protection(item, finalizer):
        raise Failure(f"{item} may still be in use, going by the name {finalizer}; {advice}")
    if not (users := await users_of(session, item, finalizer)):
        return []
    why = session.command("finalizers why", item)
    if finalizer == known.FOREGROUND:  # It orders the deletion, and protects nothing.
        return [f"it goes before its dependents ({some(users.names()) or 'none are left'})"]
    if users.names():
        raise Failure(f"{item} is still in use by {some(users.names())}; see {why}")
    if users.gaps:
        unseen = clip("; ".join(gap_lines(users.gaps)))
        raise Failure(f"{item} may still be in use: could not check {unseen}; see {why}")
    unused = "nothing uses it now, so only the controller's own check of that is skipped"
    return [unused, *users.unreadable[:10]]


def _cost(item: Item, finalizer: str, unprotected: list[str]) -> list[str]:
    """`unprotected` is what `_check_protection` returned."""
    entry = known.known(finalizer, item)
    if unprotected and not (entry and entry.leaks):
        return unprotected
    if entry:
        lines = [f"{entry.controller} is bypassed", *foreign.leak_lines(item, finalizer)]
    else:
        managers = ", ".join(setters(item, finalizer)) or "an unknown controller"
        lines = [
            f"it was set by {managers}; any cleanup or check that it stands for is skipped",
            "whatever that would have removed is leaked; the object's spec or status may name it",
        ]
    if item.is_a(PODS) and not item.awaits_kubelet:
        lines.append("if the Pod was force-deleted, its container may still be running")
    return lines


async def release(session: Session, agreed: Plan, cluster_id: str | None) -> Released:
    """Check everything again, because the user may have taken hours to confirm, and then act."""
    # Read any earlier record before the object. If the operator stores one after this read, our
    # write fails. So a Deferred record made from an old spec never replaces its Retained one.
    earlier = None
    if agreed.leftover:
        name = record.record_name(agreed.leftover.record.owner.uid)
        earlier = await session.client.get(CONFIGMAPS, name, agreed.leftover.namespace)
    if not (item := await session.reread(agreed.item)):
        raise Failure(f"{agreed.item} has gone meanwhile; nothing was changed")
    current = await plan(session, item, agreed.finalizer, cluster_id)
    if current.terms() != agreed.terms():
        raise Failure(f"{item} {_CHANGED}")

    copy = (
        saved.save(item, current.finalizer, session.client.server) if current.is_foreign else None
    )
    stored = None
    after: Item | None
    if leftover := current.leftover:
        try:
            stored = await _store(session, leftover, earlier)
        except REQUEST_ERRORS as error:
            problem = f"cannot store the leftover, so the finalizer stays: {describe(error)}"
            raise Failure(problem) from None
    try:
        after = await remove_finalizer(
            session, item, current.finalizer, current.guard, dry_run=False
        )
    except REQUEST_ERRORS as error:
        if not is_refusal(error):
            # The patch may still be applied, and the record would then be all that is left.
            kept = "; the leftover record stays" if stored else ""
            kept += f"; the object is saved as {copy}" if copy else ""
            raise Failure(
                f"the release got no answer and may yet happen ({describe(error)}){kept}; "
                "if the finalizer is still there, run this command again"
            ) from None
        live = await session.reread(item)
        if live and current.finalizer in (*content_finalizers(live), *live.finalizers):
            if stored:
                await _withdraw(session, stored, earlier)
            raise await _explain(session, item, error) from None
        after = live  # Someone else has just removed the finalizer, so the record is still needed.
    remaining = [*content_finalizers(after), *after.finalizers] if after else []
    return Released(current, [each for each in remaining if each != current.finalizer], copy)


async def _store(session: Session, leftover: PlannedRecord, earlier: Body | None) -> Body:
    client, namespace = session.client, leftover.namespace
    replacing = earlier or await record.reserve(client, namespace, leftover.record)
    if not earlier and record.Leftover.parse(replacing).cause is not Cause.BEING_RECORDED:
        raise ApiError(409, "Conflict", "the operator has just stored one")
    return (await record.write(client, namespace, leftover.record, replacing)).configmap


async def _withdraw(session: Session, stored: Body, earlier: Body | None) -> None:
    """Take back a record whose release did not happen, unless it has been written over since."""
    try:
        if earlier:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            restored = earlier | {"metadata": earlier["metadata"] | version}
            await session.client.replace(CONFIGMAPS, restored)
        else:
            await session.client.delete(CONFIGMAPS, stored, if_unchanged=True)
    except REQUEST_ERRORS as error:
        note(f"warning: could not take back the leftover record: {describe(error)}")


async def _explain(session: Session, item: Item, error: Exception) -> Failure:
    """Name what refused. Raises `error` again if it was no refusal but a failure."""
    assert isinstance(error, ApiError)
    if refusal := await explain_refusal(session, Attempt(item, "UPDATE"), error):
        why = session.command("finalizers why", item)
        way_out = (
            refusal.advice if refusal.reason == "Incomplete" else f"for the way out, see {why}"
        )
        cause = "" if refusal.reason in ("Incomplete", "Refused") else f"{refusal.summary}: "
        return Failure(f"the API server refuses the release: {cause}{describe(error)}; {way_out}")
    if not await session.reread(item):
        return Failure(f"{item} has gone meanwhile; nothing was changed")
    return Failure(f"{item} {_CHANGED}")
