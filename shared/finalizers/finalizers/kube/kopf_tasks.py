"""What `kopf.on.event` lacks: retries, and handlers that get the object as it is now."""

import asyncio
import inspect
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, cast

import kopf

from finalizers.kube.client import Body, Client, Resource, intercepted
from finalizers.kube.discovery import crd_is_being_deleted
from finalizers.kube.edits import apply_changes
from finalizers.kube.shared_read import SharedRead

_BACKOFFS = (0.25, 0.5, 1, 2, 4, 8, 16, 30)
"""The seconds between tries. The last is repeated for ever."""
_CRD_POLL_SECONDS = 10
_CONNECTIONS = 16
"""Without a limit, a start on 10,000 objects would open 10,000."""

Reconcile = Callable[["ObjectTask", Body | None], Awaitable[None]]


class ObjectTasks:
    """A task for each object of one kind, so that an object that fails holds up no other."""

    def __init__(self, label: str, reconcile: Reconcile) -> None:
        self.reconcile = reconcile
        self.by_uid: dict[str, ObjectTask] = {}
        self._crd: SharedRead[bool] = SharedRead()
        exits, connections = AsyncExitStack(), asyncio.Semaphore(_CONNECTIONS)

        async def in_turn(_: str, __: str, ___: Any, send: Callable[[], Awaitable[Body]]) -> Body:
            async with connections:
                return await send()

        @kopf.on.startup(id=label)
        async def start(settings: kopf.OperatorSettings, **_: Any) -> None:
            self.settings = settings
            self.client = intercepted(await exits.enter_async_context(Client.connect()), in_turn)
            exits.callback(asyncio.create_task(self._notice_crd_deletion()).cancel)

        @kopf.on.cleanup(id=label)
        async def stop(**_: Any) -> None:
            for task in self.by_uid.values():
                task.running.cancel()
            await exits.aclose()

    def notice(self, kwargs: dict[str, Any]) -> "ObjectTask":
        """Give an event to its object's task. `kwargs` are those of an `on.event` handler."""
        if kwargs["uid"] not in self.by_uid:
            self.by_uid[kwargs["uid"]] = ObjectTask(self, kwargs["resource"])
        task = self.by_uid[kwargs["uid"]]
        task.notice(kwargs)
        return task

    async def stop_kopf(self, why: str) -> None:
        """For an event handler. It never returns, so kopf does nothing more with that event."""
        logging.getLogger(__name__).critical(why)
        signal.raise_signal(signal.SIGTERM)
        await asyncio.Event().wait()

    async def crd_is_being_deleted(self, kind: Resource) -> bool:
        """As of now. A backlog of deletions shares one read."""
        read = partial(crd_is_being_deleted, self.client, kind)
        return await self._crd.get(read, after=time.monotonic())

    async def _notice_crd_deletion(self) -> None:
        """If the kind has other handlers too, kopf sends no events once its CRD is deleted."""
        while True:
            await asyncio.sleep(_CRD_POLL_SECONDS)
            any_task = next(iter(self.by_uid.values()), None)
            with suppress(Exception):  # The next poll asks again.
                if any_task and await self.crd_is_being_deleted(any_task.kind):
                    for task in self.by_uid.values():
                        task.wake()


