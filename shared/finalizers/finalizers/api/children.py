"""Objects in the owner's namespace. They need no finalizer: garbage collection removes them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from finalizers.api.context import Context
from finalizers.kube.client import ApiError, Body, Client, Resource
from finalizers.owner import Owner
from finalizers.patches import is_terminating
from finalizers.steps import Blocked, Wait

_USUAL_TERMINATION = timedelta(seconds=10)
"""A load balancer takes a moment to let go of a Service, which is no cause for alarm."""


def is_child(ctx: Context[Any, Any, Any], body: Body) -> bool:
    """Whether this pass's object is an owner of `body`."""
    return any(each["uid"] == ctx._api_uid for each in body["metadata"].get("ownerReferences", ()))


async def get_child(ctx: Context[Any, Any, Any], resource: Resource, name: str) -> Body | None:
    """Our child of that name, or None. Raises `Blocked` (Conflict) if the name is another's."""
    body = await _read(ctx, resource, name)
    if body is not None and not is_child(ctx, body):
        raise _conflict(resource, name)
    return body


async def ensure_child(
    ctx: Context[Any, Any, Any],
    resource: Resource,
    name: str,
    content: Body,
    *,
    adoptable: bool = False,
    once_created: Body | None = None,
) -> Body:
    """Create or repair a child, and write nothing if it is right already.

    `content` is the manifest without its names. In `spec` and in `metadata`'s labels and
    annotations, only the keys given are ours, and None removes one. Other fields are ours whole.

    `kubectl delete --cascade=orphan` strips a child's owner reference. An `adoptable` child carries
    the owner mark as well, so that a later object with `spec.adopt` can take it over.

    `once_created` is more content, which only an update may write. Use it for whatever would do
    harm if a creation arrived late: the API server refuses a late update, but not a late creation.
    """
    ensure = partial(_ensure_child, ctx, resource, name, content, adoptable, once_created)
    if not (ctx.object.status.conditions or ctx.object.spec.adopt):
        with suppress(ApiError):  # A new object seldom has its child yet, so try without a read.
            return await ensure(None)
    return await ensure(await _read(ctx, resource, name))


async def _ensure_child(
    ctx: Context[Any, Any, Any],
    resource: Resource,
    name: str,
    content: Body,
    adoptable: bool,
    once_created: Body | None,
    current: Body | None,
) -> Body:
    # No label or annotation is copied from the owner: Argo CD would take the child for its own.
    wanted = current or {"metadata": {"name": name, "namespace": ctx.owner.namespace}}
    if current and not is_child(ctx, current):
        mark = mark_on(current, ctx.owner)
        if not adoptable or mark is None or _has_other_owner(current, mark):
            raise _conflict(resource, name)
        await ctx.claim(mark, f'{resource.kind} "{name}"')
    if not is_child(ctx, wanted):
        wanted = wanted | {"metadata": wanted["metadata"] | {"ownerReferences": [_reference(ctx)]}}
    if adoptable:
        wanted = with_mark(wanted, ctx.owner)
    found, wanted = current, overlay(wanted, content)
    if current is None and once_created:
        current = wanted = await write(ctx.client, resource, None, wanted)
    stored = await write(ctx.client, resource, current, overlay(wanted, once_created or {}))
    if stored != found:
        ctx.repaired(f'{resource.kind} "{name}"')
    return stored


async def remove_child(ctx: Context[Any, Any, Any], resource: Resource, name: str) -> Wait | None:
    """Delete our child now and see it go, for a cleanup that cannot wait for garbage collection."""
    body = await _read(ctx, resource, name)
    if body is None or not (is_child(ctx, body) or ctx.owner.owns(mark_on(body, ctx.owner))):
        return None
    remaining = await delete(ctx.client, resource, body)
    return still_terminating(resource, remaining) if remaining else None


async def _read(ctx: Context[Any, Any, Any], resource: Resource, name: str) -> Body | None:
    with _refusals(resource, ctx.owner.namespace):
        return await ctx.client.get(resource, name, ctx.owner.namespace)


def group_of(owner: Owner) -> str:
    return owner.kind.partition(".")[2]


