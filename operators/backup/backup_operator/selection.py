"""Reading the chosen objects from the API server."""

from collections.abc import AsyncIterator, Sequence

from backup_operator.api import BackupSettings
from backup_operator.backend.archive import too_large
from finalizers import ApiError, Blocked, Body, Client, LabelSelector, Permission, Resource

# An object can be over 1 MB and a page is held whole, so this is what bounds the memory.
_PAGE = 8


def rights_to_list(settings: BackupSettings) -> list[Permission]:
    """The right to list each allowed kind. RBAC looks at neither the version nor the Kind."""
    needed = []
    for name in settings.allowed_resources:
        plural, _, group = name.partition(".")
        needed.append(Permission(Resource(f"{group}/v1".lstrip("/"), "", plural), ["list"]))
    return needed


async def resolve(client: Client, names: Sequence[str], allowed: Sequence[str]) -> list[Resource]:
    """Where the API server keeps each kind. Raises `Blocked` for one that may not be read."""
    if refused := [name for name in names if name not in allowed]:
        raise Blocked(
            "ResourceNotAllowed",
            f"spec.resources lists {', '.join(refused)}; the allowed kinds are"
            f" {', '.join(allowed) or 'none'}",
            "remove it, or have an administrator add it to FINALIZERS_ALLOWED_RESOURCES",
        )
    return [await _discover(client, name) for name in dict.fromkeys(names)]


async def objects(
    client: Client, resources: Sequence[Resource], namespace: str, selector: LabelSelector | None
) -> AsyncIterator[Body]:
    """Each kind as it was at one moment, one kind after another."""
    labels = _query(selector or LabelSelector())
    for resource in resources:
        try:
            async for body in client.list(resource, namespace, labels=labels, page=_PAGE):
                body["metadata"].pop("managedFields", None)
                yield body
        except ApiError as error:
            if error.reason == "NestedTooDeeply":
                raise too_large(f"one of the {resource.name} is nested too deeply") from error
            if error.status != 403:
                raise
            raise Blocked(
                "ResourceForbidden",
                f"the operator may not list {resource.name} in {namespace}",
                "apply the operator's RBAC again, made with its FINALIZERS_ALLOWED_RESOURCES",
            ) from error


async def _discover(client: Client, name: str) -> Resource:
    plural, _, group = name.partition(".")
    for version in await _versions(client, group):
        served = await client.request("GET", f"/apis/{version}" if group else f"/api/{version}")
        for each in served["resources"]:
            # Listing a cluster-scoped kind would reach beyond the tenant's namespace.
            if each["name"] == plural and each["namespaced"]:
                return Resource(version, each["kind"], plural)
    raise Blocked(
        "ResourceUnknown",
        f"the cluster has no namespaced kind called {name}",
        "name it as `kubectl api-resources --namespaced -o name` does, or install its CRD",
    )


async def _versions(client: Client, group: str) -> list[str]:
    """The versions of an API group, the preferred one first."""
    if not group:
        return ["v1"]
    try:
        found = await client.request("GET", f"/apis/{group}")
    except ApiError as error:
        if error.status == 404:
            return []
        raise
    return [each["groupVersion"] for each in found["versions"]]


def _query(selector: LabelSelector) -> str:
    """The selector as the API server takes it. The CRD has checked each key and value."""
    terms = [f"{key}={value}" for key, value in selector.match_labels.items()]
    for each in selector.match_expressions:
        if each.values:
            terms.append(f"{each.key} {each.operator.lower()} ({','.join(each.values)})")
        else:
            terms.append(each.key if each.operator == "Exists" else f"!{each.key}")
    return ",".join(terms)
