"""Keeps the metadata of every object up to date, with a list and then a watch of each kind."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.scan import AT_ONCE, Gaps, gap_reason, in_scope, is_gone, trimmed
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizers.kube.client import METADATA_LIST, ApiError, Client, Resource, metadata_events

SERVER = "the API server"
"""The name of the gap while no request gets an answer."""
_MOST_WATCHES = 180
"""Each needs a connection, and macOS lets a process have 256 open files."""
_PAUSE = 2
"""Seconds until a kind is listed again, when its watch has ended or could not be had."""


class Mirror:
    """The objects of one namespace, or of the cluster if that is empty."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.changed = asyncio.Event()
        """Set whenever a terminating object changes or goes."""
        self._client, self._namespace = client, namespace
        self._history: list[Item] = []
        self._items: dict[str, dict[str, Item]] = {}
        """By kind, then by uid."""
        self._errors: dict[str, Exception] = {}
        self._followers: dict[str, asyncio.Task[None]] = {}
        self._lists, self._watches = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(_MOST_WATCHES)

    async def scan(self, session: Session, namespace: str, visit: Callable[[Item], None]) -> Gaps:
        """Does what `scan.scan` does, but asks the server only about kinds that are new."""
        for name in [name for name, task in self._followers.items() if task.done()]:
            self._followers.pop(name).result()
        new = [each for each in in_scope(session, namespace) if each.name not in self._followers]
        for resource, version in zip(new, await asyncio.gather(*map(self._list, new)), strict=True):
            self._followers[resource.name] = asyncio.create_task(self._follow(resource, version))
        for items in self._items.values():
            for item in items.values():
                visit(item)
        gaps = dict.fromkeys(session.kinds.unavailable, "its APIService does not answer")
        for name, error in self._errors.items():
            gaps[name if isinstance(error, ApiError) else SERVER] = gap_reason(error)
        return dict(sorted(gaps.items()))

    def take_history(self) -> list[Item]:
        """Each state that a terminating object has been in since the last call, in order."""
        history, self._history = self._history, []
        self.changed.clear()
        return history

    def close(self) -> None:
        for task in self._followers.values():
            task.cancel()

    async def _follow(self, resource: Resource, version: str) -> None:
        """Until the kind has gone."""
        while resource.name in self._items:
            if version and not self._watches.locked():
                async with self._watches:
                    with suppress(ValueError, *REQUEST_ERRORS):  # The next list reports it.
                        await self._watch(resource, version)
            await asyncio.sleep(_PAUSE)
            version = await self._list(resource)

    async def _list(self, resource: Resource) -> str:
        """The resourceVersion to watch from. A failure returns none, and keeps what was known."""
        name, path = resource.name, resource.path(namespace=self._namespace)
        self._items.setdefault(name, {})
        try:
            async with self._lists:
                accept = f"{METADATA_LIST},application/json"
                listing = await self._client.request("GET", path, accept=accept)
        except REQUEST_ERRORS as error:
            self._errors[name] = error
            if is_gone(error):
                del self._items[name], self._errors[name]
            return ""
        self._errors.pop(name, None)
        items = (trimmed(resource, body) for body in listing.get("items") or ())
        self._items[name] = {each.uid: each for each in items}
        return str(listing["metadata"].get("resourceVersion", ""))

    async def _watch(self, resource: Resource, version: str) -> None:
        items = self._items[resource.name]
        async for change, body in metadata_events(self._client, resource, self._namespace, version):
            item = trimmed(resource, body)
            items[item.uid] = item
            if change == "DELETED":
                del items[item.uid]
            if item.due:
                self._history.append(item)
                self.changed.set()
