"""One kind's leftover records. The cache holds summaries: read a record live before acting."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import structlog

from finalizers.api.controller import kind_label
from finalizers.api.schema import immutable_values
from finalizers.kube.client import CONFIGMAPS, Body, Client, Name
from finalizers.leftovers import record as stored
from finalizers.leftovers.record import KIND_LABEL, LABEL, Leftover, record_name

_PAGE = 50


class StoredRecord(NamedTuple):
    record: Leftover
    configmap: Body


class Records:
    def __init__(
        self,
        client: Client,
        namespace: str,
        kind: str,
        crd: Body,
        on_change: Callable[[Leftover], None],
    ) -> None:
        """`on_change` hears of each record that someone else creates, edits or deletes."""
        self._client, self._namespace, self._kind = client, namespace, kind
        self._label, self._on_change = kind_label(kind), on_change
        self.crd = crd
        self._versions: dict[str, int] = {}
        """Of every ConfigMap that was read, by its name, even if it is not ours or unreadable."""
        self._summaries: dict[str, Leftover] = {}
        self._by_name: dict[Name, set[str]] = {}
        self._by_resource: dict[str, set[str]] = {}
        self._per_namespace: Counter[str] = Counter()
        self._loaded, self._loading = False, asyncio.Lock()

    def __iter__(self) -> Iterator[Leftover]:
        return iter(list(self._summaries.values()))

    def get(self, uid: str) -> Leftover | None:
        return self._summaries.get(record_name(uid))

    def named(self, name: Name) -> list[Leftover]:
        """The records of objects that had this namespace and name."""
        return [self._summaries[each] for each in sorted(self._by_name.get(name, ()))]

    def alike(self, spec: Body) -> list[Leftover]:
        """The records of objects with the same immutable fields, and so the same resources."""
        return [self._summaries[each] for each in self._by_resource.get(self._resource(spec), ())]

    def count_in(self, namespace: str) -> int:
        return self._per_namespace[namespace]

    def is_known(self, configmap: Body) -> bool:
        """Whether its metadata shows that there is no need to read it."""
        meta = configmap["metadata"]
        ours = meta.get("labels", {}).get(KIND_LABEL, self._label) == self._label
        return not ours or int(meta["resourceVersion"]) <= self._versions.get(meta["name"], 0)

    async def load(self) -> None:
        """Fill the cache, unless that has been done. No pass may decide anything before this."""
        if not self._loaded:
            async with self._loading:
                if not self._loaded:
                    await self._load()
                    self._loaded = True

    async def _load(self) -> None:
        ours = f"{LABEL},{KIND_LABEL}={self._label}"
        async for each in self._client.list(CONFIGMAPS, self._namespace, labels=ours, page=_PAGE):
            self._learn(each["metadata"]["name"], each)
        await self.sync()  # For the records that have no label of their kind.

    async def sync(self) -> None:
        """Catch up with whatever the watch may have missed."""
        listing = self._client.list(CONFIGMAPS, self._namespace, labels=LABEL, metadata_only=True)
        known = {each["metadata"]["name"]: self.is_known(each) async for each in listing}
        for name in {*known, *self._versions}:
            if not known.get(name):
                await self.refresh(name)

    async def refresh(self, name: str) -> None:
        """Read the ConfigMap of that name again."""
        await self._fetch(name)

    async def read(self, uid: str) -> StoredRecord | None:
        """The record as it is now. Raises ValueError if there is one that cannot be read."""
        configmap = await self._fetch(record_name(uid))
        return StoredRecord(Leftover.parse(configmap), configmap) if configmap else None

    async def exists(self, uid: str) -> bool:
        """Whether there is a record now, even one that cannot be read."""
        return await self._fetch(record_name(uid)) is not None

    async def store(self, record: Leftover) -> None:
        """Create it, or write it over an earlier one for the same object."""
        self._wrote(await stored.store(self._client, self._namespace, record))

    async def create(self, record: Leftover) -> None:
        """Raises `ApiError` (409) if the object has a record already."""
        self._wrote(await self._client.create(CONFIGMAPS, record.to_configmap(self._namespace)))

    async def update(self, current: StoredRecord, **changes: object) -> None:
        """Raises `ApiError` (409) if the record has changed since it was read."""
        changed = current.record.model_copy(update=changes)
        if changed != current.record:
            configmap = changed.to_configmap(self._namespace, current.configmap)
            self._wrote(await self._client.replace(CONFIGMAPS, configmap))

    async def drop(self, current: StoredRecord) -> None:
        """Raises `ApiError` (409) if the record has changed since it was read."""
        await self._client.delete(CONFIGMAPS, current.configmap, if_unchanged=True)
        name = current.configmap["metadata"]["name"]
        self._versions.pop(name, None)
        self._forget(name)

    async def _fetch(self, name: str) -> Body | None:
        version = self._versions.get(name)
        configmap = await self._client.get(CONFIGMAPS, name, self._namespace)
        # If we have written or dropped it meanwhile, only a newer version than ours counts.
        if self._versions.get(name) == version or (configmap and name in self._versions):
            self._learn(name, configmap)
        return configmap

    def _learn(self, name: str, configmap: Body | None) -> None:
        if configmap and self.is_known(configmap):
            return
        earlier = self._summaries.get(name)
        if configmap:
            self._wrote(configmap)
        else:
            self._versions.pop(name, None)
            self._forget(name)
        if changed := self._summaries.get(name) or earlier:
            self._on_change(changed)

    def _wrote(self, configmap: Body) -> None:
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
            policy = {"deletionPolicy": record.spec.get("deletionPolicy")}
            spec = immutable_values(record.spec, self.crd) | policy
            summary: Body = {"spec": spec, "holds": [], "inherited_status": None}
            self._summaries[name] = record.model_copy(update=summary)
            self._by_name.setdefault(record.name, set()).add(name)
            self._by_resource.setdefault(self._resource(spec), set()).add(name)
            self._per_namespace[record.owner.namespace] += 1

    def _forget(self, name: str) -> None:
        if (record := self._summaries.pop(name, None)) is None:
            return
        self._per_namespace[record.owner.namespace] -= 1
        self._by_name[record.name].remove(name)
        if not self._by_name[record.name]:
            del self._by_name[record.name]
        resource = self._resource(record.spec)
        self._by_resource[resource].remove(name)
        if not self._by_resource[resource]:
            del self._by_resource[resource]

    def _resource(self, spec: Body) -> str:
        return json.dumps(immutable_values(spec, self.crd), sort_keys=True)
