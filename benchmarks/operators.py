"""What the three operators cost per object, at 100 objects and at 1,000.

The cost is the operator's own CPU time and its API requests. Wall time includes the backend's.
"""

import argparse
import asyncio
import json
import tempfile
import time
from pathlib import Path

from benchmarks.stage import Stage, cpu_seconds, gone, peak_megabytes
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.operators import EXAMPLES, load
from finalizers import Body, Client

DEFAULTS = {"FINALIZERS_RESYNC": "5m", "FINALIZERS_SWEEP_INTERVAL": "1h"}


def spec(operator: str, name: str) -> Body:
    return {
        "backup-operator": {},
        "database-operator": {"name": name},
        "wormhole-operator": {"hostname": name, "selector": {"app": name}, "ports": [{"port": 80}]},
    }[operator]


def ready(_: str, body: Body) -> bool:
    conditions = body["status"].get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


async def measure(sandbox: Sandbox, operator: str, count: int) -> dict[str, object]:
    example = EXAMPLES[operator]
    resource, namespace = load(example.target).kind.resource, sandbox.cluster.new_namespace()
    names = [f"bench-{count}-{n}" for n in range(count)]
    sandbox.add_operator(example.target, env=DEFAULTS)
    if not sandbox.cluster.get(example.backend_kind, "default"):
        sandbox.cluster.add_backend(
            example.backend_kind, *sandbox.backend(example.backend), name="default"
        )
    sandbox.wait_for_backend(example.backend_kind)
    process = sandbox.component(operator).process.find()
    assert process
    async with Client.connect(str(sandbox.kubeconfig)) as client:
        stage = Stage(sandbox, client)
        idle_mb, idle_cpu, before = (
            peak_megabytes(process),
            cpu_seconds(process),
            await stage.requests(),
        )
        async with stage.watch(resource) as events:
            bodies = (
                {"metadata": {"name": name, "namespace": namespace}, "spec": spec(operator, name)}
                for name in names
            )
            started = time.perf_counter()
            created, _ = await asyncio.gather(
                events.until(count, ready), stage.create(resource, bodies)
            )
            deleted, _ = await asyncio.gather(
                events.until(count, gone), stage.delete(resource, namespace, names)
            )
        requests = (await stage.requests() - before).total() / count - 2  # Less the benchmark's.
    figures = {
        "cpu_ms_per_object": 1000 * (cpu_seconds(process) - idle_cpu) / count,
        "requests_per_object": requests,
        "create_seconds": created - started,
        "delete_seconds": deleted - created,
        "idle_mb": idle_mb,
        "peak_mb": peak_megabytes(process),
    }
    sandbox.remove(operator)
    return {"operator": operator, "objects": count} | {k: round(v, 1) for k, v in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operators", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=EXAMPLES, default=list(EXAMPLES))
    parser.add_argument("--counts", nargs="+", type=int, default=[100, 1000])
    options = parser.parse_args()
    for operator in options.only:
        with (
            tempfile.TemporaryDirectory() as folder,
            Sandbox.create(Path(folder, "s"), EXAMPLES[operator].backend) as sandbox,
        ):
            for count in options.counts:
                print(json.dumps(asyncio.run(measure(sandbox, operator, count))), flush=True)


if __name__ == "__main__":
    main()
