"""One replica works at a time. It proves that with a Lease and its own monotonic clock."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, timedelta

import aiohttp

from finalizers.api.settings import Settings
from finalizers.install.manifests import KINDS
from finalizers.kube.client import LEASES, ApiError, Body, Client, intercepted
from finalizers.leftovers.memory import EarlierLeader
from finalizers.reporting.logs import log

# As fractions of the lease duration. The leader stops itself before anyone may replace it, and
# a standby that polls as rarely as allowed still replaces a dead one within the duration.
_RENEW_AFTER, _LEAD_FOR, _TAKE_AFTER, _POLL = 0.2, 0.7, 0.8, 0.1

_ALL_ANSWERED = "finalizers.example.com/all-answered"
"""Left by a leader that stops with no call unanswered. It counts while it equals `renewTime`."""

_FAILURES = (ApiError, aiohttp.ClientError, TimeoutError)


class NotLeader(BaseException):
    """Ends a pass. It is no `Exception`, so that no step can swallow it."""


def fenced(client: Client, check_leading: Callable[[], None]) -> Client:
    """A client that refuses every write once this replica no longer leads."""

    async def check(method: str, _: str, __: object, send: Callable[[], Awaitable[Body]]) -> Body:
        if method != "GET":
            check_leading()
        return await send()

    return intercepted(client, check)


class Leader:
    def __init__(
        self,
        client: Client,
        name: str,
        settings: Settings,
        annotations: Callable[[], Mapping[str, str | None]] = dict,
    ) -> None:
        """`annotations` says what else to put on the Lease at each renewal. None removes one."""
        self._client, self._name, self._settings = client, name, settings
        self._annotations = annotations
        self._duration = math.ceil(settings.lease_duration)
        self._poll = min(0.5, self._duration * _POLL)
        self._lease: Body | None = None
        self._deadline = 0.0
        self.problem: str | None = None
        """Why the last try to read or write the Lease failed."""

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._deadline

    def check(self) -> None:
        """Call before every step and write: a process that was frozen has not noticed yet."""
        if not self.leading:
            raise NotLeader

    async def acquire(self) -> EarlierLeader:
        """Wait until this replica leads. That never depends on another machine's clock."""
        seen, seen_at = None, 0.0
        while True:
            try:
                async with asyncio.timeout(self._duration * _LEAD_FOR):
                    lease = await self._read()
                    spec = lease.get("spec", {}) if lease else {}
                    if spec != seen:
                        seen, seen_at = spec, time.monotonic()
                    patience = spec.get("leaseDurationSeconds", self._duration) * _TAKE_AFTER
                    free = spec.get("holderIdentity", "") in ("", self._settings.identity)
                    if free or time.monotonic() - seen_at > patience:
                        self._deadline = await self._write(lease, self._settings.identity)
                        self.problem = None
                        return _earlier_leader(lease, taken=self._lease or {})
                self.problem = None
            except _FAILURES as error:
                self._failed(error)
            await asyncio.sleep(self._poll)

    async def keep(self) -> None:
        """Renew the Lease. Return when that has failed for too long, or etcd has been restored."""
        await asyncio.sleep(self._duration * _RENEW_AFTER)
        while self.leading:
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    ours = self._lease
                    lease = await self._read() if self.problem else ours
                    holder = lease and lease["spec"].get("holderIdentity")
                    # After a restore of etcd, resourceVersions go back. Every watch and cache is
                    # then wrong, and taking the Lease anew replaces them all.
                    if holder != self._settings.identity or _version(lease) < _version(ours):
                        break
                    deadline = await self._write(lease, self._settings.identity)
            except _FAILURES as error:
                self._failed(error)
                await asyncio.sleep(self._poll)
                continue
            if self.leading:  # Once `check` may have ended a pass, we cannot simply go on.
                self._deadline, self.problem = deadline, None
                await asyncio.sleep(self._duration * _RENEW_AFTER)
        self._deadline = 0

    async def release(self, *, all_answered: bool) -> None:
        """Let a standby take over now. Call it only when no pass is running."""
        self._deadline = 0
        try:
            async with asyncio.timeout(2):
                lease = await self._read()
                if lease and lease["spec"].get("holderIdentity") == self._settings.identity:
                    await self._write(lease, "", all_answered=all_answered)
        except _FAILURES as error:
            self._failed(error)

    async def _read(self) -> Body | None:
        return await self._client.get(LEASES, self._name, self._settings.namespace)

    async def _write(self, lease: Body | None, holder: str, *, all_answered: bool = False) -> float:
        """Fails if another replica wrote first. Returns the deadline that the write earned."""
        started = time.monotonic()
        meta: Body = lease["metadata"] if lease else {"name": self._name}
        renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        merged = {**meta.get("annotations", {}), **self._annotations()}
        merged[_ALL_ANSWERED] = renewed if all_answered else None
        annotations = {key: value for key, value in merged.items() if value is not None}
        body = {
            "metadata": meta | {"namespace": self._settings.namespace, "annotations": annotations},
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": self._duration,
                "renewTime": renewed,
            },
        }
        self._lease = await (self._client.replace if lease else self._client.create)(LEASES, body)
        return started + self._duration * _LEAD_FOR

    def _failed(self, error: Exception) -> None:
        problem = f"cannot use the Lease {self._name}: {str(error) or 'no answer in time'}"
        if problem != self.problem:
            log.warning(problem)
        self.problem = problem


def _version(lease: Body | None) -> int:
    return int(lease["metadata"]["resourceVersion"]) if lease else 0


def _earlier_leader(earlier: Body | None, taken: Body) -> EarlierLeader:
    """From the Lease before and after we took it, by the clock that also stamps the objects."""
    taken_at = _written_at(taken) or datetime.now(UTC)
    if earlier is None or (written_at := _written_at(earlier)) is None:
        return EarlierLeader(taken_at)  # Either this is the first start, or the Lease was lost.
    if len({each["metadata"].get("annotations", {}).get(KINDS) for each in (earlier, taken)}) > 1:
        return EarlierLeader(taken_at)  # Some of our kinds may have had another Lease until now.
    spec = earlier.get("spec", {})
    unexpired = spec.get("leaseDurationSeconds", 0) if spec.get("holderIdentity") else 0
    return EarlierLeader(
        worked_until=min(written_at + timedelta(seconds=unexpired), taken_at),
        all_answered=earlier["metadata"].get("annotations", {}).get(_ALL_ANSWERED, "")
        == spec.get("renewTime"),
    )


def _written_at(lease: Body) -> datetime | None:
    times = [each["time"] for each in lease["metadata"].get("managedFields", ()) if "time" in each]
    return datetime.fromisoformat(max(times)) if times else None
