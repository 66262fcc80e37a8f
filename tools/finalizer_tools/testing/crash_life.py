"""One object's life with one crash in it, judged by what it leaves in the backend."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from finalizer_tools.sandbox.cluster import Cluster
from finalizer_tools.testing.crash_operator import Mode, Operator, Point
from finalizers import Body
from finalizers.api.children import overlay
from finalizers.api.parsing import parse_managed
from finalizers.kube.models import now
from finalizers.leftovers import policy

_FAILED_PASSES = 5
_LONGEST_PAUSE = 2


class Flaw(Exception):
    """What the operator did wrong."""


@dataclass
class Setup:
    """What all lives share. They take turns, so whatever appears is the running one's doing."""

    cluster: Cluster
    start: Callable[[Point | None], Operator]
    exists: Callable[[], Iterable[Any]]
    with_fields: Callable[[Body, Body], Body]
    """A manifest with these fields of `ManagedSpec` set."""
    timeout: float
    overlap: bool
    """Whether another life may have a turn while this one's cleanup waits."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    usual_count: int | None = None
    """How many things an undisturbed operator makes for one object."""

    def __post_init__(self) -> None:
        self._listed = self.foreign = self._list()

    def look(self) -> tuple[Counter[str], Counter[str]]:
        """What exists now, and how much of that is new since the last look."""
        earlier, self._listed = self._listed, self._list()
        return self._listed, self._listed - earlier

    def _list(self) -> Counter[str]:
        return Counter(map(str, self.exists()))


class Life:
    def __init__(self, setup: Setup, point: Point | None = None, recovers: bool = False) -> None:
        """With `recovers`, a crash in provisioning is followed by a restart before the deletion."""
        self._setup, self._point, self._recovers = setup, point, recovers
        self._made: Counter[str] = Counter()
        self.crashed = False
        self.points: list[Point] = []

    def __str__(self) -> str:
        if self._point is None:
            return "with no crash at all"
        if self._point.mode == "cleanup":
            sequel = "a restart"
        elif self._recovers:
            sequel = "a restart, then a deletion"
        else:
            sequel = "a deletion, then a restart"
        return f"a crash {self._point}, then {sequel}"

    async def live(self, sample: Body) -> None:
        """Call this with the turn taken. Raises `Flaw`."""
        cluster = self._setup.cluster
        self._body = cluster.apply(sample)
        self._operator = self._setup.start(self._point)
        self.points = self._operator.points
        try:
            if await self._run("provisioning", restart=self._recovers):
                self._count()
            cluster.delete(self._body)
            await self._run("cleanup", restart=True)
            if left := self._look():
                raise Flaw(f"leaked: {some(left)}")
        finally:
            await self._discard()

    async def _discard(self) -> None:
        cluster = self._setup.cluster
        await self._operator.close()
        if cluster.read(self._body):
            cluster.patch(self._body, {"metadata": {"finalizers": None}})
            cluster.delete(self._body)
        self._setup.look()  # What this life left is not the next one's doing.

    async def _run(self, mode: Mode, restart: bool) -> bool:
        """Run passes until the object is Ready or gone. False if a crash ended that."""
        failures, waited = 0, 0.0
        while True:
            if self._operator.dead:
                if not restart:
                    return False
                await self._operator.close()
                self._operator = self._setup.start(None)
            self._operator.mode = mode
            delay = min(await self._operator.reconcile(self._body), _LONGEST_PAUSE)
            if self._operator.dead:
                self.crashed = True
                continue
            if self._setup.cluster.read(self._body) is None:
                if mode == "provisioning":
                    raise Flaw("the object went before it was Ready")
                await self._operator.reconcile(self._body)  # As the watch would have it do.
                if not self._operator.dead:
                    return True
                self.crashed = True
                continue
            current = await self._operator.view(self._body) or {}
            if mode == "provisioning" and _ready(current)["status"] == "True":
                return True
            failures = 0 if self._operator.waiting else failures + 1
            if failures == _FAILED_PASSES or waited > self._setup.timeout:
                ready = _ready(current)
                raise Flaw(f"stuck in {mode}: {ready['reason']}: {ready['message']}")
            waited += max(delay, 0.05)
            await self._pause(delay, share=self._setup.overlap and mode == "cleanup")

    async def _is_ready(self) -> bool:
        return bool(_ready(await self._operator.view(self._body) or {})["status"] == "True")

    async def _pause(self, seconds: float, share: bool) -> None:
        if not share:
            await asyncio.sleep(seconds)
            return
        self._look()
        self._setup.turn.release()
        try:
            await asyncio.sleep(seconds)
        finally:
            await self._setup.turn.acquire()

    def _count(self) -> None:
        made, usual = self._look(), self._setup.usual_count
        if usual is None:
            if not made:
                raise Flaw("`exists` lists nothing new for a Ready object, so no leak could show")
            self._setup.usual_count = made.total()
        elif made.total() != usual:
            raise Flaw(f"Ready with {made.total()} things in place of {usual}: {some(made)}")

    def _look(self) -> Counter[str]:
        """What this life has made that still exists."""
        listed, new = self._setup.look()
        if lost := self._setup.foreign - listed:
            self._setup.foreign -= lost
            raise Flaw(f"destroyed what was there before: {some(lost)}")
        self._made = (self._made + new) & (listed - self._setup.foreign)
        return self._made


class LifeBesideForeignResources(Life):
    """Its resources exist already, with another object's mark. Its cleanup must not touch them."""

    def __str__(self) -> str:
        return "with another object's resources in the way"

    async def live(self, sample: Body) -> None:
        cluster = self._setup.cluster
        self._operator = self._setup.start(None)
        earlier = await self._leave_resources_behind(sample)
        # The helper would turn it away before any step, and it is the steps that are on trial.
        unasked = {"metadata": {"annotations": {policy.START_EMPTY: earlier["metadata"]["uid"]}}}
        self._body = cluster.apply(
            overlay(self._setup.with_fields(sample, {"adopt": False}), unasked)
        )
        try:
            await self._check_sweep(earlier)
            for _ in range(_FAILED_PASSES):  # It should get no further than a Conflict.
                await self._operator.reconcile(self._body)
            foreign = self._made & self._setup.look()[0]
            cluster.delete(self._body)
            await self._run("cleanup", restart=True)
            if lost := foreign - self._setup.look()[0]:
                raise Flaw(f"the cleanup does not check the mark, and destroyed {some(lost)}")
        finally:
            await self._discard()
            await self._reap(earlier)

    async def _leave_resources_behind(self, sample: Body) -> Body:
        cluster = self._setup.cluster
        self._body = cluster.apply(self._setup.with_fields(sample, {"deletionPolicy": "Retain"}))
        await self._run("provisioning", restart=True)
        self._look()
        view = await self._operator.view(self._body) or self._body
        cluster.delete(self._body)
        await self._run("cleanup", restart=True)
        return view

    async def _check_sweep(self, view: Body) -> None:
        """Otherwise a mistake in the sweep would show only when the first orphan turns up."""
        running = self._operator.running
        if not running.kind.controller.sweep:
            return
        backend = await running.kind.backends.get(running.kind.controller.backend_in(view["spec"]))
        scan = await running.sweeps.scan(backend)
        if (found := scan.marks.get(view["metadata"]["uid"])) is None:
            cause = f": {backend.scrub(repr(scan.error))}" if scan.error else ""
            raise Flaw(f"the sweep does not find the mark of a resource that has no object{cause}")
        meta = view["metadata"] | {"deletionTimestamp": now()}  # The spec is only for a cleanup.
        deleted = view | {"metadata": meta, "spec": found.spec.to_body()}
        _, invalid = parse_managed(self._operator.model, deleted)
        if invalid:
            raise Flaw(f"the sweep yields a spec that the kind's model refuses: {invalid}")

    async def _reap(self, earlier: Body) -> None:
        """Have the operator clean up what was retained, as `finalizers leftovers reap` does."""
        operator, uid = self._setup.start(None), earlier["metadata"]["uid"]
        records = operator.running.kind.records
        try:
            if stored := await records.read(uid):
                await records.update(stored, policy.reaped(stored.value, now()))
            async with asyncio.timeout(self._setup.timeout):
                while await records.exists(uid):
                    await asyncio.sleep(min(await operator.reconcile(earlier), _LONGEST_PAUSE))
        except TimeoutError:
            raise Flaw("a cleanup from a leftover record, with no object, does not end") from None
        finally:
            await operator.close()


def _ready(body: Body) -> Body:
    unseen = {"status": "Unknown", "reason": "NoStatus", "message": "no pass got as far as that"}
    conditions = body.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == "Ready"), unseen)


def some(things: Counter[str]) -> str:
    names = sorted(things.elements())
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
