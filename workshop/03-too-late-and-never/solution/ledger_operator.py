from finalizers import Body, Client, add_finalizer, remove_finalizer
from lab.ledgers import LEDGERS, create_table, drop_table, is_deleting

FINALIZER = "workshop.example.com/cleanup"


async def reconcile(client: Client, ledger: Body) -> None:
    if is_deleting(ledger):
        await drop_table(ledger)  # Already gone is success.
        await remove_finalizer(client, LEDGERS, ledger, FINALIZER)
    elif await add_finalizer(client, LEDGERS, ledger, FINALIZER):  # None: too late, make nothing.
        await create_table(ledger)  # On every pass, because the last one may have failed here.
