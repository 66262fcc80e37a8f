"""One command's connection to a cluster."""

import asyncio
import re
import shlex
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp
from pydantic import ValidationError

from finalizer_tools.doctor.connect import connect
from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.kinds import Kinds, split_target
from finalizer_tools.doctor.output import escape
from finalizer_tools.errors import Failure
from finalizers.kube import kubeconfig
from finalizers.kube.client import NAMESPACES, ApiError, Body, Client, Resource
from finalizers.kube.discovery import discover

R = TypeVar("R")

REQUEST_ERRORS = (ApiError, aiohttp.ClientError, TimeoutError)
"""The ways in which one request fails."""


def describe(error: Exception) -> str:
    """An error as one line."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
    return " ".join(str(error).split()) or "timed out"


def is_forbidden(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status == 403


def is_refusal(error: Exception) -> bool:
    """Whether the API server itself said no. After any other failure a write may still happen.

    A webhook that cannot be reached is a 500 with the reason InternalError. An error page from a
    proxy in front of the API server has no reason.
    """
    if not isinstance(error, ApiError) or error.status == 429:
        return False
    return error.status < 500 or (error.reason == "InternalError" and "webhook" in str(error))


@dataclass(frozen=True)
class ClusterFlags:
    """The flags that choose a cluster and a place in it."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    operator_namespace: str | None = None

    def run(self, work: Callable[["Session"], Awaitable[R]], timeout: float | None = None) -> R:
        """Connect and do the work. Whatever goes wrong becomes a `Failure` of one line."""
        try:
            return asyncio.run(self._run(work, timeout))
        except Failure as failure:
            raise Failure(escape(str(failure)), failure.status) from None

    async def _run(self, work: Callable[["Session"], Awaitable[R]], timeout: float | None) -> R:
        for name in filter(None, (self.namespace, self.operator_namespace)):
            if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
                raise Failure(f"{name!r} is no namespace name: use a-z, 0-9 and '-'", status=2)
        try:
            context = kubeconfig.choose(self.kubeconfig, self.context)
        except kubeconfig.KubeconfigError as error:
            raise Failure(str(error)) from None
        namespace = context.namespace if context else kubeconfig.default_namespace()
        server = context.server if context else "the API server"
        try:
            async with asyncio.timeout(timeout), AsyncExitStack() as stack:
                try:
                    client = await stack.enter_async_context(connect(context))
                except Exception as error:  # The library passes on whatever its files raise.
                    raise Failure(f"cannot connect to {server}: {describe(error)}") from None
                kinds = Kinds(await discover(client))
                return await work(Session(self, client, kinds, self.namespace or namespace))
        except ApiError as error:
            if error.status == 401:
                raise Failure(f"{server} does not accept your credentials") from None
            raise Failure(describe(error)) from None
        except REQUEST_ERRORS as error:
            raise Failure(f"no answer from {server}: {describe(error)}") from None


class Session:
    """The client, the kinds that the cluster serves, and the lists read so far."""

    def __init__(self, flags: ClusterFlags, client: Client, kinds: Kinds, namespace: str) -> None:
        self.flags = flags
        self.client = client
        self.kinds = kinds
        self.namespace = namespace
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}

    async def cached(self, key: Hashable, ask: Callable[[], Coroutine[Any, Any, R]]) -> R:
        """Call `ask` once for each key. Branches of one explanation often need the same list."""
        if key not in self._answers:
            self._answers[key] = asyncio.create_task(ask())
        answer: R = await self._answers[key]
        return answer

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Item | None:
        body = await self.client.get(resource, name, namespace)
        return Item(resource, body) if body else None

    async def reread(self, item: Item) -> Item | None:
        """The whole object as it is now, or None if this very one is gone."""
        body = await self.client.reread(item.resource, item.body)
        return Item(item.resource, body) if body else None

    async def owner(self, item: Item, reference: Body) -> Item | None:
        """The object that one of the item's ownerReferences names, or None if it has gone."""
        group = reference["apiVersion"].rpartition("/")[0]
        resource = self.kinds.named(f"{reference['kind']}.{group}".rstrip("."))
        found = await self.get(resource, reference["name"], item.namespace) if resource else None
        return found if found and found.uid == reference["uid"] else None

    async def items(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> list[Item]:
        async def ask() -> list[Item]:
            bodies = self.client.list(
                resource, namespace, labels=labels, fields=fields, metadata_only=metadata_only
            )
            return [Item(resource, body) async for body in bodies]

        return await self.cached((resource, namespace, labels, fields, metadata_only), ask)

    async def is_terminating(self, namespace: str) -> bool:
        """Such a namespace refuses every create. One that has gone can be created again."""
        with suppress(*REQUEST_ERRORS):
            found = await self.namespace_named(namespace) if namespace else None
            return bool(found and found.due)
        return False

    async def namespace_named(self, name: str) -> Item | None:
        return await self.cached(("namespace", name), lambda: self.get(NAMESPACES, name))

    async def find(self, target: Sequence[str]) -> Item:
        """The object that the user named."""
        kind, name = split_target(target)
        resource = self.kinds.resolve(kind)
        if item := await self.get(resource, name, self.namespace):
            return item
        place = f" in the namespace {self.namespace}" if resource.namespaced else ""
        raise Failure(f"there is no {resource.kind} {name!r}{place}")

    def command(self, start: str, *words: str | Item) -> str:
        """A command to print, safe to paste, and aimed at the cluster that we are looking at."""
        line = start.split()
        for word in words:
            if isinstance(word, Item):
                line.append(f"{self.kinds.spell(word.resource)}/{word.name}")
                line += ["-n", word.namespace] if word.namespace else []
            else:
                line.append(word)
        repeated = {"--kubeconfig": self.flags.kubeconfig, "--context": self.flags.context}
        if start.startswith(("finalizers why", "finalizers release", "finalizers leftovers")):
            repeated["--operator-namespace"] = self.flags.operator_namespace
        for flag, value in repeated.items():
            line += [flag, value] if value else []
        return shlex.join(line)
