"""One trial: a new object from the sample, what is done to it, and how its end is judged.

An operator need not say when it has finished, so the check waits for silence. Silence is only
ever a reason to go on to the next action, which a sound operator survives at any time. A flaw
needs more: something that is still wrong after a long wait.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from finalizer_tools.check.harness import Harness
from finalizer_tools.check.plan import CannotCheck, Object
from finalizer_tools.check.timeline import Point, Request, Timeline
from finalizer_tools.sandbox.api import ClusterError

BRIEF = 0.3
"""Seconds of silence to wait once all that was expected has happened."""


@dataclass
class Finding(Exception):
    """What a trial found wrong."""

    problem: str
    """One word, such as leaked or stuck."""
    message: str
    events: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)


class Skip(Exception):
    """The trial could not be carried out, for this reason."""


@dataclass
class UsualLife:
    """What the operator does with the sample when nothing disturbs it."""

    resources: int = 1
    writes_to_create: int = 0
    points: list[Point] = field(default_factory=list)
    creating_requests: list[Request] = field(default_factory=list)
    finalizers: list[str] = field(default_factory=list)
    longest_gap: float = 0
    recorded: bool = False
    """False during the first life, when all of the above is still unknown."""


class Trial:
    """A context manager, which clears away its objects however the trial ends."""

    def __init__(self, harness: Harness, usual: UsualLife) -> None:
        self.harness, self.usual = harness, usual
        self.cluster, self.operator = harness.cluster, harness.operator
        self.timeout = harness.plan.timeout
        self.name = f"check{secrets.token_hex(4)}"  # Valid in DNS, SQL and S3 alike.
        variables = harness.variables | {"NAME": self.name}
        self.sample, *self.companions = harness.plan.sample.objects(variables)
        metadata = self.sample["metadata"]
        if self.name not in metadata["name"]:
            metadata["name"] = self.name
        self.namespace: str = metadata.get("namespace") or self.name
        for body in (self.sample, *self.companions):
            body["metadata"]["namespace"] = self.namespace
        self._created: list[Object] = []

    def __enter__(self) -> Self:
        harness = self.harness
        harness.start_operator()
        self._log_start = len(self.operator.log())
        self.timeline = Timeline(
            lambda: self.cluster.read(self.sample), harness.listing.read, self.operator.kill
        )
        harness.traffic.current = [self.name]
        harness.traffic.timeline = self.timeline
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        traffic = self.harness.traffic
        try:
            if error is None or isinstance(error, Finding | Skip):
                self._clear_away(is_stuck=isinstance(error, Finding) and error.problem == "stuck")
        finally:
            traffic.timeline = None
            traffic.earlier += traffic.current

    # How long to wait. Each is a time without any write or change at the backend.

    @property
    def pause(self) -> float:
        """Longer than the operator is likely to rest between two steps."""
        gap = (self.usual if self.usual.recorded else self.timeline).longest_gap
        return min(max(3, self.timeout / 30, 2 * gap), self.timeout)

    @property
    def reaction(self) -> float:
        """Long enough for the operator to begin on something that it has just seen."""
        return max(0.5, 1.5 * self.usual.longest_gap)

    @property
    def grace(self) -> float:
        """How long a resource may outlive its object."""
        return max(self.timeout / 9, 2 * self.pause)

    def wait(self, condition: Callable[[], object], silence: float) -> bool:
        """Wait for the condition. False after `silence` seconds in which nothing happens."""
        timeline = self.timeline
        deadline = time.monotonic() + silence + 3 * self.timeout  # if it never falls silent
        while True:
            self._restart_if_it_exited()
            with timeline.lock:
                began, was_quiet = time.monotonic(), timeline.quiet_for()
                timeline.look()
                if error := self.harness.traffic.error:
                    raise error
                if condition():
                    return True
                if min(was_quiet, timeline.quiet_for()) > silence or began > deadline:
                    return False
            # Leave the operator at least half of the time, however slow the listing is.
            time.sleep(max(time.monotonic() - began, min(0.05 + was_quiet / 10, 0.5)))

    def wait_gone(self, body: Object, silence: float) -> bool:
        return self.wait(lambda: not self.cluster.read(body), silence)

    def rest(self, silence: float) -> None:
        """Wait until nothing has happened for that long, or a planned crash has happened."""
        self.wait(lambda: not self.operator.started, silence)

    # Actions.

    def create(self, finalizers: list[str] | None = None) -> None:
        if finalizers:
            self.sample["metadata"].setdefault("finalizers", []).extend(finalizers)
        try:
            for body in self.companions:
                self.add(body)
            with self.timeline.lock:
                self.add(self.sample)
                self.timeline.touch()
                self.timeline.note(
                    f"{self.sample['kind']} {self.sample['metadata']['name']} is created"
                )
        except ClusterError as error:
            raise CannotCheck(f"cannot create {self.harness.plan.sample.path}: {error}") from None

    def add(self, body: Object) -> Object:
        created = self.harness.apply(body)
        self._created.append(created)
        self.harness.traffic.current.append(created["metadata"]["uid"])
        return created

    def wait_until_made(self) -> bool:
        """Wait until it has its resources and the operator rests, or has crashed as planned."""
        timeline, usual = self.timeline, self.usual

        def has_resources() -> bool:
            return timeline.made.total() >= usual.resources or not self.operator.started

        if not self.wait(has_resources, self.timeout):
            return False
        self.wait_for_usual_writes()
        return True

    def wait_for_usual_writes(self) -> None:
        """Or until the operator rests without having made them all."""

        def has_written() -> bool:
            done = self.timeline.count("create", "after-write") >= self.usual.writes_to_create
            return (self.usual.recorded and done) or not self.operator.started

        while not self.wait(has_written, pause := self.pause):
            if self.pause <= pause:  # Otherwise the operator has just turned out to be slower.
                return
        self.rest(BRIEF)

    def provision(self, finalizers: list[str] | None = None) -> None:
        self.create(finalizers)
        if not self.wait_until_made():
            raise Skip(
                "a new object did not get its resources. If the sample's spec names a resource,"
                " use ${NAME} there, so that what an earlier trial left is not in the way"
            )

    def delete(self) -> None:
        with self.timeline.lock:
            self.timeline.begin("delete")
            self.cluster.delete(self.sample)
            self.timeline.note("the object is deleted")

    def kill_operator(self) -> None:
        self.operator.kill()
        self.timeline.note("the operator is killed")

    def start_operator(self) -> None:
        self.timeline.look()
        self.timeline.note("the operator starts again")
        self.harness.start_operator()
        self.timeline.touch()

    # Judgement.

    def require_clean_end(self, silence: float = BRIEF, extra_grace: float = 0) -> None:
        """The deleted object must go, and so must all that was made for it."""
        timeline = self.timeline
        if not self.wait(lambda: not timeline.object, self.timeout + extra_grace):
            held_by = ", ".join(timeline.finalizers)
            raise self.finding(
                "stuck", f"the object is still held by {held_by} after {self.timeout:g} s"
            )
        self.rest(silence)
        if not self.wait(lambda: not timeline.made, self.grace + extra_grace):
            raise self.finding(
                "leaked", "the object is gone, and the backend still has its resource"
            )

    def finding(self, problem: str, message: str) -> Finding:
        with self.timeline.lock:
            events, left = list(self.timeline.events), sorted(self.timeline.made.elements())
        return Finding(problem, message, events, left, self.operator.log()[self._log_start :][-5:])

    def _restart_if_it_exited(self) -> None:
        """As the kubelet would. An operator may well exit when its backend is unreachable."""
        if (status := self.operator.exit_status()) is None:
            return
        if not self.usual.recorded:
            raise self.operator.failure(f"exited with status {status}")
        self.operator.kill()
        time.sleep(1)
        self.operator.start()
        if (event := f"the operator exits with status {status}") not in self.timeline.events:
            self.timeline.note(event)

    def _clear_away(self, is_stuck: bool) -> None:
        """Let the operator clean up if it will, and then leave it nothing to work on."""
        timeline = self.timeline
        timeline.crash_at = timeline.delay = timeline.intercept = None
        timeline.hold_answers = False
        if not self.operator.started:
            self.start_operator()
        for body in reversed(self._created):
            self.cluster.delete(body)
            if self.cluster.read(body) and not is_stuck:
                timeline.touch()
                is_stuck = not self.wait_gone(body, self.timeout)
            with suppress(ClusterError):  # It has usually gone.
                self.cluster.patch(body, {"metadata": {"finalizers": None}})


Scenario = Callable[[Trial], None]
"""Acts out one trial. It raises Finding or Skip, or returns if the operator passed."""
