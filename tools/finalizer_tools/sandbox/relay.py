"""Relays TCP from one loopback port to another; the two are the arguments."""

import asyncio
import sys
from contextlib import closing, suppress

from finalizer_tools.sandbox.folder import HOST


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with closing(sink), suppress(ConnectionError):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()


async def serve(port: int, target: int) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            target_reader, target_writer = await asyncio.open_connection(HOST, target)
            await asyncio.gather(copy(reader, target_writer), copy(target_reader, writer))

    server = await asyncio.start_server(connect, HOST, port, backlog=1024)
    print(f"relaying port {port} to port {target}; the requests are in the log of moto")
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2])))
