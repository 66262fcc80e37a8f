"""kopf at its best: state in status, 16 connections, no Events, quiet logs."""

import gc
from typing import Any

import aiohttp
import kopf

from benchmarks.compare.contenders import workload


async def login(**given: Any) -> kopf.AiohttpSession:
    found = kopf.login_with_kubeconfig(**given)
    assert found
    connector = aiohttp.TCPConnector(limit=16 + 1, ssl=found.as_ssl_context())  # One watches.
    session = aiohttp.ClientSession(connector=connector, headers=found.as_http_headers())
    return kopf.AiohttpSession(server=found.server, aiohttp_session=session)


def run_tuned() -> None:
    kopf.on.login()(login)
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
