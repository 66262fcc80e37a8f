"""The workshop's kind. A Ledger is a table in PostgreSQL."""

import logging
from typing import Annotated

import psycopg
from psycopg.sql import SQL, Identifier

from finalizers import Body, Immutable, Managed, ManagedSpec, ManagedStatus, Resource

LEDGERS = Resource("workshop.example.com/v1", "Ledger")
CONFIGMAPS = Resource("v1", "ConfigMap")

log = logging.getLogger("lab")


class LedgerSpec(ManagedSpec):
    reader: Annotated[str, Immutable] = ""
    """Another namespace that is told where the table is."""


class LedgerStatus(ManagedStatus):
    table: str | None = None
    sequence: str | None = None


class Ledger(Managed):
    resource = LEDGERS
    spec: LedgerSpec
    status: LedgerStatus = LedgerStatus()


def table_name(name: str, uid: str, prefix: str = "ledger") -> str:
    """The uid in the name is the owner mark: no other Ledger's table is called this."""
    return f"{prefix}_{name[:40]}_{uid[:8]}"


async def sql(statement: str, name: str) -> None:
    """Run a statement on the server that PGHOST names, with `name` quoted in place of {}."""
    log.info(statement.format(name))
    async with await psycopg.AsyncConnection.connect(autocommit=True) as connection:
        await connection.execute(SQL(statement).format(Identifier(name)))


def is_deleting(ledger: Body) -> bool:
    return "deletionTimestamp" in ledger["metadata"]


async def create_table(ledger: Body, prefix: str = "ledger") -> None:
    await sql("CREATE TABLE IF NOT EXISTS {} (entry text)", table_for(ledger, prefix))


async def drop_table(ledger: Body, prefix: str = "ledger") -> None:
    await sql("DROP TABLE IF EXISTS {}", table_for(ledger, prefix))


async def table_exists(ledger: Body) -> bool:
    async with await psycopg.AsyncConnection.connect(autocommit=True) as connection:
        query = "SELECT 1 FROM pg_tables WHERE tablename = %s"
        return bool((await connection.execute(query, [table_for(ledger)])).rowcount)


def table_for(ledger: Body, prefix: str = "ledger") -> str:
    return table_name(ledger["metadata"]["name"], ledger["metadata"]["uid"], prefix)
