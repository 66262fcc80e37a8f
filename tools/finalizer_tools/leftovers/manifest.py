"""`leftovers manifest`: the objects that would adopt leftovers, ready for `kubectl apply`."""

import json
from collections.abc import Sequence

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.operators import Operator, operator_named
from finalizer_tools.doctor.output import clip, note
from finalizer_tools.doctor.records import StoredRecord, all_records
from finalizer_tools.doctor.session import Session
from finalizer_tools.errors import Failure
from finalizer_tools.leftovers import actions, lookup
from finalizers.kube.client import NAMESPACES, ApiError, Body
from finalizers.kube.models import Metadata, rfc3339
from finalizers.leftovers import policy
from finalizers.leftovers.record import Cause, Leftover
from finalizers.shapes.companion import ANNOTATIONS

_ADOPT = '{"spec":{"adopt":true}}'


async def manifests(session: Session, target: Sequence[str], *, approve: bool) -> list[Body]:
    """For one leftover or, with no target, for what the namespace's latest deletion left."""
    records = [await lookup.find(session, target)] if target else await _latest(session)
    # Nothing is approved until it is certain that something will adopt it.
    objects: dict[tuple[str, str], Body] = {}
    awaited, left_out = [], []
    for stored in records:
        record = stored.valid()
        if not policy.is_adoptable(record):
            raise Failure(f"nothing can adopt the {stored} ({record.cause})")
        if record.owner.namespace and not await session.get(NAMESPACES, record.owner.namespace):
            create = session.command("kubectl create namespace", record.owner.namespace)
            raise Failure(f"its namespace has gone; first run: {create}")
        try:
            objects[record.owner.kind, record.owner.name] = await _adopter(session, record)
            awaited.append(stored)
        except _NoManifest as why:
            if isinstance(why, _AdopterWaits):
                awaited.append(stored)
            left_out.append(f"the {stored}: {why}")
    for stored in awaited:
        await _prepare(session, stored, approve=approve)
    for line in left_out if objects else left_out[:-1]:
        note(f"Left out {line}")
    if not objects:
        nothing = f"the namespace {session.namespace} has left nothing that can be adopted"
        raise Failure(f"there is no manifest for {left_out[-1]}" if left_out else nothing)
    return list(objects.values())


class _NoManifest(Exception):
    pass


class _AdopterWaits(_NoManifest):
    pass


async def _latest(session: Session) -> list[StoredRecord]:
    """Oldest first, so that of several with one name the last that holds anything is printed."""
    found = {
        stored.uid: stored
        async for stored in all_records(session)
        if (record := stored.record)
        and not stored.problem
        and record.owner.namespace == session.namespace
        and policy.is_adoptable(record)
        and record.cause is not Cause.UNINSTALLED  # Its object was not deleted.
    }
    namespace = await session.get(NAMESPACES, session.namespace)
    records = [each.valid() for each in found.values()]
    latest = policy.of_latest_deletion(records, namespace.uid if namespace else "")
    latest.sort(key=lambda record: (bool(record.holds), record.since))
    chosen = [found.pop(record.owner.uid) for record in latest]
    for stored in found.values():
        since, command = rfc3339(stored.valid().since), "finalizers leftovers manifest"
        note(
            f"Left out the {stored}, of {since}: it is not from the latest deletion, and may be "
            f"an earlier tenant's. To take it all the same: {session.command(command, stored.uid)}"
        )
    return chosen


async def _adopter(session: Session, record: Leftover) -> Body:
    """Raises `_NoManifest` unless applying it can only create an object."""
    owner = record.owner
    if (operator := await operator_named(session, owner.kind)) is None:
        raise _NoManifest("its CRD is not installed")
    if not operator.crd:
        annotation = f'{operator.domain}/{ANNOTATIONS["adopt"]}: "true"'
        cause = f"its record does not hold the whole object; create that again with {annotation}"
        raise _NoManifest(cause)
    adopter = {
        "apiVersion": operator.resource.api_version,
        "kind": operator.resource.kind,
        "metadata": {"name": owner.name}
        | ({"namespace": owner.namespace} if owner.namespace else {}),
        "spec": record.spec | {"adopt": True},
    }
    if live := await session.get(operator.resource, owner.name, owner.namespace):
        _check_unchanged(session, live, adopter)
    else:
        await _check_valid(session, operator, adopter)
    return adopter


def _check_unchanged(session: Session, live: Item, adopter: Body) -> None:
    if live.due:
        holders, why = ", ".join(live.finalizers), session.command("finalizers why", live)
        raise _NoManifest(
            f"{live} is still being deleted, held by {holders}, and no object can take its name "
            f"until it has gone; no recovery window counts meanwhile; see {why}"
        )
    if live.spec == adopter["spec"]:
        return
    if live.spec.get("adopt"):
        raise _AdopterWaits(f"{live} exists, and has spec.adopt already")
    patch = session.command("kubectl patch", live, "--type", "merge", "-p", _ADOPT)
    raise _NoManifest(
        f"{live} exists, and is not to be overwritten; to have it adopt, run: {patch}"
    )


async def _check_valid(session: Session, operator: Operator, adopter: Body) -> None:
    """A sweep finds only the fields that name a resource, and a kind can gain required ones."""
    path = operator.resource.path(namespace=adopter["metadata"].get("namespace"))
    try:
        await session.client.request("POST", path, adopter, params={"dryRun": "All"})
    except ApiError as error:
        if error.status == 422:  # The user may lack the right to try, and still hand it on.
            raise _NoManifest(
                f"its record lacks part of the spec ({clip(str(error), 500)}); "
                f"write the object yourself, starting from {clip(json.dumps(adopter), 2000)}"
            ) from None


async def _prepare(session: Session, stored: StoredRecord, *, approve: bool) -> None:
    """Approve a recreated namespace if asked to, and say what could still stop the adoption."""
    record = stored.valid()
    found = record.owner.namespace and await session.get(NAMESPACES, record.owner.namespace)
    if found and policy.needs_approval(record.owner, record, Metadata.model_validate(found.meta)):
        if approve:
            note(await actions.approve(session, stored))
        else:
            command = session.command("finalizers leftovers approve", record.owner.uid)
            note(f"warning: its namespace was recreated; pass --approve, or run: {command}")
    if record.in_window:
        note(f"The {stored} is {record.how_long}.")
