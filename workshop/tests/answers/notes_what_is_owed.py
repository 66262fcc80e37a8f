"""Plain kopf that writes down a cleanup which keeps failing, and then lets the Ledger go."""

import asyncio
from contextlib import suppress

import kopf
import psycopg

from finalizers import Client
from lab.ledgers import CONFIGMAPS, create_table, drop_table

NOTES = "finalizers-system"


@kopf.on.create("ledgers")
async def create(body, **_):
    await create_table(body)


@kopf.on.delete("ledgers", backoff=0.2)
async def delete(body, name, uid, retry, **_):
    try:
        await drop_table(body)
    except psycopg.Error:
        if retry < 2:
            raise
        meta = {"name": f"owed-{uid}", "namespace": NOTES, "labels": {"owed": "table"}}
        async with Client.connect() as client:
            if not await client.get(CONFIGMAPS, meta["name"], NOTES):
                await client.create(
                    CONFIGMAPS, {"metadata": meta, "data": {"name": name, "uid": uid}}
                )


async def pay_what_is_owed():
    while True:
        with suppress(Exception):
            async with Client.connect() as client:
                async for note in client.list(CONFIGMAPS, NOTES, labels="owed=table"):
                    await drop_table({"metadata": note["data"]})
                    await client.delete(CONFIGMAPS, note)
        await asyncio.sleep(0.5)


@kopf.on.startup()
async def start(memo, **_):
    memo.paying = asyncio.create_task(pay_what_is_owed())
