"""HTTP and discovery for `Cluster`."""

import itertools
import json
import time
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import urllib3

DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
JSON = "application/json"


class ClusterError(Exception):
    """A refusal. `status` is the HTTP status, or the exit status of kubectl."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str | None, name: str | None = None) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{quote(namespace)}" if self.namespaced and namespace else ""
        item = "" if name is None else f"/{quote(name, safe='')}"
        return f"{root}/{self.api_version}{scope}/{self.plural}{item}"


class Api:
    def __init__(self, kubeconfig: Path, context: str | None) -> None:
        from kubernetes.client import Configuration
        from kubernetes.config import load_kube_config

        config: Any = Configuration()
        self._config = config
        load_kube_config(str(kubeconfig), context, config, persist_config=False)  # type: ignore[no-untyped-call]
        self._http = urllib3.PoolManager(
            maxsize=32,
            ca_certs=config.ssl_ca_cert,
            cert_file=config.cert_file,
            key_file=config.key_file,
            timeout=90,
            retries=urllib3.Retry(2),
        )
        self._resources: list[Resource] = []

    def request(
        self, method: str, path: str, body: object = None, sending: str = JSON, accept: str = JSON
    ) -> dict[str, Any]:
        """Any call to the API server. An answer that is not JSON comes back under "text"."""
        headers = {"Content-Type": sending, "Accept": accept}
        headers |= {auth["key"]: auth["value"] for auth in self._config.auth_settings().values()}
        content = None if body is None else json.dumps(body)
        reply = self._http.request(method, self._config.host + path, body=content, headers=headers)
        is_json = reply.headers.get("Content-Type", "").startswith(JSON)
        answer: dict[str, Any] = reply.json() if is_json else {"text": reply.data.decode()}
        if reply.status >= 400:
            raise ClusterError(reply.status, answer.get("message") or reply.data.decode())
        return answer

    def resource(self, kind: str, api_version: str | None = None) -> Resource:
        """Where a kind is served. A new CRD gets a few seconds to appear in discovery."""
        name, _, group = kind.partition(".")
        deadline = time.monotonic() + 10
        for attempt in itertools.count():
            for resource in self._resources:
                if (
                    resource.kind == name
                    and api_version in (None, resource.api_version)
                    and group in ("", resource.api_version.rpartition("/")[0])
                ):
                    return resource
            if time.monotonic() > deadline:
                break
            time.sleep(0.1 if attempt else 0)
            self._resources = self._discover()
        raise ClusterError(404, f"the cluster serves no kind {kind} {api_version or ''}".strip())

    def _discover(self) -> list[Resource]:
        return [
            Resource(
                "/".join(filter(None, [group["metadata"].get("name"), version["version"]])),
                resource["responseKind"]["kind"],
                resource["resource"],
                resource["scope"] == "Namespaced",
            )
            for root in ("/api", "/apis")
            for group in self.request("GET", root, accept=DISCOVERY)["items"]
            for version in group["versions"]
            for resource in version.get("resources", [])
        ]
