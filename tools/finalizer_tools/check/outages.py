"""Trials in which the backend cannot be reached."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from finalizer_tools.check.outcomes import Skip
from finalizer_tools.check.trial import Trial

TRIES = 5
"""An outage lasts until the operator has tried this often."""
SAME_TRY = 0.2
"""Connections within this many seconds are one try, with a client library's own retries."""
SHORTEST = 3


def during_creation(trial: Trial) -> None:
    """The object is deleted without ever having had its resources."""
    with _outage(trial) as tries:
        trial.create()
        trial.wait(tries, trial.grace)
        trial.rest(trial.reaction)
        trial.delete()
    trial.require_clean_end(silence=trial.reaction)


def during_deletion(trial: Trial) -> None:
    timeline = trial.timeline
    trial.provision()
    began = time.monotonic()
    with _outage(trial) as tries:
        trial.delete()

        def long_enough() -> bool:
            return tries() >= TRIES and time.monotonic() - began > SHORTEST

        trial.wait(lambda: long_enough() or not timeline.object, trial.timeout / 3)
        trial.rest(0.5)  # If that was its last try, it now gives up.
        tried, held = tries(), bool(timeline.object)
    lasted = time.monotonic() - began
    trial.require_clean_end()
    if held and tried < TRIES:
        raise Skip(
            f"the operator tried {tried} of the {TRIES} times that an outage must outlast in"
            f" {lasted:.0f} s; shorten its backoff, or raise --timeout"
        )


def blocked_deletion_says_why(trial: Trial) -> None:
    timeline = trial.timeline

    def statements() -> tuple[object, set[str]]:
        if not timeline.object:
            return None, set()
        status = dict(timeline.object.get("status") or {})
        status.pop("observedGeneration", None)  # Deleting raises the generation.
        query = f"fieldSelector=involvedObject.name={trial.sample['metadata']['name']}"
        events = trial.cluster.request("GET", f"/api/v1/events?{query}")["items"]
        return status, {each["metadata"]["resourceVersion"] for each in events}

    trial.provision()
    trial.rest(trial.reaction)  # Events about the creation may still be on their way.
    before = statements()
    with _outage(trial) as tries:
        trial.delete()
        trial.wait(lambda: tries() or not timeline.object, trial.timeout / 3)
        deadline = time.monotonic() + trial.grace
        trial.wait(lambda: statements() != before or time.monotonic() > deadline, trial.timeout)
        if not timeline.object:
            raise Skip("the outage did not block the deletion")
        if statements() == before:
            trial.only_warns = True
            raise trial.finding("silent", "the deletion is blocked, and no status or Event says so")


@contextmanager
def _outage(trial: Trial) -> Iterator[Callable[[], int]]:
    """Yields a function that counts the operator's tries to connect."""
    harness, relay = trial.harness, trial.harness.relay
    assert relay

    def tries() -> int:
        count, last = 0, float("-inf")
        for at in list(relay.refusals):
            if at - last > SAME_TRY:
                count, last = count + 1, at
        return count

    harness.call(relay.begin_outage())
    trial.timeline.note("the backend becomes unreachable")
    began = time.monotonic()
    try:
        yield tries
    finally:
        trial.timeline.note(f"the backend is back (the operator's tries meanwhile: {tries()})")
        harness.call(relay.end_outage())
        # An operator that backs off may wait as long again, and longer, before its next try.
        trial.extra_grace = 2 * (time.monotonic() - began)
