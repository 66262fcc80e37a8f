"""Addresses. A Lease is named after its address, so creating it is the allocation.

The name says nothing of the pool or of the API group. Overlapping pools, and a copy of this
operator in the same namespace, therefore cannot lease one address twice.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address, ip_network
from itertools import chain
from typing import Literal, Self

from pydantic import ValidationError

from finalizers import ApiError, Blocked, Body, Client, Hold, Model, Owner, Resource
from wormhole_operator.api import GROUP
from wormhole_operator.marks import Index, hold_of, mark_of, marked

LEASES = Resource("coordination.k8s.io/v1", "Lease")
TERMS = f"{GROUP}/terms"


class Terms(Model):
    """What a Lease says besides its mark: enough to clean up with no object."""

    version: Literal[1] = 1
    address: str
    pool: str
    hostname: str
    ttl: int
    """The longest TTL with which the address was ever published."""
    inherited_from: tuple[str, ...] = ()
    """The uids of the objects that it was adopted from."""
    withdrawn_at: datetime | None = None
    """When the DNS record was first known to be gone."""


@dataclass(frozen=True)
class Lease:
    body: Body
    mark: Owner
    terms: Terms

    @classmethod
    def parse(cls, body: Body) -> Self | None:
        mark = mark_of(body)
        try:
            terms = Terms.model_validate_json(
                body["metadata"].get("annotations", {}).get(TERMS, "")
            )
        except ValidationError:
            return None
        return cls(body, mark, terms) if mark else None

    @property
    def hold(self) -> Hold:
        return hold_of("AddressLease", LEASES, self.body)

    async def amend(self, client: Client, owner: Owner, **changes: object) -> Self:
        """Store new terms or a new holder. Writes nothing if neither differs."""
        terms = self.terms.model_copy(update=changes)
        if (owner, terms) == (self.mark, self.terms):
            return self
        body = await client.replace(LEASES, _manifest(self.body["metadata"], owner, terms))
        return type(self)(body, owner, terms)


class Ledger:
    """The address Leases of one namespace."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._namespace = namespace
        self._index = Index(client, LEASES, namespace)
        self._taken: set[str] = set()
        self._free: dict[tuple[str, ...], Iterator[str]] = {}

    async def find(self, owner: Owner) -> list[Lease]:
        """The leases of `owner`, and those of earlier objects with its namespace and name."""
        await self.relist(older_than=60)
        return [_readable(body) for body in await self._index.find(owner)]

    async def relist(self, older_than: float = 0) -> list[Body]:
        bodies = await self._index.relist(older_than)
        if bodies is not None:
            self._taken = {body["metadata"]["name"] for body in bodies}
            self._free.clear()
        return bodies or []

    async def take(self, owner: Owner, terms: Terms, ranges: Sequence[str]) -> Lease | None:
        """Lease `terms.address` if it can be had, or else any address. None if none is free."""
        if _within(terms.address, ranges) and (lease := await self._try(owner, terms)):
            return lease
        for look_again in (False, True):
            if look_again:
                await self.relist(older_than=2)  # Some may have been freed.
            while address := self._next_free(ranges):
                if lease := await self._try(owner, terms.model_copy(update={"address": address})):
                    return lease
        return None

    def _next_free(self, ranges: Sequence[str]) -> str | None:
        # One lazy walk for everybody: concurrent passes get different addresses, a /64 is never
        # spelled out, and a full pool is not walked again until the next listing.
        key = tuple(ranges)
        if key not in self._free:
            hosts = map(str, chain.from_iterable(ip_network(each).hosts() for each in ranges))
            self._free[key] = (host for host in hosts if lease_name(host) not in self._taken)
        return next(self._free[key], None)

    async def _try(self, owner: Owner, terms: Terms) -> Lease | None:
        name = lease_name(terms.address)
        self._taken.add(name)
        manifest = _manifest({"namespace": self._namespace, "name": name}, owner, terms)
        try:
            return Lease(await self._index.create(manifest), owner, terms)
        except ApiError as error:
            if error.status == 403:
                advice = f"raise the quota for Leases in {self._namespace}, or mend the RBAC"
                raise Blocked(
                    "LeaseRefused", "the API server forbids a new Lease", advice
                ) from None
            if error.status != 409:
                raise
        return None


@functools.lru_cache(maxsize=4)
def ledger(client: Client, namespace: str) -> Ledger:
    """One for all pools, because they may overlap."""
    return Ledger(client, namespace)


def lease_name(address: str) -> str:
    """Colons are not allowed in a name, nor a hyphen at its end, so IPv6 is written in full."""
    return f"address-{ip_address(address).exploded.replace(':', '-')}"


def _within(address: str, ranges: Sequence[str]) -> bool:
    return bool(address) and any(ip_address(address) in ip_network(each) for each in ranges)


def _manifest(meta: Body, owner: Owner, terms: Terms) -> Body:
    meta = marked(meta, owner)
    meta["annotations"][TERMS] = terms.model_dump_json(by_alias=True, exclude_none=True)
    return {"metadata": meta, "spec": {"holderIdentity": f"{owner.namespace}/{owner.name}"}}


def _readable(body: Body) -> Lease:
    if lease := Lease.parse(body):
        return lease
    message = f"this release cannot read {TERMS} on the Lease {body['metadata']['name']}"
    raise Blocked("LeaseUnreadable", message, "run the release that wrote it, or delete the Lease")
