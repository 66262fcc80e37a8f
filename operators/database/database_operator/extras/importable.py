"""Which roles may be imported. The tenant gets the role's password, and with it all its rights."""

from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from psycopg.sql import Identifier

from database_operator.backend import blockers
from database_operator.backend.blockers import quoted
from database_operator.backend.sessions import Session
from database_operator.backend.tenant import Tenant, inspect, lacks_admin_option
from database_operator.resources import LEAVE_IT
from finalizers import Blocked


class Obstacle(NamedTuple):
    problem: str
    remedy: str


async def check(session: Session, name: str) -> None:
    """Raise `Blocked` unless the role is nobody's, and has its database and no other right.

    Every obstacle is named at once: a hosted server's usual role has several.
    """
    tenant = await inspect(session, name)
    found = [each async for each in _of_role(session, tenant)] + list(_of_database(tenant))
    if found:
        problems, remedies = zip(*found, strict=True)
        message = f'role "{name}" cannot be imported, because it {"; it ".join(problems)}'
        raise Blocked("Conflict", message, f"{'; '.join(remedies)}; or {LEAVE_IT}")


async def _of_role(session: Session, tenant: Tenant) -> AsyncIterator[Obstacle]:
    name, it = tenant.name, Identifier(tenant.name).as_string()
    for role in await session.run(
        "SELECT *, rolname = current_user AS is_admin FROM pg_roles WHERE rolname = {name}",
        name=name,
    ):
        if role.is_admin:
            yield Obstacle("is the operator's admin login", "use another role")
            return
        attributes = {
            "SUPERUSER": role.rolsuper,
            "CREATEROLE": role.rolcreaterole,
            "CREATEDB": role.rolcreatedb,
            "REPLICATION": role.rolreplication,
            "BYPASSRLS": role.rolbypassrls,
        }
        if held := [attribute for attribute, has in attributes.items() if has]:
            remedy = f"if nothing needs that, run ALTER ROLE {it} NO{' NO'.join(held)}"
            yield Obstacle(f"has {', '.join(held)}", remedy)
    if rows := await session.run(
        """SELECT DISTINCT pg_get_userbyid(roleid) AS name FROM pg_auth_members
           WHERE pg_get_userbyid(member) = {name} ORDER BY 1""",
        name=name,
    ):
        groups = ", ".join(Identifier(each.name).as_string() for each in rows)
        problem = f"is a member of {', '.join(quoted(each.name) for each in rows)}"
        yield Obstacle(problem, f"if nothing needs that, run REVOKE {groups} FROM {it}")
    if tenant.comment is not None:  # It may be a later release's mark, or another program's.
        remedy = f"if it is only a note, run COMMENT ON ROLE {it} IS NULL"
        yield Obstacle("has a comment, which may be another owner's mark", remedy)
    if uses := await blockers.uses_of_role(session, name, apart_from=name):
        yield Obstacle(uses, "there, give what it owns to another role, and REVOKE the rest")
    if session.version >= 16 and not tenant.role_administered:
        remedy = (await lacks_admin_option(session, name)).advice
        yield Obstacle("is not granted to the admin login with ADMIN OPTION", remedy)


def _of_database(tenant: Tenant) -> Iterator[Obstacle]:
    it = Identifier(tenant.name).as_string()
    if not tenant.database_exists or tenant.half_dropped:
        yield Obstacle("has no database of its name", "create or rename one for it")
    elif not tenant.owns_database:
        # Whoever is no superuser can give a database only to a role that they are a member of.
        remedy = (
            f"if it should, as the database's owner run GRANT {it} TO CURRENT_USER; "
            f"then run ALTER DATABASE {it} OWNER TO {it}"
        )
        yield Obstacle("does not own the database of its name", remedy)
    if tenant.template:
        remedy = f"if nobody copies it, run ALTER DATABASE {it} IS_TEMPLATE false"
        yield Obstacle("has the name of a template", remedy)
