"""Reads the status of a kind that is built on the helper, one entry at a time."""

from dataclasses import dataclass, field
from typing import TypeVar

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.output import clip
from finalizer_tools.doctor.session import describe
from finalizers import Hold, Model
from finalizers.leftovers.record import Cleanup

M = TypeVar("M", bound=Model)


@dataclass
class ReportedStatus:
    holds: list[Hold] = field(default_factory=list)
    cleanup: Cleanup | None = None
    unreadable: list[str] = field(default_factory=list)
    """One line for each entry that had to be left out."""


def read_status(item: Item) -> ReportedStatus:
    status = ReportedStatus()

    def read(model: type[M], path: str, value: object) -> M | None:
        try:
            return model.model_validate(value)
        except ValueError as error:
            status.unreadable.append(clip(f"{path} cannot be read ({describe(error)})"))
            return None

    holds = item.status.get("holds") or []
    for index, value in enumerate(holds if isinstance(holds, list) else [holds]):
        if hold := read(Hold, f"status.holds[{index}]", value):
            status.holds.append(hold)
    if value := item.status.get("cleanup"):
        status.cleanup = read(Cleanup, "status.cleanup", value)
    return status
