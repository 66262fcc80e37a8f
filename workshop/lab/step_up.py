"""The Ledger operator on `Controller`, which makes its CRD from these models."""

import shlex

from finalizers import Context, Controller, Group, Hold, Managed, ManagedSpec, ManagedStatus
from lab.ledgers import LEDGERS, sql, table_for


class Ledger(Managed):
    resource = LEDGERS
    spec: ManagedSpec  # deletionPolicy, cleanupTimeout, recoveryWindow and adopt
    status: ManagedStatus = ManagedStatus()


def table_of(ctx: Context[Ledger]) -> str:
    return table_for({"metadata": {"name": ctx.owner.name, "uid": ctx.owner.uid}})


async def create_table(ctx: Context[Ledger]) -> None:
    table = table_of(ctx)
    await sql("CREATE TABLE IF NOT EXISTS {} (entry text)", table)
    by_hand = shlex.join(["psql", "-c", f'DROP TABLE "{table}"'])
    ctx.hold(Hold(kind="table", name=table, command=by_hand))


async def drop_table(ctx: Context[Ledger]) -> None:
    await sql("DROP TABLE IF EXISTS {}", table_of(ctx))
    ctx.removed("table", table_of(ctx))


controller = Controller(
    Ledger,
    finalizer="workshop.example.com/cleanup",
    # Ledgers that were made under `kopf.on.delete` have this name, and would stick on it.
    earlier_finalizers=["kopf.zalando.org/KopfFinalizerMarker"],
    steps=[create_table],
    finalize=Group("cleanup", [drop_table]),
)
