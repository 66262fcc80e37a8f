"""Reads leftover records, and tells an operator's own from unreadable ones and look-alikes."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.leases import lease_in, operator_namespace
from finalizer_tools.doctor.output import clip, escape
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe, is_forbidden
from finalizer_tools.errors import Failure
from finalizers import manifests
from finalizers.kube.client import CONFIGMAPS, ApiError, Name
from finalizers.kube.models import now, rfc3339
from finalizers.leftovers import policy
from finalizers.leftovers.record import LABEL, MAY_AWAIT_CLEANUP, Leftover, record_name

_PAGE = 20
"""A ConfigMap can hold 1 MiB, and a whole page is in memory at once."""


@dataclass(frozen=True)
class StoredRecord:
    """A ConfigMap with the leftover label. No operator acts on one that has a `problem`."""

    configmap: Item
    record: Leftover | None
    """None if it cannot be read."""
    problem: str = ""

    @property
    def uid(self) -> str:
        return self.configmap.name.removeprefix(record_name(""))

    def __str__(self) -> str:
        if not self.record:
            return str(self.configmap)
        owner = self.record.owner
        kind = owner.kind.partition(".")[0]
        return f"{self.record.state} leftover {owner.uid} of {kind} {owner.namespace}/{owner.name}"

    def valid(self) -> Leftover:
        """The record. Raises `Failure` if there is a problem with it."""
        if self.problem or not self.record:
            raise Failure(escape(f"cannot use {self.configmap}: {self.problem}"))
        return self.record


def all_records(session: Session) -> AsyncIterator[StoredRecord]:
    """Those in --operator-namespace or, without that flag, in any namespace."""
    return _read(session, session.flags.operator_namespace, LABEL)


async def records_awaiting_cleanup(session: Session) -> AsyncIterator[StoredRecord]:
    """In any namespace: a mistyped --operator-namespace must not make a backend look unused."""
    async for stored in _read(session, None, MAY_AWAIT_CLEANUP):
        labelled = stored.configmap.meta["labels"][LABEL] == "Deferred"
        if stored.record.awaits_cleanup if stored.record else labelled:
            yield stored


async def _read(
    session: Session, namespace: str | None, labels: str
) -> AsyncIterator[StoredRecord]:
    """One at a time, because together they may not fit in memory."""
    async for body in session.client.list(CONFIGMAPS, namespace, labels=labels, page=_PAGE):
        yield await _check(session, Item(CONFIGMAPS, body))


async def record_of(session: Session, kind: str, uid: str) -> StoredRecord | None:
    """The record that the operator of `Kind.group` has for one object, if any."""
    namespace = await operator_namespace(session, kind)
    configmap = await session.get(CONFIGMAPS, record_name(uid), namespace)
    return await _check(session, configmap) if configmap else None


async def reread(session: Session, stored: StoredRecord) -> StoredRecord | None:
    configmap = await session.reread(stored.configmap)
    return await _check(session, configmap) if configmap else None


async def records_named(session: Session, kind: str, name: Name) -> list[Leftover]:
    """The records of the objects of `Kind.group` that had this name, without their larger parts."""

    async def ask() -> dict[Name, list[Leftover]]:
        found: dict[Name, list[Leftover]] = {}
        async for each in _read(session, await operator_namespace(session, kind), LABEL):
            if (record := each.record) and record.owner.kind == kind and not each.problem:
                slim = record.changed(spec={}, holds=record.holds[:1], inherited_status=None)
                found.setdefault(record.name, []).append(slim)
        return found

    return (await session.cached(("records by name", kind), ask)).get(name, [])


async def said_on_lease(session: Session, kind: str, annotation: str) -> str | None:
    """None if the operator of `Kind.group` does not say, or its Lease cannot be read."""
    with suppress(Failure, *REQUEST_ERRORS):
        if lease := await lease_in(session, kind, await operator_namespace(session, kind)):
            return lease.annotations.get(annotation)
    return None


async def late_call_window(session: Session, kind: str) -> float:
    """For how many seconds a backend may still carry out a call, or 0 if that is not known."""
    text = await said_on_lease(session, kind, manifests.LATE_CALL_WINDOW) or ""
    return float(text) if re.fullmatch(r"\d{1,7}(\.\d+)?", text) else 0


async def late_calls_end(session: Session, record: Leftover) -> str:
    """When a call that went unanswered can no longer land, or "" if that is past or not known."""
    window = await late_call_window(session, record.owner.kind) if record.unanswered_at else 0
    end = policy.late_calls_end(record.unanswered_at, window, now())
    return rfc3339(end) if end else ""


async def unanswered_call(session: Session, record: Leftover) -> str:
    """What a record with that cause means, and how long it stays."""
    until = await late_calls_end(session, record) or "its operator has looked once more"
    return f"cleaned up, but a call to the backend may still land, so it stays until {until}"


async def _check(session: Session, configmap: Item) -> StoredRecord:
    try:
        record = Leftover.parse(configmap.body)
    except ValueError as error:
        problem = f"it holds no record that this release can read ({describe(error)})"
        return StoredRecord(configmap, None, clip(problem))
    return StoredRecord(configmap, record, clip(await _misplacement(session, configmap, record)))


async def _misplacement(session: Session, configmap: Item, record: Leftover) -> str:
    """Any tenant can write a ConfigMap that looks like a record, but only in its own namespace."""
    kind = record.owner.kind
    try:
        namespace = await operator_namespace(session, kind)
    except Failure as doubt:
        return str(doubt)
    except REQUEST_ERRORS as error:
        problem = f"cannot find the operator of {kind}: {describe(error)}"
        if is_forbidden(error):  # Every other record would be skipped for the same reason.
            raise ApiError(403, "Forbidden", f"{problem}; pass --operator-namespace") from None
        return problem
    if configmap.namespace != namespace:
        return f"the operator of {kind} is in {namespace}"
    if configmap.name != record_name(record.owner.uid):
        return f"it is not named after the uid {record.owner.uid}"
    return ""
