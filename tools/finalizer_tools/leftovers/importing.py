"""`import`: lets one object take a resource that has no owner mark.

The approval is a leftover record that the object has already claimed. It is in the operator's
namespace, where no tenant can write.
"""

import json
import uuid
from dataclasses import dataclass

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.operators import operators_of
from finalizer_tools.doctor.output import clip
from finalizer_tools.doctor.release_record import plan_record
from finalizer_tools.doctor.session import Session, is_forbidden
from finalizer_tools.doctor.views import view_of
from finalizer_tools.errors import Failure
from finalizers.kube.client import ApiError
from finalizers.leftovers.policy import Fact
from finalizers.leftovers.record import Cause, Leftover, reserve, write


@dataclass(frozen=True)
class Approval:
    item: Item
    record: Leftover
    namespace: str
    """The operator's."""
    facts: list[str]


async def plan(session: Session, item: Item) -> Approval:
    """Raises `Failure` unless the object is in Conflict with an unmarked resource."""
    if item.due:
        raise Failure(f"{item} is being deleted")
    state = "no operator built on the finalizers package has reported on it"
    for operator in await operators_of(session, item.resource):
        view = await view_of(session, operator, item)
        ready = view.condition("Ready")
        importable = view.condition(Fact.IMPORTABLE)
        if view.status.get("observedGeneration") != view.meta.get("generation"):
            state = "its operator has yet to report on its present spec" if ready else state
        elif not (importable and ready["reason"] == "Conflict"):
            state = ": ".join(filter(None, [f"it is {ready['reason']}", ready.get("message")]))
        else:
            planned = await plan_record(session, operator, view, None)
            facts = [
                f"Deleting {item} will destroy {clip(importable['message'])} once it is imported.",
                "That goes for every resource of this object that has no owner mark.",
                f"  uid:  {item.uid}",
                f"  spec: {clip(json.dumps(view.spec))}",
                f"Warning: its operator says: {clip(ready['message'], 2000)}",
            ]
            return Approval(item, _approving(planned.record), planned.namespace, facts)
    raise Failure(f"{item} is not in Conflict with an unmarked resource; {clip(state)}")


def _approving(record: Leftover) -> Leftover:
    """From the record that the object would leave, one of the resource that it may take."""
    owner = record.owner
    # The same uid every time, so that a second approval replaces the first.
    nobody = str(uuid.uuid5(uuid.NAMESPACE_OID, f"import {owner.uid}"))
    return Leftover(
        state="Retained",
        cause=Cause.IMPORT,
        owner=owner.model_copy(update={"uid": nobody}),
        spec=record.spec,
        backend=record.backend,
        backend_location=record.backend_location,
        adopted_by=owner.uid,
    )


async def approve(session: Session, agreed: Approval) -> None:
    """The record names the uid and the spec that were shown, and counts for no others."""
    item = await session.reread(agreed.item)
    if (
        item is None
        or item.due
        or item.meta.get("generation") != agreed.item.meta.get("generation")
    ):
        raise Failure(f"{agreed.item} changed meanwhile, so nothing was approved; look again")
    try:
        replacing = await reserve(session.client, agreed.namespace, agreed.record)
        await write(session.client, agreed.namespace, agreed.record, replacing)
    except ApiError as error:
        if is_forbidden(error):
            needed = f"the right to create and update ConfigMaps in {agreed.namespace}"
            raise Failure(
                f"only an administrator can approve an import: it takes {needed}"
            ) from None
        raise
