"""What an object is told when the policy keeps it from an earlier object's resources."""

import json
from collections.abc import Sequence

from finalizers.api.conditions import Fact
from finalizers.kube.client import Body, Name
from finalizers.kube.models import Metadata
from finalizers.leftovers.record import Leftover
from finalizers.owner import LEAVE_IT, Owner
from finalizers.steps import Blocked

START_EMPTY = "finalizers.example.com/start-empty"
"""An annotation with the uids of earlier objects whose data this one does not want.

It names them, because it will stay in git and must not speak for data that comes later.
"""


class TooLate(Blocked):
    def __init__(self) -> None:
        message = "the recovery window ended before this object could adopt what was left"
        super().__init__(Fact.TOO_LATE.value, message, "set spec.adopt to false to start empty")


def foreign(owner: Owner, mark: Owner, what: str) -> Blocked:
    if (mark.cluster, mark.kind) != (owner.cluster, owner.kind):
        whose = f"a {mark.kind} of the cluster {mark.cluster}"
    else:
        whose = str(Name(mark.namespace, mark.name))
    return Blocked("Conflict", f"{what} belongs to {whose}", LEAVE_IT)


def left_behind(what: str, uid: str, record: Leftover | None, held: bool) -> Blocked:
    message = f"{what} was left by an earlier object of this name (uid {uid})"
    message += ", and its recovery window is held while this object waits" if held else ""
    reap = f", or {_reap(uid)}" if record and record.state != "Deferred" else ""
    return Blocked("Conflict", message, f"set spec.adopt to true to take it over{reap}")


def not_adopting(record: Leftover, namespace: Metadata | None) -> Blocked:
    return left_behind(_what(record, namespace), record.owner.uid, record, record.in_window)


def other_resources(
    record: Leftover, differences: Body, namesakes: Sequence[Leftover], namespace: Metadata | None
) -> Blocked:
    left = not_adopting(record, namespace).message
    fields = ", ".join(
        f"spec.{key}" + (f" (it was {json.dumps(had)})" if _may_know(record, namespace) else "")
        for key, had in differences.items()
    )
    if fields:
        problem, mend = f"this object differs in {fields}", "create this object again as that was"
    else:
        problem = f'the backend "{record.backend}" no longer points where that is'
        mend = "create the backend again as it was"
    advice = (
        f"to take it over, {mend}, with spec.adopt; to do without it, {_do_without(namesakes)}; "
        f"or {_reap(record.owner.uid)}"
    )
    return Blocked("Conflict", f"{left}, but {problem}", advice)


def going(what: str) -> Blocked:
    message = f"{what} belongs to an earlier object whose deferred cleanup will remove it"
    return Blocked("Conflict", message, "wait, and see `finalizers leftovers`")


def not_approved(mark: Owner, what: str) -> Blocked:
    message = f"{what} was left before the namespace {mark.namespace} was recreated"
    advice = f"ask an administrator to run `finalizers leftovers approve {mark.uid}`"
    return Blocked("Conflict", message, advice)


def missing(what: str, record: Leftover, namesakes: Sequence[Leftover]) -> Blocked:
    message = f"{what} is gone, though an earlier object of this name left it to be adopted"
    advice = f"restore it, or {_do_without(namesakes)}"
    return Blocked("Lost", f"{message} (uid {record.owner.uid})", advice)


def _what(record: Leftover, namespace: Metadata | None) -> str:
    hold = record.holds[0]
    return f'{hold.kind} "{hold.name}"' if _may_know(record, namespace) else "data"


def _may_know(record: Leftover, namespace: Metadata | None) -> bool:
    """A recreated namespace may be another tenant's, who must learn no names."""
    return namespace is None or namespace.uid == record.owner.namespace_uid


def _do_without(records: Sequence[Leftover]) -> str:
    uids = ",".join(each.owner.uid for each in records if each.holds)
    return f"annotate this object with {START_EMPTY}={uids}"


def _reap(uid: str) -> str:
    return f"have an administrator destroy it with `finalizers leftovers reap {uid}`"
