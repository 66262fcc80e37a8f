"""Tenants on one PostgreSQL server. Each is a role and a database of the same name.

The mark is the role's comment, which a tenant cannot change. A database is ours if that role owns
it. Every method that changes either reads the mark again first, in the session that writes.
"""

import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from psycopg import errors
from psycopg.sql import Identifier

from database_operator.api import DatabaseServer
from database_operator.backend import blockers, probe, schema, terminate
from database_operator.backend.sessions import Session, Sessions
from database_operator.backend.tenant import (
    Tenant,
    every_role,
    grant,
    inspect,
    login_version,
    regain,
)
from finalizers import Blocked, Hold, Owner

_DROP = {"database": "DROP DATABASE IF EXISTS {} WITH (FORCE)", "role": "DROP ROLE IF EXISTS {}"}


class Postgres:
    def __init__(self, server: DatabaseServer, secret: Mapping[str, str]) -> None:
        self.spec = server.spec
        self._sessions = Sessions(server.spec, secret)
        self.address = self._sessions.address
        self._last_login: dict[str, tuple[str, object]] = {}
        """By role: the password that worked, and the `login_version` just before."""
        self._can_create_tables: set[str] = set()
        """The uids of the objects for which that has been seen."""

    async def check(self) -> None:
        async with self._sessions.open() as session:
            (admin,) = await session.run("SELECT * FROM pg_roles WHERE rolname = current_user")
        needs = {
            "CREATEDB": admin.rolcreatedb,
            "CREATEROLE": admin.rolcreaterole,
            "INHERIT": admin.rolinherit or session.version >= 16,
        }
        missing = " ".join(right for right, has in needs.items() if not has)
        if missing and not admin.rolsuper:
            role = Identifier(admin.rolname).as_string()
            advice = (
                "as a role that has those itself and may change this one, such as a hosted "
                f"server's first user, run ALTER ROLE {role} {missing}"
            )
            raise Blocked("PermissionDenied", f"the admin login {role} lacks {missing}", advice)

    async def probe(self) -> None:
        async with self._sessions.open() as session:
            await probe.run(session, self.address)

    async def close(self) -> None:
        await self._sessions.close()

    def hold(self, kind: str, name: str) -> Hold:
        """The role or the database, with the command that drops it."""
        where = ["-h", self.spec.host, "-p", str(self.spec.port), "-d", "postgres"]
        statement = _DROP[kind].format(Identifier(name).as_string())
        return Hold(kind=kind, name=name, command=shlex.join(["psql", *where, "-c", statement]))

    async def inspect(self, name: str, owner: Owner) -> Tenant:
        """What is there, once no earlier statement for `owner` can change it any more."""
        async with self._sessions.open() as session:
            await terminate.earlier_writers(session, owner)
            return await inspect(session, name)

    async def tenants(self) -> list[Tenant]:
        """Every role, marked or not."""
        async with self._sessions.open() as session:
            return await every_role(session)

    async def regain_admin_option(self, name: str) -> None:
        async with self._sessions.open() as session:
            await regain(session, name)

    async def create_role(self, name: str, owner: Owner) -> Tenant:
        """Create the role with its mark, unless someone else is quicker. It cannot log in yet."""
        async with self.writing(name, owner) as session:
            if (await inspect(session, name)).database_exists:
                message = f'database "{name}" already exists and belongs to another role'
                advice = "delete this object, which leaves it alone, and make one with another name"
                raise Blocked("Conflict", message, advice)
            with suppress(errors.DuplicateObject, errors.UniqueViolation):
                await session.run(
                    "CREATE ROLE {role}; COMMENT ON ROLE {role} IS {mark}; " + grant(session),
                    role=Identifier(name),
                    mark=str(owner),
                )
            return await inspect(session, name)

    async def replace_mark(self, name: str, earlier: Owner, owner: Owner) -> None:
        async with self._changing(name, earlier) as (session, tenant):
            mark = owner.finished() if tenant.provisioned else owner
            await session.run(
                "COMMENT ON ROLE {role} IS {mark}", role=Identifier(name), mark=str(mark)
            )

    async def create_database(self, name: str, owner: Owner) -> Tenant:
        """Create it closed: it starts out public, and a session would outlive the REVOKE."""
        async with self._changing(name, owner) as (session, _):
            with suppress(errors.DuplicateDatabase, errors.UniqueViolation):
                # Any session on template1 would block a copy of it. template0 admits none.
                await session.run(
                    "CREATE DATABASE {it} OWNER {it} TEMPLATE template0 ALLOW_CONNECTIONS false",
                    it=Identifier(name),
                    patience=None,
                )
            return await inspect(session, name)

    async def open_database(self, name: str, owner: Owner) -> None:
        """Open it to its owner alone. From then on it may hold data, and the mark says so."""
        async with self._changing(name, owner) as (session, _):
            await session.run("REVOKE ALL ON DATABASE {it} FROM PUBLIC", it=Identifier(name))
            if (await inspect(session, name)).public:  # A REVOKE can succeed and do nothing.
                raise Blocked(
                    "StillPublic",
                    f'every role may connect to database "{name}", and the admin cannot revoke it',
                    "revoke CONNECT from PUBLIC as the role that granted it; psql's \\l shows who",
                )
            await session.run(
                "ALTER DATABASE {it} ALLOW_CONNECTIONS true; COMMENT ON ROLE {it} IS {mark}",
                it=Identifier(name),
                mark=str(owner.finished()),
            )

    async def set_password(self, name: str, password: str, owner: Owner) -> None:
        self._last_login.pop(name, None)  # If the answer is lost, either password may be the one.
        async with self._changing(name, owner) as (session, _):
            await session.run(
                "ALTER ROLE {role} LOGIN PASSWORD {verifier} VALID UNTIL 'infinity'",
                role=Identifier(name),
                verifier=session.verifier(name, password),
            )

    async def password_works(self, name: str, password: str) -> bool:
        """Only a login can tell. That costs a connection, so a yes stands until a role changes."""
        async with self._sessions.open() as session:
            version = await login_version(session, name)
        if version and self._last_login.get(name) == (password, version):
            return True
        if works := await self.why_login_fails(name, password) is None:
            self._last_login[name] = password, version
        return works

    async def why_login_fails(self, name: str, password: str) -> str | None:
        return await self._sessions.why_login_fails(name, password)

    async def allow_tables(self, name: str, password: str, owner: Owner) -> None:
        """See, with the tenant's own login, that it can create a table. If not, mend that."""
        if owner.uid in self._can_create_tables:
            return
        async with self._sessions.visit(name, (name, password)) as tenant:
            if tenant is None:  # pg_hba.conf may keep tenants out from the operator's address.
                return
            if await schema.is_shut_out(tenant):
                async with self._changing(name, owner):
                    await schema.let_in(tenant, self._sessions, name, terminate.label(name, owner))
        self._can_create_tables.add(owner.uid)

    async def shut_out(self, name: str, owner: Owner, *, to_drop: bool = False) -> None:
        """Turn the role's login off, and end its sessions. `set_password` turns it on again."""
        async with self._changing(name, owner) as (session, tenant):
            if to_drop:  # Look first, so that the tenant can still log in to clear a blocker.
                await _check_droppable(session, tenant)
            # An open transaction of the tenant's can hold the row that ALTER ROLE needs.
            await session.run(
                """SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = {name};
                   ALTER ROLE {role} NOLOGIN""",
                name=name,
                role=Identifier(name),
            )
            await terminate.tenant_sessions(session, name)

    async def drop_database(self, name: str, owner: Owner) -> None:
        async with self._changing(name, owner) as (session, tenant):
            if not tenant.owns_database:
                return
            it = Identifier(name)
            if tenant.template:
                await session.run("ALTER DATABASE {it} IS_TEMPLATE false", it=it)
            if not tenant.half_dropped:
                # Or a monitor that reconnects at once would be back before each try.
                await session.run("ALTER DATABASE {it} ALLOW_CONNECTIONS false", it=it)
            try:
                await _drop_database(session, name)
            except (errors.ObjectInUse, errors.InsufficientPrivilege):
                await _check_droppable(session, await inspect(session, name))
                await blockers.check_visitors(session, name)
                raise

    async def drop_role(self, name: str, owner: Owner) -> None:
        self._can_create_tables.discard(owner.uid)
        self._last_login.pop(name, None)
        async with self._changing(name, owner) as (session, _):
            # A login that was under way at NOLOGIN may have landed since, and would outlive this.
            await terminate.tenant_sessions(session, name)
            try:
                await session.run("DROP ROLE {role}", role=Identifier(name))
            except errors.DependentObjectsStillExist:
                await blockers.check_dependents(session, name)
                raise

    @asynccontextmanager
    async def writing(self, name: str, owner: Owner) -> AsyncIterator[Session]:
        """A session with a label, by which a later one can end it: see `terminate.py`."""
        async with self._sessions.open(terminate.label(name, owner)) as session:
            try:
                yield session
            except errors.LockNotAvailable as error:
                raise await blockers.locked(session, name) from error

    @asynccontextmanager
    async def _changing(self, name: str, owner: Owner) -> AsyncIterator[tuple[Session, Tenant]]:
        """The only session that writes to this role, which has just been seen with our mark."""
        async with self.writing(name, owner) as session:
            await terminate.earlier_writers(session, owner, name)
            tenant = await inspect(session, name)
            if not owner.owns(tenant.mark):
                message = f'the mark on role "{name}" changed while the operator was working on it'
                advice = "wait for the next pass, which says whose it is now"
                raise Blocked("Conflict", message, advice)
            if not (tenant.role_granted and tenant.role_administered):
                await regain(session, name)
            yield session, tenant


async def _drop_database(session: Session, name: str) -> None:
    it = Identifier(name)
    try:
        await session.run("DROP DATABASE {it} WITH (FORCE)", it=it, patience=None)
    except errors.InsufficientPrivilege:
        # FORCE ends no session unless the admin may end them all, and it may not end an autovacuum
        # worker. A plain drop does stop those workers.
        await blockers.check_visitors(session, name)
        await terminate.visitors(session, name)
        await session.run("DROP DATABASE {it}", it=it, patience=None)


async def _check_droppable(session: Session, tenant: Tenant) -> None:
    database = tenant.name if tenant.owns_database else None
    try:
        if database:
            await blockers.check_replication(session, database)
        await blockers.check_prepared(session, tenant.name, database)
    except Blocked:
        if database and not (tenant.open or tenant.half_dropped):  # The remedy is run in there.
            await session.run("ALTER DATABASE {it} ALLOW_CONNECTIONS true", it=Identifier(database))
        raise
