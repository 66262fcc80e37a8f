"""A deadline for the whole of an S3 request, and a way to end one that is under way.

boto3's timeouts apply to each read from the socket, so a store that sends one byte every few
seconds never meets them. Here the event loop watches the thread that makes the request, and shuts
its socket down when the time is up or the step is cancelled.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from contextvars import ContextVar
from typing import IO, Any, TypeVar

from botocore import awsrequest

from finalizers import ensure_leading, in_thread

R = TypeVar("R")

SECONDS = 30.0
"""What a request is given to finish, or to move its next `_PROGRESS` bytes."""

_PROGRESS = 1 << 20
_TICK = 0.25
_READS = ("GET", "HEAD")

current: ContextVar["Call"] = ContextVar("current")
"""The call that this thread is making."""


class Call:
    """One blocking function that makes S3 requests, one after another, in a thread of its own."""

    def __init__(self) -> None:
        self.sent_a_write = False
        """If so, and no answer comes, the store may still act on it."""
        self.extra_seconds = 0.0
        """For a request that the store is known to be slow with."""
        self._stopped = False
        self._waiting_for_store = True
        self._seconds = 0.0
        self._bytes = 0
        self._connection: _Connection | None = None

    async def run(self, function: Callable[[], R]) -> R:
        """What `function` returns. Raises `TimeoutError` if one of its requests is too slow."""

        def call() -> R:
            current.set(self)
            try:
                return function()
            finally:
                # An answer that was cut short can look like a complete one with nothing in it.
                self._raise_if_stopped()

        watcher = asyncio.create_task(self._watch())
        thread = asyncio.create_task(in_thread(call))
        try:
            return await asyncio.shield(thread)
        finally:
            watcher.cancel()
            if not thread.done():  # The step was cancelled.
                self._stop()
                thread.cancel()
                await asyncio.wait([thread])

    async def _watch(self) -> None:
        while self._seconds < SECONDS + self.extra_seconds:
            await asyncio.sleep(_TICK)
            if self._waiting_for_store:
                self._seconds += _TICK
        self._stop()

    def _stop(self) -> None:
        self._stopped = True
        # Between two requests our last connection is in the pool, where another call may take it.
        if self._connection and self._connection.call is self:
            with contextlib.suppress(OSError):
                # Through a copy, because the TLS object around the socket is not thread-safe.
                copy = socket.socket(fileno=os.dup(self._connection.last_socket.fileno()))
                with copy:
                    copy.shutdown(socket.SHUT_RDWR)

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise TimeoutError

    def _moved(self, count: int) -> None:
        self._raise_if_stopped()
        self._bytes += count
        if self._bytes >= _PROGRESS:
            self._seconds = self._bytes = 0


class Download:
    """The body of an answer. The time that its reader spends between reads does not count."""

    def __init__(self, body: IO[bytes]) -> None:
        self._body, self._call = body, current.get()

    def read(self, size: int) -> bytes:
        self._call._waiting_for_store = True
        data = self._body.read(size)
        self._call._waiting_for_store = False
        self._call._moved(len(data))
        return data


class _Connection(awsrequest.AWSHTTPConnection):
    """Tells the current call which socket it is using, and how much it has sent."""

    call: Call
    last_socket: socket.socket
    """Unlike `sock`, this stays set while an answer with "Connection: close" is being read."""
    _is_write = False

    def putrequest(self, method: str, *args: Any, **kwargs: Any) -> None:
        self._is_write = method not in _READS
        current.get()._seconds = 0
        super().putrequest(method, *args, **kwargs)

    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        call = current.get()
        self.call, self.last_socket, call._connection = call, self.sock, self
        call._moved(len(data))
        call.sent_a_write |= self._is_write
        super().send(data)


class _TLSConnection(_Connection, awsrequest.AWSHTTPSConnection):  # type: ignore[misc]
    pass


class _Pool(awsrequest.AWSHTTPConnectionPool):
    ConnectionCls = _Connection


class _TLSPool(awsrequest.AWSHTTPSConnectionPool):
    ConnectionCls = _TLSConnection


def enforce(client: Any) -> None:
    """Make a boto3 client keep these deadlines. It may then be used only inside `Call.run`."""
    # botocore has no public way to reach a request's socket.
    client._endpoint.http_session._pool_classes_by_scheme.update(http=_Pool, https=_TLSPool)
    client.meta.events.register("before-send.s3", lambda **_: ensure_leading())
    client.meta.events.register_first("needs-retry.s3", _forbid_retry)


def _forbid_retry(request_dict: dict[str, Any], **_: object) -> bool | None:
    """A write with no answer may still land. A retry that succeeded would hide that."""
    return False if request_dict["method"] not in _READS or current.get()._stopped else None
