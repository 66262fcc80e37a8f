"""Each scenario runs one contender once, and returns its figures."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.compare.comparison import THINGS, Comparison, provisioned
from benchmarks.compare.contenders.workload import FINALIZER, GROUP, PLURAL
from benchmarks.load import gone, megabytes
from finalizers import ApiError
from finalizers.kube.client import CRDS
from support.release import Release

Figures = dict[str, float]
OUTAGE_SECONDS, SINGLE_DELETES = 60, 300
OURS, TUNED, RELEASE = "ours", "kopf_tuned", "ff2f47d"


def names(count: int) -> list[str]:
    return [f"thing-{n}" for n in range(count)]


async def backlog(comparison: Comparison, contender: str, count: int = 0) -> Figures:
    """Start on `count` new objects. Then start again, on the same objects, terminating."""
    count = count or comparison.count
    figures: Figures = dict.fromkeys(("seconds", "cpu", "writes", "reads", "other"), 0.0)
    for prepare, done in ((comparison.add, provisioned), (comparison.remove, gone)):
        await prepare(names(count))
        before = await comparison.requests()
        async with comparison.watch(THINGS) as events, comparison.run(contender) as running:
            figures["seconds"] += await events.until(count, done) - running.started
            # One start-up counts towards CPU: the second is only how a backlog is arranged.
            figures["cpu"] += running.cpu - (running.import_cpu if done is gone else 0)
            figures["peak_mb"] = max(figures.get("peak_mb", 0), megabytes(running.process.pid))
        for kind, total in (await comparison.requests() - before).items():
            figures[kind] += total / count
    return figures


async def large(comparison: Comparison, contender: str) -> Figures:
    return await backlog(comparison, contender, 10 * comparison.count)


async def huge(comparison: Comparison, contender: str) -> Figures:
    return await backlog(comparison, contender, 100 * comparison.count)


@asynccontextmanager
async def settled(comparison: Comparison) -> AsyncIterator[None]:
    """Ten times the usual number of objects, all Ready, for every round of `failover`."""
    every = [f"settled-{n}" for n in range(10 * comparison.count)]
    await comparison.add(every)
    async with comparison.watch(THINGS) as events, comparison.run(OURS):
        await events.until(len(every), provisioned)
    yield
    left = await _listed(comparison)
    async with comparison.watch(THINGS) as events, comparison.run(OURS):
        await asyncio.gather(events.until(len(left), gone), comparison.remove(left))


async def failover(comparison: Comparison, contender: str) -> Figures:
    """A new leader finds settled objects, of which the last to be listed is terminating."""
    await comparison.remove((await _listed(comparison))[-1:])
    async with comparison.watch(THINGS) as events, comparison.run(contender) as running:
        return {"seconds": await events.until(1, gone) - running.started}


async def _listed(comparison: Comparison) -> list[str]:
    listing = comparison.client.list(THINGS, metadata_only=True)
    return [each["metadata"]["name"] async for each in listing]


async def admission_policy(comparison: Comparison, contender: str) -> Figures:
    """The backlog, with the API server adding the finalizer at creation."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": "bench"}}
    rule = {"apiGroups": [GROUP], "apiVersions": ["*"], "resources": [PLURAL]}
    patch = f'[JSONPatch{{op: "add", path: "/metadata/finalizers", value: ["{FINALIZER}"]}}]'
    policy = {
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE"]}]},
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }
    cluster = comparison.sandbox.cluster
    made = [
        cluster.create(head | {"kind": "MutatingAdmissionPolicy", "spec": policy}),
        cluster.create(
            head | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": "bench"}}
        ),
    ]
    await _until_policy_is(comparison, active=True)
    figures = await backlog(comparison, contender)
    for body in made:
        cluster.delete(body)
    await _until_policy_is(comparison, active=False)
    return {"writes": figures["writes"]}


async def _until_policy_is(comparison: Comparison, active: bool) -> None:
    probe = {"apiVersion": THINGS.api_version, "kind": THINGS.kind, "metadata": {"name": "probe"}}
    path = THINGS.path(namespace="default")
    async with asyncio.timeout(60):
        while True:
            await asyncio.sleep(0.2)
            try:
                made = await comparison.client.request(
                    "POST", path, probe | {"spec": {}}, params={"dryRun": "All"}
                )
            except ApiError as error:
                if error.status != 503:  # Until it has the kind's schema.
                    raise
            else:
                if ("finalizers" in made["metadata"]) == active:
                    return


async def restart(comparison: Comparison, contender: str) -> Figures:
    """Restart on settled objects, and stay for two resyncs of each."""
    await comparison.add(names(comparison.count))
    async with comparison.watch(THINGS) as events:
        async with comparison.run(contender):
            await events.until(comparison.count, provisioned)
        before = await comparison.requests()
        async with comparison.run(contender, FINALIZERS_RESYNC="2s") as running:
            async with asyncio.timeout(300):
                while running.log.read_text().count("event=pass") < 3 * comparison.count:
                    await asyncio.sleep(0.2)
            writes = (await comparison.requests() - before)["writes"]
            await comparison.remove(names(comparison.count))
            await events.until(comparison.count, gone)
    return {"writes": writes}


