"""Finding marks whose object has gone without a record. The sweep lists them and deletes none."""

from dataclasses import dataclass
from typing import Protocol

from finalizers.api.context import Found, Sweep
from finalizers.api.controller import qualified_kind
from finalizers.api.failures import Unfinished, explain
from finalizers.backends.handle import BackendHandle
from finalizers.backends.registry import BackendRegistry
from finalizers.kube.client import Name
from finalizers.kube.queue import Queue
from finalizers.leftovers.policy import is_provisional
from finalizers.leftovers.record import Cause, Leftover, Place
from finalizers.leftovers.records import Records
from finalizers.owner import Owner
from finalizers.reporting.telemetry import Telemetry, outcome_fields

_STEP_TIMEOUTS = 10
"""A scan of a whole backend may take as long as this many steps."""
_FIRST_SWEEP, _RETRY = 30, 60


class Users(Protocol):
    """The objects and records of one kind."""

    async def of(self, place: Place) -> list[str]:
        """Names those that need the backend. Only a live read may find none."""

    async def object_exists(self, name: Name, uid: str) -> bool:
        """It answers no only after a live read."""


@dataclass(frozen=True)
class Scan:
    marks: dict[str, Found]
    """This cluster's marks for this kind, by uid."""
    error: Exception | None
    """If set, there may be more marks."""


class Sweeps:
    """The loop that sweeps each backend of one kind. It does nothing if the kind has no `sweep`."""

    def __init__(
        self,
        backends: BackendRegistry,
        records: Records,
        users: Users,
        telemetry: Telemetry,
        cluster_id: str,
    ) -> None:
        self._backends, self._records, self._users = backends, records, users
        self._controller, self._settings = backends.controller, backends.settings
        self.telemetry, self._cluster_id = telemetry, cluster_id
        self.queue: Queue[str] = Queue(1, longest_retry=2)
        self._begun: set[str] = set()
        self.failures: dict[str, Unfinished | None] = {}
        """How the last sweep of each backend went."""

    def begin(self, backend: str) -> None:
        if self._controller.sweep and backend not in self._begun:
            self._begun.add(backend)
            self.queue.add(backend, min(self._settings.sweep_interval, _FIRST_SWEEP))

    async def work(self, name: str) -> float | None:
        backend, interval = await self._backends.get(name), self._settings.sweep_interval
        if not (self._controller.sweep and backend.exists):
            self._begun.discard(name)
            self.failures.pop(name, None)
            return None
        orphans: list[Name] = []
        try:
            error = await self._sweep(backend, orphans)
        except Exception as raised:
            error = raised
        failure = backend.sanitize(explain("sweep", error)) if error else None
        with self.telemetry.log_line("sweep", name) as fields:
            if orphans:
                fields |= {"result": "orphans", "found": ", ".join(map(str, orphans))}
            if failure:
                fields |= outcome_fields(failure)
        if name and failure != self.failures.get(name):
            self._backends.queue.add(name)  # Its pass puts the news into its status.
        self.failures[name] = failure
        return min(interval, _RETRY) if failure else interval

    async def _sweep(self, backend: BackendHandle, orphans: list[Name]) -> Exception | None:
        """Returns the first thing that went wrong. What did not depend on it was still done."""
        await self._records.load()
        await self._records.sync()
        recorded = {record.owner.uid: record for record in self._records}
        scan = await self.scan(backend)
        errors, suspects = [scan.error], []
        for record in recorded.values():
            try:
                await self._review(record, backend.place, scan)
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
                orphans.append(await self._record(found, backend.place))
            except Exception as error:
                errors.append(error)
        return next(filter(None, [*errors, again.error]), None)

    async def _has_neither_object_nor_record(self, owner: Owner) -> bool:
        """Asked in that order, because a record is stored before its object goes."""
        if await self._users.object_exists(Name(owner.namespace, owner.name), owner.uid):
            return False
        return not await self._records.exists(owner.uid)

    async def scan(self, backend: BackendHandle) -> Scan:
        controller, name, kind = (
            self._controller,
            backend.place.backend,
            qualified_kind(self._controller),
        )
        marks: dict[str, Found] = {}

        async def collect() -> None:
            assert controller.sweep
            client, location = self._backends.client, backend.place.location
            given = Sweep(client, self._settings, backend.client(), name, location, kind)
            async for found in controller.sweep(given):
                ours = (found.owner.cluster, found.owner.kind) == (self._cluster_id, kind)
                if ours and controller.backend_in(found.spec.to_body()) in ("", name):
                    uid = found.owner.uid  # One object may have several marks.
                    holds = [*(marks[uid].holds if uid in marks else ()), *found.holds]
                    marks[uid] = Found(found.owner, found.spec, holds)

        try:
            with backend.in_use():
                timeout = self._settings.step_timeout * _STEP_TIMEOUTS
                await self._backends.calls.run(("sweep", kind, name), "the sweep", collect, timeout)
        except Exception as error:
            return Scan(dict(marks), error)
        return Scan(marks, None)

    async def _review(self, record: Leftover, place: Place, scan: Scan) -> None:
        """Bring a record that was there before the scan in line with what the scan found."""
        records, uid = self._records, record.owner.uid
        if uid in scan.marks:
            # The mark proves where the resource of a record with no location is.
            unplaced = record.backend == place.backend and not record.backend_location
            if unplaced and place.location and (stored := await records.read(uid)):
                await records.update(stored, stored.value.changed(backend_location=place.location))
            return
        if scan.error or not (is_provisional(record) and record.is_on(place)):
            return
        if await self._users.object_exists(record.name, record.adopted_by or uid):
            return  # While an adopter lives, this record is what says that it has not finished.
        stored = await records.read(uid)
        if stored and records.get(uid) == record:
            await records.drop(stored)

    async def _record(self, found: Found, place: Place) -> Name:
        record = Leftover.new(
            "Orphaned",
            Cause.SWEEP,
            owner=found.owner,
            spec=found.spec.to_body(),
            crd=self._records.crd,
            place=place,
            holds=found.holds,
        )
        await self._records.create(record)
        return record.name
