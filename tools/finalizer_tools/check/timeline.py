"""What happens during one trial: the operator's writes, and what they change."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from finalizer_tools.check.manifests import Object
from finalizer_tools.check.proxy import Write

Phase = Literal["create", "update", "delete"]
Moment = Literal["before-write", "after-write", "after-change"]

MOST_WRITES_TO_A_PATH = 10
# Events, questions about rights, and the heartbeats of leader election.
_BACKGROUND = re.compile(
    r"\w+ .*/(events(/[^/]+)?|\w+reviews|\w*kopfpeerings/[^/]+)|(PUT|PATCH) .*/leases/[^/]+"
)
_OBJECT_PATH = re.compile(
    r"(?P<api>/api/v1|/apis/[^/]+/[^/]+)(/namespaces/[^/]+)?/(?P<plural>[^/]+)(/[^/]+)?"
)
# Timestamps and resourceVersions: two writes that differ only in these are the same write.
_VOLATILE = re.compile(rb'\d{4}-\d\d-\d\dT[\d:.]+|"\d+"')


class Point(NamedTuple):
    """A place in an object's life, such as just before the second write of its deletion."""

    phase: Phase
    moment: Moment
    number: int

    def __str__(self) -> str:
        return f"{self.phase}/{self.moment}-{self.number}"


class Request(NamedTuple):
    """How to know a request to the backend again without reading it, since it may be encrypted."""

    changes_before: int
    size: int
    lookalikes_before: int
    """How many of about that size were answered since the previous change."""


