"""Adding and removing a finalizer without disturbing anyone else's."""

from collections.abc import Callable, Collection

from finalizers.kube.client import Body, Client, Resource
from finalizers.kube.edits import patch_until_stored
from finalizers.names import check_name


def finalizers_of(body: Body) -> list[str]:
    return list(body["metadata"].get("finalizers") or ())


def is_terminating(body: Body) -> bool:
    return bool(body["metadata"].get("deletionTimestamp"))


def has_finalizer(body: Body, name: str) -> bool:
    return name in finalizers_of(body)


async def add_finalizer(
    client: Client, resource: Resource, body: Body, name: str, *, replacing: Collection[str] = ()
) -> Body | None:
    """Store `name` on the object, in place of any names in `replacing`, in one write.

    Returns the object as stored. Returns None if it is gone or being deleted: it is then too
    late, and the caller must create nothing for it.
    """
    check_name(name)

    def edit(current: Body) -> list[str]:
        if is_terminating(current):
            return finalizers_of(current)
        kept = [each for each in finalizers_of(current) if each not in replacing]
        return kept if name in kept else [*kept, name]

    stored = await _rewrite(client, resource, body, edit)
    return None if stored is None or is_terminating(stored) else stored


async def remove_finalizer(
    client: Client, resource: Resource, body: Body, name: str, *more: str
) -> Body | None:
    """Remove these names and no others. Returns the object as written, or None if it was gone."""

    def edit(current: Body) -> list[str]:
        return [each for each in finalizers_of(current) if each not in (name, *more)]

    return await _rewrite(client, resource, body, edit)


async def remove_unless_edited(
    client: Client, resource: Resource, body: Body, names: Collection[str]
) -> Body | None:
    """Remove the names only if the spec is unchanged. Otherwise return the object with them on."""
    generation = body["metadata"]["generation"]

    def edit(current: Body) -> list[str]:
        edited = current["metadata"]["generation"] != generation
        return [each for each in finalizers_of(current) if edited or each not in names]

    unedited = {"op": "test", "path": "/metadata/generation", "value": generation}
    return await _rewrite(client, resource, body, edit, unedited)


async def _rewrite(
    client: Client, resource: Resource, body: Body, edit: Callable[[Body], list[str]], *tests: Body
) -> Body | None:
    """Replace the list only if it is still the one that we read; otherwise read and edit again."""

    def operations(current: Body) -> list[Body]:
        found, wanted = finalizers_of(current), edit(current)
        if wanted == found:
            return []
        # Without the test we would erase a finalizer that was added since our read, or bring
        # back one that was removed. The API server takes null to mean "there is no list".
        return [
            *tests,
            {"op": "test", "path": "/metadata/finalizers", "value": found or None},
            {"op": "add", "path": "/metadata/finalizers", "value": wanted},
        ]

    return await patch_until_stored(client, resource, body, operations)
