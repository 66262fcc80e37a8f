"""A level-triggered work queue: one pass at a time for each key, on bounded pools of workers."""

import asyncio
import random
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

_FIRST_RETRY = 0.25


class Queue(Generic[Key]):
    """Keys can be added at once. Nothing is done about them until `start`."""

    def __init__(self, workers: int, longest_retry: float) -> None:
        self._limit, self._longest_retry = workers, longest_retry
        self._pools: dict[Hashable, deque[Key]] = {}
        self._busy_workers: Counter[Hashable] = Counter()
        self._workers: set[asyncio.Task[None]] = set()
        self.waiting: dict[Key, Hashable] = {}
        """The pool that each key waits in. A key that has moved is skipped in its old pool."""
        self._running: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self.started = self._closed = False
        self.failures: Counter[Key] = Counter()
        """Passes in a row that did not run to their end."""
        self.errors: dict[Key, str] = {}
        """What the key's last pass raised, which it could then not put into any status."""
        self.interrupted: set[Key] = set()
        """The keys whose passes were cancelled by `close`."""

    def start(
        self,
        work: Callable[[Key], Awaitable[float | None]],
        report: Callable[[Key, Exception], str],
        pool: Callable[[Key], Hashable] = lambda key: "all",
    ) -> None:
        """`work` returns the seconds until the key's next pass, or None if it needs none.

        `report` logs what `work` raised, and returns that as text. `pool` names the workers that
        serve a key. Pools share no workers, so one whose passes hang holds up only itself.
        """
        self._work, self._report, self._pool_of, self.started = work, report, pool, True
        for key in list(self.waiting):
            self._enqueue(key)

    def add(self, key: Key, delay: float = 0) -> None:
        """Ask for a pass. Asking again before it starts only moves it to its present pool."""
        if self._closed or (delay > 0 and (key in self.waiting or not self.started)):
            return
        self.cancel_timer(key)
        if delay > 0:
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
        elif key in self._running or not self.started:
            self.waiting[key] = None  # It is put into a pool when its pass ends, or by `start`.
        else:
            self._enqueue(key)

    def is_due(self, key: Key) -> bool:
        """Whether its pass is running, or waits only for a worker."""
        return key in self._running or key in self.waiting

    def cancel_timer(self, key: Key) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def backoff(self, key: Key) -> float:
        """The seconds to wait after one more failure."""
        doubled = _FIRST_RETRY * 2.0 ** min(self.failures[key], 10)
        return min(doubled, self._longest_retry) * random.uniform(0.5, 1)

    def _enqueue(self, key: Key) -> None:
        pool = self._pool_of(key)
        if self.waiting.get(key) == pool:
            return
        self.waiting[key] = pool
        self._pools.setdefault(pool, deque()).append(key)
        if self._busy_workers[pool] < self._limit:
            self._busy_workers[pool] += 1
            worker = asyncio.create_task(self._serve(pool))
            self._workers.add(worker)
            worker.add_done_callback(self._on_worker_done)

    def _on_worker_done(self, worker: asyncio.Task[None]) -> None:
        self._workers.discard(worker)
        if not worker.cancelled():
            worker.exception()  # Only a lost Lease gets this far, and `close` follows that.

    async def _serve(self, pool: Hashable) -> None:
        keys = self._pools[pool]
        try:
            while keys and not self._closed:
                key = keys.popleft()
                if self.waiting.get(key) != pool:
                    continue
                if self._pool_of(key) != pool:
                    self._enqueue(key)
                    continue
                del self.waiting[key]
                self._running.add(key)
                try:
                    delay = await self._work(key)
                    self.errors.pop(key, None)
                except Exception as error:
                    self.errors[key], delay = self._report(key, error), self.backoff(key)
                    self.failures[key] += 1
                self._running.remove(key)
                if key in self.waiting:
                    self._enqueue(key)
                elif delay is None:
                    self.failures.pop(key, None)
                else:
                    self.add(key, delay)
                await asyncio.sleep(0)  # A pass may do no I/O, and must not starve the loop.
        finally:
            self._busy_workers[pool] -= 1

    async def close(self, grace: float) -> None:
        """Start nothing more, give running passes `grace` seconds, and then cancel them."""
        self._closed = True
        for timer in self._timers.values():
            timer.cancel()
        if self._workers:
            await asyncio.wait(self._workers, timeout=grace)
        self.interrupted |= self._running
        for worker in self._workers:
            worker.cancel()
        await asyncio.gather(*self._workers, return_exceptions=True)
