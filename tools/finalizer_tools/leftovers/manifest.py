"""`leftovers manifest`: the objects that would adopt leftovers, ready for `kubectl apply`."""

from collections.abc import Sequence

from finalizer_tools.doctor.operators import operator_named
from finalizer_tools.doctor.output import note
from finalizer_tools.doctor.records import StoredRecord, all_records
from finalizer_tools.doctor.session import Session
from finalizer_tools.errors import Failure
from finalizer_tools.leftovers import actions, lookup
from finalizers.kube.client import NAMESPACES, Body
from finalizers.kube.models import rfc3339
from finalizers.leftovers.record import IMPORT, UNINSTALLED, Leftover
from finalizers.shapes.unowned import ANNOTATIONS


async def manifests(session: Session, target: Sequence[str], *, approve: bool) -> list[Body]:
    """For one leftover or, with no target, for all that the session's namespace has left."""
    records = [await lookup.find(session, target)] if target else await _in_namespace(session)
    # Nothing is approved until it is certain that there will be something to print.
    objects: dict[tuple[str, str], Body] = {}
    for stored in records:
        record = stored.valid()
        if not _is_adoptable(record):
            raise Failure(f"nothing can adopt the {stored} ({record.cause})")
        if record.owner.namespace and not await session.get(NAMESPACES, record.owner.namespace):
            create = session.command("kubectl create namespace", record.owner.namespace)
            raise Failure(f"its namespace has gone; first run: {create}")
        if adopter := await _adopter(session, record, must=bool(target)):
            objects[record.owner.kind, record.owner.name] = adopter
    if not objects:
        raise Failure(f"the namespace {session.namespace} has left nothing that can be adopted")
    for stored in records:
        if (stored.valid().owner.kind, stored.valid().owner.name) in objects:
            await _prepare(session, stored, approve=approve)
    return list(objects.values())


def _is_adoptable(record: Leftover) -> bool:
    return record.state != "Deferred" and record.cause != IMPORT


async def _in_namespace(session: Session) -> list[StoredRecord]:
    """Where several have one name, the last is the newest of those that hold anything."""
    found = [
        stored
        async for stored in all_records(session)
        if (record := stored.record)
        and not stored.problem
        and record.owner.namespace == session.namespace
        and _is_adoptable(record)
        and record.cause != UNINSTALLED  # Its object was not deleted.
    ]
    return sorted(found, key=lambda stored: (bool(stored.valid().holds), stored.valid().since))


async def _adopter(session: Session, record: Leftover, *, must: bool) -> Body | None:
    owner = record.owner
    operator = await operator_named(session, owner.kind)
    if operator and operator.crd:
        place = {"namespace": owner.namespace} if owner.namespace else {}
        return {
            "apiVersion": operator.resource.api_version,
            "kind": operator.resource.kind,
            "metadata": {"name": owner.name, **place},
            "spec": record.spec | {"adopt": True},
        }
    if operator:
        annotation = f'{operator.domain}/{ANNOTATIONS["adopt"]}: "true"'
        cause = f"its record does not hold the whole object; create that again with {annotation}"
    else:
        cause = "its CRD is not installed"
    problem = f"there is no manifest for {owner.kind} {record.name}: {cause}"
    if must:
        raise Failure(problem)
    note(f"warning: {problem}")
    return None


async def _prepare(session: Session, stored: StoredRecord, *, approve: bool) -> None:
    """Approve a recreated namespace if asked to, and say what could still stop the adoption."""
    record = stored.valid()
    namespace = record.owner.namespace and await session.get(NAMESPACES, record.owner.namespace)
    if namespace and namespace.uid not in (
        record.owner.namespace_uid,
        record.approved_namespace_uid,
    ):
        if approve:
            note(await actions.approve(session, stored))
        else:
            command = session.command("finalizers leftovers approve", record.owner.uid)
            note(f"warning: its namespace was recreated; pass --approve, or run: {command}")
    if record.expires_at:
        note(f"The {stored} is kept until {rfc3339(record.expires_at)}.")
