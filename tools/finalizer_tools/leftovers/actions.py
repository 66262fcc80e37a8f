"""reap, approve and forget. Each changes one record, unless it no longer says what was shown."""

from collections.abc import Awaitable, Callable

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.operators import operator_named
from finalizer_tools.doctor.records import (
    StoredRecord,
    late_calls_end,
    records_named,
    reread,
    said_on_lease,
)
from finalizer_tools.doctor.retention import decide, in_words
from finalizer_tools.doctor.session import Session
from finalizer_tools.doctor.views import view_of
from finalizer_tools.errors import Failure
from finalizers import manifests
from finalizers.kube.client import CONFIGMAPS, NAMESPACES, ApiError
from finalizers.kube.models import now
from finalizers.leftovers import policy
from finalizers.leftovers.record import Cause, Held, Leftover, write

_CHANGED = "the record changed meanwhile, so nothing was done; look again"
_ATTEMPTS = 5
_PROGRESS = {"cleanup", "suspended", "held", "expires_at"}
"""What the operator notes on a record by itself, at any moment."""


async def check_reap(session: Session, stored: StoredRecord) -> list[str]:
    """What reaping would destroy. Raises `Failure` if a live object may be using it."""
    record = stored.valid()
    owner = record.owner
    facts = [f"Reaping the {stored} has its operator destroy:"]
    facts += [f"  {hold.kind} {hold.name}" for hold in record.holds]
    facts += [] if record.holds else ["  whatever carries its mark; the record lists nothing"]
    if record.in_window:
        facts.append(f"This ends its recovery window now. Otherwise it is {record.how_long}.")
    if record.cause is Cause.MARK_REMOVED:
        facts.append("What still has no mark is not touched, and stays on record.")
    if record.adopted_by or record.cause is Cause.UNFINISHED_ADOPTION:
        facts.append(
            "After an unfinished adoption, another leftover of this name may own some of these."
        )
    if not (session.kinds.named(owner.kind) or await operator_named(session, owner.kind)):
        return [*facts, f"Nothing happens until the CRD of {owner.kind} and its operator are back."]
    live = await _live_namesake(session, record)
    if live and live.uid == owner.uid:
        await _check_own_object(session, live, owner.kind)
    elif live:
        # An adopter may need several records of its name, and claims each only as it meets it.
        claims = [record, *await records_named(session, owner.kind, record.name)]
        if any(each.adopted_by == live.uid for each in claims) or live.condition(
            policy.Fact.ADOPTING
        ):
            raise _being_adopted(live)
        if live.condition("Ready").get("status") != "True":
            facts.append(f"{live} may be waiting for this data, and will then start empty.")
    return facts


async def _live_namesake(session: Session, record: Leftover) -> Item | None:
    owner = record.owner
    if resource := session.kinds.named(owner.kind):
        return await session.get(resource, owner.name, owner.namespace)
    operator = await operator_named(session, owner.kind)
    if operator and (live := await session.get(operator.resource, owner.name, owner.namespace)):
        return await view_of(session, operator, live)
    return None


async def _check_own_object(session: Session, live: Item, kind: str) -> None:
    """While the object that left the record can be seen, it decides what becomes of its data."""
    if not live.due:
        raise Failure(f"{live} still exists; delete that object instead")
    if not (operator := await operator_named(session, kind)):
        return
    decision, _ = await decide(session, operator, live)
    if decision.action is policy.Action.RETAIN and not decision.window:
        cause = decision.cause
        also = "set it to Delete, or " if cause is Cause.POLICY else ""
        raise Failure(
            f"{live} still exists and keeps its data, because {in_words(cause)}; "
            f"{also}reap once the object has gone (see {session.command('finalizers why', live)})"
        )


def _being_adopted(adopter: Item) -> Failure:
    return Failure(
        f"{adopter} has begun to adopt this leftover; "
        "let it finish, or delete it and try again once it has gone"
    )


