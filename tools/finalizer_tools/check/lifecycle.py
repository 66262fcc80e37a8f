"""The undisturbed life of an object, which the other trials are planned from."""

import re

from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.outcomes import Inapplicable, Skip
from finalizer_tools.check.trial import Trial
from finalizer_tools.check.updates import require_valid_update


def record(trial: Trial) -> UsualLife:
    """Create and delete one object, and describe what the operator did."""
    timeline, earlier = trial.timeline, trial.usual
    timeline.hold_answers = True
    trial.create()
    if not trial.wait_until_made():
        if trial.replay_of:
            raise Skip("what the first try left is in the way")
        why = "either its log says why, or the listing misses what it made"
        if rights := sorted(timeline.missing_rights.copy()):
            why = f"its service account may not {' or '.join(rights)}"
        raise trial.operator.failure(
            f"made nothing that --exists lists within {trial.timeout:g} s of the creation of"
            f" {trial.sample['kind']} {trial.name} in the namespace {trial.namespace}; {why}"
            if not timeline.made
            else "made fewer resources for the second object than for the first"
        )
    require_valid_update(trial)
    resources, longest_gap = timeline.made.total(), timeline.longest_gap
    finalizers, children = timeline.finalizers, +timeline.children
    named = all(map(trial.harness.traffic.is_current, timeline.made + trial.parent_resources))
    trial.delete()
    trial.require_clean_end(silence=trial.reaction)
    return UsualLife(
        resources=resources,
        writes_to_create=timeline.count("create", "after-write"),
        children=children & earlier.children if earlier.recorded else children,
        points=list(timeline.points),
        creating_requests=list(timeline.creating_requests),
        finalizers=finalizers,
        # How long a polling operator takes to notice an object is a matter of luck.
        longest_gap=max(longest_gap, earlier.longest_gap),
        parent_resources=trial.parent_resources.total(),
        parent_writes=trial.parent_writes,
        resources_are_named=named,
        recorded=True,
    )


def quick_life(trial: Trial) -> None:
    trial.create()
    trial.require_made(silence=0)
    trial.delete()
    trial.require_clean_end(silence=0)


def finalizer_has_a_domain(trial: Trial) -> None:
    if not trial.usual.finalizers:
        raise Inapplicable("the operator adds no finalizer")
    trial.only_warns = True
    for name in trial.usual.finalizers:
        if not re.fullmatch(r"[^/]+\.[^/]+/.+", name):
            raise trial.finding(
                "unqualified", f"the finalizer {name} is not of the form DOMAIN/NAME"
            )


def count_resources_patiently(trial: Trial) -> int:
    trial.provision()
    trial.rest(trial.grace)
    return trial.timeline.made.total()
