"""The one place that turns the end of a pass into status."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from finalizers.api.failures import Unfinished
from finalizers.api.models import Cleanup, Condition, Managed, Object, ready_condition
from finalizers.kube.client import ApiError, Body, Client, Resource
from finalizers.kube.models import now
from finalizers.leftovers import policy
from finalizers.leftovers.record import Cause, Leftover

_OUR_CONDITIONS = ("Ready", "Reconciling", "Stalled", "Paused", "SweepFailing")

PAUSED = Unfinished(
    "admit",
    "blocked",
    "Paused",
    f"the annotation {policy.PAUSED} is set, so no step runs",
    "remove that annotation to resume",
    retry_in=math.inf,  # Removing the annotation causes a pass.
)


class _Wanted(NamedTuple):
    type: str
    true: bool
    reason: str
    message: str = ""


def describe(
    parsed: Object, unfinished: Unfinished | None, sweep: Unfinished | None = None, of: str = ""
) -> None:
    """Put the end of a pass, and for a backend that of its last sweep, into `parsed.status`.

    On a backend that several kinds share, `of` is the kind whose sweep it was.
    """
    wanted = [_Wanted("Ready", True, "Ready")]
    if unfinished:
        # As kstatus expects, Reconciling and Stalled are present only while they are true.
        trouble = "Stalled" if unfinished.outcome == "blocked" else "Reconciling"
        if unfinished.reason == PAUSED.reason:
            trouble = "Paused"  # Not Stalled, which tools report as a failure.
        wanted = [_about("Ready", False, unfinished), _about(trouble, True, unfinished)]
        if parsed.metadata.deletion_timestamp:
            parsed.status.cleanup = Cleanup.of(unfinished, parsed.status.cleanup)
    failing = f"{of}SweepFailing"
    _set_conditions(parsed, wanted + ([_about(failing, True, sweep)] if sweep else []), failing)


def describe_released(parsed: Managed, record: Leftover | None) -> bool:
    """The same for an object that only other finalizers keep. False if there is nothing to say."""
    status, ready = parsed.status, ready_condition(parsed.status)
    if record and record.state != "Deferred":
        reason = "Retained"
        message = f"its resources are {record.how_long}; `finalizers leftovers` lists them"
        status.cleanup = None
    elif record and record.cause is not Cause.UNANSWERED_CALL:
        reason = "CleanupDeferred"
        message = "its cleanup goes on; set spec.deletionPolicy to Retain to stop that"
        status.cleanup = record.cleanup
    elif status.cleanup or (ready and ready.reason in ("Retained", "CleanupDeferred")):
        reason, message = "Released", "this operator has nothing more to do for it"
        status.cleanup, status.holds = None, []
    else:
        return False  # An ordinary deletion is not worth one more write.
    _set_conditions(parsed, [_Wanted("Ready", False, reason, message)])
    return True


def as_stored(body: Body, parsed: Object) -> Body:
    """`parsed.status`, with any fields that another program wrote and its model lacks."""
    ours = {field.alias for field in type(parsed.status).model_fields.values()}
    theirs = {key: value for key, value in (body.get("status") or {}).items() if key not in ours}
    return theirs | parsed.status.to_body()


async def store(client: Client, resource: Resource, body: Body, parsed: Object) -> Body | None:
    """Store `parsed.status`, unless `body` has it already. None if the object has gone."""
    wanted = as_stored(body, parsed)
    if wanted == body.get("status"):
        return body
    replace = {"op": "add", "path": "/status", "value": wanted}
    while True:
        # Without the test, a write that arrives late could undo a newer one, and bring back an
        # `admitted: false` that lets the object go with no cleanup. A test of /status itself would
        # not do: the API server compares strings as it has escaped them, so "&" never matches.
        version = body["metadata"]["resourceVersion"]
        unchanged = {"op": "test", "path": "/metadata/resourceVersion", "value": version}
        try:
            return await client.patch(resource, body, [unchanged, replace], "status")
        except ApiError as error:
            if error.status not in (409, 422):
                raise
            if (live := await client.reread(resource, body)) is None:
                return None
            raced = live["metadata"]["resourceVersion"] != version
            if not raced or live.get("status") != body.get("status"):
                raise
            body = live  # Only its spec or metadata has changed.


def _about(type: str, true: bool, why: Unfinished) -> _Wanted:
    return _Wanted(type, true, why.reason, "; ".join(filter(None, (why.message, why.advice))))


def _set_conditions(parsed: Object, wanted: Sequence[_Wanted], *also_ours: str) -> None:
    status = parsed.status
    since = {(each.type, each.status): each.last_transition_time for each in status.conditions}
    ours = [
        Condition(
            type=each.type,
            status="True" if each.true else "False",
            reason=each.reason,
            message=each.message,
            last_transition_time=since.get((each.type, "True" if each.true else "False")) or now(),
        )
        for each in wanted
    ]
    others = [each for each in status.conditions if each.type not in (*_OUR_CONDITIONS, *also_ours)]
    status.conditions = ours + others
    status.observed_generation = parsed.metadata.generation
