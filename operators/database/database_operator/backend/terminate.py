"""Ending sessions: a tenant's before its role is dropped, and our own that went unanswered.

A statement can be carried out long after its client was killed or gave up: it may be waiting for a
lock, or be held in a proxy. But it cannot outlive its session. So each session that writes has a
label, and the operator ends the earlier ones before it trusts what it reads. An advisory lock would
not do, because any tenant can take one.
"""

import asyncio
import hashlib
import json
import time
from typing import Any

from psycopg import errors

from database_operator.backend.sessions import Session
from finalizers import Blocked, Owner

SESSION_END_SECONDS = 5

# A tenant can copy a label, but has neither of these attributes.
_WRITERS = """
    usesysid IN (SELECT oid FROM pg_roles WHERE rolcreaterole OR rolsuper)
    AND split_part(application_name, ' ', 1) = 'finalizers'
    AND (split_part(application_name, ' ', 2) = {uid}
         OR split_part(application_name, ' ', 3) = {digest})
"""


def label(name: str, owner: Owner) -> str:
    """The application_name of a session that writes to the role or database `name`."""
    return f"finalizers {owner.uid} {_digest(name)}"


async def earlier_writers(session: Session, owner: Owner, name: str | None = None) -> None:
    """End the sessions that write for `owner` and, if `name` is given, all that write to it.

    Only the name's owner or importer gives it. That stops the statements of an object that had the
    name before and was never cleaned up, such as a retained one whose database was dropped by hand.
    """
    values: dict[str, Any] = {"uid": owner.uid, "digest": _digest(name) if name else None}
    try:
        await _terminate(session, "the operator's earlier session", _WRITERS, **values)
    except errors.InsufficientPrivilege as error:
        for writer in await session.run(
            f"SELECT * FROM pg_stat_activity WHERE usename <> session_user AND {_WRITERS}",
            **values,
        ):
            message = "a session of the operator's earlier admin login could still write"
            advice = (
                f"as {json.dumps(writer.usename)} or a member of pg_signal_backend, "
                f"run SELECT pg_terminate_backend({writer.pid}, 5000)"
            )
            raise Blocked("ForeignSession", message, advice) from error
        raise


async def tenant_sessions(session: Session, name: str) -> None:
    await _terminate(session, f'a session of "{name}"', "usename = {name}", name=name)


async def visitors(session: Session, name: str) -> None:
    """End the sessions in the database `name`. The server's own workers have no role."""
    condition = "datname = {name} AND usesysid IS NOT NULL"
    await _terminate(session, f'a session in database "{name}"', condition, name=name)


async def _terminate(session: Session, what: str, condition: str, **values: Any) -> None:
    """End the other sessions that match, and wait until they have gone."""
    deadline = time.monotonic() + SESSION_END_SECONDS
    statement = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        f" WHERE pid <> pg_backend_pid() AND {condition}"
    )
    while await session.run(statement, **values):
        if time.monotonic() > deadline:
            advice = "see the server's log and pg_stat_activity; ending it is retried"
            raise Blocked("StillPresent", f"{what} is still there after it was ended", advice)
        await asyncio.sleep(0.05)


def _digest(name: str) -> str:
    """An application_name is cut at 63 bytes, which leaves no room for the name itself."""
    return hashlib.sha256(name.encode()).hexdigest()[:15]
