"""Nothing but kopf, with no limit on its retries."""

import kopf

from lab.ledgers import create_table, drop_table


@kopf.on.create("ledgers", backoff=0.2)
async def create(body, **_):
    await create_table(body)


@kopf.on.delete("ledgers", backoff=0.2)
async def delete(body, **_):
    await drop_table(body)
