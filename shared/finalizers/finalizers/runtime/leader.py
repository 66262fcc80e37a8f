"""One replica works at a time. It proves that with Leases and its own monotonic clock.

It holds a Lease for each of its kinds. So two processes that have a kind in common exclude each
other, however their other kinds differ.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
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
        names: Collection[str],
        settings: Settings,
        annotations: Callable[[], Mapping[str, str | None]] = dict,
    ) -> None:
        """`annotations` says what else to put on each Lease at a renewal. None removes one."""
        self._client, self._settings = client, settings
        self._names = sorted(names)  # So that of two rivals, the loser fails at its first write.
        self._annotations = annotations
        self._duration = math.ceil(settings.lease_duration)
        self._poll = min(0.5, self._duration * _POLL)
        self._written: dict[str, Body | None] = {}
        self._deadline = 0.0
        self.problem: str | None = None
        """Why the last try to read or write a Lease failed."""

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._deadline

    def check(self) -> None:
        """Call before every step and write: a process that was frozen has not noticed yet."""
        if not self.leading:
            raise NotLeader

    async def acquire(self) -> EarlierLeader:
        """Wait until this replica leads. That never depends on another machine's clock."""
        seen: dict[str, tuple[Body, float]] = {}

        def may_take(name: str, lease: Body | None) -> bool:
            spec = lease.get("spec", {}) if lease else {}
            if name not in seen or seen[name][0] != spec:
                seen[name] = spec, time.monotonic()
            patience = spec.get("leaseDurationSeconds", self._duration) * _TAKE_AFTER
            free = spec.get("holderIdentity", "") in ("", self._settings.identity)
            return free or time.monotonic() - seen[name][1] > patience

        while True:
            try:
                async with asyncio.timeout(self._duration * _LEAD_FOR):
                    leases = await self._read()
                    takeable = [may_take(name, lease) for name, lease in leases.items()]
                    if all(takeable):
                        self._deadline = await self._write(leases, self._settings.identity)
                        self.problem = None
                        earlier = [
                            _earlier_leader(lease, taken=self._written[name] or {})
                            for name, lease in leases.items()
                        ]
                        return EarlierLeader(
                            worked_until=max(each.worked_until for each in earlier),
                            all_answered=all(each.all_answered for each in earlier),
                        )
                self.problem = None
            except _FAILURES as error:
                self._failed(error)
            await asyncio.sleep(self._poll)

    async def keep(self) -> None:
        """Renew the Leases. Return when that has failed for too long, or etcd was restored."""
        await asyncio.sleep(self._duration * _RENEW_AFTER)
        while self.leading:
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    leases = await self._read() if self.problem else dict(self._written)
                    # After a restore of etcd, resourceVersions go back. Every watch and cache is
                    # then wrong, and taking the Leases anew replaces them all.
                    if any(
                        not self._holds(lease) or _version(lease) < _version(self._written[name])
                        for name, lease in leases.items()
                    ):
                        break
                    deadline = await self._write(leases, self._settings.identity)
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
                leases = await self._read()
                ours = {name: lease for name, lease in leases.items() if self._holds(lease)}
                await self._write(ours, "", all_answered=all_answered)
        except _FAILURES as error:
            self._failed(error)

    def _holds(self, lease: Body | None) -> bool:
        return bool(lease and lease["spec"].get("holderIdentity") == self._settings.identity)

    async def _read(self) -> dict[str, Body | None]:
        namespace = self._settings.namespace
        return {name: await self._client.get(LEASES, name, namespace) for name in self._names}

    async def _write(
        self, leases: Mapping[str, Body | None], holder: str, *, all_answered: bool = False
    ) -> float:
        """Fails if another replica wrote first. Returns the deadline that the writes earned."""
        started = time.monotonic()
        renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": self._duration,
            "renewTime": renewed,
        }
        ours = {**self._annotations(), _ALL_ANSWERED: renewed if all_answered else None}
        for name, lease in leases.items():
            meta: Body = (
                lease["metadata"]
                if lease
                else {"name": name, "namespace": self._settings.namespace}
            )
            merged = {**meta.get("annotations", {}), **ours}
            annotations = {key: value for key, value in merged.items() if value is not None}
            body = {"metadata": meta | {"annotations": annotations}, "spec": spec}
            send = self._client.replace if lease else self._client.create
            self._written[name] = await send(LEASES, body)
        return started + self._duration * _LEAD_FOR

    def _failed(self, error: Exception) -> None:
        names = " or ".join(self._names)
        problem = f"cannot use the Lease {names}: {str(error) or 'no answer in time'}"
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
