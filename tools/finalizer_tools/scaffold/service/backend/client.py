"""A client for the server's API. tests/server.py is such a server."""

import asyncio
import hashlib
import json
import shlex
from collections.abc import Mapping
from typing import Any

import aiohttp

from finalizer_tools.scaffold.service.api import PlaceholderServer
from finalizers import Blocked, Model, Unreachable, ensure_leading

TIMEOUT_SECONDS = 10


class AccountState(Model):
    enabled: bool
    quota: int
    password_sha256: str

    def has_password(self, password: str) -> bool:
        return hashlib.sha256(password.encode()).hexdigest() == self.password_sha256


class AdminClient:
    """The helper makes one for each backend object, and another when that or its Secret changes."""

    def __init__(self, server: PlaceholderServer, secret: Mapping[str, str]) -> None:
        self.url = server.spec.url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {secret['token']}"}

    async def check(self) -> None:
        await self._call("GET", "/health")

    async def close(self) -> None:
        """No connection is kept."""

    async def get(self, name: str) -> AccountState | None:
        found = await self._call("GET", f"/accounts/{name}")
        return None if found is None else AccountState.model_validate(found)

    async def create(self, name: str, **fields: object) -> None:
        await self._call("POST", "/accounts", {"name": name, **fields})

    async def change(self, name: str, **fields: object) -> None:
        await self._call("PATCH", f"/accounts/{name}", fields)

    async def delete(self, name: str) -> None:
        await self._call("DELETE", f"/accounts/{name}")

    def delete_command(self, name: str) -> str:
        url = shlex.quote(f"{self.url}/accounts/{name}")
        return f'curl --fail --request DELETE --header "Authorization: Bearer $TOKEN" {url}'

    async def _call(self, method: str, path: str, body: object = None) -> Any:
        """The answer, or None if the server itself says that there is no such account."""
        ensure_leading()
        async with aiohttp.ClientSession(headers=self._headers, middlewares=[_once]) as session:
            answer = await session.request(
                method, self.url + path, json=body, allow_redirects=False
            )
            text = await answer.text()
        if answer.status == 200:
            return json.loads(text)
        if answer.status == 404 and "NoSuchAccount" in text:  # A wrong URL gives a 404 too.
            return None
        message = f"{self.url} answered {method} {path} with {answer.status}: {text[:200]}"
        if answer.status >= 500:  # This may come from a proxy, while the server is still at work.
            raise Unreachable(message)
        if answer.status in (401, 403):
            raise Blocked("BadCredentials", message, "correct the token in the backend's Secret")
        raise Blocked("Refused", message, "remove the cause on the server; the call is retried")


async def _once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Report a call that got no answer. aiohttp would repeat it, and hide that it may yet land."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            answer = await send(request)
            await answer.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        sent = not isinstance(error, aiohttp.ClientConnectorError)
        cause = str(error) or "timed out"
        raise Unreachable(f"{request.url.origin()}: {cause}", may_land=sent) from error
    return answer
