import kopf

from finalizers import Body, Client, add_finalizer, remove_finalizer
from lab.ledgers import LEDGERS, create_table, drop_table, is_deleting, keep_trying

FINALIZER = "workshop.example.com/cleanup"


async def reconcile(client: Client, ledger: Body) -> None:
    if is_deleting(ledger):
        await drop_table(ledger)  # Already gone is success.
        await remove_finalizer(client, LEDGERS, ledger, FINALIZER)
    elif await add_finalizer(client, LEDGERS, ledger, FINALIZER):  # None: too late, make nothing.
        await create_table(ledger)  # On every pass, because the last one may have failed here.


@kopf.on.event("workshop.example.com", "v1", "ledgers")
async def on_event(event, **_):
    await keep_trying(reconcile, event)
