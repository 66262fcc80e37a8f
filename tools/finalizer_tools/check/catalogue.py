"""The checks, each with its trials and its advice."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from finalizer_tools.check import cascades, crashes, lifecycle, neighbours, outages, updates
from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.outcomes import Problem
from finalizer_tools.check.trial import Scenario

Trials = Callable[[UsualLife], Iterable[tuple[str, Scenario]]]


class Advice(NamedTuple):
    cause: str
    exercise: str


@dataclass(frozen=True)
class Check:
    name: str
    title: str
    trials: Trials
    advice: Mapping[Problem, Advice]
    """By the finding's problem. `GENERAL_ADVICE` has the rest."""
    needs: Literal["backend", "foreign", "update"] | None = None
    """The flag without which it cannot be tried."""
    first: Scenario | None = None
    """A trial, named `undisturbed`, that always runs because the others are planned from it."""
    lives: int = 1
    """How many objects go through each trial, one after another, in one operator process."""
    warms_up: bool = False
    """Whether a plain life precedes each trial, since a process's first may send other requests."""


def _named(**scenarios: Scenario) -> Trials:
    return lambda _: [(name.replace("_", "-"), each) for name, each in scenarios.items()]


def _one(scenario: Scenario) -> Trials:
    return lambda _: [("", scenario)]


GENERAL_ADVICE: dict[Problem, Advice] = {
    "leaked": Advice(
        "no finalizer holds the object, or it is removed before the cleanup has succeeded",
        "02-leak",
    ),
    "stuck": Advice(
        "the cleanup fails or returns early, and the finalizer is never removed",
        "03-too-late-and-never",
    ),
}
_CRASH_ADVICE: dict[Problem, Advice] = {
    "leaked": Advice(
        "the resource is made before the finalizer is stored, or the cleanup finds it through a"
        " status that was never written, or the finalizer is removed before the resource",
        "03-too-late-and-never",
    ),
    "stuck": Advice(
        "the cleanup does not take a resource that is missing for success",
        "04-idempotent-teardown",
    ),
    "duplicated": Advice(
        "the operator creates without first looking for what an earlier try made",
        "04-idempotent-teardown",
    ),
    "unfinished": Advice(
        "the operator takes its finalizer, or the first resource, as proof that all is done",
        "03-too-late-and-never",
    ),
}
_STALE_LIST = Advice(
    "the whole list is written, or an entry is removed by its index, without a resourceVersion"
    " or a JSON Patch test",
    "01-watch-a-deletion",
)


LIFECYCLE = Check("lifecycle", "an object is created and deleted", lambda _: [], {})
_NEEDS_NAMESPACE = Advice(
    "the cleanup needs a Secret or ConfigMap that went with the namespace, or creates something"
    " there, which is refused",
    "08-on-call",
)
_WORN_OUT = Advice(
    "each object uses up something that is not given back, such as a pooled connection or a lock",
    "07-never-succeeds",
)
AUDIT = Check(
    "audit",
    "nothing appears after its trial has ended",
    lambda _: [],
    {
        "leaked": Advice(
            "a timer, a retry or a stale cache makes the resource again after the cleanup",
            "03-too-late-and-never",
        )
    },
)
CHECKS = [
    LIFECYCLE,
    Check(
        "many-lives",
        "twenty objects come and go in one process",
        _one(lifecycle.quick_life),
        {"stuck": _WORN_OUT, "unfinished": _WORN_OUT},
        lives=20,
    ),
    Check(
        "foreign",
        "someone else's resource is in the way",
        _one(neighbours.foreign_resource_in_the_way),
        {
            "destroyed": Advice(
                "the operator takes whatever has the right name, without a mark that it made it",
                "05-owner-or-finalizer",
            ),
            "stuck": Advice(
                "the cleanup takes a resource that is not its own for an error",
                "05-owner-or-finalizer",
            ),
        },
        needs="foreign",
    ),
    Check(
        "crash-api", "a crash before or after each API write", crashes.at_api_writes, _CRASH_ADVICE
    ),
    Check(
        "crash-backend",
        "a crash after each change at the backend",
        crashes.at_backend_changes,
        _CRASH_ADVICE,
        needs="backend",
    ),
    Check(
        "operator-down",
        "a deletion while the operator is down",
        _one(crashes.delete_while_down),
        {
            "leaked": Advice(
                "the cleanup relies on seeing the deletion happen, or on the operator's memory",
                "02-leak",
            )
        },
    ),
    Check(
        "outage",
        "the backend is unreachable for several retries",
        _named(delete=outages.during_deletion, create=outages.during_creation),
        {
            "leaked": Advice(
                "the cleanup swallows errors or has a limit on retries, and the finalizer goes",
                "07-never-succeeds",
            ),
            "stuck": Advice(
                "the cleanup is not tried again, or fails on a resource that was never made",
                "07-never-succeeds",
            ),
        },
        needs="backend",
    ),
    Check(
        "other-finalizers",
        "another controller changes its finalizers",
        _named(
            added=neighbours.finalizer_added_meanwhile,
            removed=neighbours.finalizer_removed_meanwhile,
            present=neighbours.finalizer_present_from_the_start,
        ),
        {
            "lost": _STALE_LIST,
            "revived": _STALE_LIST,
            "unprotected": Advice(
                "the operator asks whether the list is empty, not whether its own name is in it",
                "01-watch-a-deletion",
            ),
        },
    ),
    Check(
        "update",
        "the spec changes before the deletion",
        updates.disturbed,
        {
            "leaked": Advice(
                "the cleanup looks only for what the present spec or the status names",
                "04-idempotent-teardown",
            )
        },
        needs="update",
        first=updates.record,
    ),
    Check(
        "same-spec",
        "a second object with the same spec is deleted",
        _named(
            other_name=neighbours.twin_with_another_name,
            other_namespace=neighbours.twin_in_another_namespace,
        ),
        {
            "destroyed": Advice(
                "the cleanup deletes by name, without checking that this object's uid made it",
                "05-owner-or-finalizer",
            )
        },
    ),
    Check(
        "namespace",
        "the namespace is deleted",
        _one(cascades.delete_namespace),
        {"leaked": _NEEDS_NAMESPACE, "stuck": _NEEDS_NAMESPACE},
    ),
    Check(
        "finalizer-name",
        "the finalizer's name has a domain",
        _one(lifecycle.finalizer_has_a_domain),
        {"unqualified": Advice("a bare name can collide with another controller's", "06-naming")},
    ),
    Check(
        "blocked-deletion",
        "a blocked deletion says so",
        _one(outages.blocked_deletion_says_why),
        {"silent": Advice("the cleanup's error goes only to the log", "07-never-succeeds")},
        needs="backend",
    ),
    Check(
        "late-request",
        "a request reaches the backend after the cleanup",
        crashes.late_requests,
        {
            "leaked": Advice(
                "nothing refuses a dead operator's request, and nothing looks again later",
                "03-too-late-and-never",
            )
        },
        needs="backend",
        warms_up=True,
    ),
    # No object can be created after this one.
    Check(
        "crd-deletion",
        "the CRD is deleted",
        _one(cascades.delete_crd),
        {
            "destroyed": Advice(
                "the operator cannot tell an uninstall from the deletion of each object",
                "10-gitops",
            ),
            "stuck": Advice(
                "the operator stops serving a kind whose CRD is being deleted, as kopf does",
                "10-gitops",
            ),
        },
    ),
    AUDIT,
]
RUN_FIRST = ("lifecycle", "crash-api", "operator-down", "outage", "namespace")
"""Objects most often stick in these, so the long wait starts early. The rest run as listed."""
