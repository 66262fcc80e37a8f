"""kopf as the source of events."""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import aiohttp
import kopf

from finalizers.api.settings import Settings
from finalizers.kube.client import (
    METADATA,
    METADATA_LIST,
    ApiError,
    Body,
    Client,
    Name,
    Resource,
    new_session,
    retry_after,
)
from finalizers.kube.nesting import ShallowLines
from finalizers.kube.watch import Watch
from finalizers.reporting.logs import log

_DISCOVERY_SECONDS = 15
_RETRY_SECONDS = 1
_WORTH_REPEATING = (401, 403, 404, 429)
"""kopf repeats a refused request as it was. After other refusals it must start afresh."""


class WatchHealth:
    """How the watch on one kind is doing. kopf does not say, so this is learned from its requests.

    `watches` are all that asked for the kind. They share one connection.
    """

    def __init__(self, resource: Resource, watches: Sequence[Watch], timeout: float) -> None:
        self.resource, self.watches, self._timeout = resource, watches, timeout
        self.failure: str | None = None
        self._opened = False
        self._alive_at = time.monotonic()

    @property
    def problem(self) -> str | None:
        unopened = f"the watch on {self.resource.name} is not open yet"
        return self.failure or (None if self._opened else unopened)

    @property
    def dead(self) -> bool:
        """A healthy watch reconnects every `watch_timeout`. This one has missed that twice."""
        return time.monotonic() - self._alive_at > 2 * self._timeout + 1

    def note_open(self) -> None:
        self._opened, self.failure, self._alive_at = True, None, time.monotonic()

    def note_next_page(self) -> None:
        """A long listing is no dead watch."""
        if not self.failure:
            self._alive_at = time.monotonic()

    def note_failure(self, cause: str, status: int = 0) -> None:
        failure = f"the watch on {self.resource.name} failed: {cause}"
        if failure != self.failure:
            log.warning(failure)
        self.failure = failure
        if status == 404:
            self._alive_at = time.monotonic()  # A restart would not bring a CRD back.


