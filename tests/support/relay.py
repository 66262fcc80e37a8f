"""A loopback relay that delivers a write late, loses its answer, or drips every answer.

It stands between an operator and a real server, and knows just enough of each protocol to tell a
write from a read.
"""

import asyncio
import re
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field

from finalizer_tools.sandbox.folder import HOST

CHUNK = 1 << 16
DELIVERY_SECONDS = 15
"""How long a late request may take to be answered, once it is sent."""
CONTINUE = re.compile(rb"^HTTP/1\.1 100 .*?\r\n\r\n", re.DOTALL)


@dataclass(frozen=True)
class Protocol:
    is_write: Callable[[bytes], object]
    """Is given the first bytes of a request."""
    session_ended: bytes | None = None
    """What the server says on ending a session. Set if requests are valid only in their session."""


def _is_dns_change(data):
    """After two bytes of length: the opcode is UPDATE, and it has more than prerequisites."""
    return len(data) > 12 and data[4] >> 3 == 5 and data[10:12] != b"\0\0"


HTTP = Protocol(re.compile(rb"(PUT|POST|PATCH|DELETE) /").match)
DNS = Protocol(_is_dns_change)
POSTGRES = Protocol(
    re.compile(rb"Q.{4}.*(CREATE|DROP|ALTER|COMMENT|GRANT|REVOKE) ", re.DOTALL).match,
    session_ended=b"C57P01",
)


class LostAnswer:
    """The server carries out the request, and the client's connection is cut."""


@dataclass
class Late:
    """The client gets no answer, and the server gets the request on `deliver` or after `delay`."""

    delay: float | None = None
    cut_after: float = 0.2
    """Seconds until the client's connection is cut, unless the client gives up sooner."""
    request: bytes = b""
    held_at: float = field(default_factory=time.monotonic)
    sent_at: float | None = None
    answer: Future = field(default_factory=Future)
    """The start of the server's answer. Empty if it was down, or had ended the session."""
    due: Future = field(default_factory=Future)

    def deliver(self):
        self.due.set_result(None)
        return self.answer.result(timeout=60)


class Relay:
    """`on_write` is given the start of each write, and may return a `Late` or a `LostAnswer`."""

    def __init__(self, protocol, target, *, port=0, pki=None):
        """With `pki`, the folder of the sandbox's certificates, both sides use TLS."""
        self._protocol, self._target, self.port = protocol, target, port
        self._as_server = self._as_client = None
        if pki:
            self._as_client = ssl.create_default_context(cafile=pki / "ca.crt")
            self._as_server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            self._as_server.load_cert_chain(pki / "server.crt", pki / "server.key")
        self.on_write = lambda request: None
        self.on_answer = lambda data: None
        self.dripping = False
        """While this is set, answers arrive at one byte a second."""
        self.counts = Counter()
        self._connections = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.listen()

    def listen(self):
        start = asyncio.start_server(self._accept, HOST, self.port, ssl=self._as_server)
        self._server = self._run(start)
        self.port = self._server.sockets[0].getsockname()[1]

    def refuse(self):
        """Refuse new connections until `listen`, as a server does that is down."""

        async def stop_listening():
            self._server.close()

        stopped = asyncio.run_coroutine_threadsafe(stop_listening(), self._loop)
        if threading.current_thread() is not self._thread:
            stopped.result()

    def close(self):
        self.refuse()
        self._run(self._end_connections())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _end_connections(self):
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader, writer):
        self.counts["connections"] += 1
        self._connections.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self._connections.discard)

    async def _connect(self):
        return await asyncio.open_connection(HOST, self._target, ssl=self._as_client)

    async def _serve(self, from_client, to_client):
        with closing(to_client), suppress(OSError):
            from_server, to_server = await self._connect()
            losing = asyncio.Event()
            answers = asyncio.create_task(self._pass_answers(from_server, to_client, losing))
            try:
                late = await self._pass_requests(from_client, to_server, losing)
                answers.cancel()
                if late:
                    await self._hold(late, from_client, to_client)
                    late.answer.set_result(await self._deliver(late, from_server, to_server))
            finally:
                answers.cancel()
                to_server.close()

    async def _pass_requests(self, from_client, to_server, losing):
        """Until the client leaves, or until a request is to be late, which is returned."""
        while data := await from_client.read(CHUNK):
            fate = self.on_write(data) if self._protocol.is_write(data) else None
            if isinstance(fate, Late):
                fate.request = data
                return fate
            if fate:
                losing.set()
            to_server.write(data)
            await to_server.drain()
        return None

    async def _pass_answers(self, from_server, to_client, losing):
        with suppress(OSError):
            while data := await from_server.read(CHUNK):
                if losing.is_set() and CONTINUE.sub(b"", data):
                    self.counts["lost"] += 1
                    break
                self.on_answer(data)
                self.counts["dripped"] += self.dripping
                while self.dripping and data:
                    to_client.write(data[:1])
                    data = data[1:]
                    await asyncio.sleep(1)
                to_client.write(data)
                await to_client.drain()
        to_client.close()

    async def _hold(self, late, from_client, to_client):
        with closing(to_client), suppress(OSError):  # TimeoutError is one.
            async with asyncio.timeout(late.cut_after):
                while data := await from_client.read(CHUNK):
                    late.request += data
        left = late.delay and late.held_at + late.delay - time.monotonic()
        await asyncio.wait([asyncio.wrap_future(late.due)], timeout=left)

    async def _deliver(self, late, from_server, to_server):
        ended, answer = self._protocol.session_ended, b""
        with suppress(OSError):
            async with asyncio.timeout(DELIVERY_SECONDS):
                if not ended:  # As a proxy would: the server may have closed an idle connection.
                    from_server, to_server = await self._connect()
                with closing(to_server):
                    late.sent_at = time.monotonic()
                    to_server.write(late.request)
                    while not answer and (data := await from_server.read(CHUNK)):
                        answer = CONTINUE.sub(b"", data)
        return b"" if ended and ended in answer else answer


def relay_api(sandbox, *operators):
    """A relay to the API server, which these operators use from their next start."""
    server = sandbox.component("apiserver")
    port = sandbox.folder.port("apiserver-relay")
    relay = Relay(HTTP, server.port, port=port, pki=server.pki)
    for name in operators:
        path = sandbox.component(name).kubeconfig
        path.write_text(path.read_text().replace(server.url, f"https://{HOST}:{relay.port}"))
    return relay
