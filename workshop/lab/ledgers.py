"""The workshop's kind. A Ledger is a table in PostgreSQL."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import psycopg
from psycopg.sql import SQL, Identifier

from finalizers import Body, Client, Resource

LEDGERS = Resource("workshop.example.com/v1", "Ledger")
CONFIGMAPS = Resource("v1", "ConfigMap")

log = logging.getLogger("lab")


def table_for(ledger: Body, prefix: str = "ledger") -> str:
    """The uid in the name is the owner mark: no other Ledger's table is called this."""
    return f"{prefix}_{ledger['metadata']['name'][:40]}_{ledger['metadata']['uid'][:8]}"


async def sql(statement: str, name: str) -> None:
    """Run a statement on the server that PGHOST names, with `name` quoted in place of {}."""
    log.info(statement.format(name))
    async with await psycopg.AsyncConnection.connect(autocommit=True) as connection:
        await connection.execute(SQL(statement).format(Identifier(name)))


async def create_table(ledger: Body, prefix: str = "ledger") -> None:
    await sql("CREATE TABLE IF NOT EXISTS {} (entry text)", table_for(ledger, prefix))


async def drop_table(ledger: Body, prefix: str = "ledger") -> None:
    await sql("DROP TABLE IF EXISTS {}", table_for(ledger, prefix))


async def table_exists(ledger: Body) -> bool:
    async with await psycopg.AsyncConnection.connect(autocommit=True) as connection:
        query = "SELECT 1 FROM pg_tables WHERE tablename = %s"
        return bool((await connection.execute(query, [table_for(ledger)])).rowcount)


def is_deleting(ledger: Body) -> bool:
    return "deletionTimestamp" in ledger["metadata"]


async def keep_trying(reconcile: Callable[[Client, Body], Awaitable[None]], event: Body) -> None:
    """Call `reconcile` until it returns, because kopf never retries an `on.event` handler."""
    ledger = event["object"]
    # Any event but the first may have waited in kopf's queue, and be older than our own writes.
    must_read = event["type"] != "ADDED"
    async with Client.connect() as client:
        while True:
            try:
                if now := await client.reread(LEDGERS, ledger) if must_read else ledger:
                    await reconcile(client, now)
                return
            except Exception as error:
                log.error("[%s] Retrying in 0.5 s: %r", ledger["metadata"]["name"], error)
            must_read = True
            await asyncio.sleep(0.5)