class Watcher:
    """One kopf instance, for the whole cluster or for one namespace."""

    def __init__(
        self, client: Client, settings: Settings, watches: Sequence[Watch], namespace: str | None
    ) -> None:
        self._client, self._timeout, self._namespace = client, settings.watch_timeout, namespace
        self.health = [
            WatchHealth(kind, [each for each in watches if each.resource == kind], self._timeout)
            for kind in dict.fromkeys(each.resource for each in watches)
        ]
        self._by_path = {each.resource.path(namespace=namespace): each for each in self.health}
        self._requested: set[str] = set()
        """The paths that the present kopf instance has asked for."""
        self._needs_restart: set[str] = set()
        self._listed_before: set[str] = set()
        self._relisted: dict[str, set[Name]] = {}

    async def run(self, take_signals: Callable[[], None]) -> None:
        """Watch until cancelled."""
        while True:
            try:
                await self._run_kopf(take_signals)
            except Exception as error:
                for each in self.health:
                    each.note_failure(f"kopf stopped: {type(error).__name__}: {error}")
            await asyncio.sleep(1)

    def _handlers(self, session: aiohttp.ClientSession) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            return kopf.AiohttpSession(server=self._client.server, aiohttp_session=session)

        for each in self.health:
            _register(each.resource, each.watches, registry)
        return registry

    async def _run_kopf(self, take_signals: Callable[[], None]) -> None:
        self._requested.clear()
        self._needs_restart.clear()
        async with new_session(self._client, self._observe) as session:
            tasks = await kopf.spawn_tasks(
                registry=self._handlers(session),
                settings=self._settings(),
                identity=cast(Any, "finalizers"),  # Its default needs a passwd entry.
                standalone=True,  # Peering does not fence; leader.py does.
                clusterwide=self._namespace is None,
                namespaces=[self._namespace] if self._namespace else [],
            )
            take_signals()
            tasks = [*tasks, asyncio.create_task(self._until_a_restart_would_help())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            if not task.cancelled():
                task.result()

    async def _until_a_restart_would_help(self) -> None:
        """kopf looks at discovery once. If that missed a kind, it would wait for it for ever."""
        for seconds in itertools.count(1):
            await asyncio.sleep(1)
            for path, health in self._by_path.items():
                if path in self._requested and path not in self._needs_restart:
                    continue
                try:
                    await self._client.request("GET", path, params={"limit": "1"})
                except (ApiError, aiohttp.ClientError, TimeoutError) as error:
                    status = error.status if isinstance(error, ApiError) else 0
                    health.note_failure(str(error) or "no answer in time", status)
                    self._needs_restart.add(path)
                    continue
                if path in self._needs_restart:
                    return
                if path not in self._requested and seconds >= _DISCOVERY_SECONDS:
                    health.note_failure(f"discovery has not found it in {_DISCOVERY_SECONDS} s")
                    return

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Every request of kopf's comes through here."""
        path = next((each for each in self._by_path if request.url.path.endswith(each)), None)
        if path is None:
            return await send(request)
        health, watching = self._by_path[path], "watch" in request.url.query
        self._requested.add(path)
        if "continue" in request.url.query:
            for watch in health.watches:
                await watch.before_next_page()
            health.note_next_page()
        try:
            only_metadata = all(watch.metadata_only for watch in health.watches)
            response = await (_for_metadata(request, send) if only_metadata else send(request))
        except aiohttp.ClientError as error:
            health.note_failure(str(error))
            raise
        if not response.ok:
            health.note_failure(f"{response.status} {response.reason}", response.status)
            if response.status not in _WORTH_REPEATING:
                self._needs_restart.add(path)
            response.close()
            await asyncio.sleep(retry_after(response) - _RETRY_SECONDS)
            raise aiohttp.ClientConnectionError(health.failure)  # kopf retries after this one.
        if watching:
            health.note_open()
            cast(ShallowLines, response.content).edit = partial(_skip_if_known, health.watches)
            for watch in health.watches:
                watch.on_open()
            self._listed_before.add(path)
        elif path in self._listed_before:
            self._on_relisted_page(path, await response.json(), "continue" not in request.url.query)
        return response

    def _on_relisted_page(self, path: str, page: Body, first: bool) -> None:
        if first:
            self._relisted[path] = set()
        self._relisted[path].update(map(Name.of, page.get("items") or ()))
        if not page["metadata"].get("continue"):
            existing = self._relisted.pop(path)
            for watch in self._by_path[path].watches:
                watch.on_relist(existing)

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        # kopf strips whichever finalizer this names, so it must be one that nobody uses.
        settings.persistence.finalizer = "finalizers.example.com/never-used"
        settings.persistence.diffbase_storage = _NoDiffs()
        settings.persistence.progress_storage = kopf.MultiProgressStorage([])
        settings.scanning.disabled = True  # It would need the right to list every CRD.
        settings.posting.enabled = False
        settings.process.ultimate_exiting_timeout = None  # It would SIGKILL us after a lost Lease.
        settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
        settings.queueing.idle_timeout = 0.1  # An idle worker keeps its body in memory.
        settings.watching.chunk_size = 500
        settings.watching.server_timeout = int(self._timeout)
        settings.watching.client_timeout = self._timeout * 1.5
        for each in self.health:
            [labels] = {watch.labels for watch in each.watches}
            settings.watching.label_selectors[each.resource.plural] = labels
        return settings


async def _for_metadata(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Send a list or watch request so that the answer has no object's contents."""
    if "watch" in request.url.query:
        request.headers["Accept"] = METADATA
        return await send(request)
    request.headers["Accept"] = METADATA_LIST
    response = await send(request)
    if not response.ok or (await response.json())["items"]:
        return response
    # An empty list of metadata has `items: null`, which kopf cannot read. A plain one has `[]`.
    request.headers["Accept"] = "application/json"
    return await send(request)


def _skip_if_known(watches: Sequence[Watch], event: Body) -> Body:
    """Each of our writes comes back as an event, which costs kopf more than the write cost us.

    From a bookmark in its place, kopf takes only the version at which to resume the watch.
    """
    body = event["object"]
    if event["type"] not in ("ADDED", "MODIFIED") or not all(w.is_known(body) for w in watches):
        return event
    meta = {"resourceVersion": body["metadata"]["resourceVersion"]}
    return {"type": "BOOKMARK", "object": {"metadata": meta}}


def _register(
    resource: Resource, watches: Sequence[Watch], registry: kopf.OperatorRegistry
) -> None:
    # Any other kind of handler makes kopf stop serving a kind whose CRD is being deleted.
    @kopf.on.event(
        resource.group, resource.version, resource.plural, id=resource.name, registry=registry
    )
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        body, deleted = cast(Body, event["object"]), event["type"] == "DELETED"
        for watch in watches:
            if deleted or not watch.is_known(body):
                watch.on_event(body, deleted)


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf copies and compares every body, for kinds of handler that we do not have."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None
