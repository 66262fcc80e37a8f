"""Running Controllers inside an ordinary kopf operator, so that `kopf run` serves both."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import click
import kopf

from finalizers.api.controller import Controller
from finalizers.api.settings import Settings
from finalizers.kube.client import CRDS, Body, Client, intercepted
from finalizers.patches import is_terminating
from finalizers.reporting import logs
from finalizers.runtime import operator
from finalizers.steps import Postponed, Wait

_THREAD = "finalizers"
_KOPFS_TURN = Wait(30, "KopfHandlers", "kopf's own delete handlers or daemons have yet to finish")


def register(controllers: list[Controller[Any]], settings: Settings) -> None:
    """Add handlers to kopf's default registry, as decorators in the author's module would."""
    command = click.get_current_context(silent=True)
    if command and command.params.get("namespaces"):
        raise click.ClickException(
            "a Controller serves every namespace, so `kopf run` needs --all-namespaces"
        )
    thread = _OperatorThread(controllers, settings)
    name = controllers[0].name

    @kopf.on.startup(id=f"start-{name}")
    async def start(settings: kopf.OperatorSettings, **_: Any) -> None:
        try:
            await thread.start(partial(_leaving_kopf_its_finalizer, controllers, settings))
        except Exception as error:
            raise kopf.PermanentError(str(error)) from None

    @kopf.on.cleanup(id=f"stop-{name}")
    async def stop(**_: Any) -> None:
        await thread.stop()

    for controller in controllers:
        if controller.earlier_finalizers:
            _keep_inherited_finalizer(controller)


def _keep_inherited_finalizer(controller: Controller[Any]) -> None:
    """kopf strips its finalizer from an object for which it has no delete handler.

    It could do so before the Controller has replaced that finalizer, or has cleaned up for an
    object that is already being deleted. So give it a delete handler for just those objects.
    """
    kind = controller.kind.resource

    def not_replaced(meta: kopf.Meta, status: kopf.Status, **_: Any) -> bool:
        ours = set(controller.finalizers).intersection(meta.get("finalizers", ()))
        cleanup = status.get("cleanup")  # Under the old operator's CRD it may be anything.
        done = isinstance(cleanup, dict) and cleanup.get("reason") == _KOPFS_TURN.reason
        return bool(ours) and controller.finalizer not in ours and not done

    @kopf.on.delete(kind.group, kind.version, kind.plural, id=controller.name, when=not_replaced)
    async def wait_for_the_controller(**_: Any) -> None:
        raise kopf.TemporaryError(f"{controller.name} has yet to clean up", delay=60)


def _leaving_kopf_its_finalizer(
    controllers: list[Controller[Any]], settings: kopf.OperatorSettings, client: Client
) -> Client:
    """A client whose release of an object waits until kopf has removed its own finalizer.

    As an earlier name that finalizer would go with ours, and kopf would abandon its handlers.
    """

    async def wait(method: str, path: str, sent: Any, send: Callable[[], Awaitable[Body]]) -> Body:
        operations = sent if method == "PATCH" and isinstance(sent, list) else ()
        lists = {
            op["op"]: op["value"] or () for op in operations if op["path"] == "/metadata/finalizers"
        }
        before, after = set(lists.get("test", ())), set(lists.get("add", ()))
        for controller in controllers if settings.persistence.finalizer in before - after else ():
            kind = controller.kind.resource
            if path.split("/")[-2] == kind.plural and controller.finalizer not in after:
                crd = await client.get(CRDS, kind.name, metadata_only=True)
                if crd and not is_terminating(crd):  # If it is, kopf no longer serves the kind.
                    raise Postponed(_KOPFS_TURN)
        return await send()

    return intercepted(client, wait)


class _OperatorThread:
    """With an event loop of its own, a handler that blocks kopf's cannot cost us the Lease."""

    def __init__(self, controllers: list[Controller[Any]], settings: Settings) -> None:
        self._controllers, self._settings = controllers, settings
        self._started: Future[None] = Future()
        self._ended: Future[None] = Future()
        self._ask_to_stop: Callable[[], object] = lambda: None

    async def start(self, wrap_client: Callable[[Client], Client]) -> None:
        """Returns once the installation has been checked."""
        logs.configure_own(self._settings)
        for handler in logging.getLogger().handlers:
            handler.addFilter(_is_worth_logging)
        threading.Thread(target=self._run, args=[wrap_client], name=_THREAD, daemon=True).start()
        await asyncio.wrap_future(self._started)

    async def stop(self) -> None:
        if self._started.done():
            self._ask_to_stop()
            await asyncio.wrap_future(self._ended)

    def _run(self, wrap_client: Callable[[Client], Client]) -> None:
        loop, stopping = asyncio.new_event_loop(), asyncio.Event()
        self._ask_to_stop = lambda: loop.call_soon_threadsafe(stopping.set)
        serving = operator.serve(
            self._controllers,
            self._settings,
            stopping,
            on_started=lambda: self._started.set_result(None),
            wrap_client=wrap_client,
        )
        try:
            loop.run_until_complete(serving)
        except BaseException as error:
            if not self._started.done():
                self._started.set_exception(error)
            else:  # kopf would otherwise go on, looking healthy, with nothing to finish deletions.
                logs.log.error("the Controller has stopped", error=repr(error))
                os.kill(os.getpid(), signal.SIGTERM)
        self._ended.set_result(None)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Our own kopf instances would log each event, and warn that they cannot take signals."""
    if record.threadName != _THREAD:
        return True
    return record.levelno >= logging.WARNING and record.funcName != kopf.spawn_tasks.__name__
