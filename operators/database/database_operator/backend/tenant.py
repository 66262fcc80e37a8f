"""What a server has under one name, and the rights that the admin needs over it."""

from dataclasses import dataclass

from psycopg import errors
from psycopg.sql import Identifier

from database_operator.backend.sessions import Session
from finalizers import Blocked, Owner

_TENANTS = """
    SELECT name,
           r.oid IS NOT NULL AS role_exists,
           shobj_description(r.oid, 'pg_authid') AS comment,
           pg_has_role(r.oid, 'USAGE') IS TRUE AS role_granted,
           pg_has_role(r.oid, 'MEMBER WITH ADMIN OPTION') IS TRUE AS role_administered,
           d.oid IS NOT NULL AS database_exists,
           (d.datdba = r.oid) IS TRUE AS owns_database,
           has_database_privilege('public', d.oid, 'CONNECT') IS TRUE AS public,
           d.datallowconn IS TRUE AS open,
           d.datistemplate IS TRUE AS template,
           (d.datconnlimit = -2) IS TRUE AS half_dropped
    FROM (%s) AS wanted (name)
    LEFT JOIN pg_roles r ON rolname = name
    LEFT JOIN pg_database d ON datname = name
"""


@dataclass(frozen=True)
class Tenant:
    """What the server has under one name."""

    name: str
    role_exists: bool
    comment: str | None
    role_granted: bool
    """Whether the admin has the role's rights, which it needs to act on the database."""
    role_administered: bool
    """Whether the admin has ADMIN OPTION, which from version 16 on it needs to change the role."""
    database_exists: bool
    owns_database: bool
    public: bool
    open: bool
    template: bool
    half_dropped: bool

    @property
    def mark(self) -> Owner | None:
        return Owner.parse(self.comment)

    @property
    def provisioned(self) -> bool:
        return (mark := self.mark) is not None and mark.provisioned


async def every_role(session: Session) -> list[Tenant]:
    rows = await session.run(_TENANTS % "SELECT rolname FROM pg_roles")
    return [Tenant(**row._asdict()) for row in rows]


async def inspect(session: Session, name: str) -> Tenant:
    (row,) = await session.run(_TENANTS % "VALUES ({name}::name)", name=name)
    return Tenant(**row._asdict())


async def login_version(session: Session, name: str) -> tuple[object, ...] | None:
    """A value that changes within seconds if the role's password may have. None if unknown.

    Only a superuser can read passwords, but anyone can see how often their table was updated.
    """
    rows = await session.run(
        """SELECT oid, rolcanlogin, rolvaliduntil < now() AS expired, pg_postmaster_start_time(),
                  pg_stat_get_tuples_updated('pg_authid'::regclass),
                  pg_stat_get_db_stat_reset_time(0)
           FROM pg_roles WHERE rolname = {name} AND current_setting('track_counts')::bool""",
        name=name,
    )
    return tuple(rows[0]) if rows else None


def grant(session: Session) -> str:
    """From version 16 on, a role's creator has ADMIN OPTION already.

    On 15 it is not needed. But after an upgrade it is, and only a superuser could then grant it.
    """
    options = "SET TRUE, INHERIT TRUE" if session.version >= 16 else "ADMIN OPTION"
    return "GRANT {role} TO CURRENT_USER WITH " + options


async def regain(session: Session, name: str) -> None:
    try:
        await session.run(grant(session), role=Identifier(name))
    except errors.InsufficientPrivilege as error:
        raise await lacks_admin_option(session, name) from error


async def lacks_admin_option(session: Session, name: str) -> Blocked:
    """A hosted server has no superuser for its customers, so this names a role that can help."""
    (admin,) = await session.run(
        """SELECT quote_ident(current_user) AS name, min(member::regrole::text) AS granter
           FROM pg_auth_members WHERE admin_option AND pg_get_userbyid(roleid) = {name}""",
        name=name,
    )
    granter = admin.granter or "a superuser, or through a hosted server's support"
    statement = f"GRANT {Identifier(name).as_string()} TO {admin.name} WITH ADMIN OPTION"
    message = f'the admin login {admin.name} lacks ADMIN OPTION on role "{name}"'
    return Blocked("PermissionDenied", message, f"as {granter}, run {statement}")
