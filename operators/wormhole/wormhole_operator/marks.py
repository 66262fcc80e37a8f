"""Marking Kubernetes objects, finding them again by the mark, and seeing them go."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from finalizers import Blocked, Body, Client, Hold, Owner, Resource, Wait
from wormhole_operator.api import GROUP

MARK = f"{GROUP}/owner"
NAMESPACE_LABEL = f"{GROUP}/namespace"
NAME_LABEL = f"{GROUP}/name"

Place = tuple[str, str]
"""A namespace and a name."""


def mark_of(body: Body) -> Owner | None:
    return Owner.parse(body["metadata"].get("annotations", {}).get(MARK))


def marked(meta: Body, owner: Owner) -> Body:
    """`meta` with the mark, and with labels by which to list what an object has."""
    labels = {NAMESPACE_LABEL: owner.namespace, NAME_LABEL: owner.name}
    return meta | {
        "labels": meta.get("labels", {}) | labels,
        "annotations": meta.get("annotations", {}) | {MARK: str(owner)},
    }


def hold_of(kind: str, resource: Resource, body: Body) -> Hold:
    namespace, name = _place(body)
    command = f"kubectl delete {resource.name} {name} --namespace {namespace}"
    return Hold(kind=kind, name=f"{namespace}/{name}", command=command)


async def remove(client: Client, resource: Resource, bodies: Iterable[Body]) -> Wait | None:
    """Delete these, unless they changed since their marks were read. None when all are gone."""
    remaining = []
    for body in bodies:
        if "deletionTimestamp" not in body["metadata"]:
            await client.delete(resource, body, if_unchanged=True)
        if left := await client.reread(resource, body):
            remaining.append(left)
    if not remaining:
        return None
    meta = remaining[0]["metadata"]
    holders = ", ".join(meta.get("finalizers", ()))
    message = f"{resource.kind} {meta['namespace']}/{meta['name']} is held by {holders}"
    # A load balancer takes a moment to let go of a Service. That is no cause for alarm.
    if datetime.now(UTC) - datetime.fromisoformat(meta["deletionTimestamp"]) < timedelta(
        seconds=10
    ):
        return Wait(1, "StillTerminating", message)
    raise Blocked("StillTerminating", message, "see to the controller that owns that finalizer")


class Index:
    """Where each object's marked things are, from one listing and the creations since.

    The API server answers a label selector by scanning, so a listing on each pass would make every
    object slower as their number grows. Only the leader creates these things, and each term of
    leadership has a new client and so a new index, which therefore misses none of them. It only
    suggests: `find` reads each suggestion live.
    """

    def __init__(
        self, client: Client, resource: Resource, namespace: str | None = None, labels: str = ""
    ) -> None:
        self._client = client
        self._resource = resource
        self._namespace = namespace
        self._labels = labels
        self._places: defaultdict[Place, set[Place]] = defaultdict(set)
        self._next_places = self._places
        self._listed_at = -math.inf
        self._listing = asyncio.Lock()

    async def relist(self, older_than: float = 0) -> list[Body] | None:
        """List again and return the metadata, unless the last listing is recent enough."""
        if time.monotonic() - self._listed_at < older_than:
            return None
        async with self._listing:
            if time.monotonic() - self._listed_at < older_than:
                return None
            self._next_places = defaultdict(set)
            listing = self._client.list(
                self._resource, self._namespace, labels=self._labels, metadata_only=True
            )
            bodies = [{"metadata": _slim(body["metadata"])} async for body in listing]
            for body in bodies:
                self._note(body)
            self._places, self._listed_at = self._next_places, time.monotonic()
        return bodies

    async def find(self, owner: Owner, also: Iterable[Place] = ()) -> list[Body]:
        """What is marked with `owner`'s namespace and name, whatever the uid."""
        await self.relist(older_than=60)  # For what a restore or a person put there.
        key, found = (owner.namespace, owner.name), []
        for namespace, name in sorted({*self._places.get(key, ()), *also}):
            body = await self._client.get(self._resource, name, namespace)
            if body and _key(body) == key:
                found.append(body)
            elif key in self._places:
                self._places[key].discard((namespace, name))
        return found

    async def create(self, body: Body) -> Body:
        try:
            return await self._client.create(self._resource, body)
        finally:
            self._note(body)  # Even after an error: the answer may be all that was lost.

    def _note(self, body: Body) -> None:
        if key := _key(body):
            self._places[key].add(_place(body))
            self._next_places[key].add(_place(body))  # A listing under way may be too old for it.


def _key(body: Body) -> Place | None:
    mark = mark_of(body)
    return (mark.namespace, mark.name) if mark else None


def _place(body: Body) -> Place:
    return body["metadata"]["namespace"], body["metadata"]["name"]


def _slim(meta: Body) -> Body:
    return {key: meta[key] for key in ("namespace", "name", "annotations") if key in meta}
