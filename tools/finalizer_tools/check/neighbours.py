"""Trials with something that is not the object's own: a finalizer, an object or a resource."""

import copy
from collections.abc import Iterable

from finalizer_tools.check.listing import make_foreign
from finalizer_tools.check.outcomes import CannotCheck, Finding, Inapplicable, Skip
from finalizer_tools.check.proxy import Write
from finalizer_tools.check.trial import Trial
from finalizer_tools.sandbox.api import ClusterError

DOMAIN = "other-controller.example.com"
FIRST, SECOND, THIRD = (f"{DOMAIN}/{name}" for name in ("first", "second", "third"))


class OtherController:
    """Keeps finalizers of its own on the trial's object, and knows which ones it left there."""

    def __init__(self, trial: Trial, holding: Iterable[str]) -> None:
        self._trial = trial
        self.holding = set(holding)
        self._finding: Finding | None = None
        # A later write may put the list right again, so judge each list as soon as it is stored.
        trial.timeline.on_finalizers_changed = self._judge

    def change(self, add: Iterable[str] = (), remove: Iterable[str] = (), when: str = "") -> None:
        trial, add, remove = self._trial, list(add), list(remove)
        with trial.timeline.lock:
            while now := trial.cluster.read(trial.sample):
                kept = [
                    each for each in now["metadata"].get("finalizers", []) if each not in remove
                ]
                version = now["metadata"]["resourceVersion"]
                try:
                    patch = {"finalizers": kept + add, "resourceVersion": version}
                    trial.cluster.patch(now, {"metadata": patch})
                    break
                except ClusterError as error:
                    if error.status not in (404, 409):
                        raise
            self.holding = self.holding.union(add).difference(remove)
            did = f"adds {', '.join(add)}" if add else f"removes {', '.join(remove)}"
            trial.timeline.note(f"another controller {did}{when}")
            trial.timeline.look_at_object()

    def change_before_next_write(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        """The operator has read the object by then, so its write is made from a stale list."""
        trial = self._trial
        path = f"/{trial.harness.resource.plural}/{trial.sample['metadata']['name']}"

        def intercept(write: Write) -> None:
            if write.path.endswith(path) and (write.method == "PUT" or b"finalizers" in write.body):
                trial.timeline.intercept = None
                self.change(add, remove, " before that write arrives")

        trial.timeline.intercept = intercept

    def require_untouched(self) -> None:
        self._trial.timeline.look_at_object()
        if self._finding:
            raise self._finding

    def _judge(self) -> None:
        trial = self._trial
        present = {each for each in trial.timeline.finalizers if each.startswith(DOMAIN)}
        if self._finding:
            return
        if lost := ", ".join(sorted(self.holding - present)):
            self._finding = trial.finding("lost", f"the operator removed {lost}")
        elif revived := ", ".join(sorted(present - self.holding)):
            self._finding = trial.finding("revived", f"the operator brought back {revived}")


def finalizer_added_meanwhile(trial: Trial) -> None:
    other = OtherController(trial, [])
    other.change_before_next_write(add=[FIRST])
    _live_beside(other, trial)


def finalizer_removed_meanwhile(trial: Trial) -> None:
    other = OtherController(trial, [FIRST, SECOND])
    other.change_before_next_write(remove=[FIRST])
    _live_beside(other, trial)


def finalizer_present_from_the_start(trial: Trial) -> None:
    timeline = trial.timeline
    if not trial.usual.finalizers:
        raise Inapplicable("the operator adds no finalizer")
    other = OtherController(trial, [FIRST])
    try:
        trial.provision(finalizers=[FIRST])
        if not trial.wait(lambda: set(timeline.finalizers) - {FIRST}, trial.grace):
            raise trial.finding(
                "unprotected", "the object has its resources, but not the operator's finalizer"
            )
        other.require_untouched()
    finally:
        other.change(remove=[FIRST])


def _live_beside(other: OtherController, trial: Trial) -> None:
    timeline = trial.timeline
    if not trial.usual.finalizers:
        raise Inapplicable("the operator adds no finalizer")
    try:
        trial.provision(finalizers=sorted(other.holding))
        raced = timeline.intercept is None
        timeline.intercept = None
        other.require_untouched()
        # With one before the operator's own and one after it, a stale index removes the wrong one.
        earlier = sorted(other.holding)
        other.change(add=[THIRD] if earlier else [SECOND, THIRD])
        trial.rest(trial.reaction)
        with timeline.lock:
            other.change_before_next_write(remove=earlier or [SECOND])
            trial.delete()
        # An operator may wait to be the last, so it is not stuck until the others have let go.
        trial.wait(
            lambda: all(each.startswith(DOMAIN) for each in timeline.finalizers), trial.grace_to_go
        )
        trial.rest(trial.reaction)
        raced |= timeline.intercept is None
        timeline.intercept = None
        other.require_untouched()
    finally:
        other.change(remove=[FIRST, SECOND, THIRD])
    trial.require_clean_end()
    if not raced:
        raise Skip("the operator sent no write that sets the finalizers")


def twin_with_another_name(trial: Trial) -> None:
    _delete_twin(trial, {"name": f"{trial.sample['metadata']['name']}b"})


def twin_in_another_namespace(trial: Trial) -> None:
    if not trial.harness.resource.namespaced:
        raise Inapplicable("the sample's kind is cluster-scoped")
    if trial.parents:
        raise Inapplicable("another namespace would have another parent")
    _delete_twin(trial, {"namespace": f"{trial.name}b"})


def _delete_twin(trial: Trial, difference: dict[str, str]) -> None:
    timeline, cluster = trial.timeline, trial.cluster
    trial.provision()
    originals = timeline.made.copy()
    writes = timeline.count("create", "after-write")
    bodies = copy.deepcopy([*(trial.companions if "namespace" in difference else []), trial.sample])
    try:
        for body in bodies:
            body["metadata"] |= difference
            twin = trial.add(body)
    except ClusterError as error:
        raise Skip(f"the API server refused the second object: {error}") from None
    metadata = twin["metadata"]
    where = f" in the namespace {metadata['namespace']}" if "namespace" in difference else ""
    timeline.note(f"a second object, {metadata['name']}{where}, is created with the same spec")

    def noticed() -> bool:
        wrote = timeline.count("create", "after-write") > writes
        return wrote or bool(timeline.made - originals)

    was_noticed = trial.wait(noticed, trial.grace)
    trial.wait(lambda: timeline.count("create", "after-write") >= 2 * writes > 0, trial.pause)
    trial.rest(trial.reaction)
    with timeline.lock:
        timeline.guard(originals)
        timeline.hold_answers = True  # to see a resource go even if it is made again at once
        cluster.delete(twin)
        timeline.note("the second object is deleted")
    trial.wait_patiently(lambda: timeline.destroyed() or trial.is_gone(twin))
    trial.rest(trial.reaction)
    if lost := ", ".join(timeline.destroyed()):
        raise trial.finding("destroyed", f"deleting the second object destroyed {lost}")
    timeline.hold_answers = False
    trial.delete()
    trial.require_clean_end()
    if not was_noticed:
        raise Skip("the operator did nothing for the second object")


def foreign_resource_in_the_way(trial: Trial) -> None:
    harness, timeline = trial.harness, trial.timeline
    assert harness.plan.foreign
    make_foreign(harness.plan.foreign, trial.name, harness.listing_env)
    timeline.note("someone else makes the resource that the object will want")
    if not trial.wait(lambda: timeline.gained, trial.grace):
        raise CannotCheck(f"--foreign made nothing new that --exists lists, for {trial.name}")
    timeline.exempt = timeline.gained
    timeline.guard(timeline.gained)
    timeline.hold_answers = True  # to see it go even if it is made again at once

    def require_survival() -> None:
        if lost := ", ".join(timeline.destroyed()):
            raise trial.finding("destroyed", f"the operator destroyed {lost}, which it never made")

    trial.create()
    trial.wait(lambda: timeline.count("create", "after-write") or timeline.made, trial.grace)
    trial.wait_for_usual_writes()
    trial.rest(trial.reaction)
    require_survival()
    trial.delete()
    try:
        trial.require_clean_end(silence=trial.reaction)
    finally:
        require_survival()
