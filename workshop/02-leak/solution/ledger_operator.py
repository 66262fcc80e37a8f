import kopf

from finalizers import Body, Client, add_finalizer, has_finalizer, remove_finalizer
from lab.ledgers import LEDGERS, create_table, drop_table, is_deleting, keep_trying

FINALIZER = "workshop.example.com/cleanup"


async def reconcile(client: Client, ledger: Body) -> None:
    """Called when a Ledger appears or changes, and again if it raises."""
    if is_deleting(ledger):
        if has_finalizer(ledger, FINALIZER):
            await drop_table(ledger)
            await remove_finalizer(client, LEDGERS, ledger, FINALIZER)
    elif await add_finalizer(client, LEDGERS, ledger, FINALIZER):
        await create_table(ledger)


@kopf.on.event("workshop.example.com", "v1", "ledgers")
async def on_event(event, **_):
    await keep_trying(reconcile, event)
