"""The process: check the installation, stand by, lead, and stop cleanly."""

import asyncio
import gc
import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from finalizers.api.calls import Calls
from finalizers.api.controller import Controller, Controllers, as_list, qualified_kind
from finalizers.api.settings import Settings
from finalizers.install import startup
from finalizers.install.manifests import (
    CLUSTER_ID,
    KINDS,
    LATE_CALL_WINDOW,
    PROBLEM,
    SWEPT,
    kinds_on_lease,
    lease_names,
)
from finalizers.install.startup import CannotStart
from finalizers.kube.client import Client
from finalizers.reporting.logs import log
from finalizers.reporting.telemetry import Telemetry
from finalizers.runtime.leader import Leader, fenced
from finalizers.runtime.manager import Manager
from finalizers.runtime.probes import Probes
from finalizers.runtime.state import Process, late_call_window


async def run(controllers: Controllers, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Raises `CannotStart`."""
    stopping = asyncio.Event()

    def take_signals() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    take_signals()
    gc.freeze()  # Full collections would otherwise walk everything that the imports made.
    gc.set_threshold(20_000)  # A listing makes objects so fast that collecting would dominate.
    await serve(as_list(controllers), settings, stopping, take_signals=take_signals)


async def serve(
    controllers: list[Controller[Any]],
    settings: Settings,
    stopping: asyncio.Event,
    *,
    on_started: Callable[[], None] = lambda: None,
    take_signals: Callable[[], None] = lambda: None,
    wrap_client: Callable[[Client], Client] = lambda client: client,
) -> None:
    """Run until `stopping` is set. `on_started` is called once the installation is found sound."""
    controller = controllers[0]
    telemetry = Telemetry(controller.kind.resource.kind.lower())
    async with AsyncExitStack() as stack:
        try:
            telemetry.export_spans(controller.name)
        except ImportError:
            raise CannotStart("OTEL_EXPORTER_OTLP_ENDPOINT needs the extra `otel`") from None
        client = wrap_client(await stack.enter_async_context(startup.connect()))
        cluster_id = await startup.check(controllers, client, settings)
        window = max(late_call_window(each, settings) for each in controllers)
        kinds = kinds_on_lease(controllers)

        def annotations() -> dict[str, str | None]:
            """For the tools, which can read the Lease even when nothing else can be written."""
            return {
                CLUSTER_ID: cluster_id,
                LATE_CALL_WINDOW: f"{window:g}",
                KINDS: kinds,
                SWEPT: ",".join(qualified_kind(each) for each in controllers if each.sweep),
                PROBLEM: probes.manager.problem if probes.manager else None,
            }

        leader = Leader(client, lease_names(controllers), settings, annotations)
        calls = Calls(leader.check)
        probes: Probes = Probes(settings, leader, calls, telemetry)
        await stack.enter_async_context(probes.serving())
        log.info("started", finalizer=controller.finalizer, cluster=cluster_id)
        on_started()

        async def finish(manager: Manager) -> None:
            await stopping.wait()
            log.info("stopping", grace=settings.shutdown_grace)
            await manager.stop_passes(settings.shutdown_grace)

        while not stopping.is_set():
            acquiring = asyncio.create_task(leader.acquire())
            await _first(acquiring, stopping.wait())
            if stopping.is_set():
                break
            log.info("leading", identity=settings.identity)
            leading = fenced(client, leader.check)
            process = Process(leading, settings, cluster_id, acquiring.result(), calls, telemetry)
            manager = probes.manager = Manager(controllers, process, client, take_signals)
            # The Lease is renewed while the last steps finish, and given up only after them.
            await _first(leader.keep(), finish(manager))
            await manager.stop_passes(0)
            if not stopping.is_set():
                log.warning("lost the Lease; standing by")
            elif await calls.all_returned():
                await leader.release(all_answered=manager.all_answered)
            await manager.close()
            probes.manager = None


async def _first(*work: Awaitable[object]) -> None:
    """Run these until one ends."""
    tasks = [asyncio.ensure_future(each) for each in work]
    done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)
    for task in done:
        task.result()
