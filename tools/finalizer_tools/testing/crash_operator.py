"""The real reconciler in this process, with a way to die at a chosen point."""

import dataclasses
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from finalizers import Body, Client, Controller, Group, Settings, Step, Wait
from finalizers.api.controller import as_steps
from finalizers.kube.client import Name, intercepted
from finalizers.runtime.running import RunningController
from finalizers.steps import Postponed

Mode = Literal["provisioning", "cleanup"]

_AFTER_AN_ERROR = 0.25
_RUNS_OF_A_STEP = 2
"""A step that polls runs any number of times, and the later runs are like the second."""


class Point(NamedTuple):
    mode: Mode
    side: Literal["before", "after"]
    what: str
    nth: int

    def __str__(self) -> str:
        again = f" (time {self.nth})" if self.nth > 1 else ""
        return f"{self.side} {self.what}{again}, during {self.mode}"


class Crash(BaseException):
    """No `Exception`, so that neither a step nor the reconciler can handle it."""


class Operator:
    """One run of an operator: a new one has new connections and remembers nothing."""

    def __init__(
        self,
        controller: Controller[Any],
        client: Client,
        settings: Settings,
        cluster_id: str,
        dies_at: Point | None,
    ) -> None:
        self.mode: Mode = "provisioning"
        self.points: list[Point] = []
        self.dead = False
        self.waiting = False
        """Whether the last pass ended in a step's `Wait`."""
        self._dies_at, self.model = dies_at, controller.kind
        self._counts: Counter[tuple[Mode, str]] = Counter()
        self._step = ""
        group = controller.finalize
        watched = dataclasses.replace(
            controller,
            steps=[self._watched(step) for step in as_steps(controller.steps)],
            finalize=Group(group.name, [self._watched(step) for step in as_steps(group.steps)]),
        )
        self.running = RunningController.for_single_passes(
            watched, intercepted(client, self._request), settings, cluster_id
        )

    async def reconcile(self, body: Body) -> float:
        """Run one pass, unless it dies. Returns the seconds until it wants another."""
        self.waiting, delay = False, None
        try:
            delay = await self.running.objects.work(Name.of(body))
        except* Exception:
            delay = _AFTER_AN_ERROR  # It could not even write its status. The queue would retry.
        except* Crash:
            pass
        return delay or 0

    async def view(self, body: Body) -> Body | None:
        """The object with its spec and status, wherever its kind keeps them."""
        meta, client = body["metadata"], self.running.kind.source.client
        return await client.get(self.model.resource, meta["name"], meta.get("namespace"))

    async def close(self) -> None:
        await self.running.kind.backends.close()

    def _watched(self, step: Step[Any]) -> Step[Any]:
        async def run(ctx: Any) -> Wait | None:
            self._step = f"the step {step.name}"
            try:
                with self._around(self._step, most=_RUNS_OF_A_STEP):
                    result = await step.run(ctx)
            except Postponed as postponed:
                result = postponed.wait
            finally:
                self._step = ""
            self.waiting = isinstance(result, Wait)
            return result

        return dataclasses.replace(step, run=run)

    async def _request(
        self, method: str, path: str, body: object, send: Callable[[], Awaitable[Body]]
    ) -> Body:
        if self.dead:  # A `finally` in a step runs, where a killed process would get no chance.
            raise Crash
        if method == "GET":
            return await send()
        what = f"the write {method} {_target(path, body)}"
        with self._around(f"{what} in {self._step}" if self._step else what):
            return await send()

    @contextmanager
    def _around(self, what: str, most: float = float("inf")) -> Iterator[None]:
        self._counts[self.mode, what] += 1
        count = self._counts[self.mode, what]
        if count <= most:
            self._reach(Point(self.mode, "before", what, count))
        yield
        if count <= most:
            self._reach(Point(self.mode, "after", what, count))

    def _reach(self, point: Point) -> None:
        self.points.append(point)
        self.dead = self.dead or point == self._dies_at
        if self.dead:
            raise Crash


def _target(path: str, body: object) -> str:
    """The resource, and the field that a JSON Patch changes. No names: they differ each time."""
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    plural = parts[2] if parts[0] == "namespaces" and len(parts) > 2 else parts[0]
    return f"{plural} {body[-1]['path']}" if isinstance(body, list) else plural
