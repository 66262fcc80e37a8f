"""One trial: a new object from the sample, what is done to it, and how its end is judged.

An operator need not say when it has finished, so the check waits for silence. Silence is only
ever a reason to go on to the next action, which a sound operator survives at any time. A flaw
needs more: something that is still wrong after a long wait.
"""

import secrets
import time
from collections import Counter
from collections.abc import Callable

from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.harness import Harness
from finalizer_tools.check.manifests import Object
from finalizer_tools.check.outcomes import CannotCheck, Finding, Problem, Skip
from finalizer_tools.check.timeline import Timeline
from finalizer_tools.sandbox.api import ClusterError

BRIEF = 0.3
"""Seconds of silence to wait once all that was expected has happened."""
RETRYING = 1.4
"""Times --timeout that an operator may write without progress. It outlasts two kopf backoffs."""
LOG_LINES_SHOWN = 5


class Trial:
    """`stage.play` begins and ends it. A scenario acts it out with the methods here."""

    timeline: Timeline

    def __init__(self, harness: Harness, usual: UsualLife, replay_of: Problem | None) -> None:
        self.harness, self.usual, self.replay_of = harness, usual, replay_of
        self.cluster, self.operator = harness.cluster, harness.operator
        plan = harness.plan
        self.timeout = plan.timeout
        self.name = f"check{secrets.token_hex(4)}"  # Valid in DNS, SQL and S3 alike.
        self.sample, *self.companions = plan.sample.objects(harness.variables, self.name)
        self.parents = plan.parent.objects(harness.variables, self.name) if plan.parent else []
        metadata = self.sample["metadata"]
        if self.name not in metadata["name"]:
            metadata["name"] = self.name
        self.namespace: str = metadata.get("namespace") or self.name
        for body in (self.sample, *self.companions, *self.parents):
            body["metadata"]["namespace"] = self.namespace
        self.created: list[Object] = []
        self.parent_resources: Counter[str] = Counter()
        self.parent_writes = 0
        self.only_warns = False
        """A scenario sets this from the moment at which what it finds is no more than a warning."""
        self.end_is_judged = False
        self.extra_grace = 0.0
        self._log_start = len(self.operator.log())

    def begin_timeline(self) -> None:
        """Whatever the backend has by now is not the object's."""
        traffic, listing = self.harness.traffic, self.harness.listing
        self.timeline = traffic.timeline = Timeline(
            lambda: self.cluster.read(self.sample),
            lambda: traffic.without_other_trials(listing.read()),
            self.operator.kill,
        )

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

    @property
    def grace_to_go(self) -> float:
        """How long to give an object that may rightly be held, before what holds it is removed."""
        return min(self.grace, self.patience("stuck"))

    @property
    def overdue(self) -> float:
        """Longer than any of its deletions has taken."""
        return min(max(self.pause, 2 * self.harness.history.slowest_release), self.timeout)

    def patience(self, problem: Problem) -> float:
        """How long before something counts as stuck or unfinished.

        The whole of --timeout is spent only once for each problem, so no flaw rests on a short
        wait alone: the operator has by then been seen to have that problem.
        """
        proven, replays = problem in self.harness.history.proven, problem == self.replay_of
        if not (proven or replays):
            return self.timeout
        if proven and replays:
            floor = 2 * self.reaction
        else:
            floor = self.pause if replays else 2 * self.pause
        return min(max(floor, 2 * self.harness.history.slowest_release), self.timeout)

    def wait(self, condition: Callable[[], object], silence: float) -> bool:
        """Wait for the condition. False after `silence` seconds in which nothing happens."""
        return self._wait(condition, lambda: silence)

    def wait_patiently(self, condition: Callable[[], object]) -> bool:
        """As long as for a stuck object, where it is no flaw if the condition never holds."""
        return self._wait(condition, lambda: self.patience("stuck"))

    def wait_in_vain(
        self, problem: Problem, condition: Callable[[], object], extra: float = 0
    ) -> int | None:
        """None once the condition holds. Otherwise the seconds after which that is `problem`.

        The wait can become shorter while it lasts: see overlap.py.
        """
        timeline = self.timeline

        def silence() -> float:
            patience, stalled = self.patience(problem), timeline.stalled_for() - extra
            if stalled > (patience if problem == self.replay_of else RETRYING * self.timeout):
                return 0
            if patience == self.timeout and stalled > self.overdue:
                self.harness.on_overdue()
            return patience + extra

        if self._wait(condition, silence):
            return None
        return round(max(self.patience(problem) + extra, timeline.stalled_for() - 1))

    def _wait(self, condition: Callable[[], object], silence: Callable[[], float]) -> bool:
        timeline = self.timeline
        deadline = time.monotonic() + silence() + 3 * self.timeout  # if it never falls silent
        while True:
            self._restart_if_it_exited()
            with timeline.lock:
                began, was_quiet = time.monotonic(), timeline.quiet_for()
                timeline.look()
                if error := self.harness.traffic.error:
                    raise error
                if condition():
                    return True
                if min(was_quiet, timeline.quiet_for()) > silence() or began > deadline:
                    return False
                timeline.activity.clear()
            # Leave the operator at least half of the time, however slow the listing is.
            time.sleep(time.monotonic() - began)
            # The proxy tells of each write at once. All else has to be polled for.
            quiet = timeline.quiet_for()
            timeline.activity.wait(min(0.15 + quiet / 4, 0.5, silence() - quiet))

    def wait_gone(self, body: Object, silence: float) -> bool:
        return self.wait(lambda: self.is_gone(body), silence)

    def is_gone(self, body: Object) -> bool:
        return not self.cluster.read(body)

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
        self.created.append(created)
        self.harness.traffic.add_name(created["metadata"]["uid"])
        return created

    def wait_until_made(self) -> bool:
        """Wait until it has its resources and the operator rests, or has crashed as planned."""
        if not self.wait(self._has_resources, self.timeout):
            return False
        self.wait_for_usual_writes()
        return True

    def _has_resources(self) -> bool:
        return self.timeline.made.total() >= self.usual.resources or not self.operator.started

    def wait_for_usual_writes(self, silence: float = BRIEF) -> None:
        """Or until the operator rests without having made them all."""

        def has_written() -> bool:
            done = self.timeline.count("create", "after-write") >= self.usual.writes_to_create
            return (self.usual.recorded and done) or not self.operator.started

        while not self.wait(has_written, pause := self.pause):
            if self.pause <= pause:  # Otherwise the operator has just turned out to be slower.
                return
        self.rest(silence)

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
            self.timeline.touch()  # The silence until now was ours, and no pause of the operator's.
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

    def require_made(self, silence: float = BRIEF) -> None:
        if waited := self.wait_in_vain("unfinished", self._has_resources):
            has = f"{self.timeline.made.total()} of its {self.usual.resources} resources"
            raise self.finding("unfinished", f"the object has {has} after {waited} s")
        self.wait_for_usual_writes(silence)

    def require_clean_end(self, silence: float = BRIEF) -> None:
        """The deleted object must go, and so must all that was made for it."""
        timeline, history, began = self.timeline, self.harness.history, time.monotonic()
        self.end_is_judged = True
        if waited := self.wait_in_vain("stuck", lambda: not timeline.object, self.extra_grace):
            held = f"the object is still held by {', '.join(timeline.finalizers)}"
            raise self.finding("stuck", f"{held} after {waited} s")
        history.slowest_release = max(history.slowest_release, time.monotonic() - began)
        self.rest(silence)
        # An object that the operator does not usually create may be its note to clean up later.
        left_a_note = self.usual.recorded and timeline.children - self.usual.children
        grace = max(self.grace, self.patience("leaked")) if left_a_note else self.grace
        if not self.wait(lambda: not timeline.made, grace + self.extra_grace):
            raise self.finding(
                "leaked", "the object is gone, and the backend still has its resource"
            )

    def finding(self, problem: Problem, message: str) -> Finding:
        timeline, log = self.timeline, self.operator.log()[self._log_start :]
        # Routine lines may follow the error.
        errors = [line for line in log if "error" in line.lower()]
        with timeline.lock:
            return Finding(
                problem,
                message,
                only_warns=self.only_warns,
                events=list(timeline.events),
                left=sorted(timeline.made.elements()),
                log=list(dict.fromkeys(errors or log))[-LOG_LINES_SHOWN:],
                missing_rights=sorted(timeline.missing_rights.copy()),
            )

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


Scenario = Callable[[Trial], None]
"""Acts out one trial. It raises Finding or Skip, or returns if the operator passed."""
