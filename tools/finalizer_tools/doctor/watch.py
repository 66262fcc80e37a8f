"""`watch`: follows every deletion, as a `Mirror` hears of it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from finalizer_tools.doctor import evidence
from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.kinds import Kinds
from finalizer_tools.doctor.mirror import SERVER, Mirror
from finalizer_tools.doctor.output import age, clip
from finalizer_tools.doctor.scan import Gaps
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe
from finalizer_tools.doctor.status import read_status
from finalizer_tools.doctor.stuck import Tally, holds, take_tally
from finalizers.kube.client import CRDS, NAMESPACES, SECRETS
from finalizers.kube.discovery import discover

_LEAST_PAUSE, _MOST_PAUSE = 0.2, 1.0
"""Seconds between two updates of the board. A change ends the longer pause."""
_DISCOVERY_SECONDS = 3
"""How often it looks for new kinds, and for what operators report on their Leases."""
_READS = 20
"""How many objects are read in full in one update, for what their controllers report."""


@dataclass
class Deletion:
    item: Item
    waiting: dict[str, str] = field(default_factory=dict)
    """For each finalizer that is left, what it waits for."""
    removed: dict[str, str] = field(default_factory=dict)
    """For each that we saw go, how long it had waited."""
    report: str = ""
    read_at: str = ""
    """The resourceVersion that `report` is from."""

    @property
    def waited(self) -> str:
        due = self.item.due
        return age(due) if due and due < datetime.now(UTC) else "0s"


@dataclass
class Board:
    """What is terminating, as of the last update."""

    deletions: dict[str, Deletion] = field(default_factory=dict)
    gaps: Gaps = field(default_factory=dict)
    gone: int = 0
    last_gone: deque[str] = field(default_factory=lambda: deque(maxlen=3))
    changes: list[str] = field(default_factory=list)
    """What the last update found to be new."""

    async def update(self, session: Session, tally: Tally, history: list[Item]) -> None:
        """`history` has the states that objects went through on their way to the tally."""
        self.changes = [
            f"incomplete: {name}: {why}"
            for name, why in tally.gaps.items()
            if name not in self.gaps
        ]
        self.gaps = tally.gaps
        found = {each.uid: each for each in sorted(tally.terminating, key=Item.order)}
        for item in [*history, *found.values()]:
            deletion = self.deletions.setdefault(item.uid, Deletion(item))
            deletion.item = item
            self._note(deletion, await holds(session, item, tally))
        for uid, deletion in list(self.deletions.items()):
            if uid not in found and deletion.item.resource.name not in self.gaps:
                self.last_gone.append(f"{deletion.item}: gone after {deletion.waited}")
                self.changes.append(self.last_gone[-1])
                self.gone += 1
                del self.deletions[uid]
        stale = [d for d in self.deletions.values() if d.read_at != _version(d.item)]
        # Those read longest ago come first, so that a busy object cannot starve the others.
        stale.sort(key=lambda each: (len(each.read_at), each.read_at))
        await asyncio.gather(*(self._read(session, each) for each in stale[:_READS]))

    def _note(self, deletion: Deletion, waiting: dict[str, str]) -> None:
        for name in deletion.waiting:
            if name not in waiting:
                deletion.removed[name] = deletion.waited
                self.changes.append(f"{deletion.item}: {name} done after {deletion.waited}")
        for name, what in waiting.items():
            if deletion.waiting.get(name) != what:
                line = f"{deletion.item}: {name} has waited {deletion.waited} for {what}"
                self.changes.append(line)
        deletion.waiting = waiting

    async def _read(self, session: Session, deletion: Deletion) -> None:
        deletion.read_at = _version(deletion.item)
        if deletion.item.is_a(SECRETS) or deletion.item.is_a(NAMESPACES):
            return  # One is none of our business, and the other only repeats what is inside it.
        with suppress(*REQUEST_ERRORS):
            if item := await session.reread(deletion.item):
                cleanup = read_status(item).cleanup
                ours = [f"held at {cleanup.step}: {cleanup.message}"] if cleanup else []
                report = clip(next(iter([*ours, *evidence.reports(item)]), ""))
                if report and report != deletion.report:
                    self.changes.append(f"{item}: {report}")
                deletion.report = report

    def tree(self) -> Iterator[tuple[int, Deletion]]:
        """Each with its depth: below its owner, or else its CRD or namespace, if that is here."""
        containers = {
            (each.item.resource.name, each.item.name): uid for uid, each in self.deletions.items()
        }
        children: dict[str, list[str]] = {}
        for uid, each in sorted(self.deletions.items(), key=lambda pair: pair[1].item.order()):
            above = [
                *(owner["uid"] for owner in each.item.owners),
                containers.get((CRDS.name, each.item.resource.name)),
                containers.get((NAMESPACES.name, each.item.namespace)),
            ]
            parent = next((one for one in above if one in self.deletions), "")
            children.setdefault(parent, []).append(uid)
        # Owners that wait for each other are below no root, so every object gets a turn as one.
        todo = [(0, uid) for uid in reversed([*children.get("", ()), *self.deletions])]
        seen = set()
        while todo:
            depth, uid = todo.pop()
            if uid not in seen:
                seen.add(uid)
                yield depth, self.deletions[uid]
                todo += [(depth + 1, child) for child in reversed(children.get(uid, ()))]


def _version(item: Item) -> str:
    return str(item.meta.get("resourceVersion"))


async def watch(
    session: Session, namespace: str, show: Callable[[Board], None], *, until_empty: bool
) -> int:
    """Returns the exit status. Only the first update may fail: a later one is tried again."""
    board, discovered = Board(), time.monotonic()
    with closing(Mirror(session.client, namespace)) as mirror:
        tally = await take_tally(session, namespace, source=mirror.scan)
        await board.update(session, tally, mirror.take_history())
        while True:
            show(board)
            if until_empty and not board.deletions:
                return 3 if board.gaps else 0
            await asyncio.sleep(_LEAST_PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(mirror.changed.wait(), _MOST_PAUSE - _LEAST_PAUSE)
            try:
                if time.monotonic() > discovered + _DISCOVERY_SECONDS:
                    kinds = Kinds(await discover(session.client))
                    session = Session(session.flags, session.client, kinds, session.namespace)
                    discovered = time.monotonic()
                tally = await take_tally(session, namespace, must_exist=False, source=mirror.scan)
                await board.update(session, tally, mirror.take_history())
            except REQUEST_ERRORS as error:
                board.changes = [f"incomplete: {describe(error)}"] * (SERVER not in board.gaps)
                board.gaps = {SERVER: describe(error)}
