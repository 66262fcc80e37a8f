"""The conditions in which a pass leaves a fact for later passes, later leaders and the tools."""

import enum
from datetime import datetime

from finalizers.api.models import Condition, Status
from finalizers.kube.models import now


class Fact(enum.StrEnum):
    ADOPTING = "Adopting"
    """It may have put its mark on an earlier object's data, and has not been Ready since."""
    IMPORTING = "Importing"
    """The same, for data that had no mark."""
    IMPORTABLE = "Importable"
    """Its last pass met a resource with no mark, which `finalizers import` can give to it."""
    HOLDS_NOTHING = "HoldsNothing"
    """It has met a resource that is not its own, and has never listed one or been Ready."""
    TOO_LATE = "RecoveryWindowEnded"
    """What it was to adopt is being destroyed, so it must not start empty unasked."""
    INHERITED = "Inherited"
    """Another program looked after it, and no pass of ours has wholly succeeded since."""
    CALL_UNANSWERED = "CallUnanswered"

    def of(self, status: Status) -> Condition | None:
        return next((each for each in status.conditions if each.type == self), None)

    def clear(self, status: Status) -> None:
        status.conditions = [each for each in status.conditions if each.type != self]

    def set(self, status: Status, reason: str, message: str, at: datetime | None = None) -> None:
        earlier = self.of(status)
        since = at or (earlier.last_transition_time if earlier else now())
        condition = Condition(
            type=self.value,
            status="True",
            reason=reason,
            message=message,
            last_transition_time=since,
        )
        others = [condition if each is earlier else each for each in status.conditions]
        status.conditions = others if earlier else [*others, condition]