class ObjectTask:
    """Reads one object and reconciles it, after each update and again after each error."""

    def __init__(self, tasks: ObjectTasks, served: kopf.Resource) -> None:
        self._tasks, self.client = tasks, tasks.client
        api_version = f"{served.group}/{served.version}".lstrip("/")
        self.kind = Resource(api_version, str(served.kind), served.plural, bool(served.namespaced))
        self._has_status = "status" in served.subresources
        self._kwargs: dict[str, Any] = {}
        self._instead_of_read: list[Body | None] = []
        self._retry = 0
        self._woken = asyncio.Event()
        self.kopf_may_go_on = asyncio.Event()
        """For an event handler that holds kopf back. It is set whenever nothing is left to do."""
        self.running = asyncio.create_task(self._run())

    def notice(self, kwargs: dict[str, Any]) -> None:
        earlier, self._kwargs = self._kwargs, kwargs
        self.logger: kopf.Logger = kwargs["logger"]
        self.last_seen: Body = kwargs["event"]["object"]
        self.deleted: bool = kwargs["type"] == "DELETED"
        if (
            not earlier
            or self.deleted
            or self._is_update(earlier["event"]["object"], self.last_seen)
        ):
            self._retry = 0
            self.wake()

    def _is_update(self, before: Body, after: Body) -> bool:
        """As in kopf, a change of status is no update. A handler would otherwise wake itself."""
        storage = self._tasks.settings.persistence

        def essence(body: Body) -> object:
            """This leaves out kopf's own annotations, and is slow."""
            fields = storage.diffbase_storage.build(body=kopf.Body(cast(kopf.RawBody, body)))
            return storage.progress_storage.clear(essence=fields)

        if ("deletionTimestamp" in before["metadata"]) != (
            "deletionTimestamp" in after["metadata"]
        ):
            return True
        return _editable(before) != _editable(after) and essence(before) != essence(after)

    def skip_read(self, body: Body | None) -> None:
        """Begin the next try, and only that one, from `body`."""
        self._instead_of_read = [body]

    def wake(self) -> None:
        self.kopf_may_go_on.clear()
        self._woken.set()

    async def _run(self) -> None:
        backoff, reported = None, ""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(backoff):
                    await self._woken.wait()
            self._woken.clear()
            try:
                known = self._instead_of_read
                body = known.pop() if known else await self.client.reread(self.kind, self.last_seen)
                await self._tasks.reconcile(self, body)
            except Exception as error:
                backoff = _BACKOFFS[min(self._retry, len(_BACKOFFS) - 1)]
                self.logger.error("Retrying in %g s: %r", backoff, error, exc_info=not self._retry)
                self._retry += 1
                if "deletionTimestamp" in self._kwargs["meta"] and repr(error) != reported:
                    reported = repr(error)
                    kopf.warn(self._kwargs["body"], reason="CleanupBlocked", message=reported)
                continue
            if body is None and backoff:
                self.logger.warning("The object has gone, and the last try for it had failed.")
            backoff, self._retry = None, 0
            if not self._woken.is_set():
                self.kopf_may_go_on.set()
                if body is None:
                    del self._tasks.by_uid[self._kwargs["uid"]]
                    return

    async def call(self, handlers: Sequence[Callable[..., object]], body: Body) -> None:
        """Call each in turn. As kopf does, store its `patch`, and its result in the status."""
        for handler in handlers:
            patch = kopf.Patch()
            try:
                if (result := await self._call(handler, body, patch)) is not None:
                    patch.status[handler.__name__] = result
            finally:
                changes = partial(_operations, patch)
                stored = await apply_changes(
                    self.client, self.kind, body, changes, has_status=self._has_status
                )
            self.logger.info("Handler %r succeeded.", handler.__name__)
            body = stored or body

    async def _call(self, handler: Callable[..., object], body: Body, patch: kopf.Patch) -> object:
        view = kopf.Body(cast(kopf.RawBody, body))
        fresh = {
            "body": view,
            "spec": view.spec,
            "status": view.status,
            "meta": view.meta,
            "labels": view.meta.labels,
            "annotations": view.meta.annotations,
            "patch": patch,
            "retry": self._retry,
        }
        # These describe kopf's delivery of an event, and would mislead a handler that is retried.
        stale = ("event", "type", "started", "runtime")
        lasting = {key: value for key, value in self._kwargs.items() if key not in stale}
        call = partial(handler, **lasting | fresh)
        if inspect.iscoroutinefunction(handler):
            return await cast(Awaitable[object], call())
        threads = self._tasks.settings.execution.executor
        result = await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, call)
        return await result if inspect.isawaitable(result) else result  # From a plain decorator.


def _operations(patch: kopf.Patch, body: Body) -> list[Body]:
    """kopf copies and compares the whole body, most of which is `managedFields`."""
    if not patch:
        return []
    meta = {key: value for key, value in body["metadata"].items() if key != "managedFields"}
    return cast(list[Body], patch.as_json_patch(cast(kopf.RawBody, body | {"metadata": meta})))


def _editable(body: Body) -> Body:
    meta = {key: body["metadata"].get(key) for key in ("labels", "annotations")}
    return body | {"metadata": meta, "status": None}
