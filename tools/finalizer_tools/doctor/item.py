"""An object in the cluster, together with its kind."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from finalizers.kube.client import SECRETS, Body, Resource

PODS = Resource("v1", "Pod")
NODES = Resource("v1", "Node", namespaced=False)
CLAIMS = Resource("v1", "PersistentVolumeClaim")
VOLUMES = Resource("v1", "PersistentVolume", namespaced=False)

FIELD_PATH = r"^[\w-]+(\.[\w-]+|\[[^\]]+\])*$"
"""`spec.csi.driver`, `metadata.labels[example.org/key]`, `status.conditions[type=Ready].status`."""


def nested(body: Body, *keys: str) -> Body:
    """The mapping under these keys, or an empty one: an object may hold anything at all there."""
    for key in keys:
        value = body.get(key)
        body = value if isinstance(value, dict) else {}
    return body


def kind_of(resource: Resource) -> str:
    """As `Kind.group`."""
    return f"{resource.kind}.{resource.group}".rstrip(".")


@dataclass(frozen=True, slots=True)
class Item:
    resource: Resource
    body: Body

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.namespace}{'/' * bool(self.namespace)}{self.name}"

    def is_a(self, resource: Resource) -> bool:
        return self.resource.name == resource.name

    @property
    def meta(self) -> Body:
        return nested(self.body, "metadata")

    @property
    def spec(self) -> Body:
        return nested(self.body, "spec")

    @property
    def status(self) -> Body:
        return nested(self.body, "status")

    @property
    def name(self) -> str:
        return str(self.meta["name"])

    @property
    def namespace(self) -> str:
        return str(self.meta.get("namespace", ""))

    @property
    def uid(self) -> str:
        return str(self.meta.get("uid", ""))

    @property
    def annotations(self) -> dict[str, str]:
        return self.meta.get("annotations") or {}

    @property
    def finalizers(self) -> list[str]:
        return list(self.meta.get("finalizers") or ())

    @property
    def owners(self) -> list[Body]:
        return self.meta.get("ownerReferences") or []

    @property
    def conditions(self) -> list[Body]:
        found = self.status.get("conditions")
        return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []

    def condition(self, name: str) -> Body:
        return next((each for each in self.conditions if each.get("type") == name), {})

    def at(self, path: str) -> list[object]:
        """What is at a `FIELD_PATH`. A list on the way stands for each of its entries."""
        found: list[object] = [self.body]
        for bracketed, plain in re.findall(r"\[([^\]]+)\]|([\w-]+)", path):
            key, is_filter, wanted = (bracketed or plain).partition("=")
            mappings = [each for each in found if isinstance(each, dict)]
            if is_filter:
                found = [each for each in mappings if each.get(key) == wanted]
                continue
            below = [each.get(key) for each in mappings]
            found = [one for each in below for one in (each if isinstance(each, list) else [each])]
        return found

    def values(self, path: str) -> list[str]:
        """The same as text, without mappings and what is empty."""
        scalars = [v for v in self.at(path) if isinstance(v, str | int | float) and v != ""]
        return [each if isinstance(each, str) else json.dumps(each) for each in scalars]

    def without_secrets(self) -> "Item":
        """A Secret keeps only the keys of its data and annotations: tools copy data into those."""
        if not self.is_a(SECRETS):
            return self
        meta = self.meta | {"annotations": dict.fromkeys(self.annotations)}
        data = dict.fromkeys(nested(self.body, "data"))
        return Item(self.resource, self.body | {"metadata": meta, "data": data})

    @property
    def due(self) -> datetime | None:
        """When it should have gone: the time of the delete plus any grace period."""
        stamp = self.meta.get("deletionTimestamp")
        return datetime.fromisoformat(stamp) if stamp else None

    @property
    def awaits_kubelet(self) -> bool:
        """A kubelet confirms that a Pod has stopped by setting its grace period to zero."""
        return self.is_a(PODS) and bool(self.meta.get("deletionGracePeriodSeconds"))

    @property
    def in_grace_period(self) -> bool:
        return self.awaits_kubelet and self.due is not None and self.due > datetime.now(UTC)

    def reference(self) -> Body:
        """How `-o json` names it."""
        return {
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "namespace": self.namespace or None,
            "name": self.name,
            "uid": self.uid,
        }

    def order(self) -> tuple[str, str, str]:
        return self.namespace, self.resource.kind, self.name
