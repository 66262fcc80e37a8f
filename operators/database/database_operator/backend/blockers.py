"""What can stand in the way of a drop. None of it is ours to remove, so it is named instead."""

import json

from psycopg.sql import Identifier

from database_operator.backend.sessions import Session
from finalizers import Blocked

RETAIN = "or set spec.deletionPolicy to Retain"


def quoted(text: str) -> str:
    """Tenants choose some of these names, so control characters are escaped."""
    return json.dumps(text)


async def check_replication(session: Session, name: str) -> None:
    """An idle slot is no obstacle: PostgreSQL drops it with its database."""
    if slots := await session.run(
        "SELECT slot_name FROM pg_replication_slots WHERE database = {name} AND active ORDER BY 1",
        name=name,
    ):
        slot = quoted(slots[0].slot_name)
        message = f"database {quoted(name)} is used by the active replication slot {slot}"
        raise Blocked("ReplicationSlotActive", message, f"stop the slot's consumer, {RETAIN}")
    if subscriptions := await session.run(
        """SELECT subname FROM pg_subscription JOIN pg_database d ON d.oid = subdbid
           WHERE datname = {name} ORDER BY 1""",
        name=name,
    ):
        message = f"database {quoted(name)} has the subscription {quoted(subscriptions[0].subname)}"
        advice = f"run DROP SUBSCRIPTION there, which also frees the publisher's slot, {RETAIN}"
        raise Blocked("SubscriptionExists", message, advice)


async def check_prepared(session: Session, role: str, database: str | None) -> None:
    """Only its coordinator knows whether a prepared transaction must commit or roll back."""
    if prepared := await session.run(
        """SELECT gid, database FROM pg_prepared_xacts
           WHERE owner = {role} OR database = {database} ORDER BY prepared LIMIT 1""",
        role=role,
        database=database,
    ):
        gid, place = map(quoted, prepared[0])
        message = f"the prepared transaction {gid} is waiting in database {place}"
        advice = (
            "in that database, run COMMIT PREPARED or ROLLBACK PREPARED as the transaction's "
            f"owner (the admin login may SET ROLE to a tenant), {RETAIN}"
        )
        raise Blocked("PreparedTransaction", message, advice)


async def check_visitors(session: Session, name: str) -> None:
    if visitors := await session.run(
        """SELECT usename FROM pg_stat_activity
           WHERE datname = {name} AND NOT pg_has_role(usesysid, 'USAGE') ORDER BY 1 LIMIT 1""",
        name=name,
    ):
        visitor = quoted(visitors[0].usename)
        message = f"database {quoted(name)} has a session of {visitor} that the admin may not end"
        advice = f"close that session, which cannot come back: no new one is let in; {RETAIN}"
        raise Blocked("ForeignSession", message, advice)


async def check_dependents(session: Session, name: str) -> None:
    """DROP OWNED would clear these, by destroying data in databases that are not ours."""
    if uses := await uses_of_role(session, name):
        role = Identifier(name).as_string()
        # REASSIGN OWNED alone would leave grants and default privileges.
        advice = (
            f"in each such database, run REASSIGN OWNED BY {role} TO that database's owner, and "
            f"only once that has succeeded DROP OWNED BY {role}, which then removes no data, "
            f"{RETAIN}"
        )
        raise Blocked("RoleInUse", f"role {quoted(name)} {uses}", advice)


async def uses_of_role(session: Session, name: str, apart_from: str = "") -> str:
    """In words, where it owns or was granted something, apart from the database of that name."""
    dependents = await session.run(
        """SELECT DISTINCT deptype = 'o' AS owns, coalesce(home.datname, itself.datname) AS place
           FROM pg_shdepend
           LEFT JOIN pg_database home ON home.oid = dbid
           LEFT JOIN pg_database itself ON classid = 'pg_database'::regclass AND itself.oid = objid
           WHERE refclassid = 'pg_authid'::regclass
             AND refobjid = (SELECT oid FROM pg_roles WHERE rolname = {name})
             AND coalesce(home.datname, itself.datname) IS DISTINCT FROM {apart_from}
           ORDER BY 1 DESC, 2 LIMIT 5""",
        name=name,
        apart_from=apart_from,
    )
    return ", and ".join(
        ("owns something" if owns else "has privileges")
        + (f" in database {quoted(place)}" if place else " outside any database")
        for owns, place in dependents
    )


async def locked(session: Session, name: str) -> Blocked:
    """Say who holds the lock that a statement gave up on. Row locks leave no trace to follow."""
    holders = await session.run(
        """SELECT usename FROM pg_locks JOIN pg_stat_activity USING (pid)
           WHERE granted AND usename IS NOT NULL AND (classid, objid) IN (
               SELECT 'pg_authid'::regclass, oid FROM pg_roles WHERE rolname = {name} UNION
               SELECT 'pg_database'::regclass, oid FROM pg_database WHERE datname = {name})
           ORDER BY 1 LIMIT 1""",
        name=name,
    )
    holder = f"a transaction of {quoted(holders[0].usename)}" if holders else "another transaction"
    advice = "end that transaction; pg_stat_activity and pg_prepared_xacts list the open ones"
    return Blocked("Locked", f"{holder} has locked the role or database {quoted(name)}", advice)
