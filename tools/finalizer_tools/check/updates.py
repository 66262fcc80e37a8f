"""Trials in which the spec changes. Once the object has gone, nothing of either spec may stay."""

import re
from collections.abc import Iterator
from functools import partial

from finalizer_tools.check import crashes
from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.outcomes import CannotCheck, Skip
from finalizer_tools.check.timeline import Point
from finalizer_tools.check.trial import Scenario, Trial
from finalizer_tools.sandbox.api import ClusterError


def require_valid_update(trial: Trial) -> None:
    """A dry run, so that a bad patch is refused in the first seconds of a run."""
    harness = trial.harness
    if not (update := harness.plan.update):
        return
    patch = update.content(harness.variables, trial.name)
    form = "merge" if isinstance(patch, dict) else "json"
    path = harness.resource.path(trial.sample["metadata"]["name"], trial.namespace)
    query = "dryRun=All&fieldValidation=Strict"
    try:
        trial.cluster.request("PATCH", f"{path}?{query}", patch, f"application/{form}-patch+json")
    except ClusterError as error:
        trial.delete()
        trial.wait_gone(trial.sample, trial.timeout)
        why = re.sub(r'.*Invalid value: "\{.*\}": ', "", str(error))  # It quotes the whole object.
        raise CannotCheck(f"the API server refuses --update {update.path}: {why}") from None


def record(trial: Trial) -> None:
    timeline = trial.timeline
    trial.provision()
    _update(trial, hold_answers=True)
    trial.wait(lambda: timeline.points and timeline.points[-1].phase == "update", trial.grace)
    trial.rest(trial.pause)
    points = trial.usual.update_points = [it for it in timeline.points if it.phase == "update"]
    changed = timeline.made != timeline.made_when_phase_began
    trial.delete()
    trial.require_clean_end()
    if not points and not changed:
        raise Skip("the operator did nothing about the update")


def disturbed(usual: UsualLife) -> Iterator[tuple[str, Scenario]]:
    yield "then-delete", _delete_at_once
    for point in usual.update_points:
        place = f"{point.moment}-{point.number}"
        yield f"{place}/delete", partial(_crash, point, False)
        yield f"{place}/resume", partial(_crash, point, True)


def _delete_at_once(trial: Trial) -> None:
    trial.provision()
    trial.kill_operator()  # so that it always loses the race with the deletion
    _update(trial)
    trial.delete()
    trial.start_operator()
    trial.require_clean_end()


def _crash(point: Point, resumes: bool, trial: Trial) -> None:
    timeline = trial.timeline
    trial.provision()
    timeline.crash_at = point
    _update(trial, hold_answers=point.moment == "after-change")
    crashes.require_crash(trial)
    if resumes:
        trial.start_operator()
        writes = sum(each.moment == "after-write" for each in trial.usual.update_points)
        trial.wait(lambda: timeline.count("update", "after-write") >= writes, trial.pause)
        trial.rest(trial.reaction)
    trial.delete()
    if not resumes:
        trial.start_operator()
    trial.require_clean_end()


def _update(trial: Trial, hold_answers: bool = False) -> None:
    timeline, update = trial.timeline, trial.harness.plan.update
    assert update
    with timeline.lock:
        timeline.begin("update")
        timeline.hold_answers = hold_answers
        trial.cluster.patch(trial.sample, update.content(trial.harness.variables, trial.name))
        timeline.note("the object is updated")
