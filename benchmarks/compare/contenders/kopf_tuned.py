"""kopf at its best: two handlers, state in status, 16 connections, no Events, quiet logs."""

import gc
from typing import Any

import aiohttp
import kopf

from benchmarks.compare.contenders import workload

KIND = workload.GROUP, workload.VERSION, workload.PLURAL
RETRY = 10  # The longest round delay that still leaves time to drain within 15 s of a recovery.


@kopf.on.login()
async def login(**given: Any) -> kopf.AiohttpSession:
    found = kopf.login_with_kubeconfig(**given)
    assert found
    connector = aiohttp.TCPConnector(limit=16 + 1, ssl=found.as_ssl_context())  # One watches.
    session = aiohttp.ClientSession(connector=connector, headers=found.as_http_headers())
    return kopf.AiohttpSession(server=found.server, aiohttp_session=session)


async def nothing() -> None: ...


@kopf.on.create(*KIND)
async def create(**_: Any) -> None:
    await nothing()
    await nothing()


@kopf.on.delete(*KIND)
async def delete(spec: kopf.Spec, **_: Any) -> None:
    try:
        await workload.call_backend(spec["place"])
    except workload.Down as down:
        raise kopf.TemporaryError(str(down), delay=RETRY) from None
    await nothing()
    await nothing()


if __name__ == "__main__":
    settings = kopf.OperatorSettings()
    settings.persistence.progress_storage = kopf.StatusProgressStorage()
    settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.chunk_size = 500
    kopf.configure(quiet=True)
    gc.freeze()  # As ours does.
    workload.imported()
    kopf.run(standalone=True, clusterwide=True, settings=settings)
