"""The crash test: kill an operator at every point of an object's life, and look for leaks."""

import asyncio
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from structlog.testing import capture_logs

from finalizer_tools.sandbox import environment, operators
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.testing.crash_life import Flaw, Life, LifeBesideForeignResources, Setup
from finalizer_tools.testing.crash_operator import Operator, Point
from finalizer_tools.testing.crash_unmarked import LifeBesideUnmarkedResource
from finalizers import Body, Client, Controller, Unowned, manifests
from finalizers.api.children import overlay
from finalizers.api.controller import qualified_kind, served_as
from finalizers.kube.client import NAMESPACES
from finalizers.shapes.companion import ANNOTATIONS

_TRIES_TO_REACH = 3
_LIVES_AT_ONCE = 8
_UNTRIED = (
    "the crash test could not put an unmarked resource in the way, so it cannot tell whether the "
    "operator would destroy one: pass `foreign`"
)


def crash_test(
    sandbox: Sandbox,
    controller: Controller[Any],
    sample: Body | Callable[[str], Body],
    exists: Callable[[], Iterable[Any]],
    *,
    foreign: Callable[[str], object] | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 60,
) -> list[str]:
    """Crash `controller` before and after each step and each API write, and delete its object.

    `sample` is the object's manifest; it gets a new name each time, and a new namespace if it
    names none. Pass a function from that name to a manifest whose resources are its own, and the
    waits of different objects' cleanups overlap. `exists` lists what is in the backend, each thing
    the same way every time. `env` is the operator's environment, as in `sandbox.add_operator`.
    `timeout` is how many seconds one object's steps may ask to wait.

    `foreign` takes such a name, and makes by hand, with no mark, what that object wants. The test
    puts that in the way, also while the operator is down. Without it, the test warns.

    Raises AssertionError, naming the point, if anything leaks, sticks or is made twice, or if
    something that was there before goes. A last object meets the resources of an earlier one of
    its name, and its cleanup must leave them alone; the sweep must find them. Returns the crashes
    that it tried.
    """
    __tracebackhide__ = True
    if foreign and not callable(sample):
        raise TypeError("with `foreign`, `sample` must be a function from a name to a manifest")
    if foreign is None:
        warnings.warn(_UNTRIED, stacklevel=2)
    namespace = sandbox.cluster.new_namespace()

    def manifest() -> Body:
        name = f"crash-{secrets.token_hex(4)}"
        body = sample(name) if callable(sample) else sample
        given = body.get("metadata", {})
        meta = {key: given[key] for key in ("namespace", "labels", "annotations") if key in given}
        resource = controller.kind.resource
        place = {"namespace": namespace} if resource.namespaced else {}
        content = body if issubclass(controller.kind, Unowned) else {"spec": body.get("spec", {})}
        return content | {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": place | {"name": name} | meta,
        }

    async def run() -> list[str]:
        async with Client.connect(str(sandbox.kubeconfig)) as client:
            # These crashes come between calls, so no call is left that could land late.
            settings = controller.settings(namespace=sandbox.namespace, late_call_window="0s")
            system = await client.request("GET", NAMESPACES.path("kube-system"))
            cluster_id = settings.cluster_id or system["metadata"]["uid"]
            start = partial(Operator, controller, client, settings, cluster_id)
            await _load_backend(controller, start(None), sandbox, manifest())
            with_fields = partial(_with_fields, controller)
            setup = Setup(sandbox.cluster, start, exists, with_fields, timeout, callable(sample))
            return await _Trial(setup, manifest).run(foreign)

    with _alone(sandbox, controller), environment.isolated(env), capture_logs():
        try:
            return asyncio.run(run())
        except Flaw as flaw:
            raise AssertionError(str(flaw)) from None


