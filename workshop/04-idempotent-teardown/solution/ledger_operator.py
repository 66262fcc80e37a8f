from finalizers import Finalizer
from lab.ledgers import sql, table_for

ledgers = Finalizer("workshop.example.com", "v1", "ledgers", name="workshop.example.com/cleanup")


@ledgers.on_apply
async def create(body, **_):
    table = table_for(body)
    await sql("CREATE TABLE IF NOT EXISTS {} (entry text)", table)
    await sql("CREATE SEQUENCE IF NOT EXISTS {}", f"{table}_numbers")
    return {"sequence": f"{table}_numbers"}  # Stored in status.create.


@ledgers.on_cleanup
async def drop(body, **_):
    table = table_for(body)
    await sql("DROP TABLE IF EXISTS {}", table)
    await sql("DROP SEQUENCE IF EXISTS {}", f"{table}_numbers")
