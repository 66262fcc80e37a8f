"""What would be stranded if the operator were removed now. Helm asks before it uninstalls."""

from collections.abc import Callable
from functools import partial
from typing import Any

from finalizers.api.controller import Controller, kind_label, qualified_kind
from finalizers.api.settings import Settings
from finalizers.backends.in_use import in_use_finalizer, kinds_using
from finalizers.install.manifests import kinds
from finalizers.kube.client import CONFIGMAPS, SECRETS, ApiError, Body, Client, Name, Resource
from finalizers.leftovers.record import KIND_LABEL, LABEL, MAY_AWAIT_CLEANUP, Leftover
from finalizers.patches import has_finalizer

_SHOWN = 20


async def report(controllers: list[Controller[Any]], settings: Settings) -> str:
    """Why the operator must stay, for a person to read. Empty if it can go."""
    name = controllers[0].name
    needs: dict[str, list[str]] = {}
    try:
        async with Client.connect() as client:
            for controller in controllers:
                for advice, names in (await _needs(client, controller, settings.namespace)).items():
                    needs[advice] = list(dict.fromkeys([*needs.get(advice, ()), *names]))
    except Exception as error:  # A kubeconfig alone can fail in many ways, and each means "stay".
        cause = str(error) or type(error).__name__
        return f"cannot tell whether {name} is still needed: {cause}"
    lines = [line for advice, names in needs.items() if names for line in _section(advice, names)]
    return "\n".join([f"{name} is still needed.", *lines]) if lines else ""


async def _needs(
    client: Client, controller: Controller[Any], namespace: str
) -> dict[str, list[str]]:
    """In the order in which things leave. A record is stored before its object goes, so reading
    in that order sees at least one of the two."""
    resource, kind = controller.kind.resource, qualified_kind(controller)
    shape = controller.kind.shape

    def is_ours(body: Body) -> bool:
        return shape.has_crd or any(has_finalizer(body, name) for name in controller.finalizers)

    def not_only_others(body: Body) -> bool:
        return kind in (kinds_using(body) or [kind])

    needs = {shape.how_to_unload: await _names(client, resource, None, is_ours)}
    records = await pending_cleanups(client, kind, namespace)
    needs["Let these Deferred cleanups and recovery windows end (see `finalizers leftovers`)"] = (
        records
    )
    for backend in (each.resource for each in kinds(controller)[1:]):
        needs["Delete these backends"] = await _names(client, backend, None, not_only_others)
        held = partial(has_finalizer, name=in_use_finalizer(backend))
        needs["Wait until it has released these Secrets"] = await _names(
            client, SECRETS, namespace, held, not_only_others
        )
    return needs


def _section(advice: str, names: list[str]) -> list[str]:
    more = [f"and {len(names) - _SHOWN} more"] if len(names) > _SHOWN else []
    return [f"{advice}:", *(f"  {name}" for name in [*names[:_SHOWN], *more])]


async def _names(
    client: Client, resource: Resource, namespace: str | None, *tests: Callable[[Body], bool]
) -> list[str]:
    try:
        return [
            f"{resource.kind} {Name.of(body)}"
            async for body in client.list(resource, namespace, metadata_only=True)
            if all(test(body) for test in tests)
        ]
    except ApiError as error:
        if error.status != 404:  # With the CRD gone, so are its objects.
            raise
        return []


async def pending_cleanups(client: Client, kind: str, namespace: str) -> list[str]:
    names = []
    async for configmap in client.list(CONFIGMAPS, namespace, labels=MAY_AWAIT_CLEANUP, page=20):
        name, labels = configmap["metadata"]["name"], configmap["metadata"]["labels"]
        if labels.get(KIND_LABEL) not in (None, kind_label(kind)):
            continue
        try:
            record = Leftover.parse(configmap)
        except ValueError:
            if labels[LABEL] == "Deferred":
                names.append(f"{name}, which this release cannot read")
            continue
        if record.owner.kind == kind and record.awaits_cleanup:
            names.append(f"{name}, for {kind.partition('.')[0]} {record.name}")
    return names
