"""Going on with the next checks while one waits to see whether an object is stuck.

That wait needs an operator that nobody restarts. So the waiting check keeps its sandbox and its
process, and the next checks get new ones. Two copies of an operator may disturb each other at the
backend, so their results count only if the wait proves a flaw. Otherwise those checks run again.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from finalizer_tools.check import lifecycle
from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.harness import Harness
from finalizer_tools.check.outcomes import CannotCheck, Finding, Skip
from finalizer_tools.check.stage import play
from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox

MOST_SANDBOXES = 6
"""Each takes about 400 MB."""
SHORTEST_TIMEOUT = 20
"""A shorter wait is over about as soon as another sandbox is ready."""

Job = Callable[[Harness], None]
"""Runs one check, in place of any earlier run of it."""
Progress = Callable[[str], None]


@contextmanager
def new_sandbox() -> Iterator[Sandbox]:
    with Sandbox.create(Path(tempfile.mkdtemp(prefix="finalizers-check-"))) as sandbox:
        yield sandbox


def run_jobs(jobs: Sequence[Job], first: Harness, usual: UsualLife, progress: Progress) -> None:
    """Start each job when the one before it has ended, or has begun a long wait."""
    history, done = first.history, 0
    if first.plan.timeout >= SHORTEST_TIMEOUT and _can_run_twice(first, usual):
        done = _run_overlapping(jobs, first, usual, progress)
    if done < len(jobs) and history.overlapping:
        progress("that proved no flaw, so those checks run again, one at a time")
    history.overlapping = False
    for job in jobs[done:]:
        job(first)


def _run_overlapping(
    jobs: Sequence[Job], first: Harness, usual: UsualLife, progress: Progress
) -> int:
    """Returns how many of the jobs have a result that counts."""
    history, harnesses, started = first.history, [first], list[Future[None]]()
    ran_alone, may_add = 0, True
    close = ExitStack().close  # Nothing: the first sandbox is the caller's.
    with ExitStack() as stack, ThreadPoolExecutor(MOST_SANDBOXES) as threads:
        try:
            for job in jobs:
                another = None
                if started and not started[-1].done() and may_add and not history.was_only_slow:
                    progress("that may take long, so the next checks get another sandbox")
                    if not history.overlapping:
                        history.overlapping, ran_alone = True, len(started) - 1
                    if another := _another(first, usual, parts := stack.enter_context(ExitStack())):
                        _when_done(started[-1], close)
                        harnesses, close = [*harnesses, another], parts.close
                    may_add = another is not None and len(harnesses) < MOST_SANDBOXES
                if started and not another:
                    started[-1].exception()  # Waits for it.
                for each in filter(Future.done, started):
                    each.result()
                if history.overlap_is_called_off:
                    break
                current = harnesses[-1]
                current.next_may_start.clear()
                started.append(threads.submit(job, current))
                _when_done(started[-1], current.next_may_start.set)
                current.next_may_start.wait()
            for each in started:
                each.result()
        except BaseException:
            for harness in harnesses:
                harness.traffic.error = CannotCheck("the run has ended")  # Its trial raises this.
            raise
    if history.overlapping and (history.was_only_slow or not history.proven):
        first.restore_crd()
        return ran_alone
    return len(jobs)


def _when_done(job: Future[None], call: Callable[[], None]) -> None:
    job.add_done_callback(lambda _: call())


def _can_run_twice(harness: Harness, usual: UsualLife) -> bool:
    """Not if two copies would want one port or one resource, or their lines could be mixed up."""
    shares_an_object = bool(harness.applied_for_the_operator)
    return usual.resources_are_named and not shares_an_object and not harness.operator.listens()


def _another(first: Harness, usual: UsualLife, parts: ExitStack) -> Harness | None:
    """None if a second copy of the operator does not get through a plain life."""
    before = first.listing.read()
    try:
        sandbox = parts.enter_context(new_sandbox())
        harness = parts.enter_context(Harness.around(first.plan, sandbox, first.history))
        play(lifecycle.record, harness, usual)  # Some writes are made only in a first life.
    except (Failure, Finding, Skip):
        parts.close()
        first.history.accounted_for.update(first.listing.read() - before)
        return None
    return harness
