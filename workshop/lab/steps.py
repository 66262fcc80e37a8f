"""A Ledger's table as two steps, and the stock operator that runs them."""

import shlex

from finalizers import Context, Controller, Group, Hold, Permission
from lab.ledgers import CONFIGMAPS, Ledger, sql, table_name


def table_of(ctx: Context[Ledger]) -> str:
    return table_name(ctx.owner.name, ctx.owner.uid)


async def create_table(ctx: Context[Ledger]) -> None:
    table = table_of(ctx)
    await sql("CREATE TABLE IF NOT EXISTS {} (entry text)", table)
    by_hand = shlex.join(["psql", "-c", f'DROP TABLE "{table}"'])
    ctx.hold(Hold(kind="table", name=table, command=by_hand))
    ctx.object.status.table = table


async def drop_table(ctx: Context[Ledger]) -> None:
    await sql("DROP TABLE IF EXISTS {}", table_of(ctx))
    ctx.removed("table", table_of(ctx))


# The operators of all the exercises run with this one's rights.
controller = Controller(
    Ledger,
    steps=[create_table],
    finalize=Group("cleanup", [drop_table]),
    permissions=[Permission(CONFIGMAPS, ["get", "list", "create", "update", "patch", "delete"])],
)
