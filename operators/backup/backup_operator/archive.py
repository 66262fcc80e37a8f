"""The archive: gzipped JSON Lines. A header, a line for each object, then a checksum."""

import gzip
import hashlib
import json
import zlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import asdict, dataclass
from typing import IO

from pydantic_core import to_json

from finalizers import Body, in_thread

VERSION = 1

_BATCH = 1 << 20
_LONGEST_LINE = 32 << 20  # Several times what etcd can hold in one object.


class Unreadable(Exception):
    """The archive is damaged, or of a version that this release does not know."""


@dataclass(frozen=True)
class Summary:
    """The last line: how many objects there are, and the checksum of every line before it."""

    objects: int
    sha256: str


class Writer:
    """Iterate over `chunks`; `summary` then describes what they held."""

    summary: Summary

    async def chunks(self, objects: AsyncIterator[Body]) -> AsyncIterator[bytes]:
        compressor = zlib.compressobj(wbits=zlib.MAX_WBITS | 16)  # 16 asks for gzip framing.
        pending = bytearray(_line({"version": VERSION}))
        digest, count = hashlib.sha256(pending), 0
        async for body in objects:
            line = _line(body)
            digest.update(line)
            pending += line
            count += 1
            if len(pending) >= _BATCH:
                yield await in_thread(compressor.compress, pending)
                pending.clear()
        self.summary = Summary(count, digest.hexdigest())
        pending += _line(asdict(self.summary))
        yield await in_thread(compressor.compress, pending) + compressor.flush()


def verify(file: IO[bytes]) -> Summary:
    """Read to the end, a line at a time. Raises `Unreadable` unless all of it is intact."""
    lines = _lines(file)
    last = next(lines, b"")
    version = _parse(last).get("version")
    if version is None:
        raise Unreadable("is damaged: it has no header")
    if version != VERSION:
        raise Unreadable(f"is of version {version!r}, and this release reads version {VERSION}")
    digest, count = hashlib.sha256(), -1
    for line in lines:
        digest.update(last)
        last, count = line, count + 1
    summary = Summary(count, digest.hexdigest())
    if _parse(last) != asdict(summary):
        raise Unreadable("is damaged: its checksum is missing or does not match")
    return summary


def objects(file: IO[bytes]) -> Iterator[Body]:
    """The objects in a file that can seek. The first comes only once the last is verified."""
    count = verify(file).objects
    file.seek(0)
    lines = _lines(file)
    next(lines)
    for _ in range(count):
        yield json.loads(next(lines))


def _line(body: Body) -> bytes:
    return to_json(body) + b"\n"


def _parse(line: bytes) -> Body:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as unpacked:
            while line := unpacked.readline(_LONGEST_LINE):
                if not line.endswith(b"\n"):
                    raise Unreadable("is damaged: a line is cut short or is over 32 MiB")
                yield line
    except EOFError:
        raise Unreadable("is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Unreadable(f"is damaged: {error}") from None
