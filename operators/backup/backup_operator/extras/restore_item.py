"""One archived object on its way to being a manifest."""

import json
from typing import Any

from finalizers import Body

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Item:
    """The rules of a restore read `body`, and change it in place."""

    def __init__(self, body: Body, namespace: str | None) -> None:
        self.body = body
        self.kind = qualified_kind(body)
        self.name: str = body["metadata"]["name"]
        self.old_namespace = str(body["metadata"]["namespace"])
        self.new_namespace = namespace or self.old_namespace
        self.moved = self.new_namespace != self.old_namespace
        self.labels = mapping(body, "metadata", "labels")
        self.annotations = mapping(body, "metadata", "annotations")
        self.spec, self.status = mapping(body, "spec"), mapping(body, "status")
        self._applied = self.annotations.pop(_LAST_APPLIED, "")

    def __str__(self) -> str:
        return f"{self.body['kind']} {self.name}"

    def applied_spec(self) -> Body:
        """The spec as its author gave it to `kubectl apply`. Empty if it was made another way."""
        try:
            return mapping(json.loads(self._applied), "spec")
        except (ValueError, TypeError, RecursionError):
            return {}

    def manifest(self) -> Body:
        """Without the status, and without the metadata that belonged to the original.

        Owner references go too: they name uids, so the garbage collector would delete the copy.
        """
        metadata = {
            "name": self.name,
            "namespace": self.new_namespace,
            "labels": self.labels,
            "annotations": self.annotations,
        }
        fresh = {"apiVersion": self.body["apiVersion"], "kind": self.body["kind"]} | self.body
        fresh["metadata"] = {key: value for key, value in metadata.items() if value}
        fresh.pop("status", None)
        return fresh


def qualified_kind(body: Body) -> str:
    """Such as Service or Job.batch, for an object or an owner reference."""
    group = str(body.get("apiVersion")).rpartition("/")[0]
    return f"{body.get('kind')}.{group}".rstrip(".")


def mapping(value: Any, *path: str) -> Body:
    """The mapping at `path`, or an empty one. An archive is a file, so no shape is certain."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def mappings(parent: Body, key: str) -> list[Body]:
    """The mappings in the list `parent[key]`, if there is one."""
    found = parent.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def drop(parent: Body, *keys: str) -> None:
    for key in keys:
        parent.pop(key, None)
