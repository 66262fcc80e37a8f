"""`leftovers`: the list of records, as a table or as data."""

import json
from collections.abc import Iterator
from typing import IO, NamedTuple

from finalizer_tools.doctor.output import age, clip, dump_items, note, say, some, table
from finalizer_tools.doctor.records import (
    all_records,
    late_calls_end,
    records_awaiting_cleanup,
    unanswered_call,
)
from finalizer_tools.doctor.session import Session
from finalizers.kube.client import Body
from finalizers.leftovers.record import Cause, Leftover


class _Row(NamedTuple):
    order: tuple[str, str, str]
    cells: list[str]
    offset: int
    """Where the whole record is in the scratch file."""


class _Skipped(NamedTuple):
    name: str
    reference: Body
    reason: str


class Listing:
    """Records are printed in order, but can be large. So they wait in a file, not in memory."""

    def __init__(self, scratch_file: IO[bytes]) -> None:
        self._file = scratch_file
        self._rows: list[_Row] = []
        self._skipped: list[_Skipped] = []

    async def read(self, session: Session, namespace: str | None, *, pending: bool) -> None:
        """With a namespace, only the records of objects that were in it."""
        async for stored in records_awaiting_cleanup(session) if pending else all_records(session):
            record, configmap = stored.record, stored.configmap
            if record and namespace and record.owner.namespace != namespace:
                continue
            if stored.problem or not record:
                self._skipped.append(
                    _Skipped(str(configmap), configmap.reference(), stored.problem)
                )
                continue
            order = record.owner.namespace, record.owner.name, record.owner.uid
            self._rows.append(_Row(order, await _cells(session, record), self._file.tell()))
            data = record.to_body() | {"operatorNamespace": configmap.namespace}
            self._file.write(f"{json.dumps(data)}\n".encode())
        self._rows.sort()

    @property
    def has_records(self) -> bool:
        return bool(self._rows)

    def dump(self, form: str) -> None:
        skipped = [{"object": each.reference, "reason": each.reason} for each in self._skipped]
        dump_items(self._records(), {"skipped": skipped}, form)

    def show(self) -> None:
        if self._rows:
            heading = ["UID", "STATE", "NAMESPACE", "NAME", "AGE", "HOLDS", "CAUSE"]
            table(heading, (row.cells for row in self._rows))
        elif not self._skipped:
            say("There are no leftovers.")
        for each in self._skipped:
            note(f"skipped {each.name}: {each.reason}")

    def _records(self) -> Iterator[Body]:
        for row in self._rows:
            self._file.seek(row.offset)
            yield json.loads(self._file.readline())


async def _cells(session: Session, record: Leftover) -> list[str]:
    owner, cause = record.owner, str(record.cause)
    if record.in_window:
        cause += f": {record.how_long}"
    if record.cause is Cause.UNANSWERED_CALL:
        cause += f": {await unanswered_call(session, record)}"
    elif end := await late_calls_end(session, record):
        cause += f"; a call to the backend may still land until {end}"
    if (blocked := record.cleanup) and blocked.reason != "LateCallsPending":  # Said above.
        cause += f"; held at {blocked.step}: {blocked.message}"
    name = f"{owner.kind.partition('.')[0].lower()}/{owner.name}"
    holds = some((f"{hold.kind} {hold.name}" for hold in record.holds), most=3)
    cells = owner.uid, record.state, owner.namespace, name, age(record.since), holds, cause
    return [clip(cell) for cell in cells]
