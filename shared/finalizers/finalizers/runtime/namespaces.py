"""Namespaces' metadata, and which objects to wake when it changes."""

from collections.abc import Callable, Set
from datetime import datetime

from finalizers.kube.client import NAMESPACES, Body, Client, Name
from finalizers.kube.models import Metadata
from finalizers.kube.watch import Watch


class Namespaces:
    def __init__(self, client: Client, wake: Callable[[Name], None]) -> None:
        self._client, self._wake = client, wake
        self._known: dict[str, Metadata] = {}
        self._read_by: dict[Name, set[str]] = {}
        """The namespaces that each object has asked about."""
        self.watch = Watch(NAMESPACES, self._on_event, self._on_relist, metadata_only=True)

    async def read(self, name: str) -> Metadata | None:
        """Ask the API server. A cluster-scoped object's namespace is "", and that gives None."""
        body = await self._client.get(NAMESPACES, name, metadata_only=True) if name else None
        return Metadata.model_validate(body["metadata"]) if body else None

    def known(self, name: str) -> Metadata | None:
        """As the watch last showed it."""
        return self._known.get(name)

    async def get(self, reader: Name, name: str) -> Metadata | None:
        """From the cache if it is there. `reader` gets a pass when the namespace changes."""
        self._read_by.setdefault(reader, set()).add(name)
        return self._known.get(name) or await self.read(name)

    async def uid(self, name: str, in_use_at: datetime) -> str:
        """The uid that `name` had at that time: the watch may not have seen it recreated yet."""
        meta = self._known.get(name)
        if meta is None or (meta.deletion_timestamp and meta.deletion_timestamp < in_use_at):
            meta = await self.read(name)
        return meta.uid if meta else ""

    def forget_reader(self, reader: Name) -> None:
        self._read_by.pop(reader, None)

    def _on_event(self, body: Body, deleted: bool) -> None:
        meta = Metadata.model_validate(body["metadata"])
        self._set(meta.name, None if deleted else meta)

    def _on_relist(self, existing: Set[Name]) -> None:
        for name in self._known.keys() - {each.name for each in existing}:
            self._set(name, None)

    def _set(self, name: str, meta: Metadata | None) -> None:
        earlier = self._known.pop(name, None)
        if meta:
            self._known[name] = meta
        if meta is None or meta != earlier:
            for reader, names in self._read_by.items():
                if name in names:
                    self._wake(reader)
