from finalizers import Finalizer
from lab.ledgers import create_table, drop_table

ledgers = Finalizer("workshop.example.com", "v1", "ledgers", name="workshop.example.com/cleanup")


@ledgers.on_apply
async def create(body, **_):
    await create_table(body)


@ledgers.on_cleanup
async def drop(body, **_):
    await drop_table(body)
