"""Reading an answer in which one object's `managedFields` are nested too deeply to parse.

The API server stores thousands of levels there, on an object of any kind, and our parser reads 200.
Without this, any tenant could make a whole list or watch unreadable with one object.
"""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, Self, cast

import aiohttp
from pydantic_core import from_json, to_json

_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')
_MAX_DEPTH = 200
"""The limit of pydantic's parser."""
_LONGEST_PATH = 5
"""In a list: the answer, `items`, an item, `metadata` and `managedFields`."""


class NestedTooDeeply(ValueError):
    """An object is too deep outside its `managedFields`, where nothing may be left out."""


def parse_json(raw: bytes) -> Any:
    """Raises ValueError unless it is JSON. If it is too deep, `managedFields` are left out."""
    for attempt in (bytes, _without_managed_fields):
        try:
            return from_json(attempt(raw))
        except ValueError as error:
            if "recursion limit" not in str(error):
                raise
    raise NestedTooDeeply(f"an object is nested more than {_MAX_DEPTH} levels deep")


def _without_managed_fields(raw: bytes) -> bytes:
    kept, resume_at = [], 0
    path: list[bytes] = []  # For each open bracket, the token before it: its key, if it has one.
    previous = b""

    def at_managed_fields() -> bool:
        return len(path) <= _LONGEST_PATH and path[-2:] == [b'"metadata"', b'"managedFields"']

    for token in _STRING_OR_BRACKET.finditer(raw):
        if token[0] in (b"[", b"{"):
            path.append(previous)
            if at_managed_fields():
                kept += [raw[resume_at : token.start()], b"[]"]
        elif token[0] in (b"]", b"}") and path:
            if at_managed_fields():
                resume_at = token.end()
            path.pop()
        previous = token[0]
    return b"".join([*kept, raw[resume_at:]])


class ShallowResponse(aiohttp.ClientResponse):
    """Gives kopf the same protection. It reads a list with `json` and a watch from `content`."""

    async def json(self, **options: Any) -> Any:
        with suppress(ValueError):  # kopf expects aiohttp's own errors.
            return parse_json(await self.read())
        return await super().json(**options)

    async def start(self, connection: Any) -> Self:
        await super().start(connection)
        self.content = cast(aiohttp.StreamReader, ShallowLines(self.content))
        return self


class ShallowLines:
    def __init__(self, stream: aiohttp.StreamReader) -> None:
        self._stream = stream
        self.edit: Callable[[Any], Any] = lambda event: event
        """Is given each event just before kopf is."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        """Yield whole lines, each of which is one event."""
        rest = b""
        async for chunk in self._stream.iter_chunked(size):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                with suppress(ValueError):
                    line = to_json(self.edit(parse_json(line)))
                yield line + b"\n"
        yield rest
