"""/healthz, /readyz and /metrics. No answer depends on a backend: a restart cannot mend one."""

import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import get_args

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from finalizers import lifecycle
from finalizers.api.calls import Calls
from finalizers.api.settings import Settings
from finalizers.install.startup import CannotStart
from finalizers.kube.models import now
from finalizers.leftovers.record import Held, State
from finalizers.reporting.telemetry import Telemetry
from finalizers.runtime.leader import Leader
from finalizers.runtime.manager import Manager
from finalizers.runtime.running import RunningController


class Probes:
    def __init__(
        self, settings: Settings, leader: Leader, calls: Calls, telemetry: Telemetry
    ) -> None:
        self._settings, self._leader, self._telemetry = settings, leader, telemetry
        self._calls = calls
        self.manager: Manager | None = None
        """Set while this replica leads."""

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app, host, port = web.Application(), self._settings.http_host, self._settings.http_port
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._metrics)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            if port:
                await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise CannotStart(f"FINALIZERS_HTTP_PORT: cannot listen on {port}: {error}") from None
        try:
            yield
        finally:
            await runner.cleanup()

    def _fatal(self) -> list[str]:
        """What a restart would mend. Without the API server we only stand by, which is fine."""
        too_old = time.monotonic() - max(self._settings.step_timeout, self._settings.watch_timeout)
        problems = [
            f"the step {call.name} was cancelled at its deadline and has not returned"
            for (what, *_), call in self._calls.overdue.items()
            if what == "step" and call.since < too_old
        ]
        if self.manager is None:
            return problems
        if (self.manager.closing_since or math.inf) < too_old:
            problems.append("this replica lost the Lease, and is stuck before it can lead again")
        if self._leader.leading and not self._leader.problem:
            dead = [watch for watch in self.manager.watches if watch.dead]
            problems += [watch.problem or "a watch has stopped reconnecting" for watch in dead]
        return problems

    async def _healthz(self, _: web.Request) -> web.Response:
        return _verdict(self._fatal())

    async def _readyz(self, _: web.Request) -> web.Response:
        watches = [watch.problem for watch in self.manager.watches] if self.manager else []
        return _verdict([*self._fatal(), *filter(None, [self._leader.problem, *watches])])

    async def _metrics(self, _: web.Request) -> web.Response:
        gauges, name = self._telemetry.gauges, self._telemetry.controller
        for gauge in gauges.values():
            gauge.clear()  # A standby knows nothing, and must not say zero.
        gauges["leader"].labels(name).set(self._leader.leading)
        for running in self.manager.running if self.manager else ():
            for metric, labels, value in _measure(running):
                gauges[metric].labels(running.kind.telemetry.controller, *labels).set(value)
        body = generate_latest(self._telemetry.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _measure(running: RunningController) -> Iterator[tuple[str, tuple[str, ...], float]]:
    """Each gauge's name, the labels that it has besides the controller, and its value."""
    kind, at = running.kind, now()
    objects = {name: each for name, each in kind.cache.items() if each.state}
    paused = {name for name, each in objects.items() if each.paused}
    ages = [
        (at - each.deleted_at).total_seconds()
        for each in objects.values()
        if each.deleted_at and each.state is lifecycle.State.DELETING_WITH_FINALIZER
    ]
    yield "queue_depth", (), sum(len(queue.waiting) for queue in running.queues)
    yield "unfinished_objects", (), len(kind.queue.failures.keys() - paused)
    yield "paused_objects", (), len(paused)
    yield "terminating_objects", (), len(ages)
    yield "oldest_terminating_seconds", (), max(ages, default=0)
    for backend, failure in running.sweeps.failures.items():
        yield "sweep_failing", (backend,), failure is not None
    for state in get_args(State):
        ages = [(at - each.since).total_seconds() for each in kind.records if each.state == state]
        yield "leftovers", (state,), len(ages)
        yield "oldest_leftover_seconds", (state,), max(ages, default=0)
    for reason in Held:
        yield "held_windows", (reason,), sum(r.in_window and r.held == reason for r in kind.records)


def _verdict(problems: list[str]) -> web.Response:
    text = "\n".join(dict.fromkeys(problems)) or "ok"
    return web.Response(status=503 if problems else 200, text=f"{text}\n")
