"""Walks over every object of every kind, a page at a time, reading metadata only."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe, is_forbidden
from finalizers.kube.client import ApiError, Body, Resource

AT_ONCE = 8
_UNUSED_METADATA = ("managedFields", "annotations", "labels")

Gaps = dict[str, str]
"""What could not be looked at, by name, and why not."""
Scan = Callable[[Session, str, Callable[[Item], None]], Awaitable[Gaps]]


async def scan(session: Session, namespace: str, visit: Callable[[Item], None]) -> Gaps:
    """Call `visit` for every object in the namespace, or in the cluster if that is empty."""
    gaps = dict.fromkeys(session.kinds.unavailable, "its APIService does not answer")
    slots = asyncio.Semaphore(AT_ONCE)

    async def walk(resource: Resource) -> None:
        try:
            async with slots:
                async for body in session.client.list(resource, namespace, metadata_only=True):
                    visit(trimmed(resource, body))
        except REQUEST_ERRORS as error:
            if not is_gone(error):
                gaps[resource.name] = gap_reason(error)

    await asyncio.gather(*map(walk, in_scope(session, namespace)))
    return dict(sorted(gaps.items()))


def trimmed(resource: Resource, body: Body) -> Item:
    for key in _UNUSED_METADATA:
        body["metadata"].pop(key, None)
    return Item(resource, body)


def is_gone(error: Exception) -> bool:
    """A 404 for a list means that the CRD has just gone, with all its objects."""
    return isinstance(error, ApiError) and error.status == 404


def gap_reason(error: Exception) -> str:
    return "listing is forbidden" if is_forbidden(error) else describe(error)


def in_scope(session: Session, namespace: str) -> list[Resource]:
    return [each for each in session.kinds.resources if each.namespaced or not namespace]


@dataclass
class Inventory:
    """The metadata of every object that a scan found."""

    items: list[Item] = field(default_factory=list)
    dependents: dict[str, list[Item]] = field(default_factory=lambda: defaultdict(list))
    """By the uid of their owner."""
    kinds: set[tuple[str, str]] = field(default_factory=set)
    """The group and kind of each kind that was listed completely."""
    gaps: Gaps = field(default_factory=dict)


async def inventory(session: Session, namespace: str) -> Inventory:
    async def ask() -> Inventory:
        found = Inventory()
        found.gaps = await scan(session, namespace, found.items.append)
        listed = [each for each in in_scope(session, namespace) if each.name not in found.gaps]
        found.kinds = {(each.group, each.kind) for each in listed}
        found.items.sort(key=Item.order)
        for item in found.items:
            for owner in item.owners:
                found.dependents[owner["uid"]].append(item)
        return found

    return await session.cached(("inventory", namespace), ask)


def gap_lines(gaps: Gaps) -> list[str]:
    """Every name, on one line for each reason."""
    names = defaultdict(list)
    for name, reason in gaps.items():
        names[reason].append(name)
    return [f"{', '.join(each)}: {reason}" for reason, each in names.items()]


def gap_data(gaps: Gaps) -> list[Body]:
    return [{"name": name, "reason": reason} for name, reason in gaps.items()]
