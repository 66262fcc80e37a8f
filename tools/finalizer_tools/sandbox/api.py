"""HTTP and discovery for `Cluster`."""

import json
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

import urllib3

from finalizers.kube.client import Resource
from finalizers.kube.connection import require_supported
from finalizers.kube.discovery import ACCEPT, PATHS, Discovery
from finalizers.kube.kubeconfig import choose

JSON = "application/json"
# Discovery lags behind CRDs. These are the seconds that it is given to catch up.
NEW_CRD_APPEARS = 10
DELETED_CRD_LINGERS = 1


class ClusterError(Exception):
    """A refusal. `status` is the HTTP status, or the exit status of kubectl."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


class Api:
    def __init__(self, kubeconfig: Path, context: str | None, as_user: str | None = None) -> None:
        from kubernetes.client import Configuration
        from kubernetes.config import load_kube_config_from_dict

        chosen = choose(str(kubeconfig), context)
        assert chosen, "only a Pod without a kubeconfig has no context"
        require_supported(chosen)
        config: Any = Configuration()
        self._config = config
        self._as_user = {"Impersonate-User": as_user} if as_user else {}
        load_kube_config_from_dict(chosen.alone(chosen.user), chosen.name, config)  # type: ignore[no-untyped-call]
        self._http = urllib3.PoolManager(
            maxsize=32,
            ca_certs=config.ssl_ca_cert,
            cert_file=config.cert_file,
            key_file=config.key_file,
            timeout=90,
            retries=urllib3.Retry(2),
        )
        self._discovered: dict[str, tuple[str, list[Resource]]] = {}
        """For /api and /apis: the ETag of the last answer, and the kinds in it."""
        self._by_version: dict[tuple[str, str], Resource] = {}
        """Keeps kinds that have gone, so that reading an object of one finds it gone too."""

    def request(
        self, method: str, path: str, body: object = None, sending: str = JSON, accept: str = JSON
    ) -> dict[str, Any]:
        """Any call to the API server. An answer that is not JSON comes back under "text"."""
        return _content(self._send(method, path, {"Content-Type": sending, "Accept": accept}, body))

    def resource(self, kind: str, api_version: str | None = None) -> Resource:
        """Where a kind is served. A name alone is looked up afresh, because CRDs come and go."""
        if known := self._by_version.get((api_version or "", kind)):
            return known
        started = time.monotonic()
        while len(found := self._candidates(kind, api_version)) != 1:
            waited = time.monotonic() - started
            if found and waited > DELETED_CRD_LINGERS:
                choices = " or ".join(sorted(f"{each.kind}.{each.group}" for each in found))
                raise ClusterError(409, f"the kind {kind} is ambiguous: write {choices}")
            if waited > NEW_CRD_APPEARS:
                wanted = f"{kind} {api_version or ''}".strip()
                raise ClusterError(404, f"the cluster serves no kind {wanted}")
            time.sleep(0.1)
        return found[0]

    def _candidates(self, kind: str, api_version: str | None) -> list[Resource]:
        """Each group's preferred version of the kind. As in kubectl, the core group comes first."""
        name, _, group = kind.partition(".")
        by_group: dict[str, Resource] = {}
        for root in PATHS:
            for resource in self._discover(root):
                if (
                    resource.kind == name
                    and api_version in (None, resource.api_version)
                    and group in ("", resource.group)
                ):
                    by_group.setdefault(resource.group, resource)
            if by_group:
                break
        return list(by_group.values())

    def _discover(self, root: str) -> list[Resource]:
        etag, resources = self._discovered.get(root, ("", []))
        if root == "/api" and resources:
            return resources  # The core group never changes.
        reply = self._send("GET", root, {"Accept": ACCEPT, "If-None-Match": etag})
        if reply.status == HTTPStatus.NOT_MODIFIED:
            return resources
        resources = [kind.resource for kind in Discovery.parse([_content(reply)]).kinds]
        self._discovered[root] = reply.headers.get("ETag", ""), resources
        self._by_version |= {(each.api_version, each.kind): each for each in resources}
        return resources

    def _send(
        self, method: str, path: str, headers: dict[str, str], body: object = None
    ) -> urllib3.BaseHTTPResponse:
        login = {auth["key"]: auth["value"] for auth in self._config.auth_settings().values()}
        content = None if body is None else json.dumps(body)
        url = self._config.host + path
        return self._http.request(
            method, url, body=content, headers=headers | login | self._as_user
        )


def _content(reply: urllib3.BaseHTTPResponse) -> dict[str, Any]:
    is_json = reply.headers.get("Content-Type", "").startswith(JSON)
    answer: dict[str, Any] = reply.json() if is_json else {"text": reply.data.decode()}
    if reply.status >= 400:
        raise ClusterError(reply.status, answer.get("message") or reply.data.decode())
    return answer
