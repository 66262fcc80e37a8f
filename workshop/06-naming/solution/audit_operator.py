"""Another team's operator, which keeps an audit table for each Ledger."""

from finalizers import Finalizer
from lab.ledgers import create_table, drop_table

ledgers = Finalizer("workshop.example.com", "v1", "ledgers", name="audit.example.com/drop-table")


@ledgers.on_apply
async def create(body, **_):
    await create_table(body, prefix="audit")


@ledgers.on_cleanup
async def drop(body, **_):
    await drop_table(body, prefix="audit")
