"""What runs while this replica leads: watches feed the queue, and the queue runs passes."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from finalizers.api.controller import Controller
from finalizers.backends.loop import BackendLoop
from finalizers.kube.client import Client
from finalizers.runtime.running import RunningController
from finalizers.runtime.state import Process
from finalizers.runtime.watcher import Watcher


class Manager:
    def __init__(
        self,
        controllers: Sequence[Controller[Any]],
        process: Process,
        client: Client,
        take_signals: Callable[[], None],
    ) -> None:
        """Starts at once. `take_signals` sets the process's handlers again: kopf replaces them."""
        settings = process.settings
        backend_loops: list[BackendLoop] = []
        self.running = [RunningController(each, process, backend_loops) for each in controllers]
        self._queues = [queue for each in self.running for queue in each.queues]
        watches = [watch for running in self.running for watch in running.start()]
        # A kopf instance has one scope: the whole cluster, or some namespaces.
        self._watchers = [
            Watcher(client, settings, [each for each in watches if not each.own_namespace], None),
            Watcher(
                client,
                settings,
                [each for each in watches if each.own_namespace],
                settings.namespace,
            ),
        ]
        self.watches = [health for watcher in self._watchers for health in watcher.health]
        self._tasks = [asyncio.create_task(each.run(take_signals)) for each in self._watchers]
        self.closing_since: float | None = None

    @property
    def problem(self) -> str | None:
        """What keeps the operator from working, where no object's status can say so."""
        failures = [watch.failure for watch in self.watches]
        errors = [error for queue in self._queues for error in queue.errors.values()]
        return next(filter(None, [*failures, *errors]), None)

    @property
    def all_answered(self) -> bool:
        """After `stop_passes`: whether no call to a backend can still land."""
        listed = not any(watch.problem for watch in self.watches)
        if any(each.kind.queue.interrupted for each in self.running):
            return False
        return all(
            each.kind.memories.all_answered(
                every_object_seen=listed and each.has_seen_every_object()
            )
            for each in self.running
        )

    async def stop_passes(self, grace: float) -> None:
        await asyncio.gather(*(queue.close(grace) for queue in self._queues))

    async def close(self) -> None:
        """Cancel every pass and watch."""
        self.closing_since = time.monotonic()
        await self.stop_passes(0)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(running.kind.backends.close() for running in self.running))