def mark_on(body: Body, reader: Owner) -> Owner | None:
    """The mark that an operator of `reader`'s API group wrote on `body`."""
    return Owner.parse(body["metadata"].get("annotations", {}).get(f"{group_of(reader)}/owner"))


def with_mark(body: Body, owner: Owner) -> Body:
    return overlay(body, {"metadata": {"annotations": {f"{group_of(owner)}/owner": str(owner)}}})


async def write(client: Client, resource: Resource, current: Body | None, wanted: Body) -> Body:
    """Create `wanted`, or put it in the place of `current` if they differ."""
    with _refusals(resource, wanted["metadata"]["namespace"]):
        if current is None:
            return await client.create(resource, wanted)
        return current if wanted == current else await client.replace(resource, wanted)


async def delete(client: Client, resource: Resource, body: Body) -> Body | None:
    """Delete `body`, unless it changed since its mark was read. Returns it if it lingers."""
    if is_terminating(body):
        return body
    with _refusals(resource, body["metadata"]["namespace"]):
        gone = await client.delete(resource, body, if_unchanged=True)
    return None if gone else await client.reread(resource, body)


def still_terminating(resource: Resource, body: Body) -> Wait:
    """What to return for a deleted object that lingers. Raises `Blocked` once that is unusual."""
    meta = body["metadata"]
    holders = ", ".join(meta.get("finalizers", ())) or "its grace period"
    message = f"{resource.kind} {meta['namespace']}/{meta['name']} is held by {holders}"
    if datetime.now(UTC) - datetime.fromisoformat(meta["deletionTimestamp"]) < _USUAL_TERMINATION:
        return Wait(1, "StillTerminating", message)
    raise Blocked("StillTerminating", message, "see to the controller that owns that finalizer")


class _Refused(Blocked, ApiError):
    """A step may catch it as the `ApiError` that it is. Otherwise it is reported with advice."""

    def __init__(self, error: ApiError, what: str) -> None:
        ApiError.__init__(self, error.status, "ObjectRefused", str(error), error.details)
        self.message = f"the API server refuses a request for {what}: {error}"
        self.advice = "change the spec, or the quota, policy or role that the message names"


@contextmanager
def _refusals(resource: Resource, namespace: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in (400, 403, 422):
            raise
        raise _Refused(error, f'the {resource.kind} in "{namespace}"') from None


def _conflict(resource: Resource, name: str) -> Blocked:
    message = f'{resource.kind} "{name}" already exists and does not belong to this object'
    return Blocked("Conflict", message, "delete it, or create this object again under another name")


def _has_other_owner(body: Body, mark: Owner) -> bool:
    """Whether something besides the marked object owns `body`, which is then not an orphan."""
    return any(each["uid"] != mark.uid for each in body["metadata"].get("ownerReferences", ()))


def _reference(ctx: Context[Any, Any, Any]) -> Body:
    kind = ctx.object.resource
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "name": ctx.owner.name,
        "uid": ctx._api_uid,
        "controller": True,
    }


def overlay(current: Body, content: Body) -> Body:
    """`current` with `content` laid over it, as `ensure_child` describes."""
    result = current | content | {"metadata": dict(current["metadata"])}
    for section, values in content.get("metadata", {}).items():
        if merged := _merge(current["metadata"].get(section, {}), values):
            result["metadata"][section] = merged
        else:
            result["metadata"].pop(section, None)
    if "spec" in content:
        result["spec"] = _merge(current.get("spec", {}), content["spec"])
    return result


def _merge(current: Body, ours: Body) -> Body:
    changed = {key: value for key, value in ours.items() if not _same(current.get(key), value)}
    return {key: value for key, value in (current | changed).items() if value is not None}


def _same(current: Any, wanted: Any) -> bool:
    """Equal, but for fields that the API server adds to the items of a list, such as nodePort."""
    if isinstance(current, list) and isinstance(wanted, list) and len(current) == len(wanted):
        return all(
            theirs | ours == theirs if isinstance(ours, dict) else theirs == ours
            for theirs, ours in zip(current, wanted, strict=True)
        )
    return bool(current == wanted)
