"""A reverse proxy between the operator and the API server, which can stop at each write."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, Protocol

import aiohttp
from aiohttp import web
from yarl import URL

from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.folder import HOST

_PER_CONNECTION = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}
# RBAC's refusal. Admission, as in a namespace that is being deleted, answers 403 too.
_MISSING_RIGHT = re.compile(rb'cannot (\w+ resource "[^"]+" in API group "[^"]*")')


class Write(NamedTuple):
    method: str
    path: str
    body: bytes


class Observer(Protocol):
    """Called in threads. The operator waits meanwhile. False drops the connection."""

    def on_read(self, path: str, user_agent: str) -> None: ...
    def on_missing_right(self, right: str) -> None: ...
    def before_write(self, write: Write) -> bool: ...
    def after_write(self, write: Write, status: int) -> bool: ...


@asynccontextmanager
async def serve(sandbox: Sandbox, observer: Observer) -> AsyncIterator[int]:
    """Yields its port. It adds no credentials, so it admits only whom the API server admits."""
    upstream = sandbox.url("apiserver")
    trust = ssl.create_default_context(cafile=sandbox.folder.ca_file)
    identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    pki = sandbox.directory / "pki"
    identity.load_cert_chain(pki / "server.crt", pki / "server.key")

    async def forward(request: web.BaseRequest) -> web.StreamResponse:
        with suppress(aiohttp.ClientError, ConnectionError):
            body = await request.read()
            write = None
            if request.method == "GET":
                observer.on_read(request.path, request.headers.get("User-Agent", ""))
            elif "dryRun" not in request.query:
                write = Write(request.method, request.path, body)
            if not write or await asyncio.to_thread(observer.before_write, write):
                url = URL(upstream + _servable(request), encoded=True)
                headers = _passed_on(request.headers)
                async with session.request(
                    request.method, url, headers=headers, data=body or None, allow_redirects=False
                ) as reply:
                    if not write or await asyncio.to_thread(
                        observer.after_write, write, reply.status
                    ):
                        if reply.status == 403:
                            return await _refusal(reply, observer)
                        return await _stream(reply, request)
        if request.transport:
            request.transport.abort()
        return web.Response(status=502)

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=trust, limit=0),
        timeout=aiohttp.ClientTimeout(),  # A watch lasts for as long as the operator wants.
        skip_auto_headers=["Accept-Encoding", "Content-Type"],
    ) as session:
        app = web.Application(client_max_size=16 * 2**20)
        app.router.add_route("*", "/{path:.*}", forward)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, HOST, 0, ssl_context=identity).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()


def _servable(request: web.BaseRequest) -> str:
    """The path and query, with a watch that names no resourceVersion started from the cache.

    On the sandbox's etcd such a watch can end in "Too large resource version", which a real
    cluster would not do to the operator.
    """
    query = request.query
    if query.get("watch") and not query.get("resourceVersion") and "sendInitialEvents" not in query:
        return request.rel_url.update_query(resourceVersion="0").raw_path_qs
    return request.raw_path


async def _refusal(reply: aiohttp.ClientResponse, observer: Observer) -> web.Response:
    body = await reply.read()
    if found := _MISSING_RIGHT.search(body.replace(b'\\"', b'"')):
        observer.on_missing_right(found[1].decode(errors="replace"))
    return web.Response(status=reply.status, headers=_passed_on(reply.headers), body=body)


async def _stream(reply: aiohttp.ClientResponse, request: web.BaseRequest) -> web.StreamResponse:
    response = web.StreamResponse(status=reply.status, headers=_passed_on(reply.headers))
    await response.prepare(request)
    async for chunk in reply.content.iter_any():
        await response.write(chunk)
    return response


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _PER_CONNECTION]
