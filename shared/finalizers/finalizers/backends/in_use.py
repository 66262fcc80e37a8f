"""The finalizer that keeps a backend and its Secret until no kind needs them any more.

Several kinds, in one process or several, share the one finalizer. Each names itself in an
annotation, and the last to leave removes the finalizer. A finalizer for each kind would not do:
an object that is being deleted can gain an annotation, but no finalizer.
"""

from dataclasses import dataclass

from finalizers.api.controller import kind_label
from finalizers.kube.client import ApiError, Body, Client, Resource
from finalizers.patches import add_finalizer, finalizers_of, is_terminating

_PREFIX = "in-use.finalizers.example.com/"


def in_use_finalizer(backend_kind: Resource) -> str:
    return f"{backend_kind.group}/in-use"


def kinds_using(body: Body) -> list[str]:
    annotations = body["metadata"].get("annotations") or {}
    return sorted(kind for key, kind in annotations.items() if key.startswith(_PREFIX))


@dataclass(frozen=True)
class InUse:
    """One kind's share of the finalizer."""

    client: Client
    finalizer: str
    kind: str
    """As in `Owner.kind`."""

    def is_first(self, body: Body) -> bool:
        return kinds_using(body)[:1] in ([], [self.kind])

    async def add(self, resource: Resource, body: Body) -> Body | None:
        """Returns the object as stored, or None if it has gone or was deleted meanwhile."""
        # The annotation goes first, or another kind could take the finalizer for its own alone.
        named: Body | None = body
        while named and self.kind not in kinds_using(named):
            named = await self._write(resource, named, self.kind, finalizers_of(named))
        if named is None or is_terminating(body):
            return named
        return await add_finalizer(self.client, resource, named, self.finalizer)

    async def remove(
        self, resource: Resource, body: Body, *, keep_finalizer: bool = False
    ) -> Body | None:
        """Returns the object as stored, or None if it has gone."""
        current: Body | None = body
        while current:
            kinds, finalizers = kinds_using(current), finalizers_of(current)
            if not keep_finalizer and kinds in ([], [self.kind]):
                finalizers = [each for each in finalizers if each != self.finalizer]
            if self.kind not in kinds and finalizers == finalizers_of(current):
                break
            current = await self._write(resource, current, None, finalizers)
        return current

    async def _write(
        self, resource: Resource, body: Body, annotation: str | None, finalizers: list[str]
    ) -> Body | None:
        """Write unless `body` has changed. Either way, return the object as it then is."""
        meta = {
            "resourceVersion": body["metadata"]["resourceVersion"],
            "annotations": {_PREFIX + kind_label(self.kind): annotation},
            "finalizers": finalizers,
        }
        path, merge = resource.path_of(body), "application/merge-patch+json"
        try:
            stored = await self.client.request(
                "PATCH", path, {"metadata": meta}, content_type=merge
            )
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return await self.client.reread(resource, body)
        is_named = self.kind in kinds_using(stored)
        if is_named != bool(annotation) or finalizers_of(stored) != finalizers:
            raise ApiError(409, "Conflict", f"admission undid our write to {path}")
        return stored
