"""Connections to one PostgreSQL server: TLS, reuse, time limits, and what their errors mean."""

import asyncio
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cached_property
from tempfile import NamedTemporaryFile
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.rows import namedtuple_row

from database_operator.api import DatabaseServerSpec
from finalizers import Blocked, Unreachable, ensure_leading

CONNECT_SECONDS = 5
PING_SECONDS = 3
LOCK_SECONDS = 3
ANSWER_SECONDS = 15
MOST_IDLE = 8
UNLABELLED = "database-operator"


class _AnyText(Loader):
    """Roles and their comments keep the encoding of the database that they were written in."""

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8", errors="replace")


class Session:
    """One connection, in autocommit mode. Statements sent in one call form one transaction."""

    def __init__(self, connection: psycopg.AsyncConnection[Any], address: str) -> None:
        self._connection = connection
        self._address = address
        self.version = connection.info.server_version // 10000
        self.announced_pid = connection.info.backend_pid
        """The session's process, as the server said at the login. A pooler makes one up."""
        for text in ("text", "name"):
            connection.adapters.register_loader(text, _AnyText)

    async def run(
        self, statement: str, /, *, patience: float | None = ANSWER_SECONDS, **values: object
    ) -> list[Any]:
        """Fill each `{key}` with a quoted literal, or a `sql.Identifier`, and return the rows.

        `patience` is the seconds that the whole answer may take. None leaves that to the step.
        """
        ensure_leading()
        query = asyncio.create_task(self._execute(sql.SQL(statement).format(**values)))
        try:
            await asyncio.wait([query], timeout=patience)
        finally:
            if not query.done():
                # If the query were cancelled, psycopg would ask the silent server to cancel it
                # too, and wait ten more seconds. Closing the socket makes it fail at once.
                self._hang_up()
                await asyncio.gather(query, return_exceptions=True)
        return query.result()

    async def _execute(self, query: sql.Composed) -> list[Any]:
        try:
            cursor = await self._connection.execute(query)
            return await cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            if self._connection.closed:
                raise Unreachable(f"PostgreSQL at {self._address} stopped answering") from error
            raise

    async def answers_to(self, name: str) -> bool:
        """Set its application_name. False if it no longer works, as after a server's restart."""
        answered = False
        try:
            with suppress(Unreachable, psycopg.Error):
                await self.run("SET application_name = {name}", name=name, patience=PING_SECONDS)
                answered = True
        finally:
            if not answered:
                await self.close()
        return answered

    def _hang_up(self) -> None:
        with (
            suppress(OSError, psycopg.OperationalError),
            socket.socket(fileno=os.dup(self._connection.fileno())) as duplicate,
        ):
            duplicate.shutdown(socket.SHUT_RDWR)

    def verifier(self, role: str, password: str) -> str:
        """What to send in place of a password, because the server may log any statement."""
        encrypt = self._connection.pgconn.encrypt_password
        return encrypt(password.encode(), role.encode(), b"scram-sha-256").decode()

    @property
    def idle(self) -> bool:
        return self._connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE

    async def close(self) -> None:
        await self._connection.close()


