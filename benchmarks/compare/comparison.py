"""One sandbox, one CRD and one identity for every contender."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.compare.contenders import ours
from benchmarks.load import LoadGenerator, cpu_seconds
from finalizer_tools.sandbox.core import Sandbox
from finalizers import Body, Client, manifests

THINGS, NAMESPACE = ours.Thing.resource, "default"


@dataclass
class Running:
    process: psutil.Process
    started: float
    """When its imports ended."""
    import_cpu: float
    log: Path

    @property
    def cpu(self) -> float:
        return cpu_seconds(self.process)


class Comparison(LoadGenerator):
    def __init__(self, sandbox: Sandbox, client: Client, count: int) -> None:
        super().__init__(sandbox, client)
        self.count = count
        """How many objects a scenario of the usual size has."""
        self.backends = sandbox.directory / "backends"
        self.backends.mkdir()
        things, places = manifests.crds(ours.controller)
        schema = things["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        schema["properties"]["status"]["x-kubernetes-preserve-unknown-fields"] = True  # For kopf.
        for crd in (things, places):
            sandbox.cluster.install_crd(crd)
        for name in ("default", "other"):
            sandbox.cluster.add_backend("Place", {}, None, name)
        sandbox.kill("controller-manager")  # So that every request counted is the contender's.

    async def add(self, names: list[str], place: str = "default") -> None:
        spec = {"place": place}
        bodies = ({"metadata": {"name": x, "namespace": NAMESPACE}, "spec": spec} for x in names)
        await self.create(THINGS, bodies)

    async def remove(self, names: list[str]) -> None:
        await self.delete(THINGS, NAMESPACE, names)

    def calls(self, place: str = "default") -> int:
        file = self.backends / f"{place}.calls"
        return file.stat().st_size if file.exists() else 0

    @asynccontextmanager
    async def run(self, contender: str, **env: str) -> AsyncIterator[Running]:
        log = self.sandbox.directory / f"{contender}.log"
        with log.open("w") as stderr:
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-m",
                f"benchmarks.compare.contenders.{contender}",
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                env={
                    "PATH": os.defpath,
                    "KUBECONFIG": str(self.sandbox.kubeconfig),
                    "BENCH_SERVER": self.client.server,
                    "BENCH_CA": self.sandbox.ca_bundle,
                    "BENCH_TOKEN": self.sandbox.folder.secret("admin"),
                    **env,
                },
            )
        assert process.stdout
        try:
            import_cpu = float(await process.stdout.readline())
            yield Running(psutil.Process(process.pid), time.perf_counter(), import_cpu, log)
        except Exception:
            print(log.read_text()[-2000:], file=sys.stderr)
            raise
        finally:
            if contender == "ours":
                process.terminate()  # It gives up its Lease, so the next run need not wait.
            else:
                process.kill()
            await process.wait()


def provisioned(_: str, thing: Body) -> bool:
    state = thing["metadata"].get("annotations", {}) | thing["status"].get("kopf", {})
    handled = any(key.endswith("last-handled-configuration") for key in state)
    return handled or thing["status"].get("observedGeneration") == 1
