"""The owner mark: what an operator writes on a resource, to prove later that it is its own."""

import hashlib
from typing import Literal, Self

from pydantic import ConfigDict, ValidationError

from finalizers.kube.models import Model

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
