"""Reads what the helper's policy goes by, and asks it what a deletion would do.

Each `item` is as `view_of` gives it.
"""

from dataclasses import replace

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.kinds import is_built_in
from finalizer_tools.doctor.operators import Operator
from finalizer_tools.doctor.records import StoredRecord, late_call_window, record_of, records_named
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe
from finalizer_tools.errors import Failure
from finalizers import Managed
from finalizers.kube.client import CRDS, Body, Name
from finalizers.leftovers import policy
from finalizers.leftovers.policy import Decision, Fact, World
from finalizers.leftovers.record import Cause, Leftover

CANNOT_TELL = (Failure, *REQUEST_ERRORS)
"""What the functions here raise when they cannot read what the answer depends on."""

_IN_WORDS: dict[str, str] = {
    Cause.POLICY: "deletionPolicy is Retain",
    Cause.IN_WINDOW: "it or its backend has a recoveryWindow",
    Cause.CRD_DELETED: "its CRD is being deleted",
    Cause.UNFINISHED_ADOPTION: "it has not finished adopting what an earlier object left",
    Cause.NOT_FOUND: "another program made it, and the cleanup found nothing with its mark",
    Cause.MARK_REMOVED: "its owner mark has gone, so it may be someone else's",
}


def in_words(cause: str) -> str:
    """A Retained record's cause, worded to follow "because"."""
    return _IN_WORDS.get(cause, cause)


def how_long(record: Leftover) -> str:
    """For how long a record's resources are kept, and why, worded to follow "is"."""
    then = " and then destroyed" if record.in_window and not record.held else ""
    return f"{record.how_long}{then}, because {in_words(record.cause)}"


def resume_command(session: Session, item: Item) -> str:
    return session.command("kubectl annotate", item, f"{policy.PAUSED}-")


def made_nothing(item: Item) -> bool:
    return policy.was_never_admitted({"status": item.status})


def as_managed(item: Item) -> Managed:
    """The fields that the policy goes by. The rest of a status may be unreadable."""
    facts = [condition for each in Fact if (condition := item.condition(each))]
    try:
        return Managed.model_validate(
            {"metadata": item.meta, "spec": item.spec, "status": {"conditions": facts}}
        )
    except ValueError as error:
        raise Failure(f"cannot read {item} ({describe(error)}); correct that field") from None


async def decide(
    session: Session, operator: Operator, item: Item, *, best_effort: bool = False
) -> tuple[Decision, World]:
    """What the operator would do about the object's deletion, and what that goes by.

    With `best_effort`, which is for commands that change nothing, records and a backend that the
    user may not read are taken to have no say, unless the object has `spec.adopt`.
    """
    obj, world = as_managed(item), World(crd=await _crd(session, operator))
    if not policy.why_kept_for_ever(obj, world):
        try:
            records = await records_named(session, operator.kind, Name.of(item.body))
            world = replace(world, records=records)
        except CANNOT_TELL:
            if obj.spec.adopt or not best_effort:
                raise
    if not policy.why_kept_for_ever(obj, world):
        try:
            if backend := await backend_object(session, operator, item):
                world = replace(world, backend_window=backend.spec.get("recoveryWindow"))
        except REQUEST_ERRORS:
            if not best_effort:
                raise
    decision = policy.on_deletion(obj, world)
    if decision.window:
        world = replace(world, late_call_window=await late_call_window(session, operator.kind))
    return decision, world


async def backend_object(session: Session, operator: Operator, item: Item) -> Item | None:
    kind, name = operator.backend, operator.backend_of(item)
    if not (kind and name):
        return None
    return await session.cached((kind, name), lambda: session.get(kind, name))


async def whole_crd(session: Session, name: str) -> Body:
    # A list, not a get: recognising the operator has needed the right to list CRDs already.
    for crd in await session.items(CRDS, fields=f"metadata.name={name}"):
        return crd.body
    raise Failure(f"the CRD {name} has gone meanwhile; nothing was changed")


async def _crd(session: Session, operator: Operator) -> Body:
    if operator.crd:
        return operator.crd.body
    crds = [] if is_built_in(operator.resource) else await session.items(CRDS, metadata_only=True)
    named = (each.body for each in crds if each.name == operator.resource.name)
    return next(named, policy.BUILT_IN)


async def record_after_release(
    session: Session, operator: Operator, item: Item
) -> StoredRecord | None:
    """The record of an object that its operator has released and another finalizer still holds."""
    if not item.due or operator.has_finalizer(item):
        return None
    return await record_of(session, operator.kind, item.uid)