class _Trial:
    """An object that meets no crash shows which points there are. The test then creates a new
    object for each point, and crashes the operator there."""

    def __init__(self, setup: Setup, manifest: Callable[[], Body]) -> None:
        self._setup, self._manifest = setup, manifest
        self._flaws: list[str] = []
        self._tried: list[str] = []
        self._room = asyncio.Semaphore(_LIVES_AT_ONCE)

    async def run(self, foreign: Callable[[str], object] | None) -> list[str]:
        await self._live(rehearsal := Life(self._setup))
        async with asyncio.TaskGroup() as lives:
            for point in rehearsal.points:
                lives.create_task(self._crash_at(point, recovers=False))
                if point.mode == "provisioning":
                    lives.create_task(self._crash_at(point, recovers=True))
        await self._live(LifeBesideForeignResources(self._setup))
        if foreign:
            await self._beside_unmarked(foreign, rehearsal.points)
        if self._flaws:
            raise Flaw(self._flaws[0])
        return self._tried

    async def _beside_unmarked(self, foreign: Callable[[str], object], points: list[Point]) -> None:
        """With no crash, and then after each crash that comes before anything has been made."""
        for point in [None, *(each for each in points if each.mode == "provisioning")]:
            await self._live(life := LifeBesideUnmarkedResource(self._setup, foreign, point))
            if not life.met_it:
                return
            self._tried.append(str(life))

    async def _crash_at(self, point: Point, recovers: bool) -> None:
        for _ in range(_TRIES_TO_REACH):  # A step's path can depend on the time.
            await self._live(life := Life(self._setup, point, recovers))
            if life.crashed or self._flaws:
                self._tried.append(str(life))
                return
        warnings.warn(f"the crash test did not get again to the point {point}", stacklevel=1)

    async def _live(self, life: Life) -> None:
        async with self._room, self._setup.turn:
            try:
                if not self._flaws:  # What one life leaks would confuse the next.
                    await life.live(self._manifest())
            except Flaw as flaw:
                self._flaws.append(f"{life}: {flaw}")


def _with_fields(controller: Controller[Any], body: Body, fields: Body) -> Body:
    if not issubclass(controller.kind, Unowned):
        return body | {"spec": body["spec"] | fields}
    domain = served_as(controller).group
    annotations = {f"{domain}/{ANNOTATIONS[key]}": str(value) for key, value in fields.items()}
    return overlay(body, {"metadata": {"annotations": annotations}})


async def _load_backend(
    controller: Controller[Any], operator: Operator, sandbox: Sandbox, body: Body
) -> None:
    """Do before the first life what an operator does once for a backend: its finalizer and probe.

    Otherwise every life would run the probe, and `exists` would see the others' probes at work.
    """
    path = controller.kind.resource.path_of(body) + "?dryRun=All&fieldManager=crash-test"
    defaulted = sandbox.cluster.request("PATCH", path, body, "application/apply-patch+yaml")
    if issubclass(controller.kind, Unowned):
        if (spec := controller.kind.select(defaulted)) is None:
            raise Flaw(f"{controller.kind.__name__}.select does not select the sample")
        defaulted = {"spec": spec.to_body()}
    backends = operator.running.kind.backends
    name = controller.backend_in(defaulted["spec"])
    backend = await backends.get(name)
    if (
        controller.backends
        and controller.backends.probe
        and (loop := operator.running.backend_loop)
    ):
        await loop.reconcile_backend(name)
    await operator.close()
    if controller.backends and not backend.exists:
        kind = controller.backends.kind.resource.kind
        raise Flaw(f'the sample names the {kind} "{name}": create it with `cluster.add_backend`')


@contextmanager
def _alone(sandbox: Sandbox, controller: Controller[Any]) -> Iterator[None]:
    """Install the kind, and stop the sandbox's own operators of it for the while."""
    cluster = sandbox.cluster
    if any([cluster.install_crd(crd) for crd in manifests.crds(controller)]):  # noqa: C419
        sandbox.kill("controller-manager")  # Its garbage collector learns new kinds as it starts.
        sandbox.start("controller-manager", wait=False)
    with ExitStack() as stack:
        for name, arguments in sandbox.folder.read()["operators"].items():
            kinds = map(qualified_kind, operators.load(arguments["target"]))
            if qualified_kind(controller) in kinds and sandbox.state(name) != "stopped":
                sandbox.stop(name)
                stack.callback(sandbox.start, name)
        yield
