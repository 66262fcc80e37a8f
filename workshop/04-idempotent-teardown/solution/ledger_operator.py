from finalizers import Context, Controller, Group
from lab.ledgers import Ledger, sql
from lab.steps import create_table, table_of


async def create_sequence(ctx: Context[Ledger]) -> None:
    sequence = f"{table_of(ctx)}_numbers"
    await sql("CREATE SEQUENCE IF NOT EXISTS {}", sequence)
    ctx.object.status.sequence = sequence


async def drop_sequence(ctx: Context[Ledger]) -> None:
    await sql("DROP SEQUENCE IF EXISTS {}", f"{table_of(ctx)}_numbers")


async def drop_table(ctx: Context[Ledger]) -> None:
    await sql("DROP TABLE IF EXISTS {}", table_of(ctx))


controller = Controller(
    Ledger,
    steps=[create_table, create_sequence],
    finalize=Group("cleanup", [drop_sequence, drop_table]),
)