class Timeline:
    """The proxy and the relay call this from their threads, one at a time."""

    def __init__(
        self,
        read_object: Callable[[], Object | None],
        read_backend: Callable[[], Counter[str]],
        kill_operator: Callable[[], None],
    ) -> None:
        self._read_object, self._read_backend = read_object, read_backend
        self._kill_operator = kill_operator
        self._before = read_backend()
        self.lock = threading.RLock()
        self.activity = threading.Event()
        """Set whenever something happens, to wake a trial that is waiting."""

        self.events: list[str] = []
        self.object: Object | None = None
        self.gained: Counter[str] = Counter()
        """The resources that the backend has and did not have when the trial began."""
        self.exempt: Counter[str] = Counter()
        """Those of them that the operator need not remove."""
        self.points: list[Point] = []
        self.creating_requests: list[Request] = []
        self.longest_gap = 0.0
        self.crashed = False
        self.children: Counter[str] = Counter()
        """How many objects the operator has created and not deleted, by their kind's path."""
        self.children_ever: Counter[str] = Counter()
        self.missing_rights: set[str] = set()

        # What a trial may ask for.
        self.crash_at: Point | None = None
        self.delay: Request | None = None
        self.hold_answers = False
        self.intercept: Callable[[Write], None] | None = None
        self.on_finalizers_changed: Callable[[], None] = lambda: None

        self._guarded: Counter[str] = Counter()
        self._survivors: Counter[str] = Counter()
        self._last_activity = self._last_progress = time.monotonic()
        self._finalizers: list[str] = []
        self.begin("create")

    def begin(self, phase: Phase) -> None:
        with self.lock:
            self.phase = phase
            self._sent: set[Write] = set()
            self._stored: set[Write] = set()
            self._answered: list[int] = []
            self.made_when_phase_began = self._made_at_last_answer = self.made

    def count(self, phase: Phase, moment: Moment) -> int:
        return sum(point[:2] == (phase, moment) for point in self.points)

    def note(self, event: str, is_progress: bool = True) -> None:
        with self.lock:
            self.longest_gap = max(self.longest_gap, self.quiet_for())
            self.events.append(event)
            self.touch(is_progress)

    def touch(self, is_progress: bool = True) -> None:
        self._last_activity = time.monotonic()
        if is_progress:
            self._last_progress = self._last_activity
        self.activity.set()

    def quiet_for(self) -> float:
        return time.monotonic() - self._last_activity

    def stalled_for(self) -> float:
        """Like `quiet_for`, but only the first write to a path counts. The rest may be retries."""
        return time.monotonic() - self._last_progress

    def look(self) -> None:
        """Read the object and then the backend, and note what has changed."""
        with self.lock:
            self.look_at_object()
            gained = self._read_backend() - self._before
            for line in (self.gained - gained).elements():
                self.note(f"the backend loses {line}")
            for line in (gained - self.gained).elements():
                self.note(f"the backend gains {line}")
            self.gained = gained
            self._survivors &= gained

    @property
    def made(self) -> Counter[str]:
        """The resources that must go with the object."""
        return self.gained - self.exempt

    def guard(self, resources: Counter[str]) -> None:
        """From now on, notice if one of these goes, even if it comes back."""
        with self.lock:
            self._guarded = resources & self.gained
            self._survivors = self._guarded.copy()

    def destroyed(self) -> list[str]:
        """Lines are counted, because another object's resource may have the same line."""
        return sorted(self._guarded - self._survivors)

    def look_at_object(self) -> None:
        with self.lock:
            existed, self.object = self.object, self._read_object()
            if existed and not self.object:
                self.note("the object is gone")
            elif self.object and self.finalizers != self._finalizers:
                self._finalizers = self.finalizers
                self.note(f"its finalizers are now [{', '.join(self.finalizers)}]")
            else:
                return
            self.on_finalizers_changed()

    @property
    def finalizers(self) -> list[str]:
        return list(self.object["metadata"].get("finalizers", [])) if self.object else []

    def before_write(self, write: Write) -> None:
        if _is_background(write):
            return
        with self.lock:
            # An operator that polls may repeat a write for ever. That is not progress.
            to_same_path = sum(each.path == write.path for each in self._sent)
            if _without_volatile(write) not in self._sent and to_same_path < MOST_WRITES_TO_A_PATH:
                self.look()
                point = Point(self.phase, "before-write", len(self._stored) + 1)
                is_new = point not in self.points  # A refused write leaves its number to the next.
                if is_new and not self._reach(point, f"just before it sends {_describe(write)}"):
                    return
                self._sent.add(_without_volatile(write))
                self.note(f"the operator sends {_describe(write)}", is_progress=not to_same_path)
            if self.intercept:
                self.intercept(write)

    def after_write(self, write: Write, status: int) -> None:
        with self.lock:
            self._count_child(write, status)
            if _without_volatile(write) not in self._sent - self._stored:
                return
            if status >= 400:
                refusal = f"the API server refuses {_describe(write)} with {status}"
                if refusal not in self.events:
                    self.note(refusal)
                return
            self._stored.add(_without_volatile(write))
            self.touch(is_progress=False)
            self.look_at_object()
            self._reach(Point(self.phase, "after-write", len(self._stored)), "before the answer")

    def _count_child(self, write: Write, status: int) -> None:
        found = _OBJECT_PATH.fullmatch(write.path)
        if not found or found["plural"] in ("events", "leases") or _is_background(write):
            return
        kind = f"{found['api']}/{found['plural']}"
        if status == 201:
            self.children[kind] += 1
            self.children_ever[kind] += 1
        elif write.method == "DELETE" and status < 400:
            self.children[kind] -= 1

    def delays(self, size: int) -> bool:
        if not self.delay:
            return False
        with self.lock:
            wanted, seen = self.delay, self._request(size)
            if not wanted or not _alike(size, wanted.size) or seen != wanted._replace(size=size):
                return False
            self.delay = None
            self.note("the operator sends a request to the backend, and the network delays it")
            self._crash("while it waits for the answer")
            return True

    def before_answer(self, size: int) -> None:
        if not self.hold_answers:
            return
        with self.lock:
            self.look()
            if self.made == self._made_at_last_answer:
                self._answered.append(size)
                return
            if self.phase == "create" and self.made - self._made_at_last_answer:
                self.creating_requests.append(self._request(size))
            self._made_at_last_answer, self._answered = self.made, []
            number = self.count(self.phase, "after-change") + 1
            self._reach(Point(self.phase, "after-change", number), "before the backend's answer")

    def _request(self, size: int) -> Request:
        lookalikes = sum(_alike(each, size) for each in self._answered)
        return Request(self.count(self.phase, "after-change"), size, lookalikes)

    def _reach(self, point: Point, when: str) -> bool:
        """Whether the operator lives on."""
        self.points.append(point)
        if point != self.crash_at:
            return True
        self.crash_at = None
        self._crash(when)
        return False

    def _crash(self, when: str) -> None:
        self._kill_operator()
        self.note(f"the operator is killed {when}")
        self.crashed, self.hold_answers = True, False


def _is_background(write: Write) -> bool:
    return bool(_BACKGROUND.fullmatch(f"{write.method} {write.path}"))


def _without_volatile(write: Write) -> Write:
    return write._replace(body=_VOLATILE.sub(b"", write.body))


def _alike(size: int, other: int) -> bool:
    return abs(size - other) <= other // 50


def _describe(write: Write) -> str:
    path = re.sub(r"^/(api|apis/[^/]+)/[^/]+/(namespaces/[^/]+/(?=.))?", "", write.path)
    return f"{write.method} {path}"
