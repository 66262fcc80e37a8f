"""Who still needs a backend: objects and cleanups to come, of one kind or of its neighbours."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from finalizers.api.controller import Controller
from finalizers.backends.handle import BackendHandle
from finalizers.backends.registry import BackendRegistry
from finalizers.install import manifests
from finalizers.kube.client import ApiError, Body, Name
from finalizers.kube.models import rfc3339
from finalizers.leftovers.records import Records
from finalizers.runtime.cache import Cache, uses_backend
from finalizers.runtime.source import Source


@dataclass(frozen=True, eq=False)
class BackendUsers:
    controller: Controller[Any]
    backends: BackendRegistry
    cache: Cache
    records: Records
    source: Source
    in_process: Callable[[], Iterable["BackendUsers"]]
    """Those of all the Controllers of the process."""

    async def of(self, backend: BackendHandle) -> list[str]:
        """The cache can lag, so it may prove that a backend is in use but not that it is free."""
        await self.records.load()
        name = backend.place.backend
        objects = [
            each
            for each, cached in self.cache.items()
            if cached.backend == name and cached.uses_backend
        ]
        if not (objects or self._cleanups_on(backend)):
            objects = [
                Name.of(body)
                for body in await self._list_objects()
                if self.backends.name_in(body) == name
                and uses_backend(body, self.controller.finalizers)
            ]
            # Objects first: a record is stored before its object goes, so we see one of them.
            await self.records.sync()
        return sorted(map(str, objects)) + self._cleanups_on(backend)

    async def any_of_other_kinds(self, backend: str) -> bool:
        ours = manifests.kinds(self.controller)[1:]
        for each in self.in_process():
            shares = each is not self and manifests.kinds(each.controller)[1:] == ours
            if shares and await each.of(await each.backends.get(backend)):
                return True
        return False

    def _cleanups_on(self, backend: BackendHandle) -> list[str]:
        return sorted(
            f"the recovery window of {record.name} (until {rfc3339(record.expires_at)})"
            if record.expires_at
            else f"the deferred cleanup of {record.name}"
            for record in self.records
            if record.awaits_cleanup and backend.is_at(record.place, record.since)
        )

    async def _list_objects(self) -> list[Body]:
        try:
            return [body async for body in self.source.client.list(self.controller.kind.resource)]
        except ApiError as error:
            if error.status == 404:  # The CRD has gone, and every object with it.
                return []
            raise
