"""The leftover record that `release` stores before it removes an operator's finalizer."""

from dataclasses import dataclass, replace

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.leases import (
    lease_in,
    operator_namespace,
    operator_state,
    possible_namespaces,
)
from finalizer_tools.doctor.operators import Operator
from finalizer_tools.doctor.output import some
from finalizer_tools.doctor.retention import as_managed, backend_object, decide, how_long, whole_crd
from finalizer_tools.doctor.session import Session
from finalizer_tools.doctor.status import read_status
from finalizer_tools.errors import Failure
from finalizers import Blocked, Owner, manifests
from finalizers.kube.client import NAMESPACES, Body
from finalizers.kube.models import Metadata, now
from finalizers.leftovers import policy
from finalizers.leftovers.record import Cause, Leftover, Place

_NO_SCHEMA: Body = {"spec": {"versions": [{"storage": True, "schema": {"openAPIV3Schema": {}}}]}}
"""For an unowned kind. Its operator has already refused any spec that is too large for a record."""


@dataclass(frozen=True)
class PlannedRecord:
    record: Leftover
    namespace: str
    """The operator's."""
    facts: list[str]
    """What the user is told about it."""


async def plan_record(
    session: Session, operator: Operator, item: Item, cluster_id: str | None
) -> PlannedRecord:
    namespace = await operator_namespace(session, operator.kind)
    cluster, source = await _cluster_id(session, operator, namespace, cluster_id)
    home = await _namespace(session, item.namespace) if item.namespace else None
    owner = Owner(
        cluster=cluster,
        kind=operator.kind,
        namespace=item.namespace,
        namespace_uid=home.uid if home else "",
        name=item.name,
        uid=item.uid,
    )
    status, (decision, world) = read_status(item), await decide(session, operator, item)
    decision = policy.without_waiting(decision, Cause.RELEASED)
    # We cannot know which calls the operator has sent, so assume one at the last possible moment.
    stopped_at = (await operator_state(session, operator.kind)).stopped_at
    try:
        record = Leftover.new(
            decision.state,
            decision.cause,
            owner=owner,
            spec=item.spec,
            crd=await whole_crd(session, operator.resource.name) if operator.crd else _NO_SCHEMA,
            place=await _place(session, operator, item),
            holds=status.holds,
            unanswered_at=stopped_at or now(),
            inherited_status=policy.inherited_status(item.body, operator.finalizers[1:]),
        )
    except Blocked as problem:
        raise Failure(f"{problem.message}: {problem.advice}") from None
    stays = not set(item.finalizers) <= set(operator.finalizers)
    world = replace(world, namespace=home)
    record = policy.decided(record, decision, as_managed(item) if stays else None, world)

    deferred = record.state == "Deferred"
    fate = f"destroyed when {operator} can do so" if deferred else how_long(record)
    facts = [
        f"a {record.state} leftover is first stored in {namespace}",
        f"the cluster id is {cluster} ({source})",
        f"what it holds is {fate}:",
        *(f"  {hold.kind} {hold.name}" for hold in record.holds),
        *([] if record.holds else ["  whatever carries its mark; its status lists nothing"]),
        *status.unreadable,
    ]
    return PlannedRecord(record, namespace, facts)


async def _place(session: Session, operator: Operator, item: Item) -> Place:
    """Where the object's resources are. With its backend gone, only the name is known."""
    if backend := await backend_object(session, operator, item):
        return Place.of(backend.body, await whole_crd(session, backend.resource.name))
    return Place(operator.backend_of(item) or "")


async def _cluster_id(
    session: Session, operator: Operator, namespace: str, given: str | None
) -> tuple[str, str]:
    """The cluster id in the operator's marks, and where that came from.

    With any other id in the record, the operator would find nothing of its own to clean up.
    """
    if lease := await lease_in(session, operator.kind, namespace):
        if published := lease.annotations.get(manifests.CLUSTER_ID):
            if given and given != published:
                raise Failure(f"{lease} says that the cluster id is {published}, not {given}")
            return published, "from its Lease"
    elif others := await possible_namespaces(session, operator.kind):
        raise Failure(
            f"{operator} has its Lease in {some(others)}, not in {namespace}; "
            "if that Lease is not really the operator's, delete it"
        )
    if given:
        return given, "from --cluster-id"
    default = (await _namespace(session, "kube-system")).uid
    return default, "the default; pass --cluster-id if the operator sets another"


async def _namespace(session: Session, name: str) -> Metadata:
    if namespace := await session.get(NAMESPACES, name):
        return Metadata.model_validate(namespace.meta)
    raise Failure(f"there is no namespace {name!r}")
