"""A level-triggered queue: one pass at a time per key, and a bounded set of workers per lane."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple


class Key(NamedTuple):
    what: Literal["object", "bypassed", "backend", "secret", "sweep"]
    name: str
    namespace: str = ""


class Queue:
    """`work` returns the seconds until the key's next pass, or None, and raises nothing.

    Lanes share no workers, so a lane whose passes hang holds up only itself.
    """

    def __init__(
        self,
        work: Callable[[Key], Awaitable[float | None]],
        lane: Callable[[Key], str],
        workers: int,
    ) -> None:
        self._work, self._lane, self._limit = work, lane, workers
        self._lanes: dict[str, deque[Key]] = {}
        self._staff: Counter[str] = Counter()
        self._workers: set[asyncio.Task[None]] = set()
        self._waiting: dict[Key, str | None] = {}
        """The lane that each key waits in. It may also be left behind in another's line."""
        self._running: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._closed = False

    @property
    def depth(self) -> int:
        return len(self._waiting)

    def add(self, key: Key, delay: float = 0) -> None:
        """Ask for a pass. Asking again before it starts only moves it to its present lane."""
        if self._closed or (delay > 0 and key in self._waiting):
            return
        self.cancel_timer(key)
        if delay > 0:
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
        elif key in self._running:
            self._waiting[key] = None  # Its worker queues it when the pass ends.
        else:
            self._enqueue(key)

    def cancel_timer(self, key: Key) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def _enqueue(self, key: Key) -> None:
        lane = self._lane(key)
        if self._waiting.get(key) == lane:
            return
        self._waiting[key] = lane
        self._lanes.setdefault(lane, deque()).append(key)
        if self._staff[lane] < self._limit:
            self._staff[lane] += 1
            worker = asyncio.create_task(self._serve(lane))
            self._workers.add(worker)
            worker.add_done_callback(self._workers.discard)

    async def _serve(self, lane: str) -> None:
        keys = self._lanes[lane]
        try:
            while keys and not self._closed:
                key = keys.popleft()
                if self._waiting.get(key) != lane:
                    continue
                if self._lane(key) != lane:
                    self._enqueue(key)
                    continue
                del self._waiting[key]
                self._running.add(key)
                delay = await self._work(key)
                self._running.remove(key)
                if key in self._waiting:
                    self._enqueue(key)
                elif delay is not None:
                    self.add(key, delay)
                await asyncio.sleep(0)  # A pass may do no I/O, and must not starve the loop.
        finally:
            self._staff[lane] -= 1

    async def close(self, grace: float) -> None:
        """Start nothing more, give running passes `grace` seconds, and then cancel them."""
        self._closed = True
        for timer in self._timers.values():
            timer.cancel()
        if self._workers:
            await asyncio.wait(self._workers, timeout=grace)
        for worker in self._workers:
            worker.cancel()
        await asyncio.gather(*self._workers, return_exceptions=True)
