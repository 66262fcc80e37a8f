"""Trials in which the operator is killed."""

from collections.abc import Iterator
from functools import partial

from finalizer_tools.check.habits import UsualLife
from finalizer_tools.check.outcomes import Skip
from finalizer_tools.check.timeline import Point, Request
from finalizer_tools.check.trial import Scenario, Trial

NOT_REACHED = "the operator did not come to this point again"


def at_api_writes(usual: UsualLife) -> Iterator[tuple[str, Scenario]]:
    return _at([point for point in usual.points if point.moment != "after-change"])


def at_backend_changes(usual: UsualLife) -> Iterator[tuple[str, Scenario]]:
    return _at([point for point in usual.points if point.moment == "after-change"])


def late_requests(usual: UsualLife) -> Iterator[tuple[str, Scenario]]:
    for number, request in enumerate(usual.creating_requests, 1):
        yield str(number), partial(_deliver_late, request)


def delete_while_down(trial: Trial) -> None:
    trial.provision()
    trial.kill_operator()
    trial.delete()
    trial.start_operator()
    trial.require_clean_end()


def _at(points: list[Point]) -> Iterator[tuple[str, Scenario]]:
    for point in points:
        if point.phase == "create":
            yield f"{point}/delete", partial(_crash_and_delete, point)
            yield f"{point}/resume", partial(_crash_and_resume, point)
        else:
            yield str(point), partial(_crash_in_cleanup, point)


def _arm(trial: Trial, point: Point) -> None:
    trial.timeline.crash_at = point
    trial.timeline.hold_answers = point.moment == "after-change"


def require_crash(trial: Trial) -> None:
    if not trial.wait(lambda: trial.timeline.crashed, trial.pause):
        raise Skip(NOT_REACHED)


def _crash_and_delete(point: Point, trial: Trial) -> None:
    _arm(trial, point)
    trial.provision()
    require_crash(trial)
    trial.delete()
    trial.start_operator()
    trial.require_clean_end()


def _crash_and_resume(point: Point, trial: Trial) -> None:
    timeline, usual = trial.timeline, trial.usual
    earlier_children = {kind: _uids(trial, kind) for kind in usual.children}

    def missing_children() -> list[str]:
        return [
            kind.rpartition("/")[2]
            for kind, count in usual.children.items()
            # A child may be short-lived, and the crash may hide the answer to its creation.
            if timeline.children_ever[kind] < count
            and len(_uids(trial, kind) - earlier_children[kind]) < count
        ]

    _arm(trial, point)
    trial.provision()
    require_crash(trial)
    trial.start_operator()
    trial.require_made()
    if waited := trial.wait_in_vain("unfinished", lambda: not missing_children()):
        lacks = f"the operator has not created the usual {', '.join(missing_children())}"
        raise trial.finding("unfinished", f"{lacks} after {waited} s")
    trial.rest(trial.reaction)
    trial.wait(lambda: timeline.made.total() <= usual.resources, trial.grace)
    if (count := timeline.made.total()) > usual.resources:
        raise trial.finding(
            "duplicated", f"the object has {count} resources, not {usual.resources}"
        )
    trial.delete()
    trial.require_clean_end()


def _uids(trial: Trial, kind: str) -> set[str]:
    return {each["metadata"]["uid"] for each in trial.cluster.request("GET", kind)["items"]}


def _crash_in_cleanup(point: Point, trial: Trial) -> None:
    timeline = trial.timeline
    _arm(trial, point)
    trial.provision()
    trial.delete()
    if trial.wait_in_vain("stuck", lambda: timeline.crashed or not timeline.object):
        trial.require_clean_end()  # It has stuck before it came to the point.
    require_crash(trial)
    trial.start_operator()
    trial.require_clean_end()


def _deliver_late(request: Request, trial: Trial) -> None:
    harness, timeline = trial.harness, trial.timeline
    assert harness.relay
    timeline.delay, timeline.hold_answers = request, True
    try:
        trial.provision()
        if not timeline.crashed:
            raise Skip("the request could not be told from the operator's others by its size")
        trial.delete()
        trial.start_operator()
        trial.wait(lambda: not timeline.object, trial.grace_to_go)
        if timeline.object:
            timeline.note("the operator is still holding the object")
    finally:
        timeline.note("the delayed request reaches the backend")
        harness.call(harness.relay.deliver_delayed())
    timeline.touch()
    trial.only_warns = True
    trial.require_clean_end(silence=trial.reaction)