async def single_delete(comparison: Comparison, contender: str) -> Figures:
    """From sending one DELETE to seeing the object go, with nothing else happening."""
    await comparison.add(names(SINGLE_DELETES))
    waits = []
    async with comparison.watch(THINGS) as events, comparison.run(contender):
        await events.until(SINGLE_DELETES, provisioned)
        await asyncio.sleep(2)
        for name in names(SINGLE_DELETES):
            await asyncio.sleep(0.01)
            sent = time.perf_counter()
            await comparison.remove([name])
            waits.append(1000 * (await events.until(1, gone) - sent))
    percentiles = statistics.quantiles(waits, n=100)
    return {
        "p50_ms": percentiles[49],
        "p99_ms": percentiles[98],
        "crd_read_ms": await _crd(comparison),
    }


async def _crd(comparison: Comparison) -> float:
    """The median time of the read that we make before a cleanup, and kopf does not."""
    waits = []
    for _ in range(100):
        await asyncio.sleep(0.01)
        sent = time.perf_counter()
        await comparison.client.get(CRDS, THINGS.name, metadata_only=True)
        waits.append(1000 * (time.perf_counter() - sent))
    return statistics.median(waits)


async def outage(comparison: Comparison, contender: str) -> Figures:
    """The backend goes down, every object is deleted, and a minute later it is back."""
    down = comparison.backends / "default.down"
    await comparison.add(names(comparison.count))
    async with (
        comparison.watch(THINGS) as events,
        comparison.run(contender, BENCH_BACKENDS=str(comparison.backends)),
    ):
        await events.until(comparison.count, provisioned)
        drained = asyncio.create_task(events.until(comparison.count, gone))
        before, calls = await comparison.requests(), comparison.calls()
        down.touch()
        await asyncio.gather(
            comparison.remove(names(comparison.count)), asyncio.sleep(OUTAGE_SECONDS)
        )
        during, calls = await comparison.requests() - before, comparison.calls() - calls
        down.unlink()
        recovered = time.perf_counter()
        seconds = await drained - recovered
        after = await comparison.requests() - before
    return {  # The benchmark's own DELETEs are taken off.
        "writes": during["writes"] / comparison.count - 1,
        "writes_with_release": after["writes"] / comparison.count - 1,
        "backend_calls": calls,
        "drain_seconds": seconds,
    }


async def hung_backend(comparison: Comparison, contender: str) -> Figures:
    """The slowest of five deletes on one backend while a backlog hangs on another."""
    hung, others = comparison.backends / "default.hung", [f"other-{n}" for n in range(5)]
    env = {"BENCH_BACKENDS": str(comparison.backends)}
    await comparison.add(names(comparison.count))
    await comparison.add(others, "other")
    waits = []
    async with comparison.watch(THINGS) as events:
        async with comparison.run(contender, **env, FINALIZERS_SHUTDOWN_GRACE="0s"):
            await events.until(comparison.count + len(others), provisioned)
            hung.touch()
            await comparison.remove(names(comparison.count))
            for name in others:
                sent = time.perf_counter()
                await comparison.remove([name])
                waits.append(await events.until(1, gone) - sent)
        hung.unlink()
        async with comparison.run(contender):
            await events.until(comparison.count, gone)
    return {"seconds": max(waits)}


async def example(operator: str, comparison: Comparison, contender: str) -> Figures:
    """One of the three operators on a sandbox of its own, as it is today or as it was released."""
    command = ["-m", "benchmarks.operators", operator, str(comparison.count)]
    if contender == OURS:
        output = subprocess.check_output([sys.executable, *command], text=True)
    else:
        with tempfile.TemporaryDirectory() as folder:
            output = Release(contender, Path(folder)).python(*command, cwd=Path.cwd())
    figures: Figures = json.loads(output)
    return figures


class Scenario(NamedTuple):
    run: Callable[[Comparison, str], Awaitable[Figures]]
    contenders: Sequence[str]
    setting: Callable[[Comparison], AbstractAsyncContextManager[object]] = nullcontext
    """What lasts through all its rounds."""


SCENARIOS = {
    "backlog": Scenario(backlog, (OURS, "finalizer", "kopf_per_step", TUNED, "floor")),
    "admission_policy": Scenario(admission_policy, (OURS,)),
    "restart": Scenario(restart, (OURS,)),
    "single_delete": Scenario(single_delete, (OURS, TUNED)),
    "outage": Scenario(outage, (OURS, TUNED)),
    "large": Scenario(large, (OURS, TUNED, "floor")),
    "hung_backend": Scenario(hung_backend, (OURS,)),
    "failover": Scenario(failover, (OURS, "kopf_listing"), settled),
    "backup": Scenario(partial(example, "backup-operator"), (OURS, RELEASE)),
    "database": Scenario(partial(example, "database-operator"), (OURS, RELEASE)),
    "wormhole": Scenario(partial(example, "wormhole-operator"), (OURS, RELEASE)),
    "huge": Scenario(huge, (OURS,)),
}
USUAL = [name for name in SCENARIOS if name != "huge"]
CONTENDERS = {contender for each in SCENARIOS.values() for contender in each.contenders}
