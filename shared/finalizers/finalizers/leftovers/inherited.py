"""Objects that another program looked after before this operator took over its finalizer.

What that program made has no mark, so a cleanup that finds nothing of ours proves nothing. Until
every step has once succeeded, such an object leaves a record unless its cleanup removes something.
"""

from collections.abc import Sequence

from finalizers.api.models import Condition, ManagedStatus, Status
from finalizers.kube.client import Body
from finalizers.kube.models import now
from finalizers.patches import has_finalizer

_CONDITION = "Inherited"
_OUR_FIELDS = {field.alias for field in ManagedStatus.model_fields.values()}


def inherited_status(body: Body, earlier_finalizers: Sequence[str]) -> Body | None:
    """The earlier program's part of the status, or None if the object is not inherited."""
    status = body.get("status") or {}
    # Every status that the helper writes has `holds`, so a mere change of name does not count.
    unseen = "holds" not in status and any(has_finalizer(body, n) for n in earlier_finalizers)
    if not (unseen or says_inherited(body)):
        return None
    return {key: value for key, value in status.items() if key not in _OUR_FIELDS}


def says_inherited(body: Body) -> bool:
    """Whether the stored status does. Nothing else tells once the finalizer has been replaced."""
    conditions = (body.get("status") or {}).get("conditions")
    # Under another program's CRD the status may hold anything.
    return isinstance(conditions, list) and any(
        isinstance(each, dict) and each.get("type") == _CONDITION for each in conditions
    )


def is_inherited(status: Status) -> bool:
    return any(each.type == _CONDITION for each in status.conditions)


def set_inherited(status: Status, inherited: bool) -> None:
    others = [each for each in status.conditions if each.type != _CONDITION]
    if not inherited:
        status.conditions = others
    elif not is_inherited(status):
        condition = Condition(
            type=_CONDITION,
            status="True",
            reason="EarlierFinalizer",
            message="another program may have made resources for it that have no mark",
            last_transition_time=now(),
        )
        status.conditions = [*others, condition]