class Sessions:
    """The admin's connections, at most one for each of the operator's workers.

    psycopg's own pool connects in the background, and would report a wrong password or a bad
    certificate as a timeout.
    """

    def __init__(self, spec: DatabaseServerSpec, secret: Mapping[str, str]) -> None:
        self._spec = spec
        self._user, self._password = secret["username"], secret["password"]
        self._idle: list[Session] = []
        self._files = ExitStack()
        self._closed = False
        host = f"[{spec.host}]" if ":" in spec.host else spec.host
        self.address = f"{host}:{spec.port}"

    @asynccontextmanager
    async def open(self, label: str = "") -> AsyncIterator[Session]:
        """Borrow a connection. Until it is given back, `label` is its application_name."""
        session = await self._take(label)
        try:
            yield session
        except psycopg.Error as error:
            raise _refused_statement(error) from error
        except asyncio.CancelledError:
            await session.close()  # A cancelled step must not wait for the label to be reset.
            raise
        finally:
            await self._give_back(session, labelled=bool(label))

    @asynccontextmanager
    async def visit(
        self, database: str, login: tuple[str, str] | None = None, label: str = ""
    ) -> AsyncIterator[Session | None]:
        """A connection to a tenant's database, by default the admin's. None if it is refused."""
        user, password = login or (self._user, self._password)
        try:
            connection = await self._connect(user, password, database, label)
        except psycopg.OperationalError as error:
            _check_answered(error, database)
            yield None
            return
        try:
            yield Session(connection, self.address)
        except psycopg.Error as error:
            raise _refused_statement(error) from error
        finally:
            await connection.close()

    async def why_login_fails(self, name: str, password: str) -> str | None:
        """None if that password is accepted for the role `name` in the database `name`."""
        try:
            async with await self._connect(name, password, name) as connection:
                asked = connection.pgconn.used_password
                return None if asked else "the server asks for no password, so none can be tried"
        except psycopg.OperationalError as error:
            _check_answered(error, name)
            # The server counts these limits only once it has accepted the password.
            at_limit = re.search("too many connections for|connection slots", _cause(error))
            accepted = at_limit and error.pgconn and error.pgconn.used_password
            return None if accepted else _cause(error)

    async def close(self) -> None:
        self._closed = True
        while self._idle:
            await self._idle.pop().close()
        self._files.close()

    async def _take(self, label: str) -> Session:
        if self._idle and await (session := self._idle.pop()).answers_to(label or UNLABELLED):
            return session
        try:
            connection = await self._connect(self._user, self._password, "postgres", label)
        except psycopg.OperationalError as error:
            raise _refused_connection(error, self.address) from error
        session = Session(connection, self.address)
        if session.version < 15:
            await session.close()
            message = f"the server at {self.address} is PostgreSQL {session.version}"
            raise Blocked("UnsupportedVersion", message, "use PostgreSQL 15 or later")
        return session

    async def _give_back(self, session: Session, *, labelled: bool) -> None:
        usable = session.idle and (not labelled or await session.answers_to(UNLABELLED))
        if usable and not self._closed and len(self._idle) < MOST_IDLE:
            self._idle.append(session)
        else:
            await session.close()

    async def _connect(
        self, user: str, password: str, dbname: str, label: str = ""
    ) -> psycopg.AsyncConnection[Any]:
        return await psycopg.AsyncConnection.connect(
            host=self._spec.host,
            port=self._spec.port,
            user=user,
            password=password,
            dbname=dbname,
            sslmode=self._spec.ssl_mode,
            sslrootcert=self._authorities if self._spec.ssl_mode.startswith("verify") else None,
            gssencmode="disable",
            connect_timeout=CONNECT_SECONDS,
            # A standby that lags would say that a new database is already gone.
            target_session_attrs="read-write",
            application_name=label or UNLABELLED,
            client_encoding="UTF8",
            # Tenants may be able to create functions in `public`, so no name resolves there.
            options=f"-c search_path=pg_catalog -c lock_timeout={LOCK_SECONDS}s",
            autocommit=True,
            prepare_threshold=None,
            row_factory=namedtuple_row,
        )

    @cached_property
    def _authorities(self) -> str:
        """libpq reads certificates only from a file."""
        if self._spec.ca_bundle is None:
            return ssl.get_default_verify_paths().cafile or "system"
        file = self._files.enter_context(NamedTemporaryFile(suffix=".pem", buffering=0))  # noqa: SIM115
        file.write(self._spec.ca_bundle.encode())
        return file.name


def _cause(error: psycopg.OperationalError) -> str:
    """libpq gives no code for a failed connection, only text."""
    return re.sub(r"^.*port \d+ failed: (FATAL: +)?", "", str(error).partition("\n")[0])


def _check_answered(error: psycopg.OperationalError, database: str) -> None:
    """A login that failed for want of an answer says nothing about the password or pg_hba.conf.

    It is not `Unreachable`, which makes every tenant wait: one database can be stalled by itself.
    """
    cause = _cause(error)
    silence = "timeout expired|Connection refused|closed the connection|the database system is"
    if re.search(f"{silence}|too many clients", cause):
        message = f'a login to database "{database}" got no answer: {cause}'
        advice = "see that the server is up and that database admits sessions; the login is retried"
        raise Blocked("LoginUnanswered", message, advice) from error


def _refused_connection(error: psycopg.OperationalError, address: str) -> Blocked:
    cause = _cause(error)
    message = f"PostgreSQL at {address}: {cause}"
    if re.search("authentication failed|pg_hba|not permitted|no password|permission denied", cause):
        advice = "correct the DatabaseServer's Secret, or let that login into the database postgres"
        return Blocked("LoginRefused", message, advice)
    if re.search("certificate|does not support SSL", cause):
        return Blocked("TLSFailed", message, "correct the DatabaseServer's caBundle or sslMode")
    if "read-only" in cause:
        return Blocked("ReadOnly", message, "make the host lead to a primary that accepts writes")
    if "unsupported startup parameter" in cause:
        return pooler(address, cause)
    return Unreachable(message, may_land=False)


def pooler(address: str, evidence: str) -> Blocked:
    """Behind one, a statement that got no answer could not be stopped: see `terminate.py`."""
    message = f"{address} is a connection pooler, such as PgBouncer: {evidence}"
    advice = "use a DatabaseServer whose host and port lead straight to PostgreSQL"
    return Blocked("PoolerNotSupported", message, advice)


def _refused_statement(error: psycopg.Error) -> Blocked:
    """Only the first line: details hold process ids, and may quote the statement."""
    message = f"{error.diag.message_primary} (SQLSTATE {error.sqlstate})"
    if isinstance(error, errors.InsufficientPrivilege):
        advice = (
            "give the admin login CREATEDB, CREATEROLE, ADMIN OPTION on the tenant's role, "
            "and the use of any function or view that the message names"
        )
        return Blocked("PermissionDenied", message, advice)
    return Blocked("StatementFailed", message, "see the server's log; the statement is retried")
