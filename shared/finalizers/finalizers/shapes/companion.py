"""The companion of an object of an unowned kind: a ConfigMap with our spec and status for it."""

import hashlib
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import AwareDatetime, Field, ValidationError

from finalizers.api.controller import kind_label
from finalizers.api.models import ManagedSpec
from finalizers.kube.client import Body, Client, Name
from finalizers.kube.models import Model
from finalizers.kube.store import Format, Store, Stored, Unreadable
from finalizers.reporting.logs import log

LABEL = "finalizers.example.com/companion"
"""Its value is the kind's label, so that an operator lists only its own."""

ANNOTATIONS = {
    "deletionPolicy": "deletion-policy",
    "cleanupTimeout": "cleanup-timeout",
    "recoveryWindow": "recovery-window",
    "adopt": "adopt",
}
"""The annotation, under the finalizer's domain, that stands for each field of `ManagedSpec`."""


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


COMPANION = Format(Companion, "companion.json")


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


class Companions:
    """One kind's. Only the leader writes them, so they need no watch."""

    def __init__(self, client: Client, namespace: str, kind: str) -> None:
        self._store, self._kind = Store(client, namespace, COMPANION), kind
        self._stored: dict[Name, Stored[Companion]] = {}

    def names(self) -> set[Name]:
        return set(self._stored)

    def get(self, name: Name) -> Companion | None:
        return self._stored[name].value if name in self._stored else None

    async def load(self) -> None:
        async for configmap in self._store.list(f"{LABEL}={kind_label(self._kind)}"):
            try:
                self._learn(COMPANION.parse(configmap))
            except Unreadable as error:  # Its object's pass meets this again, and stops there.
                log.warning(str(error))

    async def read(self, name: Name) -> Companion | None:
        """As it is now. Raises `Unreadable`."""
        if stored := await self._store.read(companion_name(self._kind, name)):
            self._learn(stored)
        else:
            self._stored.pop(name, None)
        return self.get(name)

    async def store(self, companion: Companion) -> None:
        """Write it unless it is stored already. Raises `ApiError` (409) if it was changed."""
        name = Name(companion.namespace, companion.name)
        earlier, replacing = self._stored.get(name, (None, None))
        if companion != earlier:
            stored_as, labels = companion_name(self._kind, name), {LABEL: kind_label(self._kind)}
            self._learn(await self._store.write(stored_as, companion, labels, replacing))

    async def delete(self, name: Name) -> None:
        await self._store.delete(self._stored[name].configmap)
        del self._stored[name]

    def _learn(self, stored: Stored[Companion]) -> None:
        companion, meta = stored.value, dict(stored.configmap["metadata"])
        meta.pop("managedFields", None)
        self._stored[Name(companion.namespace, companion.name)] = Stored(
            companion, {"metadata": meta}
        )
