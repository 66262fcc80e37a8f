"""A small Kubernetes client: plain dicts over aiohttp, with the writes that are safe to race."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import aiohttp
from pydantic_core import to_json

from finalizers.kube import connection
from finalizers.kube.kubeconfig import choose
from finalizers.kube.nesting import NestedTooDeeply, ShallowResponse, parse_json

Body = dict[str, Any]

_JSON = "application/json"
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_THROTTLED_SECONDS = 20
"""How long one request may spend in all on the waits that 429 answers ask for."""
_LISTING_RESTARTS = 3
_ANY_VERSION = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}
"""With "0", the API server would ignore the limit and send every object at once."""
_WATCH_SECONDS = 300


@dataclass(frozen=True)
class Resource:
    """A kind of object, and where the API server keeps it. `plural` defaults to kind + "s"."""

    api_version: str
    kind: str
    plural: str = ""
    namespaced: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "plural", self.plural or f"{self.kind.lower()}s")

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def name(self) -> str:
        """`plural.group`: the name of its CRD, and the form that kubectl cannot mistake."""
        return f"{self.plural}.{self.group}".rstrip(".")

    def path(self, name: str | None = None, namespace: str | None = None) -> str:
        path = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        if self.namespaced and namespace:
            path += f"/namespaces/{quote(namespace, safe='')}"
        path += f"/{self.plural}"
        return path if name is None else f"{path}/{quote(name, safe='')}"

    def path_of(self, body: Body) -> str:
        return self.path(body["metadata"]["name"], body["metadata"].get("namespace"))


CONFIGMAPS = Resource("v1", "ConfigMap")
SECRETS = Resource("v1", "Secret")
NAMESPACES = Resource("v1", "Namespace", namespaced=False)
EVENTS = Resource("v1", "Event")
LEASES = Resource("coordination.k8s.io/v1", "Lease")
CRDS = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)


class Name(NamedTuple):
    """What is left of an object's identity without its uid: a successor has the same."""

    namespace: str
    name: str

    @classmethod
    def of(cls, body: Body) -> Self:
        return cls(body["metadata"].get("namespace", ""), body["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")


class ApiError(Exception):
    """The API server said no. `details` is the `details` of its Status, if any."""

    def __init__(self, status: int, reason: str, message: str, details: Body | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.details = details or {}


class _Throttled(ApiError):
    """A 429. The request had no effect, so even a write can be sent again."""

    def __init__(self, error: ApiError, seconds: int) -> None:
        super().__init__(error.status, error.reason, str(error), error.details)
        self.seconds = seconds


def retry_after(response: aiohttp.ClientResponse) -> int:
    """Kubernetes gives seconds. A gateway before it may give a date, or nothing."""
    header = response.headers.get("Retry-After", "")
    return max(1, int(header)) if header.isdecimal() else 1


Interceptor = Callable[[str, str, object, Callable[[], Awaitable[Body]]], Awaitable[Body]]
"""Is given a request's method, path and body, and a function that sends it."""


class Client:
    """Open one with `async with Client.connect() as client`."""

    def __init__(self, session: aiohttp.ClientSession, configuration: Any) -> None:
        self._session = session
        self._configuration = configuration
        self._interceptors: Sequence[Interceptor] = ()
        self.server: str = configuration.host.rstrip("/")

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, kubeconfig: str | None = None, context: str | None = None
    ) -> AsyncIterator[Self]:
        """Use the kubeconfig as kubectl would or, in a Pod that has none, its ServiceAccount.

        A context that this client cannot follow exactly is refused, with the field's name.
        """
        async with connection.connect(choose(kubeconfig, context)) as (session, configuration):
            yield cls(session, configuration)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
    ) -> Body:
        """Send any request. Raises `ApiError` unless the answer is a success.

        After a 429 it waits as long as Retry-After says and sends again, for up to 20 s in all.
        """
        headers = {"Accept": accept, "Content-Type": content_type}
        send: Callable[[], Awaitable[Body]] = partial(
            self._send, method, path, body, params, headers
        )
        for interceptor in self._interceptors:
            send = partial(interceptor, method, path, body, send)
        waited = 0
        while True:
            try:
                return await send()  # Through the interceptors again: we may have stopped leading.
            except _Throttled as error:
                waited += error.seconds
                if waited > _THROTTLED_SECONDS:
                    raise
                await asyncio.sleep(error.seconds)

    async def _send(
        self,
        method: str,
        path: str,
        body: object,
        params: Mapping[str, str] | None,
        headers: Mapping[str, str],
    ) -> Body:
        data = None if body is None else to_json(body)
        async with self._session.request(
            method, self.server + path, params=params, data=data, headers=headers
        ) as response:
            raw = await response.read()
        try:
            answer = parse_json(raw)
        except NestedTooDeeply as error:
            raise ApiError(502, "NestedTooDeeply", f"{method} {path}: {error}") from None
        except ValueError:  # A proxy or a load balancer has answered in the API server's place.
            answer = None
        if response.ok and isinstance(answer, dict):
            return answer
        if response.ok:
            raise ApiError(502, "", f"{method} {path}: the answer is not a JSON object")
        status = answer if isinstance(answer, dict) else {}
        message = status.get("message") or f"{method} {path}: {response.status} {response.reason}"
        refusal = ApiError(
            response.status, status.get("reason", ""), message, status.get("details")
        )
        if response.status == 429:
            raise _Throttled(refusal, retry_after(response))
        raise refusal

    async def get(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        metadata_only: bool = False,
    ) -> Body | None:
        """The object as it is now, or None if there is none."""
        accept = METADATA if metadata_only else _JSON
        try:
            return await self.request("GET", resource.path(name, namespace), accept=accept)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def reread(self, resource: Resource, body: Body) -> Body | None:
        """This very object as it is now. A successor of the same name counts as gone."""
        meta = body["metadata"]
        live = await self.get(resource, meta["name"], meta.get("namespace"))
        return live if live and live["metadata"]["uid"] == meta["uid"] else None

    async def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        page: int = 500,
        may_be_stale: bool = False,
    ) -> AsyncIterator[Body]:
        """Every match, a page at a time, and each name once.

        The pages are of one snapshot, which expires after minutes. The listing then starts again on
        a new one, and yields what it has not yielded yet. `may_be_stale` lets the API server answer
        from its cache, which is several times faster than etcd.
        """
        params = {"labelSelector": labels, "fieldSelector": fields, "limit": str(page)}
        start = _ANY_VERSION if may_be_stale else {}
        accept = f"{METADATA_LIST},{_JSON}" if metadata_only else _JSON
        path = resource.path(namespace=namespace)
        yielded: set[Name] = set()
        restarts = 0
        while True:
            try:
                listing = await self.request("GET", path, params=params | start, accept=accept)
            except ApiError as error:
                if error.status != 410 or restarts == _LISTING_RESTARTS:
                    raise
                start, restarts = {}, restarts + 1
                continue
            for item in listing.get("items") or ():
                if (name := Name.of(item)) not in yielded:
                    yielded.add(name)
                    yield item | {"apiVersion": resource.api_version, "kind": resource.kind}
            start = {"continue": listing["metadata"].get("continue", "")}
            if not start["continue"]:
                return

    async def create(self, resource: Resource, body: Body) -> Body:
        """Raises `ApiError` with status 409 if the name is taken."""
        path = resource.path(namespace=body["metadata"].get("namespace"))
        typed = {"apiVersion": resource.api_version, "kind": resource.kind} | body
        return await self.request("POST", path, typed)

    async def replace(self, resource: Resource, body: Body) -> Body:
        """Write back a body that was read. Raises `ApiError` (409) if it has changed since."""
        return await self.request("PUT", resource.path_of(body), body)

    async def patch(
        self, resource: Resource, body: Body, operations: Sequence[Body], subresource: str = ""
    ) -> Body | None:
        """Apply a JSON Patch to this very object, never to a successor. None if it is gone."""
        same = {"op": "test", "path": "/metadata/uid", "value": body["metadata"]["uid"]}
        path = f"{resource.path_of(body)}/{subresource}".rstrip("/")
        try:
            return await self.request(
                "PATCH", path, [same, *operations], content_type="application/json-patch+json"
            )
        except ApiError as error:
            # A failed test is a plain 422, so only reading again tells what happened.
            if error.status in (404, 422) and await self.reread(resource, body) is None:
                return None
            raise

    async def delete(self, resource: Resource, body: Body, *, if_unchanged: bool = False) -> bool:
        """Ask for this very object to be deleted, never a successor. Already gone is success.

        With `if_unchanged`, raises `ApiError` (409) if it has changed since it was read.
        Returns whether it has gone at once, with no finalizer or grace period to wait for.
        """
        keys = ("uid", "resourceVersion") if if_unchanged else ("uid",)
        options = {"preconditions": {key: body["metadata"][key] for key in keys}}
        try:
            answer = await self.request("DELETE", resource.path_of(body), options)
        except ApiError as error:
            if error.status not in (404, 409) or await self.reread(resource, body) is not None:
                raise
            return True
        return "deletionTimestamp" not in answer.get("metadata", {})


