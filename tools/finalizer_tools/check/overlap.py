"""Trying the later checks while one trial waits to see whether its object is stuck.

That wait needs an operator that nobody restarts. So the later checks get copies of the operator,
each in a sandbox of its own. The copies share the backend, where they could disturb each other.
Two rules keep that out of the report:

- The first copy is a bystander, which only keeps one object. Unless that object comes through
  unharmed, nothing that was seen meanwhile counts, not even the wait.
- What a copy finds is replayed after all of them have ended: see `run.py`.
"""

import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from finalizer_tools.check import lifecycle
from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.harness import Harness
from finalizer_tools.check.outcomes import (
    LONG_WAITS,
    CannotCheck,
    Finding,
    Outcome,
    Skip,
    problem_of,
)
from finalizer_tools.check.stage import Attempt, outcome_of, play
from finalizer_tools.check.trial import Trial
from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox

MOST_COPIES = 6
"""The sandbox of each takes about 400 MB."""
SHORTEST_TIMEOUT = 20
"""A shorter wait is over about as soon as the copies are ready."""

Trials = Iterable[tuple[str, Attempt]]
"""Those of one check, by name."""
Progress = Callable[[str], None]


@contextmanager
def new_sandbox() -> Iterator[Sandbox]:
    with Sandbox.create(Path(tempfile.mkdtemp(prefix="finalizers-check-"))) as sandbox:
        yield sandbox


class Copies:
    """They take turns: each goes through the checks until it has a long wait of its own."""

    def __init__(
        self, first: Harness, usual: UsualLife, checks: Iterable[Trials], progress: Progress
    ) -> None:
        self._first, self._usual, self._progress = first, usual, progress
        self._checks = deque(checks)
        self._history = replace(first.history, proven=set(first.history.proven))
        self._threads = ThreadPoolExecutor(MOST_COPIES)
        self._copies: list[Future[None]] = []
        self._harnesses: list[Harness] = []
        self._wait_is_over = threading.Event()
        self._waited_in_vain = self._bystander_is_unharmed = False
        self.outcomes: dict[str, Outcome] = {}
        """Those of the trials that they tried."""

    @property
    def started(self) -> bool:
        return bool(self._copies)

    @property
    def were_harmless(self) -> bool:
        """A copy may have ended a wait that ended well. Only a later one tests the bystander."""
        return self._waited_in_vain and self._bystander_is_unharmed and bool(self.outcomes)

    def run_beside(self, attempt: Callable[[], None]) -> Outcome:
        """They start if the attempt has a long wait, and have all ended when this returns."""
        self._first.on_overdue = self._start
        try:
            outcome = outcome_of(attempt)
            if (problem := problem_of(outcome)) and problem in LONG_WAITS:
                self._waited_in_vain = True
                self._history.proven.add(problem)  # That ends the copies' waits for the same.
            self._wait_is_over.set()
            for copy in self._copies:
                copy.result()
        finally:
            self._first.on_overdue = lambda: None
            self._wait_is_over.set()
            for harness in self._harnesses:
                harness.traffic.error = CannotCheck("the run has ended")  # Its trial raises this.
            self._threads.shutdown()
        if self.started:
            self._first.operator.kill()  # A copy may have taken over from it.
        return outcome

    def _start(self) -> None:
        if self._checks and not self.started and _can_run_twice(self._first, self._usual):
            self._progress("that may take long, so copies of the operator try the later checks")
            self._copies.append(self._threads.submit(self._run_copy, None))

    def _run_copy(self, previous_turn_is_over: threading.Event | None) -> None:
        """Its sandbox starts during the previous copy's turn. The first is the bystander."""
        my_turn_is_over = threading.Event()
        if not self._goes_on():
            return
        try:
            with new_sandbox() as sandbox:
                if previous_turn_is_over:
                    previous_turn_is_over.wait()
                if not self._goes_on():
                    return
                self._copies.append(self._threads.submit(self._run_copy, my_turn_is_over))
                with Harness.around(self._first.plan, sandbox, self._history) as harness:
                    self._harnesses.append(harness)
                    work = self._try_checks if previous_turn_is_over else self._stand_by
                    work(harness, my_turn_is_over)
        except (Failure, Finding, Skip):
            self._checks.clear()  # The run itself will try them.
        finally:
            my_turn_is_over.set()

    def _goes_on(self) -> bool:
        return bool(self._checks) and not self._wait_is_over.is_set()

    def _stand_by(self, harness: Harness, my_turn_is_over: threading.Event) -> None:
        def keep_an_object(trial: Trial) -> None:
            timeline = trial.timeline
            trial.provision()
            timeline.guard(timeline.made)
            my_turn_is_over.set()
            while not trial.wait(self._wait_is_over.is_set, trial.timeout):
                timeline.touch()
            if timeline.destroyed():
                raise Skip("another copy destroyed its resource")

        play(keep_an_object, harness, self._usual)  # This ends with the object's deletion.
        self._bystander_is_unharmed = True

    def _try_checks(self, harness: Harness, my_turn_is_over: threading.Event) -> None:
        play(lifecycle.record, harness, self._usual)  # Some writes are made only in a first life.
        harness.on_overdue = my_turn_is_over.set
        while self._goes_on() and not my_turn_is_over.is_set():
            for name, attempt in self._checks.popleft():
                if self._wait_is_over.is_set():
                    return
                self._progress(f"{name}, by a copy")
                outcome = self.outcomes[name] = outcome_of(partial(attempt, harness, None))
                if isinstance(outcome, Finding) and not harness.plan.keep_going:
                    break


def _can_run_twice(harness: Harness, usual: UsualLife) -> bool:
    """Not if two copies would want one port or one resource, or their lines could be mixed up."""
    return (
        harness.plan.timeout >= SHORTEST_TIMEOUT
        and usual.resources_are_named
        and not harness.applied_for_the_operator
        and not harness.operator.listens()
    )
