"""Plain kopf, which adds a finalizer because there is a delete handler."""

import kopf

from lab.ledgers import create_table, drop_table


@kopf.on.create("workshop.example.com", "v1", "ledgers")
async def create(body, **_):
    await create_table(body)


# The limit was added after a namespace hung for a whole weekend.
@kopf.on.delete("workshop.example.com", "v1", "ledgers", retries=3, backoff=0.5)
async def delete(body, **_):
    await drop_table(body)
