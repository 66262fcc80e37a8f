"""Patches that are worked out from an object, and worked out again if it changes meanwhile."""

from collections.abc import Callable

from finalizers.kube.client import ApiError, Body, Client, Resource

_ATTEMPTS = 10

Operations = Callable[[Body], list[Body]]
"""From an object to the JSON Patch that it needs, which may be empty."""


async def patch_until_stored(
    client: Client, resource: Resource, body: Body, operations: Operations, subresource: str = ""
) -> Body | None:
    """If a `test` among the operations fails, read again. None if the object has gone."""
    for _ in range(_ATTEMPTS):
        if not (needed := operations(body)):
            return body
        try:
            return await client.patch(resource, body, needed, subresource)
        except ApiError as error:
            if error.status not in (409, 422):
                raise
            live = await client.reread(resource, body)
            if live is None:
                return None
            if live["metadata"]["resourceVersion"] == body["metadata"].get("resourceVersion"):
                raise  # Nothing has changed, so this was no race.
            body = live
    raise ApiError(409, "Conflict", f"the object changed {_ATTEMPTS} times under our write")


async def apply_changes(
    client: Client, resource: Resource, body: Body, changes: Operations, *, has_status: bool
) -> Body | None:
    """Store changes to any part of an object. `has_status`: the status is a subresource."""
    first = changes(body)

    def unless_changed(current: Body) -> list[Body]:
        version = current["metadata"]["resourceVersion"]
        test = {"op": "test", "path": "/metadata/resourceVersion", "value": version}
        needed = first if current is body else changes(current)
        return [test, *needed] if needed else []

    # Each of the two endpoints ignores the changes that are the other's.
    stored: Body | None = body
    in_status = [has_status and each["path"].startswith("/status") for each in first]
    if any(in_status):
        stored = await patch_until_stored(client, resource, body, unless_changed, "status")
    if stored and not all(in_status):
        stored = await patch_until_stored(client, resource, stored, unless_changed)
    return stored
