"""How a kind's objects are stored. These classes serve a custom resource of our own.

shapes/ has the only other answer. The rest of the helper treats all kinds alike.
"""

from typing import Any

from finalizers.kube.client import Body, Client, Name, Resource
from finalizers.kube.watch import Watch


class Source:
    """Where a running Controller gets its objects, each with a spec and a status."""

    has_status = True
    """Whether a user can see the status on the object itself."""
    can_use_event = True
    """Whether a pass may begin from the watch's copy, without `read`."""
    loaded = True

    def __init__(self, client: Client, resource: Resource) -> None:
        self.client = client
        """For reading the objects, and for writing their finalizers and status."""
        self._resource = resource

    async def load(self) -> None:
        """Read whatever else is needed to make sense of the objects, unless that has been done."""

    def adapt(self, watch: Watch) -> Watch:
        """Takes a watch that expects objects as `read` gives them."""
        return watch

    async def read(self, name: Name) -> Body | None:
        """The object as it is now, for the start of a pass."""
        return await self.client.get(self._resource, name.name, name.namespace)

    def reword(self, advice: str) -> str:
        """Advice names fields such as `spec.adopt`, which not every kind has."""
        return advice


class Shape:
    has_crd = True
    """Whether the operator installs the kind, so that all its objects are the operator's."""
    how_to_unload = "Delete these objects"
    """What a user does about the objects that keep the operator from being uninstalled."""

    def check(self, controller: Any) -> None:
        """Raise ValueError if that Controller cannot serve such a kind."""

    def served_as(self, resource: Resource, finalizer: str) -> Resource:
        """The kind as marks, records and the Lease name it."""
        return resource

    def source(self, kind: Any) -> Source:
        """`kind` is the runtime's `KindState`."""
        return Source(kind.client, kind.resource)

    def api_uid(self, body: Body) -> str:
        """The uid by which the API server knows the object, for Events and owner references."""
        return str(body["metadata"]["uid"])
