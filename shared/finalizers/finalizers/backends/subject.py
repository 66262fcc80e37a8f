"""One object, with all that a pass has worked out about it before it acts."""

from dataclasses import dataclass

from finalizers.api.models import Managed
from finalizers.backends.handle import BackendHandle
from finalizers.kube.client import Body, Name
from finalizers.owner import Owner
from finalizers.steps import Unfinished


@dataclass(frozen=True)
class Subject:
    body: Body
    parsed: Managed
    """Its `status` is the one that the pass will store."""
    invalid: Unfinished | None
    """If the kind's model refuses it, why. `parsed` then has only the fields of every kind."""
    owner: Owner
    backend: BackendHandle
    no_step_ran: bool
    """True only if it is certain that no step has ever run for it, and so nothing was made."""

    @property
    def name(self) -> Name:
        return Name(self.owner.namespace, self.owner.name)


def was_never_admitted(body: Body) -> bool:
    """Whether the object's status vouches that no step has run. It then needs no backend."""
    status = body.get("status") or {}
    return status.get("admitted") is False and not status.get("holds")
