from finalizers import Body, Context, Controller, Group
from lab.ledgers import CONFIGMAPS, LEDGERS, Ledger
from lab.steps import create_table, drop_table, table_of


async def publish(ctx: Context[Ledger], namespace: str, metadata: Body) -> None:
    """Put the table's name in a ConfigMap named after the Ledger, unless there is one."""
    if await ctx.client.get(CONFIGMAPS, ctx.owner.name, namespace) is None:
        metadata = {"name": ctx.owner.name, "namespace": namespace, **metadata}
        data = {"table": table_of(ctx)}
        await ctx.client.create(CONFIGMAPS, {"metadata": metadata, "data": data})


def owned(ctx: Context[Ledger]) -> Body:
    kind = {"apiVersion": LEDGERS.api_version, "kind": LEDGERS.kind}
    return {"ownerReferences": [{**kind, "name": ctx.owner.name, "uid": ctx.owner.uid}]}


async def tell_own_namespace(ctx: Context[Ledger]) -> None:
    await publish(ctx, ctx.owner.namespace, {})


async def tell_reader(ctx: Context[Ledger]) -> None:
    if reader := ctx.object.spec.reader:
        await publish(ctx, reader, owned(ctx))


controller = Controller(
    Ledger,
    steps=[create_table, tell_own_namespace, tell_reader],
    finalize=Group("cleanup", [drop_table]),
)
