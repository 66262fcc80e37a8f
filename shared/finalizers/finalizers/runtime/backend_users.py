"""Who needs a backend: one kind's objects, and its cleanups that are still to come."""

from dataclasses import dataclass
from typing import Any

from finalizers.api.controller import Controller
from finalizers.api.shape import Source
from finalizers.kube.client import ApiError, Body, Name
from finalizers.kube.models import rfc3339
from finalizers.kube.queue import Queue
from finalizers.leftovers import policy
from finalizers.leftovers.record import Leftover, Place
from finalizers.leftovers.records import Records
from finalizers.runtime.cache import Cache, uses_backend


@dataclass(frozen=True, eq=False)
class BackendUsers:
    controller: Controller[Any]
    cache: Cache
    records: Records
    source: Source
    queue: Queue[Name]

    async def of(self, place: Place) -> list[str]:
        """The cache can lag, so it may prove that a backend is in use but not that it is free."""
        await self.records.load()
        objects = [
            each
            for each, cached in self.cache.items()
            if cached.backend == place.backend and cached.uses_backend
        ]
        if not (objects or self._cleanups_on(place)):
            objects = [
                Name.of(body)
                for body in await self._list_objects()
                if self.controller.backend_in(body["spec"]) == place.backend
                and uses_backend(body, self.controller.finalizers)
            ]
            # Objects first: a record is stored before its object goes, so we see one of them.
            await self.records.sync()
        return sorted(map(str, objects)) + self._cleanups_on(place)

    def wake(self, backend: str, only_unfinished: bool) -> None:
        for name, cached in list(self.cache.items()):
            # A running pass counts: it may have met the trouble already, and be about to wait.
            unfinished = name in self.queue.failures or self.cache.is_in_pass(name)
            if cached.backend == backend and (unfinished or not only_unfinished):
                self.queue.add(name)
        for record in self.records:
            if record.backend == backend and record.awaits_cleanup:
                self.queue.add(record.name)

    async def object_exists(self, name: Name, uid: str) -> bool:
        """It answers no only after a live read."""
        if self.cache.get(name, uid):
            return True
        resource, client = self.controller.kind.resource, self.source.client
        live = await client.get(resource, name.name, name.namespace, metadata_only=True)
        return live is not None and bool(live["metadata"]["uid"] == uid)

    def _cleanups_on(self, place: Place) -> list[str]:
        return sorted(_describe(each) for each in self.records if policy.needs_backend(each, place))

    async def _list_objects(self) -> list[Body]:
        try:
            return [body async for body in self.source.client.list(self.controller.kind.resource)]
        except ApiError as error:
            if error.status == 404:  # The CRD has gone, and every object with it.
                return []
            raise


def _describe(record: Leftover) -> str:
    if not record.in_window:
        return f"the deferred cleanup of {record.name}"
    end = f"until {rfc3339(record.expires_at)}" if record.expires_at else "held"
    return f"the recovery window of {record.name} ({end})"
