"""The Controller's `watches`: which objects to wake when some other object changes."""

from collections import defaultdict
from collections.abc import Callable, Set
from functools import partial
from typing import Any

from finalizers.api.controller import Controller, qualified_kind, served_as, watched
from finalizers.kube.client import Body, Name, Resource
from finalizers.kube.watch import Watch
from finalizers.owner import Owner

Related = tuple[Resource, Name]


class RelatedObjects:
    def __init__(self, controller: Controller[Any], wake: Callable[[Name], None]) -> None:
        self._kind, self._marked_as = controller.kind.resource, qualified_kind(controller)
        self._mark_annotation = f"{served_as(controller).group}/owner"
        self._controller, self._wake = controller, wake
        self._owners: dict[Related, set[Name]] = {}
        """Kept so that a child's owner is woken even if the child loses its reference or mark."""
        self._readers: dict[Related, set[Name]] = defaultdict(set)
        self._read_by: dict[Name, set[Related]] = defaultdict(set)

    def watches(self) -> list[Watch]:
        controller, resources = self._controller, self._controller.watches
        if controller.optional_watches:
            resources = watched(controller, controller.settings())
        return [
            Watch(
                each,
                partial(self._on_event, each),
                partial(self._on_relist, each),
                metadata_only=True,
            )
            for each in resources
        ]

    def note_read(self, reader: Name, resource: Resource, name: Name) -> None:
        """Call this before the read, so that no change can fall between the two."""
        if resource not in self._controller.watches:
            raise ValueError(f"ctx.get needs {resource.kind} among the Controller's watches")
        self._readers[resource, name].add(reader)
        self._read_by[reader].add((resource, name))

    def forget_reader(self, reader: Name) -> None:
        for related in self._read_by.pop(reader, ()):
            self._readers[related].discard(reader)
            if not self._readers[related]:
                del self._readers[related]

    def _on_event(self, resource: Resource, body: Body, deleted: bool) -> None:
        related, owners = (resource, Name.of(body)), self._owners_of(body)
        self._wake_all(related, owners)
        if owners and not deleted:
            self._owners[related] = owners

    def _on_relist(self, resource: Resource, existing: Set[Name]) -> None:
        for kind, name in {*self._owners, *self._readers}:
            if kind == resource and name not in existing:
                self._wake_all((kind, name), set())

    def _wake_all(self, related: Related, owners: set[Name]) -> None:
        for name in owners.union(self._owners.pop(related, ()), self._readers.get(related, ())):
            self._wake(name)

    def _owners_of(self, body: Body) -> set[Name]:
        """Anyone can forge either sign, which gains them only a pass."""
        meta, kind = body["metadata"], self._kind
        owners = {
            Name(meta.get("namespace", "") if kind.namespaced else "", each["name"])
            for each in meta.get("ownerReferences") or ()
            if (each["kind"], each["apiVersion"].rpartition("/")[0]) == (kind.kind, kind.group)
        }
        text = (meta.get("annotations") or {}).get(self._mark_annotation)
        if text and (mark := Owner.parse(text)) and mark.kind == self._marked_as:
            owners.add(Name(mark.namespace, mark.name))
        return owners
