"""Kinds that belong to someone else, such as Service. All that we write on them is a finalizer.

Such an object has no room for our spec and status, so they are kept in a companion: a ConfigMap in
the operator's namespace, where no tenant can edit them. The rest of the helper is given a view that
joins the two, and that looks like an object of a kind of our own.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field, ValidationError, model_validator

from finalizers.api.models import Managed, ManagedSpec
from finalizers.kube.client import Body, Name
from finalizers.kube.models import Model
from finalizers.steps import Blocked

LABEL = "finalizers.example.com/companion"
"""Its value is the kind's label, so that an operator lists only its own."""
KEY = "companion.json"

ANNOTATIONS = {
    "deletionPolicy": "deletion-policy",
    "cleanupTimeout": "cleanup-timeout",
    "recoveryWindow": "recovery-window",
    "adopt": "adopt",
}
"""The annotation, under the finalizer's domain, that stands for each field of `ManagedSpec`."""


class Unowned(Managed):
    """Subclass this for a kind that you do not own: set `resource`, narrow `spec`, write `select`.

    When an `Immutable` field of the selected spec changes, or the object is no longer selected, its
    resources are cleaned up as if it had been deleted.
    """

    object_uid: str = ""
    """The real uid. `metadata.uid` changes whenever the object's resources are replaced."""

    @classmethod
    @abstractmethod
    def select(cls, body: Body) -> ManagedSpec | None:
        """The spec that this object asks for, or None if it is not this operator's. No I/O."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_if_unreadable(cls, view: Any) -> Any:
        if problem := view.get("problem"):
            raise Blocked("InvalidSpec", problem, "correct the object")
        return view


class Companion(Model):
    """One stretch of an object's life in which it asks for the same resources."""

    version: Literal[1] = 1
    namespace: str
    name: str
    object_uid: str
    uid: str
    """The uid in marks and records."""
    created: AwareDatetime
    generation: int = 1
    spec: Body
    status: Body = Field(default_factory=dict)
    ended: AwareDatetime | None = None
    """When the object was deleted, or was seen to ask for these resources no longer."""
    released: bool = False
    """Whether the cleanup has been done, or has been left to a record."""

    @classmethod
    def parse(cls, configmap: Body) -> Self:
        """Raises ValueError if it holds none that this release can read."""
        return cls.model_validate_json((configmap.get("data") or {}).get(KEY, ""))

    @classmethod
    def of(cls, view: Body) -> Self:
        """The reverse of `view`."""
        meta = view["metadata"]
        return cls(
            namespace=meta.get("namespace", ""),
            name=meta["name"],
            object_uid=view["objectUid"],
            uid=meta["uid"],
            created=meta["creationTimestamp"],
            generation=meta["generation"],
            spec=view["spec"],
            status=view["status"],
            ended=meta.get("deletionTimestamp"),
            released=view["released"],
        )

    def view(self, metadata: Body) -> Body:
        """The object with this real metadata, as the rest of the helper sees it."""
        stored = self.to_body()
        ours = {
            "namespace": self.namespace,
            "name": self.name,
            "uid": self.uid,
            "generation": self.generation,
            "creationTimestamp": stored["created"],
            "deletionTimestamp": stored.get("ended"),
        }
        return {
            "metadata": metadata | ours,
            "spec": self.spec,
            "status": self.status,
            "objectUid": self.object_uid,
            "released": self.released,
        }


def companion_name(kind: str, name: Name) -> str:
    """`kind` is as in `Owner.kind`."""
    return f"companion-{hashlib.sha256(f'{kind} {name}'.encode()).hexdigest()[:32]}"


def annotated_fields(annotations: Mapping[str, str], domain: str) -> tuple[Body, str]:
    """The fields of `ManagedSpec` that these annotations set, and what is wrong with them."""
    fields: Body = {}
    problem = ""
    for field, short in ANNOTATIONS.items():
        if (text := annotations.get(key := f"{domain}/{short}")) is None:
            continue
        tidy = text.strip().capitalize() if field == "deletionPolicy" else text.strip().lower()
        try:
            fields[field] = ManagedSpec.model_validate({field: tidy}).to_body()[field]
        except ValidationError as error:
            problem = f"the annotation {key}: {error.errors()[0]['msg']}"
            if field in ("deletionPolicy", "recoveryWindow"):
                # Someone who misspells one of these does not mean "delete at once".
                fields["deletionPolicy"] = "Retain"
    return fields, problem


def real_uid(body: Body) -> str:
    """The uid by which the API server knows the object, whether or not `body` is a view."""
    return str(body.get("objectUid") or body["metadata"]["uid"])
