"""One run of one operator, as JSON. `make bench-operators` also runs this on a release's code.

The cost is the operator's own CPU time and its API requests. Wall time includes the backend's.
"""

import argparse
import asyncio
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path

import psutil

from benchmarks.load import Done, LoadGenerator, cpu_seconds, gone, megabytes
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.operators import EXAMPLES, load
from finalizers import Body, Client, Resource

RESYNC_SECONDS, IDLE_SECONDS = 300, 10
DEFAULTS = {"FINALIZERS_RESYNC": f"{RESYNC_SECONDS}s", "FINALIZERS_SWEEP_INTERVAL": "1h"}


def spec(operator: str, name: str) -> Body:
    return {
        "backup-operator": {},
        "database-operator": {"name": name},
        "wormhole-operator": {"hostname": name, "selector": {"app": name}, "ports": [{"port": 80}]},
    }[operator]


def ready(_: str, body: Body) -> bool:
    conditions = body["status"].get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


async def idle_millicores(process: psutil.Process) -> float:
    began = cpu_seconds(process)
    await asyncio.sleep(IDLE_SECONDS)
    return 1000 * (cpu_seconds(process) - began) / IDLE_SECONDS


async def resync_millicores(
    generator: LoadGenerator, operator: str, resource: Resource, process: psutil.Process, count: int
) -> float:
    """What settled objects cost. A changed annotation causes the same pass as a resync."""

    def passes() -> int:
        return generator.sandbox.logs(operator).count("event=pass")

    began, wanted = cpu_seconds(process), passes() + count
    annotations = {"example.com/touched": str(wanted)}
    touch = {"op": "add", "path": "/metadata/annotations", "value": annotations}
    async for body in generator.client.list(resource):
        await generator.client.patch(resource, body, [touch])
    async with asyncio.timeout(RESYNC_SECONDS):
        while passes() < wanted:
            await asyncio.sleep(0.2)
    return 1000 * (cpu_seconds(process) - began) / RESYNC_SECONDS


async def measure(sandbox: Sandbox, operator: str, count: int) -> dict[str, float]:
    example = EXAMPLES[operator]
    resource, namespace = load(example.target)[0].kind.resource, sandbox.cluster.new_namespace()
    names = [f"bench-{count}-{n}" for n in range(count)]
    sandbox.add_operator(example.target, env=DEFAULTS)
    if not sandbox.cluster.get(example.backend_kind, "default"):
        sandbox.cluster.add_backend(
            example.backend_kind, *sandbox.backend(example.backend), name="default"
        )
    sandbox.wait_for_backend(example.backend_kind)
    process = sandbox.component(operator).process.find()
    assert process
    figures = defaultdict(float, idle_mb=megabytes(process.pid))
    figures["idle_millicores"] = await idle_millicores(process)
    async with Client.connect(str(sandbox.kubeconfig)) as client:
        generator = LoadGenerator(sandbox, client)

        async def timed(name: str, work: Awaitable[None], done: Done) -> None:
            cpu, requests = cpu_seconds(process), await generator.requests()
            async with generator.watch(resource) as events:
                started = time.perf_counter()
                ended, _ = await asyncio.gather(events.until(count, done), work)
            figures[f"{name}_seconds"] = ended - started
            figures["life_cpu_ms"] += 1000 * (cpu_seconds(process) - cpu) / count
            made = (await generator.requests() - requests).total()
            figures["life_requests"] += made / count - 1  # Less the benchmark's own.

        bodies = (
            {"metadata": {"name": name, "namespace": namespace}, "spec": spec(operator, name)}
            for name in names
        )
        await timed("create", generator.create(resource, bodies), ready)
        for name in ("first_resync_millicores", "resync_millicores"):
            figures[name] = await resync_millicores(generator, operator, resource, process, count)
        await timed("delete", generator.delete(resource, namespace, names), gone)
    figures["peak_mb"] = megabytes(process.pid)
    sandbox.remove(operator)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operators", description=__doc__)
    parser.add_argument("operator", choices=EXAMPLES)
    parser.add_argument("objects", type=int)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox.create(Path(folder, "s"), EXAMPLES[options.operator].backend) as sandbox,
    ):
        print(json.dumps(asyncio.run(measure(sandbox, options.operator, options.objects))))


if __name__ == "__main__":
    main()
