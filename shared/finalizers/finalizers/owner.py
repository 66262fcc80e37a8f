"""The owner mark: what an operator writes on a resource, to prove later that it is its own."""

import hashlib
from typing import Literal, Self

from pydantic import ConfigDict, ValidationError

from finalizers.kube.client import Name
from finalizers.kube.models import Model
from finalizers.steps import Blocked

UNMARKED = "already exists and has no owner mark"
LEAVE_IT = "use another name; deleting this object leaves it untouched"


class Owner(Model):
    """Store `str(owner)` no later than the resource itself, and check it before destroying."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    cluster: str
    kind: str
    """With its group, as in Database.database.example.com."""
    namespace: str
    namespace_uid: str
    name: str
    uid: str
    provisioned: bool = False
    """Whether the resource was ever complete. If so, its absence is data loss, not work to do."""

    def __str__(self) -> str:
        """One line of JSON, under 1,000 bytes."""
        return self.model_dump_json(by_alias=True)

    @property
    def short(self) -> str:
        """A mark that fits any tag or label: at most 63 of a-z, 0-9 and "-". Compare it whole."""
        return f"{self.uid}-{hashlib.sha256(self.cluster.encode()).hexdigest()[:16]}"

    @classmethod
    def parse(cls, text: str | bytes | None) -> Self | None:
        """The mark in `text`, or None if it holds none that this release can read."""
        try:
            return cls.model_validate_json(text or "")
        except ValidationError:
            return None

    def owns(self, mark: "Owner | None") -> bool:
        """Whether `mark` was written for this very object."""
        return mark is not None and (mark.cluster, mark.uid) == (self.cluster, self.uid)

    def finished(self) -> Self:
        """The same mark, saying that provisioning finished."""
        return self.model_copy(update={"provisioned": True})


def check_adoption(owner: Owner, mark: Owner, what: str, *, adopt: bool) -> None:
    """For a resource that is not `owner`'s: raise unless it may be adopted.

    Only an earlier object of the same cluster, kind, namespace and name can be adopted from.
    """
    advice = LEAVE_IT
    if (mark.cluster, mark.kind) != (owner.cluster, owner.kind):
        problem = f"belongs to a {mark.kind} of the cluster {mark.cluster}"
    elif (mark.namespace, mark.name) != (owner.namespace, owner.name):
        problem = f"belongs to {Name(mark.namespace, mark.name)}"
    elif not adopt:
        problem = f"was left by an earlier object of this name (uid {mark.uid})"
        advice = "set spec.adopt to true to take it over"
    else:
        return
    raise Blocked("Conflict", f"{what} {problem}", advice)
