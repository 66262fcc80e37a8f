"""No operator: list once, and make the necessary writes over 16 connections, with no guards."""

import asyncio
import os
import signal
import ssl
from collections.abc import Iterator
from typing import Any

import aiohttp

from benchmarks.compare.contenders import workload

API = f"/apis/{workload.GROUP}/{workload.VERSION}"
READY = {
    "type": "Ready",
    "status": "True",
    "reason": "Ready",
    "lastTransitionTime": "2026-01-01T00:00:00Z",
}


async def write(session: aiohttp.ClientSession, things: Iterator[dict[str, Any]]) -> None:
    async def patch(path: str, body: object) -> None:
        headers = {"Content-Type": "application/merge-patch+json"}
        async with session.patch(path, json=body, headers=headers) as response:
            await response.read()

    for thing in things:
        meta = thing["metadata"]
        path = f"{API}/namespaces/{meta['namespace']}/{workload.PLURAL}/{meta['name']}"
        if "deletionTimestamp" in meta:
            await patch(path, {"metadata": {"finalizers": None}})
        else:
            await patch(path, {"metadata": {"finalizers": [workload.FINALIZER]}})
            await patch(
                f"{path}/status", {"status": {"observedGeneration": 1, "conditions": [READY]}}
            )


async def main() -> None:
    async with aiohttp.ClientSession(
        os.environ["BENCH_SERVER"],
        connector=aiohttp.TCPConnector(
            ssl=ssl.create_default_context(cadata=os.environ["BENCH_CA"])
        ),
        headers={"Authorization": f"Bearer {os.environ['BENCH_TOKEN']}"},
        raise_for_status=True,
    ) as session:
        async with session.get(f"{API}/{workload.PLURAL}") as response:
            things = iter((await response.json())["items"])
        await asyncio.gather(*(write(session, things) for _ in range(16)))


if __name__ == "__main__":
    workload.imported()
    asyncio.run(main())
    signal.pause()  # Stay to be measured, as the others do.
