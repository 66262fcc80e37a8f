"""Which roles may be imported. The tenant gets the role's password, and with it all its rights."""

from psycopg.sql import Identifier

from database_operator.backend import blockers
from database_operator.backend.blockers import quoted
from database_operator.backend.sessions import Session
from database_operator.backend.tenant import Tenant, inspect, lacks_admin_option
from database_operator.resources import LEAVE_IT
from finalizers import Blocked


async def check(session: Session, name: str) -> None:
    """Raise `Blocked` unless the role is nobody's, and has its database and no other right."""
    tenant = await inspect(session, name)
    _check_comment(tenant)
    await _check_powers(session, name)
    _check_database(tenant)
    if uses := await blockers.uses_of_role(session, name, apart_from=name):
        raise _refusal(name, uses, "there, use REASSIGN OWNED or REVOKE")
    if session.version >= 16 and not tenant.role_administered:
        raise await lacks_admin_option(session, name)


def _check_comment(tenant: Tenant) -> None:
    """Any comment may be a mark: a later release's, or another program's."""
    if tenant.comment is not None:
        clear = f"COMMENT ON ROLE {Identifier(tenant.name).as_string()} IS NULL"
        problem = "has a comment, which may be another owner's mark"
        raise _refusal(tenant.name, problem, f"if it is only a note, run {clear}")


async def _check_powers(session: Session, name: str) -> None:
    for role in await session.run(
        """SELECT *, rolname = current_user AS is_admin,
                  (SELECT min(pg_get_userbyid(roleid)::text) FROM pg_auth_members
                   WHERE member = pg_roles.oid) AS member_of
           FROM pg_roles WHERE rolname = {name}""",
        name=name,
    ):
        if role.is_admin:
            raise _refusal(name, "is the operator's admin login", "use another role")
        attributes = {
            "SUPERUSER": role.rolsuper,
            "CREATEROLE": role.rolcreaterole,
            "CREATEDB": role.rolcreatedb,
            "REPLICATION": role.rolreplication,
            "BYPASSRLS": role.rolbypassrls,
        }
        if held := ", ".join(attribute for attribute, has in attributes.items() if has):
            raise _refusal(name, f"has {held}", "if nothing needs that, remove it with ALTER ROLE")
        if role.member_of:
            problem = f"is a member of role {quoted(role.member_of)}"
            raise _refusal(name, problem, "if nothing needs that, REVOKE it")


def _check_database(tenant: Tenant) -> None:
    name, it = tenant.name, Identifier(tenant.name).as_string()
    if not tenant.database_exists or tenant.half_dropped:
        raise _refusal(name, "has no database of its name", "create or rename one for it")
    if not tenant.owns_database:
        remedy = f"if it should, run ALTER DATABASE {it} OWNER TO {it}"
        raise _refusal(name, "does not own the database of its name", remedy)
    if tenant.template:
        remedy = f"if nobody copies it, run ALTER DATABASE {it} IS_TEMPLATE false"
        raise _refusal(name, "owns a template", remedy)


def _refusal(name: str, problem: str, remedy: str) -> Blocked:
    message = f'role "{name}" cannot be imported, because it {problem}'
    return Blocked("Conflict", message, f"{remedy}; or {LEAVE_IT}")
