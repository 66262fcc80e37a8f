"""One request for many callers, each of which needs an answer newer than some moment."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedRead(Generic[T]):
    def __init__(self) -> None:
        self._reading, self._began = asyncio.Lock(), -math.inf

    async def get(self, read: Callable[[], Awaitable[T]], after: float) -> T:
        """The answer to a `read` that began after this `time.monotonic()`."""
        async with self._reading:
            if self._began <= after:
                began = time.monotonic()
                self._answer = await read()
                self._began = began
            return self._answer
