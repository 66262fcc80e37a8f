"""The archive: gzipped JSON Lines. A header, a line for each object, then a checksum."""

import gzip
import hashlib
import threading
import zlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import asdict, dataclass
from typing import IO

from pydantic_core import from_json, to_json

from finalizers import Blocked, Body, in_thread

VERSION = 1

_BATCH = 1 << 20
_SLICE = 1 << 16

# Limits on one line, which bound the memory that reading it takes. Each is above what the API
# server stores in one object. The JSON parser adds a third: 200 levels of nesting.
_LONGEST_LINE = 32 << 20
_MOST_PUNCTUATION = 2_000_000
"""Of `[`, `{`, `,` and `:` outside strings. Every key and value follows one of them."""
_parsing = threading.Lock()
"""Held while a line is parsed, so that many archives take no more of that memory than one."""


class Unreadable(Exception):
    """The archive is damaged, over a limit, or of a version that this release does not know."""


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
            if problem := _problem(line):  # Better no archive than one that cannot be restored.
                raise too_large(f"{body['kind']} {body['metadata']['name']} {problem}")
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
    header = next(lines, b"")
    version = _parse_short(header).get("version")
    if version is None:
        raise Unreadable("is damaged: it has no header")
    if version != VERSION:
        raise Unreadable(f"is of version {version!r}, and this release reads version {VERSION}")
    digest, count = hashlib.sha256(header), 0
    last = next(lines, b"")
    for line in lines:  # Another line has come, so `last` was an object and not the summary.
        if problem := _problem(last):
            raise Unreadable(f"is damaged: line {count + 2} {problem}")
        digest.update(last)
        last, count = line, count + 1
    summary = Summary(count, digest.hexdigest())
    if _parse_short(last) != asdict(summary):
        raise Unreadable("is damaged: its checksum is missing or does not match")
    return summary


class Contents:
    """The objects in a file that can seek. Raises `Unreadable` unless all of them are intact.

    Each iteration reads the file again, an object at a time.
    """

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._file, self.count = file, verify(file).objects

    def __iter__(self) -> Iterator[Body]:
        self._file.seek(0)
        lines = _lines(self._file)
        next(lines)
        for _ in range(self.count):
            yield from_json(next(lines))


def _line(body: Body) -> bytes:
    return to_json(body) + b"\n"


def _parse_short(line: bytes) -> Body:
    """The header or the summary. Empty if the line is neither."""
    try:
        return dict(from_json(line[:1024]))
    except (ValueError, TypeError):
        return {}


def _problem(line: bytes) -> str | None:
    """Why the line cannot be restored, if it cannot."""
    if len(line) > _LONGEST_LINE:
        return "is over 32 MiB"
    if _has_too_many_values(line):
        return f"has over {_MOST_PUNCTUATION:,} keys and values"
    try:
        with _parsing:
            whole = _is_object(from_json(line, allow_inf_nan=False))
    except ValueError as error:
        return "is nested over 200 levels deep" if "recursion" in str(error) else "is not JSON"
    return None if whole else "is not an object with a kind, a name and a namespace"


def _is_object(body: object) -> bool:
    match body:
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": str(), **metadata}}:
            return "namespace" in metadata and isinstance(metadata.get("annotations", {}), dict)
    return False


def _has_too_many_values(line: bytes) -> bool:
    """Counted without parsing, because a parsed value takes a hundred times its length."""
    if len(line) <= _MOST_PUNCTUATION:
        return False
    unescaped = line.replace(b"\\\\", b"").replace(b'\\"', b"")
    count, in_string = 0, False
    for start in range(0, len(unescaped), _SLICE):
        # Split at the quotes, every other piece is outside a string.
        pieces = unescaped[start : start + _SLICE].split(b'"')
        count += sum(map(b"".join(pieces[in_string::2]).count, b"[{,:"))
        in_string ^= len(pieces) % 2 == 0
    return count > _MOST_PUNCTUATION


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


def too_large(message: str) -> Blocked:
    advice = "leave that object out with spec.selector, or make it smaller"
    return Blocked("ObjectTooLarge", message, advice)
