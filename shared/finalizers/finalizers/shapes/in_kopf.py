"""Running Controllers inside an ordinary kopf operator, so that `kopf run` serves both."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import click
import kopf

from finalizers.api.controller import Controller
from finalizers.api.settings import Settings
from finalizers.reporting import logs
from finalizers.runtime import operator

_THREAD = "finalizers"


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
    async def start(**_: Any) -> None:
        try:
            await thread.start()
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

    def not_replaced(meta: kopf.Meta, **_: Any) -> bool:
        ours = set(controller.finalizers).intersection(meta.get("finalizers", ()))
        return bool(ours) and controller.finalizer not in ours

    @kopf.on.delete(kind.group, kind.version, kind.plural, id=controller.name, when=not_replaced)
    async def wait_for_the_controller(**_: Any) -> None:
        raise kopf.TemporaryError(f"{controller.name} has yet to clean up", delay=60)


class _OperatorThread:
    """With an event loop of its own, a handler that blocks kopf's cannot cost us the Lease."""

    def __init__(self, controllers: list[Controller[Any]], settings: Settings) -> None:
        self._controllers, self._settings = controllers, settings
        self._started: Future[None] = Future()
        self._ended: Future[None] = Future()
        self._ask_to_stop: Callable[[], object] = lambda: None

    async def start(self) -> None:
        """Returns once the installation has been checked."""
        logs.configure_own(self._settings)
        for handler in logging.getLogger().handlers:
            handler.addFilter(_is_worth_logging)
        threading.Thread(target=self._run, name=_THREAD, daemon=True).start()
        await asyncio.wrap_future(self._started)

    async def stop(self) -> None:
        if self._started.done():
            self._ask_to_stop()
            await asyncio.wrap_future(self._ended)

    def _run(self) -> None:
        loop, stopping = asyncio.new_event_loop(), asyncio.Event()
        self._ask_to_stop = lambda: loop.call_soon_threadsafe(stopping.set)
        serving = operator.serve(
            self._controllers,
            self._settings,
            stopping,
            on_started=lambda: self._started.set_result(None),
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
    return record.levelno >= logging.WARNING and "OS signals" not in record.getMessage()
