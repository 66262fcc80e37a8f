"""Checks that turn a broken installation into one clear line."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import aiohttp

from finalizers.api.controller import Controller, Permission
from finalizers.api.failures import one_line
from finalizers.api.settings import Settings
from finalizers.install.manifests import managed_crd, permissions
from finalizers.install.own_crd import what_it_lacks
from finalizers.kube.client import CRDS, NAMESPACES, SECRETS, ApiError, Client, Resource

_REVIEWS = Resource("authorization.k8s.io/v1", "SelfSubjectAccessReview", namespaced=False)


class CannotStart(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))


@asynccontextmanager
async def connect() -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(Client.connect())
        except Exception as error:
            raise CannotStart(f"cannot connect to the cluster: {error}") from None
        yield client


async def check(controllers: list[Controller[Any]], client: Client, settings: Settings) -> str:
    """Raises `CannotStart`, or returns the cluster id."""
    try:
        async with asyncio.timeout(30):
            await _check_permissions(controllers, client, settings)
            for controller in controllers:
                await _check_served(controller, client, command=controllers[0].name)
                await _check_shape(controller, client, command=controllers[0].name)
            if await client.get(NAMESPACES, settings.namespace) is None:
                raise CannotStart(f"FINALIZERS_NAMESPACE: no namespace {settings.namespace} exists")
            if settings.cluster_id:
                return settings.cluster_id
            system = await client.request("GET", NAMESPACES.path("kube-system"))
            return str(system["metadata"]["uid"])
    except (ApiError, aiohttp.ClientError, TimeoutError) as error:
        cause = str(error) or "no answer in time"
        raise CannotStart(f"cannot use the API server at {client.server}: {cause}") from error


async def _check_permissions(
    controllers: list[Controller[Any]], client: Client, settings: Settings
) -> None:
    async def lacking(needed: Permission, verb: str, name: str) -> str | None:
        here = needed.own_namespace or _can_be_confined(needed)
        attributes = {
            "verb": verb,
            "group": needed.resource.group,
            "resource": needed.resource.plural,
            "subresource": needed.subresource,
            "name": name,
            "namespace": settings.namespace if here else "",
        }
        review = {"metadata": {}, "spec": {"resourceAttributes": attributes}}
        if (await client.create(_REVIEWS, review))["status"]["allowed"]:
            return None
        what = "/".join(filter(None, (needed.resource.name, name, needed.subresource)))
        return f"{verb} {what}" + (f" in {settings.namespace}" if needed.own_namespace else "")

    answers = [
        await lacking(needed, verb, name)
        for needed in permissions(controllers, settings)
        for verb in needed.verbs
        for name in needed.names or [""]
    ]
    if missing := list(dict.fromkeys(filter(None, answers))):
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise CannotStart(
            f"no permission to {', '.join(missing[:3])}{more}; "
            f"`{controllers[0].name} rbac` prints what is needed"
        )


def _can_be_confined(needed: Permission) -> bool:
    """An administrator may grant a step its rights to Secrets in only some namespaces."""
    return needed.resource == SECRETS and "watch" not in needed.verbs


async def _check_served(controller: Controller[Any], client: Client, command: str) -> None:
    installed_by_us = [controller.backends.kind.resource] if controller.backends else []
    installed_by_us += [controller.kind.resource] if controller.kind.shape.has_crd else []
    for kind in [controller.kind.resource, *installed_by_us, *controller.watches]:
        try:
            await client.request("GET", kind.path(), params={"limit": "1"})
        except ApiError as error:
            if error.status != 404:
                raise
            if kind not in installed_by_us or (controller.crd and kind == controller.kind.resource):
                raise CannotStart(f"the cluster serves no {kind.name} in {kind.version}") from None
            raise CannotStart(
                f"the CRD {kind.name} is not installed; run `{command} crds | kubectl apply -f -`"
            ) from None


async def _check_shape(controller: Controller[Any], client: Client, command: str) -> None:
    kind = controller.kind.resource
    prefix = kind.path().rpartition("/")[0]
    served = (await client.request("GET", prefix))["resources"]
    namespaced = next(each["namespaced"] for each in served if each["name"] == kind.plural)
    if namespaced != kind.namespaced:
        scope = "Namespaced" if namespaced else "Cluster"
        raise CannotStart(f"{kind.name} has the scope {scope}, and the model does not")
    if not controller.kind.shape.has_crd:
        return
    if (crd := await client.get(CRDS, kind.name)) is None:
        raise CannotStart(
            f"{kind.name} is not a custom resource, and a Controller would overwrite its status; "
            "base its model on Unowned"
        )
    if controller.crd and (lacks := what_it_lacks(crd, managed_crd(controller))):
        raise CannotStart(
            f"the CRD {kind.name} lacks, in {kind.version}: {'; '.join(lacks)}. "
            f"`{command} crds --generated` prints one to copy from"
        )
    version = next(each for each in crd["spec"]["versions"] if each["name"] == kind.version)
    if "status" not in version.get("subresources", {}):
        raise CannotStart(f"the CRD {kind.name} needs the status subresource in {kind.version}")
