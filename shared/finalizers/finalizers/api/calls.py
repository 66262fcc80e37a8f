"""Calling an author's code, with a deadline that holds even if that code will not stop."""

import asyncio
import contextlib
import contextvars
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from finalizers.api.failures import TimedOut
from finalizers.steps import ensure_leading, fence

R = TypeVar("R")

CallKey = tuple[Hashable, ...]
"""What a call is about. It begins with the sort of call: a step, a check or a sweep."""

_SECONDS_TO_STOP = 1
"""How long a cancelled call gets to return before the operator goes on without it."""


async def in_thread(function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call blocking code from a step. Give that code timeouts of its own.

    A thread cannot be cancelled, so this waits for it even when the step is. Until it returns, no
    other step runs for an object of this name: an upload could otherwise finish after the cleanup
    that should have removed it. Each call has its own thread, so that one hung backend cannot fill
    a pool that others need.
    """
    ensure_leading()
    outcome: Future[R] = Future()

    def call() -> None:
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    # The step's context goes along, so that `ensure_leading` works in the thread.
    threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True).start()
    returned = asyncio.wrap_future(outcome)
    try:
        return await asyncio.shield(returned)
    except asyncio.CancelledError:
        while not returned.done():
            with contextlib.suppress(BaseException):
                await asyncio.shield(returned)
        returned.exception()  # Marks it as seen. The cancellation is what gets reported.
        raise


class CancelledError(Exception):
    """A call raised asyncio's error of this name though nobody had cancelled it: it has failed."""


class Overdue(NamedTuple):
    """A call that was cancelled and has not returned."""

    name: str
    task: asyncio.Task[Any]
    since: float
    """As a `time.monotonic()`."""


class Calls:
    """One for the whole process, because an overdue call can outlast a loss of the Lease."""

    def __init__(self, check_leading: Callable[[], None] = lambda: None) -> None:
        self._check_leading = check_leading
        self.overdue: dict[CallKey, Overdue] = {}

    async def run(
        self, key: CallKey, name: str, call: Callable[[], Awaitable[R]], timeout: float
    ) -> R:
        """Return what `call` returns, or raise `TimedOut` soon after `timeout` seconds.

        A call that ignores its cancellation is left running, and further calls for the same
        `key` are refused until it returns.
        """
        if key in self.overdue:
            await self._wait_for_overdue(key)
        self._check_leading()
        task = asyncio.create_task(self._fenced(call))
        try:
            await asyncio.wait([task], timeout=timeout)
        finally:
            in_time = task.done()
            if not in_time:
                self._cancel(key, name, task)
        if not in_time:
            await self._wait_for_overdue(key)
            raise TimedOut("no answer in time")
        if task.cancelled():
            raise CancelledError
        return task.result()

    async def all_returned(self) -> bool:
        """Give cancelled calls a moment to return, and say whether all have."""
        if self.overdue:
            tasks = [each.task for each in self.overdue.values()]
            await asyncio.wait(tasks, timeout=_SECONDS_TO_STOP)
        return not self.overdue

    async def _fenced(self, call: Callable[[], Awaitable[R]]) -> R:
        task = asyncio.current_task()

        def check() -> None:
            self._check_leading()
            # A thread outlives its step's cancellation, and this replica may lead again by now.
            if any(each.task is task for each in list(self.overdue.values())):
                raise asyncio.CancelledError

        fence.set(check)
        return await call()

    def _cancel(self, key: CallKey, name: str, task: asyncio.Task[Any]) -> None:
        def returned(_: object) -> None:
            del self.overdue[key]
            if not task.cancelled():
                task.exception()  # Marks it as seen. The timeout has been reported in its place.

        self.overdue[key] = Overdue(name, task, time.monotonic())
        task.add_done_callback(returned)
        task.cancel()

    async def _wait_for_overdue(self, key: CallKey) -> None:
        overdue = self.overdue[key]
        patience = overdue.since + _SECONDS_TO_STOP - time.monotonic()
        await asyncio.wait([overdue.task], timeout=max(patience, 0))
        if key in self.overdue:
            raise TimedOut(f"{overdue.name} passed its deadline and has still not returned")
