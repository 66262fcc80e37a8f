"""Address Leases. A Lease is named after its address, so creating it is the allocation.

The name says nothing of the pool or of the API group. Overlapping pools, and a copy of this
operator in the same namespace, therefore cannot lease one address twice.
"""

import asyncio
import functools
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from itertools import chain
from typing import Literal, Self, cast

from pydantic import AwareDatetime, Field, ValidationError

from finalizers import ApiError, Blocked, Body, Client, Context, Hold, Model, Owner, Resource
from wormhole_operator.api import GROUP, Address, Label, Wormhole, WormholeSettings, canonical
from wormhole_operator.backend.dns import Zone

LEASES = Resource("coordination.k8s.io/v1", "Lease")
MARK = f"{GROUP}/owner"
TERMS = f"{GROUP}/terms"

Ctx = Context[Wormhole, Zone, WormholeSettings]


class Terms(Model):
    """What a Lease says besides its mark: enough to clean up with no object."""

    version: Literal[1, 2] = 1
    address: Address
    pool: str
    hostname: Label
    ttl: int = Field(ge=0, lt=2**31)
    """The longest TTL with which the address was ever published."""
    exits: list[Label] = Field(default=[])
    """The namespaces in which an exit may exist. Version 1 does not say."""
    withdrawn_at: AwareDatetime | None = None
    """When the DNS record was first known to be gone."""


@dataclass
class Lease:
    body: Body
    mark: Owner
    terms: Terms

    @classmethod
    def parse(cls, body: Body) -> Self:
        """Raises `Blocked` if its mark or its terms cannot be read."""
        meta = body["metadata"]
        try:
            mark = Owner.model_validate_json(meta["annotations"].get(MARK, ""))
            return cls(body, mark, Terms.model_validate_json(meta["annotations"].get(TERMS, "")))
        except ValidationError:
            message = f"this release cannot read the annotations of the Lease {meta['name']}"
            advice = f"run the release that wrote them, or: {_delete_command(meta)}"
            raise Blocked("LeaseUnreadable", message, advice) from None

    @property
    def hold(self) -> Hold:
        meta = self.body["metadata"]
        name = f"{meta['namespace']}/{meta['name']}"
        return Hold(kind="AddressLease", name=name, command=_delete_command(meta))

    async def amend(self, client: Client, mark: Owner | None = None, **changes: object) -> None:
        """Store new terms or a new mark. Writes nothing if neither differs."""
        mark, terms = mark or self.mark, self.terms.model_copy(update=changes)
        if (mark, terms) != (self.mark, self.terms):
            self.body = await client.replace(LEASES, _manifest(self.body["metadata"], mark, terms))
            self.mark, self.terms = mark, terms


class Ledger:
    """Which addresses are leased, and to whom, from one listing and the creations since.

    The API server answers a label selector by scanning, so a listing on each pass would make every
    object slower as their number grows. Only the leader creates Leases, and each new leader has a
    new ledger. So it misses only what a restore or a late creation has added since the listing.
    """

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._by_owner: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._taken: set[str] = set()
        self._created_while_listing: list[Body] = []
        self._free: dict[tuple[str, ...], Iterator[str]] = {}
        self._listed_at = -math.inf
        self._listing = asyncio.Lock()

    async def relist(self, older_than: float = 0) -> list[Body]:
        """List again and return the Leases with terms, unless the last listing is recent enough."""
        if time.monotonic() - self._listed_at < older_than:
            return []
        async with self._listing:
            if time.monotonic() - self._listed_at < older_than:
                return []
            self._created_while_listing = []
            listing = self._client.list(LEASES, self._namespace, metadata_only=True)
            bodies = [{"metadata": _slim(body["metadata"])} async for body in listing]
            self._by_owner, self._taken, self._free = defaultdict(set), set(), {}
            for body in bodies + self._created_while_listing:
                self._note(body)
            self._listed_at = time.monotonic()
        return [body for body in bodies if {MARK, TERMS} & body["metadata"]["annotations"].keys()]

    async def find(self, owner: Owner, relist_after: float) -> list[Body]:
        """The Leases marked with `owner`'s namespace and name, whatever the uid, read live."""
        await self.relist(older_than=relist_after)
        key, found = (owner.namespace, owner.name), []
        for name in sorted(self._by_owner.get(key, ())):
            body = await self._client.get(LEASES, name, self._namespace)
            if body and _owner_key(body) == key:
                found.append(body)
        return found

    async def free_addresses(self, ranges: Sequence[str]) -> AsyncIterator[str]:
        """One lazy walk serves all callers, so concurrent passes try different addresses.

        A /64 is never spelled out, and a full pool is not walked again until the next listing.
        """
        for look_again in (False, True):
            if look_again:
                await self.relist(older_than=2)  # Some may have been freed.
            while address := next(self._walk(tuple(ranges)), None):
                yield address

    async def take(self, owner: Owner, terms: Terms) -> Lease | None:
        """Lease `terms.address`. None if it is leased already."""
        meta = {"namespace": self._namespace, "name": lease_name(terms.address)}
        manifest = _manifest(meta, owner, terms)
        self._taken.add(meta["name"])
        try:
            return Lease(await self._client.create(LEASES, manifest), owner, terms)
        except ApiError as error:
            if error.status == 403:
                message = "the API server forbids a new Lease"
                advice = f"raise the quota for Leases in {self._namespace}, or mend the RBAC"
                raise Blocked("LeaseRefused", message, advice) from None
            if error.status != 409:
                raise
            return None
        finally:  # Even after an error: the answer may be all that was lost.
            self._note(manifest)
            if self._listing.locked():
                self._created_while_listing.append(manifest)

    def _walk(self, ranges: tuple[str, ...]) -> Iterator[str]:
        if ranges not in self._free:
            hosts = map(str, chain.from_iterable(ip_network(each).hosts() for each in ranges))
            self._free[ranges] = (host for host in hosts if lease_name(host) not in self._taken)
        return self._free[ranges]

    def _note(self, body: Body) -> None:
        self._taken.add(body["metadata"]["name"])
        if key := _owner_key(body):
            self._by_owner[key].add(body["metadata"]["name"])


