"""Going on with the next checks while one waits to see whether an object is stuck.

That wait needs an operator that nobody restarts. So the waiting check keeps its sandbox and its
process, and the next checks get new ones.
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


@contextmanager
def new_sandbox() -> Iterator[Sandbox]:
    with Sandbox.create(Path(tempfile.mkdtemp(prefix="finalizers-check-"))) as sandbox:
        yield sandbox


def run_overlapping(
    jobs: Sequence[Callable[[Harness], None]],
    first: Harness,
    usual: UsualLife,
    progress: Callable[[str], None],
) -> None:
    """Start each job when the one before it has ended, or has begun a long wait."""
    harnesses, started = [first], list[Future[None]]()
    may_overlap = first.plan.timeout >= SHORTEST_TIMEOUT and _can_run_twice(first, usual)
    leave: Callable[[], None] = first.operator.kill  # Its sandbox is the caller's.
    with ExitStack() as stack, ThreadPoolExecutor(MOST_SANDBOXES) as threads:
        try:
            for job in jobs:
                another = None
                if started and not started[-1].done() and may_overlap:
                    progress("that may take long, so the next checks get another sandbox")
                    if another := _another(first, usual, parts := stack.enter_context(ExitStack())):
                        _when_done(started[-1], leave)
                        harnesses, leave = [*harnesses, another], parts.close
                    may_overlap = another is not None and len(harnesses) < MOST_SANDBOXES
                if started and not another:
                    started[-1].result()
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


def _when_done(job: Future[None], call: Callable[[], None]) -> None:
    job.add_done_callback(lambda _: call())


def _can_run_twice(harness: Harness, usual: UsualLife) -> bool:
    """Not if two copies would want one port or one resource, or their lines could be mixed up."""
    shares_an_object = bool(harness.applied_for_the_operator)
    return usual.resources_are_named and not shares_an_object and not harness.operator.listens()


def _another(first: Harness, usual: UsualLife, parts: ExitStack) -> Harness | None:
    """None if a second copy of the operator does not get through a plain life."""
    try:
        sandbox = parts.enter_context(new_sandbox())
        harness = parts.enter_context(Harness.around(first.plan, sandbox, first.history))
        play(lifecycle.record, harness, usual)  # Some writes are made only in a cluster's first.
    except (Failure, Finding, Skip):
        parts.close()
        return None
    return harness
