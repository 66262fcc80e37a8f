"""Finding out whether a tenant's whole life will work on a server, without changing it.

A role is made, used and dropped in a transaction that is never committed, so not even a crash can
leave it behind. CREATE DATABASE cannot run in a transaction, so what it needs is looked up instead.
"""

import secrets

from psycopg.sql import Identifier

from database_operator.backend import blockers, terminate
from database_operator.backend.sessions import Session, pooler
from database_operator.backend.tenant import grant, inspect
from finalizers import Blocked


async def run(session: Session, address: str) -> None:
    (server,) = await session.run(
        """SELECT pg_backend_pid() AS pid, datistemplate AS may_copy,
                  pg_get_userbyid(datdba) AS owner
           FROM pg_database WHERE datname = 'template0'"""
    )
    if server.pid != session.announced_pid:
        raise pooler(address, "the session is not the one that was opened")
    if not server.may_copy:
        advice = (
            f"as its owner {blockers.quoted(server.owner)}, or through a hosted server's support, "
            "run ALTER DATABASE template0 IS_TEMPLATE true"
        )
        raise Blocked("PermissionDenied", "template0 is not a template", advice)

    # If a statement fails, the session is closed, which rolls the transaction back too.
    await session.run("BEGIN")
    await _try_a_role(session, f"finalizers_probe_{secrets.token_hex(8)}")
    await session.run("ROLLBACK")


async def _try_a_role(session: Session, name: str) -> None:
    role = Identifier(name)
    await session.run(
        f"""CREATE ROLE {{role}}; COMMENT ON ROLE {{role}} IS 'probe'; {grant(session)};
            ALTER ROLE {{role}} LOGIN PASSWORD {{verifier}} VALID UNTIL 'infinity'""",
        role=role,
        verifier=session.verifier(name, secrets.token_hex(24)),
    )
    await inspect(session, name)
    await blockers.check_replication(session, name)
    await blockers.check_prepared(session, name, name)
    await terminate.tenant_sessions(session, name)
    await session.run("ALTER ROLE {role} NOLOGIN; DROP ROLE {role}", role=role)
