"""One kind's leftover records. The cache holds summaries: read a record live before acting."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import structlog

from finalizers.api.controller import Controller, kind_label, qualified_kind
from finalizers.api.parsing import identity_of
from finalizers.api.schema import generate_crd
from finalizers.kube.client import Body, Client, Name
from finalizers.kube.store import Store, Stored
from finalizers.leftovers import record as stored
from finalizers.leftovers.record import KIND_LABEL, LABEL, RECORD, Leftover, record_name


class Records:
    def __init__(
        self,
        controller: Controller[Any],
        client: Client,
        namespace: str,
        on_change: Callable[[Leftover], None],
    ) -> None:
        """`on_change` hears of each record that someone else creates, edits or deletes."""
        self._store, self._on_change = Store(client, namespace, RECORD), on_change
        self._model, self._kind = controller.kind, qualified_kind(controller)
        self._label = kind_label(self._kind)
        self.crd = generate_crd(controller.kind, {})
        self._versions: dict[str, int] = {}
        """Of every ConfigMap that was read, by its name, even if it is not ours or unreadable."""
        self._summaries: dict[str, Leftover] = {}
        self._by_name: dict[Name, set[str]] = {}
        self._by_identity: dict[str, set[str]] = {}
        self._per_namespace: Counter[str] = Counter()
        self._loaded, self._loading = False, asyncio.Lock()

    def __iter__(self) -> Iterator[Leftover]:
        return iter(list(self._summaries.values()))

    def get(self, uid: str) -> Leftover | None:
        return self._summaries.get(record_name(uid))

    def named(self, name: Name) -> list[Leftover]:
        """The records of objects that had this namespace and name."""
        return [self._summaries[each] for each in sorted(self._by_name.get(name, ()))]

    def alike(self, identity: Body) -> list[Leftover]:
        """The records of objects with the same immutable fields, and so the same resources."""
        return [self._summaries[each] for each in self._by_identity.get(_key(identity), ())]

    def identity(self, spec: Body) -> Body:
        """All that a summary keeps of a spec."""
        return identity_of(self._model, spec, self.crd)

    def count_in(self, namespace: str) -> int:
        return self._per_namespace[namespace]

    def is_known(self, configmap: Body) -> bool:
        """Whether its metadata shows that there is no need to read it."""
        meta = configmap["metadata"]
        ours = meta.get("labels", {}).get(KIND_LABEL, self._label) == self._label
        return not ours or int(meta["resourceVersion"]) <= self._versions.get(meta["name"], 0)

    async def load(self) -> None:
        """Fill the cache, unless that has been done. No pass may decide anything before this."""
        if self._loaded:
            return
        async with self._loading:
            if not self._loaded:
                async for each in self._store.list(f"{LABEL},{KIND_LABEL}={self._label}"):
                    self._learn(each["metadata"]["name"], each)
                await self.sync()  # For the records that have no label of their kind.
                self._loaded = True

    async def sync(self) -> None:
        """Catch up with whatever the watch may have missed."""
        listing = self._store.list(LABEL, metadata_only=True)
        known = {each["metadata"]["name"]: self.is_known(each) async for each in listing}
        for name in {*known, *self._versions}:
            if not known.get(name):
                await self.refresh(name)

    async def refresh(self, name: str) -> Body | None:
        """Read the ConfigMap of that name again."""
        version = self._versions.get(name)
        configmap = await self._store.get(name)
        # If we have written or dropped it meanwhile, only a newer version than ours counts.
        if self._versions.get(name) == version or (configmap and name in self._versions):
            self._learn(name, configmap)
        return configmap

    async def read(self, uid: str) -> Stored[Leftover] | None:
        """The record as it is now. Raises `Unreadable`."""
        configmap = await self.refresh(record_name(uid))
        return RECORD.parse(configmap) if configmap else None

    async def exists(self, uid: str) -> bool:
        """Whether there is a record now, even one that cannot be read."""
        return await self.refresh(record_name(uid)) is not None

    async def store(self, record: Leftover) -> None:
        """Create it, or write it over an earlier one for the same object."""
        client, namespace = self._store.client, self._store.namespace
        await self._write(record, await stored.reserve(client, namespace, record))

    async def create(self, record: Leftover) -> None:
        """Raises `ApiError` (409) if the object has a record already."""
        await self._write(record, None)

    async def update(self, current: Stored[Leftover], record: Leftover) -> Stored[Leftover]:
        """Raises `ApiError` (409) if the record has changed since it was read."""
        return current if record == current.value else await self._write(record, current.configmap)

    async def drop(self, current: Stored[Leftover]) -> None:
        """Raises `ApiError` (409) if the record has changed since it was read."""
        await self._store.delete(current.configmap)
        name = current.configmap["metadata"]["name"]
        self._versions.pop(name, None)
        self._forget(name)

    async def _write(self, record: Leftover, replacing: Body | None) -> Stored[Leftover]:
        written = await stored.write(self._store.client, self._store.namespace, record, replacing)
        self._summarise(written.configmap)
        return written

    def _learn(self, name: str, configmap: Body | None) -> None:
        if configmap and self.is_known(configmap):
            return
        earlier = self._summaries.get(name)
        if configmap:
            self._summarise(configmap)
        else:
            self._versions.pop(name, None)
            self._forget(name)
        if changed := self._summaries.get(name) or earlier:
            self._on_change(changed)

    def _summarise(self, configmap: Body) -> None:
        name = configmap["metadata"]["name"]
        if (version := int(configmap["metadata"]["resourceVersion"])) < self._versions.get(name, 0):
            return  # Our write's answer was slow, and someone has written since.
        self._versions[name] = version
        self._forget(name)
        try:
            record = Leftover.parse(configmap)
            if name != record_name(record.owner.uid):
                raise ValueError("it is a copy of another record")
        except ValueError:
            structlog.get_logger().warning("unreadable leftover record", configmap=name)
            return
        if record.owner.kind == self._kind:
            # A tenant decides how large the rest is, so it does not stay in memory.
            summary = self._summaries[name] = record.changed(
                spec=self.identity(record.spec),
                holds=list({hold.kind: hold for hold in reversed(record.holds)}.values())[::-1],
                inherited_status=None if record.inherited_status is None else {},
            )
            self._by_name.setdefault(record.name, set()).add(name)
            self._by_identity.setdefault(_key(summary.spec), set()).add(name)
            self._per_namespace[record.owner.namespace] += 1

    def _forget(self, name: str) -> None:
        if record := self._summaries.pop(name, None):
            self._per_namespace[record.owner.namespace] -= 1
            _remove(self._by_name, record.name, name)
            _remove(self._by_identity, _key(record.spec), name)


def _key(identity: Body) -> str:
    return json.dumps(identity, sort_keys=True)


def _remove(index: dict[Any, set[str]], key: object, name: str) -> None:
    index[key].remove(name)
    if not index[key]:
        del index[key]
