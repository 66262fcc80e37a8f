"""When a backend's probe runs. A probe may write, so one that has passed is not repeated."""

import time
from collections.abc import Awaitable, Callable

from finalizers.api.controller import ProbeFunction
from finalizers.api.failures import Unfinished
from finalizers.kube.client import Body, Client, Resource

_FIRST_RETRY, _LAST_RETRY = 1, 60

Run = Callable[[ProbeFunction], Awaitable[Unfinished | None]]
"""Calls an author's function with the backend's client, and returns why it failed, or None."""


def annotation_for(kind: Resource) -> str:
    """Kinds that share a backend need different things of it, so each notes its own probe."""
    return f"{kind.group}/probed-{kind.plural[:56]}"


class Probe:
    """This base class serves backends that have no probe, or that can take no new object."""

    async def outcome(self, run: Run) -> Unfinished | None:
        """Why the probe failed, or None. It calls `run` only if that is due."""
        return None

    def notice(self, backend: Body) -> None:
        """Take in the backend object as it is now."""

    async def record(self, client: Client, backend: Body) -> None:
        """Store that the probe has passed, so that the next leader does not repeat it."""


class RecordedProbe(Probe):
    """For one version of a backend and its Secret. An annotation names the last that passed."""

    def __init__(
        self,
        function: ProbeFunction,
        resource: Resource,
        annotation: str,
        backend: Body,
        secret: Body | None,
    ) -> None:
        self._function = function
        self._resource, self._key = resource, annotation
        uid, generation = backend["metadata"]["uid"], backend["metadata"]["generation"]
        secret_version = secret["metadata"]["resourceVersion"] if secret else "none"
        self._value = f"v1 uid={uid} generation={generation} secret={secret_version}"
        self._passed = self._recorded = self._is_on(backend)
        self._failure: Unfinished | None = None
        self._retry_at, self._retry_in = 0.0, _FIRST_RETRY

    async def outcome(self, run: Run) -> Unfinished | None:
        # What mends a failure, such as a new right, is often done on the server and not seen here.
        if not self._passed and time.monotonic() >= self._retry_at:
            self._failure = await run(self._function)
            self._passed = self._failure is None
            if not self._passed:
                self._retry_at = time.monotonic() + self._retry_in
                self._retry_in = min(2 * self._retry_in, _LAST_RETRY)
        return self._failure

    def notice(self, backend: Body) -> None:
        if self._recorded and not self._is_on(backend):  # Someone asks for a new probe.
            self._passed = self._recorded = False

    async def record(self, client: Client, backend: Body) -> None:
        if not self._passed or self._recorded:
            return
        # The value has the uid in it, so it would mean nothing on a successor.
        patch = {"metadata": {"annotations": {self._key: self._value}}}
        path, merge = self._resource.path_of(backend), "application/merge-patch+json"
        await client.request("PATCH", path, patch, content_type=merge)
        self._recorded = True

    def _is_on(self, backend: Body) -> bool:
        return bool(backend["metadata"].get("annotations", {}).get(self._key) == self._value)
