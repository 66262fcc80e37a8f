import kopf

from finalizers import Body, Client
from lab.ledgers import create_table, drop_table, is_deleting, keep_trying


async def reconcile(client: Client, ledger: Body) -> None:
    """Called when a Ledger appears or changes, and again if it raises."""
    if is_deleting(ledger):
        await drop_table(ledger)
    else:
        await create_table(ledger)


@kopf.on.event("workshop.example.com", "v1", "ledgers")
async def on_event(event, **_):
    await keep_trying(reconcile, event)
