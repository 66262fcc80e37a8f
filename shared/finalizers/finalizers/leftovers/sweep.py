"""Finding marks whose object has gone without a record. The sweep lists them and deletes none."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from finalizers.api.calls import Calls
from finalizers.api.context import Found, Sweep
from finalizers.api.failures import explain
from finalizers.api.settings import Settings
from finalizers.backends.handle import BackendHandle
from finalizers.kube.client import Client, Name
from finalizers.leftovers.adoption import is_provisional
from finalizers.leftovers.record import Leftover
from finalizers.leftovers.records import Records
from finalizers.owner import Owner
from finalizers.steps import Unfinished

_STEP_TIMEOUTS = 10
"""A scan of a whole backend may take as long as this many steps."""


@dataclass(frozen=True)
class SweepResult:
    orphans: list[Name] = field(default_factory=list)
    unfinished: Unfinished | None = None
    """The first thing that went wrong. Whatever did not depend on it was still done."""


@dataclass(frozen=True)
class Scan:
    marks: dict[str, Found]
    """This cluster's marks for this kind, by uid."""
    error: Exception | None
    """If set, there may be more marks."""


@dataclass(frozen=True)
class Sweeper:
    find_marks: Callable[[Sweep], AsyncIterator[Found]]
    """The controller's `sweep`."""
    cluster_id: str
    kind: str
    backend_field: str
    client: Client
    settings: Settings
    calls: Calls
    records: Records
    object_exists: Callable[[Name, str], Awaitable[bool]]
    """Takes a name and a uid. It answers no only after a live read."""

    async def sweep(self, backend: BackendHandle) -> SweepResult:
        try:
            await self.records.load()
            await self.records.sync()
        except Exception as error:
            return SweepResult([], backend.sanitize(explain("sweep", error)))
        recorded = {record.owner.uid: record for record in self.records}
        scan = await self.scan(backend)
        errors, suspects, orphans = [scan.error], [], []
        for record in recorded.values():
            try:
                await self._review(record, backend, scan)
            except Exception as error:
                errors.append(error)
        for uid in sorted(scan.marks.keys() - recorded.keys()):
            try:
                if await self._has_neither_object_nor_record(scan.marks[uid].owner):
                    suspects.append(uid)
            except Exception as error:
                errors.append(error)
        # A suspect's cleanup may have finished since the scan. Now that nothing can be working on
        # it, a mark that a second scan still finds is an orphan.
        again = await self.scan(backend) if suspects else scan
        for found in (again.marks[uid] for uid in suspects if uid in again.marks):
            try:
                orphans.append(await self._record(found, backend))
            except Exception as error:
                errors.append(error)
        first = next(filter(None, [*errors, again.error]), None)
        return SweepResult(orphans, backend.sanitize(explain("sweep", first)) if first else None)

    async def _has_neither_object_nor_record(self, owner: Owner) -> bool:
        """Asked in that order, because a record is stored before its object goes."""
        if await self.object_exists(Name(owner.namespace, owner.name), owner.uid):
            return False
        return not await self.records.exists(owner.uid)

    async def scan(self, backend: BackendHandle) -> Scan:
        marks: dict[str, Found] = {}

        async def collect() -> None:
            given = Sweep(self.client, self.settings, backend.client(), backend.place.backend)
            async for found in self.find_marks(given):
                ours = (found.owner.cluster, found.owner.kind) == (self.cluster_id, self.kind)
                named = found.spec.to_body().get(self.backend_field, given.backend_name)
                if ours and named == given.backend_name:
                    uid = found.owner.uid  # One object may have several marks.
                    holds = [*(marks[uid].holds if uid in marks else ()), *found.holds]
                    marks[uid] = Found(found.owner, found.spec, holds)

        key = ("sweep", self.kind, backend.place.backend)
        try:
            with backend.in_use():
                timeout = self.settings.step_timeout * _STEP_TIMEOUTS
                await self.calls.run(key, "the sweep", collect, timeout)
        except Exception as error:
            return Scan(dict(marks), error)
        return Scan(marks, None)

    async def _review(self, record: Leftover, backend: BackendHandle, scan: Scan) -> None:
        """Bring a record that was there before the scan in line with what the scan found."""
        uid, place = record.owner.uid, backend.place
        if uid in scan.marks:
            # The mark proves where the resource of a record with no location is.
            unplaced = record.place.backend == place.backend and not record.backend_location
            if unplaced and place.location and (stored := await self.records.read(uid)):
                await self.records.update(stored, backend_location=place.location)
            return
        if (
            scan.error
            or not is_provisional(record)
            or not backend.is_at(record.place, record.since)
        ):
            return
        if record.adopted_by and await self.object_exists(record.name, record.adopted_by):
            return  # While the adopter lives, this record is what says that it has not finished.
        stored = await self.records.read(uid)
        if stored and self.records.get(uid) == record:
            await self.records.drop(stored)

    async def _record(self, found: Found, backend: BackendHandle) -> Name:
        record = Leftover.new(
            "Orphaned",
            "sweep",
            owner=found.owner,
            spec=found.spec.to_body(),
            crd=self.records.crd,
            place=backend.place,
            holds=found.holds,
        )
        await self.records.create(record)
        return record.name
