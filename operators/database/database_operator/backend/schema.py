"""Seeing that a tenant can create tables.

PostgreSQL gives the schema `public` to a database's owner. Some hosted services, such as Azure's,
give it to a role of their own, and the owner can then create nothing in it.
"""

from contextlib import suppress

from psycopg import errors
from psycopg.sql import Identifier

from database_operator.backend.sessions import Session, Sessions

# A tenant that has dropped `public`, or has closed its own, has chosen that.
_SHUT_OUT = """
    SELECT 1 FROM pg_namespace
    WHERE nspname = 'public'
      AND NOT pg_has_role(nspowner, 'USAGE')
      AND NOT has_schema_privilege(oid, 'CREATE')
      AND to_regnamespace(quote_ident(current_user)) IS NULL
"""


async def is_shut_out(tenant: Session) -> bool:
    return bool(await tenant.run(_SHUT_OUT))


async def let_in(tenant: Session, sessions: Sessions, name: str, label: str) -> None:
    """Grant it `public` if the admin may. Otherwise give it a schema of its own name.

    That one comes first in PostgreSQL's default search path, so new tables go there.
    """
    async with sessions.visit(name, label=label) as admin:
        if admin:
            with suppress(errors.InsufficientPrivilege):
                await admin.run("GRANT ALL ON SCHEMA public TO {role}", role=Identifier(name))
    if await is_shut_out(tenant):  # A GRANT can succeed and do nothing.
        await tenant.run("CREATE SCHEMA AUTHORIZATION CURRENT_USER")