async def metadata_events(
    client: Client, resource: Resource, namespace: str, since: str
) -> AsyncIterator[tuple[str, Body]]:
    """ADDED, MODIFIED or DELETED with the object, for each change after that resourceVersion.

    It ends when the server ends or refuses the watch. List again then.
    """
    async with client._session.get(
        client.server + resource.path(namespace=namespace),
        params={"watch": "true", "resourceVersion": since, "timeoutSeconds": str(_WATCH_SECONDS)},
        headers={"Accept": f"{METADATA},{_JSON}"},
        timeout=aiohttp.ClientTimeout(total=_WATCH_SECONDS + 10),
        read_bufsize=2**21,  # A line holds a whole object.
    ) as response:
        while response.ok and (line := await response.content.readline()).endswith(b"\n"):
            event = parse_json(line)
            if event["type"] == "ERROR":
                return
            yield event["type"], event["object"]


def intercepted(client: Client, interceptor: Interceptor) -> Client:
    """A client on the same connections, whose every request goes through `interceptor`."""
    copy = Client(client._session, client._configuration)
    copy._interceptors = (*client._interceptors, interceptor)
    return copy


def new_session(client: Client, middleware: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    """For kopf. It shares the connections: a TLS handshake costs as much as several writes."""
    return connection.open_session(
        client._configuration, client._session.connector, middleware, response_class=ShallowResponse
    )
