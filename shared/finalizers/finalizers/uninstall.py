"""What would be stranded if the operator were removed now. Helm asks before it uninstalls."""

from collections.abc import Collection
from typing import Any

from finalizers.client import CONFIGMAPS, SECRETS, ApiError, Client, Resource
from finalizers.controller import Controller
from finalizers.leftovers import LABEL, Leftover
from finalizers.settings import Settings

_SHOWN = 20


async def report(controller: Controller[Any], settings: Settings) -> str:
    """What still needs the operator, in the order in which to remove it. Empty if nothing does."""
    kind, namespace = controller.kind.resource, settings.namespace
    async with Client.connect() as client:
        groups = {
            "Delete these objects": await _names(client, kind),
            "Let these Deferred cleanups finish (see `finalizers leftovers`)": await _deferred(
                client, kind, namespace
            ),
        }
        if controller.backends:
            backend = controller.backends.kind.resource
            in_use = [f"{backend.group}/in-use"]
            groups["Delete these backends"] = await _names(client, backend)
            groups["Wait until it has released these Secrets"] = await _names(
                client, SECRETS, namespace, held_by=in_use
            )
    lines = [line for advice, names in groups.items() if names for line in _section(advice, names)]
    return "\n".join([f"{controller.name} is still needed.", *lines]) if lines else ""


def _section(advice: str, names: list[str]) -> list[str]:
    more = [f"and {len(names) - _SHOWN} more"] if len(names) > _SHOWN else []
    return [f"{advice}:", *(f"  {name}" for name in [*names[:_SHOWN], *more])]


async def _names(
    client: Client, resource: Resource, namespace: str | None = None, held_by: Collection[str] = ()
) -> list[str]:
    try:
        found = [
            each["metadata"] async for each in client.list(resource, namespace, metadata_only=True)
        ]
    except ApiError as error:
        if error.status != 404:  # With the CRD gone, so are its objects.
            raise
        return []
    return [
        f"{resource.kind} {meta.get('namespace', '')}/{meta['name']}".replace(" /", " ")
        for meta in found
        if not held_by or any(name in held_by for name in meta.get("finalizers", ()))
    ]


async def _deferred(client: Client, kind: Resource, namespace: str) -> list[str]:
    names = []
    async for configmap in client.list(CONFIGMAPS, namespace, labels=f"{LABEL}=Deferred"):
        name = configmap["metadata"]["name"]
        try:
            owner = Leftover.parse(configmap).owner
        except ValueError:
            names.append(f"{name}, which this release cannot read")
            continue
        if owner.kind == f"{kind.kind}.{kind.group}":
            names.append(f"{name}, for {kind.kind} {owner.namespace}/{owner.name}")
    return names
