"""A small synchronous Kubernetes client for tests and the demo. Objects are plain dicts."""

import builtins
import json
import os
import secrets
import shlex
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from finalizer_tools.sandbox import programs
from finalizer_tools.sandbox.api import Api, ClusterError
from finalizer_tools.sandbox.folder import NAMESPACE
from finalizer_tools.sandbox.waiting import T, eventually
from finalizers.leftovers.record import KEY, LABEL

Object = dict[str, Any]
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Cluster:
    """The cluster of one kubeconfig. A kind is written "Lease" or "Lease.coordination.k8s.io"."""

    def __init__(
        self,
        kubeconfig: Path | str,
        context: str | None = None,
        namespace: str = NAMESPACE,
        as_user: str | None = None,
    ) -> None:
        self.kubeconfig = Path(kubeconfig)
        self.context = context
        self.namespace = namespace
        self.as_user = as_user
        self.kubectl_env = dict(os.environ)
        self._api = Api(self.kubeconfig, context, as_user)
        self.request = self._api.request

    def create(self, body: Object) -> Object:
        return self.request("POST", self._path(body).rpartition("/")[0], body)

    def apply(self, body: Object) -> Object:
        path = f"{self._path(body)}?fieldManager=sandbox&force=true"
        return self.request("PATCH", path, body, "application/apply-patch+yaml")

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        return self._read(self._api.resource(kind).path(name, namespace or "default"))

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | str | None = None
    ) -> builtins.list[Object]:
        if isinstance(labels, Mapping):
            labels = ",".join(f"{key}={value}" for key, value in labels.items())
        resource = self._api.resource(kind)
        query = urlencode({"labelSelector": labels or ""})
        items = self.request("GET", f"{resource.path(namespace=namespace)}?{query}")["items"]
        return [
            {"apiVersion": resource.api_version, "kind": resource.kind} | item for item in items
        ]

    def read(self, obj: Object) -> Object | None:
        """What now has that name, if anything."""
        return self._read(self._path(obj))

    def patch(
        self, obj: Object, patch: Object | builtins.list[Object], subresource: str | None = None
    ) -> Object:
        path = "/".join(filter(None, [self._path(obj), subresource]))
        form = "merge" if isinstance(patch, dict) else "json"
        return self.request("PATCH", path, patch, f"application/{form}-patch+json")

    def delete(self, obj: Object, propagation: str | None = None) -> None:
        """Ask for the deletion, without waiting for it. Already gone is success."""
        options = {"propagationPolicy": propagation.capitalize()} if propagation else {}
        try:
            self.request("DELETE", self._path(obj), options)
        except ClusterError as error:
            if error.status != 404:
                raise

    def wait(
        self, obj: Object, predicate: Callable[[Object], object], timeout: float = 60
    ) -> Object:
        """The object, once the predicate holds. A field that is missing means "not yet"."""
        __tracebackhide__ = True

        def matching() -> Object | None:
            current = self.read(obj)
            with suppress(LookupError):
                if current and predicate(current):
                    return current
            return None

        return self._until(obj, matching, "is not as expected", timeout)

    def wait_ready(self, obj: Object, timeout: float = 60) -> Object:
        """The object, once it is Ready for its current spec."""
        __tracebackhide__ = True

        def is_ready(current: Object) -> bool:
            generation = current["metadata"].get("generation")
            observed = current["status"].get("observedGeneration", generation)
            return bool(
                _condition(current, "Ready").get("status") == "True" and observed == generation
            )

        return self.wait(obj, is_ready, timeout)

    def wait_reason(self, obj: Object, reason: str, timeout: float = 60) -> Object:
        """The object, once its Ready condition or its status.cleanup gives this reason."""
        __tracebackhide__ = True

        def gives_reason(current: Object) -> bool:
            cleanup = current["status"].get("cleanup") or {}
            return reason in (_condition(current, "Ready").get("reason"), cleanup.get("reason"))

        return self.wait(obj, gives_reason, timeout)

    def wait_gone(self, obj: Object, timeout: float = 60) -> None:
        """Wait until it is gone, or until its name belongs to an object with another uid."""
        __tracebackhide__ = True
        uid = obj["metadata"].get("uid")

        def is_gone() -> bool:
            current = self.read(obj)
            return current is None or uid not in (None, current["metadata"]["uid"])

        self._until(obj, is_gone, "is still there", timeout)

    def new_namespace(
        self, labels: Mapping[str, str] | None = None, annotations: Mapping[str, str] | None = None
    ) -> str:
        name = f"test-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return name

    def ensure_namespace(self, name: str) -> None:
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def install_crd(self, crd: Object) -> bool:
        """Apply a CRD and wait until it is served. Returns whether it, or a version, is new."""
        before, spec = self.read(crd), crd["spec"]
        self.wait(self.apply(crd), lambda now: _condition(now, "Established")["status"] == "True")
        self._api.resource(kind := f"{spec['names']['kind']}.{spec['group']}")
        new = _versions(crd) - (_versions(before) if before else set())
        for version in new:
            self._api.resource(kind, f"{spec['group']}/{version}")
        return bool(new)

    def add_backend(
        self, kind: str, spec: Object, secret: Mapping[str, str] | None, name: str | None = None
    ) -> Object:
        """Create a backend object, and its Secret in the operators' namespace."""
        resource = self._api.resource(kind)
        name = name or f"test-{secrets.token_hex(4)}"
        if secret is not None:
            spec = {"secretName": f"{resource.kind.lower()}-{name}"} | spec
            metadata = {"name": spec["secretName"], "namespace": self.namespace}
            self.apply(
                {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": secret}
            )
        header = {"apiVersion": resource.api_version, "kind": resource.kind}
        # Applied, because the API server delays each create in a CRD's first seconds.
        return self.apply(header | {"metadata": {"name": name}, "spec": spec})

    def leftovers(self, namespace: str | None = None) -> builtins.list[Object]:
        """The leftover records in the operators' namespace."""
        found = self.list("ConfigMap", namespace or self.namespace, LABEL)
        return [json.loads(item["data"][KEY]) for item in found]

    def kubectl(
        self, *args: object, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        chosen = {"context": self.context, "as": self.as_user}
        flags = [f"--{flag}={value}" for flag, value in chosen.items() if value]
        done = subprocess.run(
            [str(programs.find("kubectl")), *flags, *map(str, args)],
            input=input or "",
            capture_output=True,
            text=True,
            env=self.kubectl_env | {"KUBECONFIG": str(self.kubeconfig)},
        )
        if check and done.returncode:
            command = shlex.join(["kubectl", *map(str, args)])
            raise ClusterError(done.returncode, f"{command}: {done.stderr.strip()}")
        return done

    def _path(self, obj: Object) -> str:
        metadata = obj["metadata"]
        resource = self._api.resource(obj["kind"], obj.get("apiVersion"))
        return resource.path(metadata.get("name", ""), metadata.get("namespace") or "default")

    def _read(self, path: str) -> Object | None:
        try:
            return self.request("GET", path)
        except ClusterError as error:
            if error.status != 404:
                raise
            return None

    def _until(
        self, obj: Object, check: Callable[[], T | None], complaint: str, timeout: float
    ) -> T:
        __tracebackhide__ = True
        try:
            return eventually(check, timeout)
        except AssertionError as error:
            shown = "it does not exist"
            if current := self.read(obj):
                current["metadata"].pop("managedFields", None)
                current["metadata"].get("annotations", {}).pop(LAST_APPLIED, None)
                if current["kind"] == "Secret":
                    current.pop("data", None)
                shown = yaml.safe_dump(current)
            name = f"{obj['kind']} {obj['metadata']['name']}"
            raise AssertionError(f"{name} {complaint} after {timeout:g} s:\n{shown}") from error


def _condition(obj: Object, type: str) -> Object:
    conditions = obj["status"].get("conditions") or []
    return next((condition for condition in conditions if condition["type"] == type), {})


def _versions(crd: Object) -> set[str]:
    return {each["name"] for each in crd["spec"]["versions"] if each["served"]}
