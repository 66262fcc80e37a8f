"""What surrounds every trial: its parents before it, and an audit and a clearing away after it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.harness import Harness
from finalizer_tools.check.outcomes import CannotCheck, Finding, Outcome, Problem, Skip
from finalizer_tools.check.trial import BRIEF, Trial
from finalizer_tools.sandbox.api import ClusterError

T = TypeVar("T")
Attempt = Callable[[Harness, Problem | None], None]
"""Carries out a trial. For a replay it is given the problem that was found."""


def play(
    scenario: Callable[[Trial], T],
    harness: Harness,
    usual: UsualLife,
    replay_of: Problem | None = None,
) -> T:
    """Run one trial. Raises Finding or Skip, and in any case leaves the next one a clean start."""
    harness.restore_crd()
    harness.start_operator()
    trial = Trial(harness, usual, replay_of)
    harness.traffic.begin_trial(trial.name)
    try:
        result = _play_and_audit(scenario, trial)
    except (Finding, Skip):
        _clear_away(trial)
        harness.operator.kill()  # It may hang, and the next trial is not to be blamed for that.
        raise
    _clear_away(trial)
    return result


def outcome_of(attempt: Callable[[], object]) -> Outcome:
    try:
        attempt()
    except (Finding, Skip) as outcome:
        return outcome
    return None


def _play_and_audit(scenario: Callable[[Trial], T], trial: Trial) -> T:
    try:
        if trial.parents:
            _make_parents(trial)
        trial.begin_timeline()
        result = scenario(trial)
    except Skip:
        _audit(trial)
        raise
    except Finding as finding:
        try:
            _audit(trial)
        except Finding:
            if finding.only_warns:
                raise
        raise
    _audit(trial)
    return result


def _make_parents(trial: Trial) -> None:
    trial.begin_timeline()
    timeline, usual, plan = trial.timeline, trial.usual, trial.harness.plan
    assert plan.parent
    try:
        for body in trial.parents:
            trial.add(body)
    except ClusterError as error:
        raise CannotCheck(f"cannot create {plan.parent.path}: {error}") from None
    timeline.touch()
    if usual.recorded:
        if not trial.wait(lambda: timeline.made.total() >= usual.parent_resources, trial.timeout):
            trial.end_is_judged = True  # There is no object.
            raise Skip("a new --parent did not get its resources")
        trial.wait(
            lambda: timeline.count("create", "after-write") >= usual.parent_writes, trial.pause
        )
        trial.rest(BRIEF)
    else:
        trial.wait(lambda: timeline.made, trial.grace)  # A parent need not have any.
        trial.rest(trial.pause)
    trial.parent_resources = timeline.made
    trial.parent_writes = timeline.count("create", "after-write")


def _audit(trial: Trial) -> None:
    """However the scenario ended, its objects must now go and take their resources with them."""
    timeline = trial.timeline
    was_warning = trial.only_warns
    timeline.crash_at = timeline.delay = timeline.intercept = None
    timeline.hold_answers = trial.only_warns = False
    if not trial.created:
        return
    if not trial.operator.started:
        trial.start_operator()
    if not trial.end_is_judged:
        for body in trial.created[len(trial.parents) :]:
            if body["kind"] == trial.sample["kind"]:
                trial.cluster.delete(body)
        timeline.note("the trial ends, and its objects are deleted")
        trial.require_clean_end()
    if timeline.object:
        return  # The scenario has reported it as stuck.
    # A parent may rightly refuse to go while something is left in it, or once its CRD is deleted.
    may_stay = was_warning or bool(timeline.gained)
    for body in reversed(trial.created):
        trial.cluster.delete(body)
        timeline.touch()
        if may_stay:
            trial.wait_gone(body, trial.pause)
        elif waited := trial.wait_in_vain("stuck", partial(trial.is_gone, body)):
            name = f"{body['kind']} {body['metadata']['name']}"
            raise trial.finding("stuck", f"{name} is still there after {waited} s")


def _clear_away(trial: Trial) -> None:
    """Leave the operator nothing to work on."""
    harness = trial.harness
    for body in trial.created:
        if trial.cluster.read(body):
            trial.operator.kill()
            with suppress(ClusterError):  # It has just gone.
                trial.cluster.patch(body, {"metadata": {"finalizers": None}})
            trial.cluster.delete(body)
    harness.history.accounted_for.update(trial.timeline.gained | trial.parent_resources)
    harness.traffic.timeline = None