@functools.lru_cache(maxsize=4)
def ledger(client: Client, namespace: str) -> Ledger:
    """One for all pools, because they may overlap."""
    return Ledger(client, namespace)


@dataclass
class Namesakes:
    """The Leases of every object that has had this one's namespace and name."""

    leases: list[Lease]
    unreadable: list[tuple[Owner | None, Blocked]]


async def namesakes(ctx: Ctx) -> Namesakes:
    """All the steps of a pass share one read."""
    if Namesakes not in ctx.memo:
        found, status = Namesakes([], []), ctx.object.status
        # A late creation may have landed, of this object's Lease or of one that it will adopt.
        about_to_adopt = ctx.object.spec.adopt and not status.address
        # The condition outlasts `late_calls_pending`, and so covers a record's last cleanup.
        unanswered = any(each.type == "CallUnanswered" for each in status.conditions)
        relist_after = 1 if ctx.late_calls_pending or unanswered or about_to_adopt else 60
        for body in await ledger(ctx.client, ctx.settings.namespace).find(ctx.owner, relist_after):
            try:
                found.leases.append(Lease.parse(body))
            except Blocked as problem:
                found.unreadable.append((_mark_on(body), problem))
        ctx.memo[Namesakes] = found
    return cast(Namesakes, ctx.memo[Namesakes])


async def leases_of(ctx: Ctx) -> list[Lease]:
    """This object's Leases or, if it has none, an earlier object's for the same DNS name."""
    leases, spec = (await namesakes(ctx)).leases, ctx.object.spec
    name = (spec.pool, canonical(spec.hostname))
    ours = [lease for lease in leases if ctx.owner.owns(lease.mark)]
    return ours or [lease for lease in leases if (lease.terms.pool, lease.terms.hostname) == name]


async def has_any_lease(ctx: Ctx) -> bool:
    """Counting one of this object's that cannot be read."""
    unreadable = (await namesakes(ctx)).unreadable
    return bool(await leases_of(ctx)) or any(ctx.owner.owns(mark) for mark, _ in unreadable)


def fqdn(ctx: Ctx) -> str:
    return ctx.backend.fqdn(ctx.object.spec.hostname)


def leased_address(ctx: Ctx) -> str:
    """As `reserve-coordinates` set it earlier in this pass."""
    assert ctx.object.status.address
    return ctx.object.status.address


def lease_name(address: str) -> str:
    """Colons are not allowed in a name, nor a hyphen at its end, so IPv6 is written in full."""
    return f"address-{ip_address(address).exploded.replace(':', '-')}"


def _manifest(meta: Body, owner: Owner, terms: Terms) -> Body:
    labels = {f"{GROUP}/namespace": owner.namespace, f"{GROUP}/name": owner.name}
    annotations = {MARK: str(owner), TERMS: terms.model_dump_json(by_alias=True, exclude_none=True)}
    meta = meta | {
        "labels": meta.get("labels", {}) | labels,
        "annotations": meta.get("annotations", {}) | annotations,
    }
    return {"metadata": meta, "spec": {"holderIdentity": f"{owner.namespace}/{owner.name}"}}


def _mark_on(body: Body) -> Owner | None:
    return Owner.parse(body["metadata"].get("annotations", {}).get(MARK))


def _owner_key(body: Body) -> tuple[str, str] | None:
    return (mark.namespace, mark.name) if (mark := _mark_on(body)) else None


def _slim(meta: Body) -> Body:
    return {key: meta.get(key, {}) for key in ("namespace", "name", "annotations")}


def _delete_command(meta: Body) -> str:
    return f"kubectl delete {LEASES.name} {meta['name']} --namespace {meta['namespace']}"
