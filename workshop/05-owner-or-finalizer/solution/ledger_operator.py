import kopf

from finalizers import Client, Finalizer
from lab.ledgers import CONFIGMAPS, create_table, drop_table, table_for

MARK = "workshop.example.com/owner"

ledgers = Finalizer("workshop.example.com", "v1", "ledgers", name="workshop.example.com/cleanup")


def configmap_for(ledger, namespace):
    metadata = {"name": ledger["metadata"]["name"], "namespace": namespace}
    return {"metadata": metadata, "data": {"table": table_for(ledger)}}


async def publish(configmap):
    """Create it, unless there is one of that name."""
    meta = configmap["metadata"]
    async with Client.connect() as client:
        if await client.get(CONFIGMAPS, meta["name"], meta["namespace"]) is None:
            await client.create(CONFIGMAPS, configmap)


@ledgers.on_apply
async def create(body, namespace, **_):
    await create_table(body)
    configmap = configmap_for(body, namespace)
    kopf.append_owner_reference(configmap, owner=body)
    await publish(configmap)


@ledgers.on_apply
async def tell_reader(body, spec, uid, **_):
    configmap = configmap_for(body, spec["reader"])
    configmap["metadata"]["labels"] = {MARK: uid}
    await publish(configmap)


@ledgers.on_cleanup
async def untell_reader(name, spec, uid, **_):
    async with Client.connect() as client:
        found = await client.get(CONFIGMAPS, name, spec["reader"])
        if found and found["metadata"].get("labels", {}).get(MARK) == uid:
            await client.delete(CONFIGMAPS, found)


@ledgers.on_cleanup
async def drop(body, **_):
    await drop_table(body)
