"""How long `finalizers stuck -A` takes, beside a loop of `kubectl get` over every kind.

Both run as a user runs them, process start included, in turns, on one sandbox. Both must find the
same terminating objects. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from backup_operator.main import controller
from finalizer_tools.sandbox import environment
from finalizer_tools.sandbox.cluster import Cluster, Object
from finalizer_tools.sandbox.core import Sandbox
from finalizers.install.manifests import crds

LIMIT_SECONDS = 5
LIMIT_RATIO = 0.25
NAMESPACES = 20
STUCK_EVERY = 100

TEXT = "x" * 1000
KINDS: list[tuple[str, str, Object]] = [
    ("v1", "ConfigMap", {"data": {"text": TEXT}}),
    ("v1", "Secret", {"stringData": {"text": TEXT}}),
    ("v1", "Pod", {"spec": {"containers": [{"name": "app", "image": "app"}]}}),
    ("backup.example.com/v1alpha1", "Backup", {"spec": {}}),
]
UIDS = '{range .items[?(@.metadata.deletionTimestamp)]}{.metadata.uid}{"\\n"}{end}'


def fill(cluster: Cluster, count: int) -> set[str]:
    """Returns the uids of the objects that it leaves terminating."""
    namespaces = [cluster.new_namespace() for _ in range(NAMESPACES)]

    def create(number: int) -> str | None:
        turn, which = divmod(number, len(KINDS))
        api_version, kind, fields = KINDS[which]
        stuck = turn % STUCK_EVERY == 0
        metadata = {
            "name": f"object-{number}",
            "namespace": namespaces[turn % NAMESPACES],
            "finalizers": ["example.com/hold"] if stuck else [],
        }
        made = cluster.create(
            {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields
        )
        if not stuck:
            return None
        cluster.delete(made)
        return str(made["metadata"]["uid"])

    with ThreadPoolExecutor(8) as pool:
        return set(filter(None, pool.map(create, range(count))))


def run(env: Mapping[str, str], *command: str, status: int = 0) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{' '.join(command)} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def ours(env: Mapping[str, str]) -> set[str]:
    report = json.loads(run(env, "finalizers", "stuck", "-A", "-o", "json", status=1))
    return {item["uid"] for item in report["items"]}


def kinds(env: Mapping[str, str]) -> list[str]:
    return run(env, "kubectl", "api-resources", "--verbs=list,delete", "-o", "name").split()


def loop(env: Mapping[str, str]) -> set[str]:
    listings = (run(env, "kubectl", "get", kind, "-A", f"-ojsonpath={UIDS}") for kind in kinds(env))
    return {uid for listing in listings for uid in listing.split()}


def timed(
    find: Callable[[Mapping[str, str]], set[str]], env: Mapping[str, str], stuck: set[str]
) -> float:
    started = time.perf_counter()
    if (found := find(env)) != stuck:
        sys.exit(f"{find.__name__} found {len(found)} objects, not the {len(stuck)} that are stuck")
    return time.perf_counter() - started


def children_cpu() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, Sandbox.create(Path(folder) / "s") as sandbox:
        for crd in crds(controller):
            sandbox.cluster.install_crd(crd)
        stuck = fill(sandbox.cluster, arguments.objects)
        env = environment.for_child(sandbox.directory / "home") | sandbox.env
        listed = len(kinds(env))  # This also fills kubectl's discovery cache.
        timed(ours, env, stuck)  # And this compiles our modules.
        before = children_cpu()
        timed(ours, env, stuck)
        cpu = children_cpu() - before
        rounds = [
            (timed(ours, env, stuck), timed(loop, env, stuck)) for _ in range(arguments.rounds)
        ]

    scan, baseline = (statistics.median(column) for column in zip(*rounds, strict=True))
    result = {
        "objects": arguments.objects,
        "terminating": len(stuck),
        "kinds": listed,
        "stuck_seconds": round(scan, 2),
        "stuck_cpu_seconds": round(cpu, 2),
        "kubectl_loop_seconds": round(baseline, 2),
        "ratio": round(scan / baseline, 2),
        "rounds": [[round(seconds, 2) for seconds in each] for each in rounds],
        "cores": os.cpu_count(),
        "load": round(os.getloadavg()[0], 1),
    }
    print(json.dumps(result))
    if scan >= LIMIT_SECONDS or scan >= LIMIT_RATIO * baseline:
        sys.exit(f"missed: under {LIMIT_SECONDS} s, and under {LIMIT_RATIO} of the loop")


if __name__ == "__main__":
    main()
