import kopf

from finalizers import Body, Client, add_finalizer, has_finalizer, remove_finalizer
from lab.ledgers import LEDGERS, create_table, drop_table, is_deleting, keep_trying, table_exists

FINALIZER = "workshop.example.com/cleanup"


async def reconcile(client: Client, ledger: Body) -> None:
    if is_deleting(ledger):
        if not await table_exists(ledger):
            return
        await drop_table(ledger)
        await remove_finalizer(client, LEDGERS, ledger, FINALIZER)
    elif not has_finalizer(ledger, FINALIZER):
        await create_table(ledger)
        await add_finalizer(client, LEDGERS, ledger, FINALIZER)


@kopf.on.event("workshop.example.com", "v1", "ledgers")
async def on_event(event, **_):
    await keep_trying(reconcile, event)