async def reap(session: Session, stored: StoredRecord) -> None:
    async def send(current: StoredRecord) -> None:
        await check_reap(session, current)  # The user may have taken hours to confirm.
        _refuse_if_newly_wanted(stored, current)
        await _write(session, current, policy.reaped(current.valid(), now()))

    await _change(session, stored, send)


async def approve(session: Session, stored: StoredRecord) -> str:
    record = stored.valid()
    name = record.owner.namespace
    if record.state == "Deferred":
        raise Failure(f"the {stored} is being cleaned up, so nothing can adopt it")
    if not (namespace := await session.get(NAMESPACES, name)):
        raise Failure(f"there is no namespace {name}; create it first, then approve")

    async def send(current: StoredRecord) -> None:
        await _write(
            session, current, current.valid().changed(approved_namespace_uid=namespace.uid)
        )

    await _change(session, stored, send)
    return f"The namespace {name} (uid {namespace.uid}) may now adopt the {stored}."


async def check_forget(session: Session, stored: StoredRecord) -> list[str]:
    """What forgetting would leave. Raises `Failure` if an adoption depends on the record."""
    record = stored.record
    if record is None:
        return [f"Deleting {stored.configmap}: {stored.problem}."]
    stored.valid()
    # Without this record, the adopter could be refused the rest, or start without it.
    live = await _live_namesake(session, record) if record.adopted_by else None
    if live and live.uid == record.adopted_by:
        raise _being_adopted(live)
    facts = [f"Forgetting the {stored} deletes only the record."]
    if record.awaits_cleanup:
        facts.append("Its cleanup is abandoned.")
    if end := await late_calls_end(session, record):
        facts.append(f"Until {end} a late call may still make something, or harm a new object.")
    if record.holds:
        facts.append("These stay; to remove them by hand:")
        facts += [f"  {hold.kind} {hold.name}: {hold.command}" for hold in record.holds]
    if record.suspended:
        facts.append("They stay closed to their users until an object adopts them.")
    return [*facts, await _what_lists_it_again(session, record)]


async def _what_lists_it_again(session: Session, record: Leftover) -> str:
    swept = await said_on_lease(session, record.owner.kind, manifests.SWEPT)
    if swept is None:
        return (
            "It is listed again, as Orphaned, only if its operator has a sweep and finds its mark."
        )
    if record.owner.kind not in swept.split(","):
        return "Its operator has no sweep, so nothing will list it again."
    return "While its mark and its backend exist, the sweep will list it again as Orphaned."


async def forget(session: Session, stored: StoredRecord) -> None:
    async def send(current: StoredRecord) -> None:
        _refuse_if_newly_wanted(stored, current)
        await session.client.delete(CONFIGMAPS, current.configmap.body, if_unchanged=True)

    await _change(session, stored, send)


async def _write(session: Session, stored: StoredRecord, record: Leftover) -> None:
    await write(session.client, stored.configmap.namespace, record, stored.configmap.body)


async def _change(
    session: Session, shown: StoredRecord, send: Callable[[StoredRecord], Awaitable[None]]
) -> None:
    """Send a write that names the record's resourceVersion, and repeat it past mere progress.

    Any other change, such as an adoption that has begun, makes it fail.
    """
    current = shown
    for _ in range(_ATTEMPTS):
        try:
            return await send(current)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
        latest = await reread(session, current)
        if not (latest and _differs_only_in_progress(shown.record, latest.record)):
            break
        current = latest
    raise Failure(_CHANGED)


def _differs_only_in_progress(one: Leftover | None, other: Leftover | None) -> bool:
    if not (one and other):
        return False
    return one.model_dump(exclude=_PROGRESS) == other.model_dump(exclude=_PROGRESS)


def _refuse_if_newly_wanted(shown: StoredRecord, current: StoredRecord) -> None:
    """Whoever agreed to give up the data did not know that an object now waits for it."""
    before, after = (each.record and each.record.held for each in (shown, current))
    if after == Held.WANTED and before != Held.WANTED:
        raise Failure(_CHANGED)
