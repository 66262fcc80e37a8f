"""A second operator, which keeps an audit table for each Ledger."""

from finalizers import Body, Client, add_finalizer, remove_finalizer
from lab.ledgers import LEDGERS, create_table, drop_table, is_deleting

FINALIZER = "workshop.example.com/cleanup"


async def reconcile(client: Client, ledger: Body) -> None:
    if is_deleting(ledger):
        await drop_table(ledger, prefix="audit")
        await remove_finalizer(client, LEDGERS, ledger, FINALIZER)
    elif await add_finalizer(client, LEDGERS, ledger, FINALIZER):
        await create_table(ledger, prefix="audit")
