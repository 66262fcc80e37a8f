"""Names in a zone, changed by updates (RFC 2136) that do no harm if they arrive late.

Each update carries, as its prerequisite, the mark that was read before it. The server checks that
and makes the change in one step, so a name that changed hands meanwhile is never touched.

A free name has no mark to require. So publishing takes two updates: the first claims the name with
the mark alone, and the second, which requires that mark, adds the address.
"""

import json
import secrets
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network
from typing import Literal

import dns.rdata
from dns.name import Name
from dns.rdtypes.ANY.TXT import TXT
from dns.update import UpdateMessage
from pydantic import ValidationError

from finalizers import Blocked, Hold, Model, Owner
from wormhole_operator.api import Address, WormholePool, canonical
from wormhole_operator.backend.dns_client import (
    USE_THE_PRIMARY,
    DnsClient,
    NotServed,
    absolute,
    once_served,
)
from wormhole_operator.backend.dns_index import IndexEntry, hostnames_at, index_name, text_record
from wormhole_operator.backend.dns_probe import Probe


class Claim(Model):
    """What a name's mark says besides its owner. A mark of version 1 has no claim."""

    version: Literal[2] = 2
    pool: str
    address: Address
    nonce: str
    """Differs in each claim, so that a late claim cannot meet another update's prerequisite."""


@dataclass(frozen=True)
class Entry:
    """A name that is in use. Its addresses are read only if it has a mark, or for an import.

    With a mark, they are those of the type that we write there. An AAAA record beside our A
    record is someone else's.
    """

    mark: Owner | None = None
    claim: Claim | None = None
    addresses: tuple[str, ...] = ()
    ttl: int = 0
    texts: tuple[TXT, ...] = ()
    """All the TXT records at the mark's name: a prerequisite compares the whole set."""

    @property
    def indexed_addresses(self) -> tuple[str, ...]:
        """The addresses under which the name belongs in the index."""
        return (self.claim.address,) if self.claim else self.addresses


class Zone:
    """The client for one pool. Names are fully qualified, in lower case, without the last dot."""

    def __init__(self, pool: WormholePool, secret: Mapping[str, str]) -> None:
        self.pool = pool.spec
        self.client = DnsClient(pool.spec, secret)
        self.name = self.client.zone
        self._pool_name = pool.metadata.name
        self._probe = Probe(self.client, pool.metadata.uid)

    async def check(self) -> None:
        if await self.client.query(self.name, "SOA") is None:
            raise self.client.wrong_zone("no SOA record")
        await self._probe.clear()  # This also shows that the server takes updates.

    async def probe(self) -> None:
        await self._probe.run()

    async def close(self) -> None:
        self.client.close()

    def fqdn(self, hostname: str) -> str:
        return f"{canonical(hostname)}.{self.name}"

    def gave(self, address: str, entry: Entry) -> bool:
        """Whether `address` is in the pool's ranges, or was when it was given to `entry`."""
        if entry.claim and (entry.claim.pool, entry.claim.address) == (self._pool_name, address):
            return True
        return any(ip_address(address) in ip_network(each) for each in self.pool.ranges)

    async def read(self, name: str) -> Entry | None:
        """What is at `name`, or None if neither it nor its mark's name is in use."""
        return await once_served(lambda: self._read(name))

    async def _read(self, name: str) -> Entry | None:
        texts = tuple(await self.client.query(_mark_name(name), "TXT") or ())
        marks = list(filter(_owner_in, texts))
        if len(marks) > 1:
            message = f"{_mark_name(name)} holds {len(marks)} owner marks"
            raise Blocked("AmbiguousMark", message, "delete the TXT records that are wrong")
        if not marks:
            return await self._read_unmarked(name, texts)
        claim = _claim_in(marks[0])
        # A mark of version 1 does not say which address it is for.
        types = _types_of([claim.address] if claim else self.pool.ranges)
        return Entry(_owner_in(marks[0]), claim, *await self._resolve(name, types), texts)

    async def read_for_import(self, name: str) -> Entry:
        """An unmarked name with its addresses, for `point`. Raises unless it may be imported."""
        if await self.client.send(self._importing(name)):
            addresses, ttl = await self._resolve(name, ["A", "AAAA"])
            if addresses:
                return Entry(addresses=addresses, ttl=ttl)
        raise Blocked(
            "Conflict",
            f"the DNS name {name} cannot be imported, because it has no A or AAAA record of its "
            f"own, is delegated, or has a record at {_mark_name(name)} that may be another's mark",
            "change the zone, or delete this object, which leaves the name untouched",
        )

    async def is_pointed_at(self, address: str, besides: str) -> bool:
        """Whether a published name other than `besides` resolves to `address`."""
        for name in map(self.fqdn, await hostnames_at(self.client, address)):
            if name != besides and address in (await self._resolve(name, _types_of([address])))[0]:
                return True
        return False

    async def claim(self, name: str, address: str, owner: Owner) -> Entry:
        """Mark a free name as `owner`'s, and index it. It does not resolve yet."""
        update = self._update(name, None)
        claimed = self._add_mark(update, name, Entry(), address, owner)
        await self._apply(name, update)
        return claimed

    async def point(self, name: str, seen: Entry, address: str, owner: Owner) -> Entry:
        """Put `address` in place of a name's addresses, as `owner`'s, if it is as `seen`."""
        is_marked = owner.owns(seen.mark) and seen.indexed_addresses == (address,)
        wanted = replace(seen, addresses=(address,), ttl=self.pool.ttl)
        if is_marked and seen == wanted:
            return seen
        update = self._update(name, seen)
        if not is_marked:
            self._delete_mark(update, name, seen)
            wanted = self._add_mark(update, name, wanted, address, owner)
        _delete_addresses(update, name, [*seen.indexed_addresses, address])
        update.add(absolute(name), self.pool.ttl, _address_record(address))
        await self._apply(name, update)

        async def see_it() -> Entry:
            after = await self._read(name)
            if not after or replace(after, texts=()) != replace(wanted, texts=()):
                raise self.client.ignored(name)
            return after

        return await once_served(see_it)

    async def unpoint(self, name: str, seen: Entry) -> None:
        """Make a name stop resolving, if its mark is still as `seen`. The mark keeps it taken."""
        update = self._update(name, seen)
        _delete_addresses(update, name, seen.indexed_addresses)
        if not seen.claim:  # With a mark of version 1, only the addresses lead to these.
            for address in seen.addresses:
                update.delete(*self._index_record(name, address))
        await self._apply(name, update)

    async def withdraw(self, name: str, seen: Entry) -> Entry | None:
        """Remove the addresses and the mark, if the mark is still as `seen`. Returns what stays."""
        update = self._update(name, seen)
        _delete_addresses(update, name, seen.indexed_addresses)
        self._delete_mark(update, name, seen)
        await self._apply(name, update)

        async def see_it_gone() -> Entry | None:
            after = await self._read(name)
            if after and after.mark == seen.mark:
                raise self.client.ignored(name)
            return after

        return await once_served(see_it_gone)

    async def reindex(self, name: str, seen: Entry | None, indexed: set[str]) -> None:
        """Make the index list `name` as it was `seen`, in place of under the `indexed` addresses.

        A name with a mark of version 1 is not in the index at first, and one that was removed by
        hand may still be. If the name has changed since it was seen, this does nothing.
        """
        wanted = set(seen.indexed_addresses if seen else ())
        if wanted == indexed:
            return
        update = self.client.new_update()
        if seen and seen.texts:
            update.present(absolute(_mark_name(name)), *seen.texts)
        else:
            update.absent(absolute(_mark_name(name)), "TXT")
        for address in indexed - wanted:
            update.delete(*self._index_record(name, address))
        for address in wanted - indexed:
            where, record = self._index_record(name, address)
            update.add(where, self.pool.ttl, record)
        await self.client.send(update)

    def hold(self, name: str, seen: Entry) -> Hold:
        """With a command that does what `withdraw` does."""
        marks = [f"{_mark_name(name)} TXT {text}" for text in filter(_owner_in, seen.texts)]
        index = [self._index_record(name, address) for address in seen.indexed_addresses]
        script = [
            f"server {self.pool.server} {self.pool.port}",
            f"zone {self.name}",
            *(f"prereq yxrrset {mark}" for mark in marks),
            *(f"update delete {name} {kind}" for kind in _types_of(seen.indexed_addresses)),
            f"update delete {_mark_name(name)} TXT",
            *(f"update delete {where} TXT {record}" for where, record in index),
            "send",
        ]
        command = f"printf '%s\\n' {shlex.join(script)} | nsupdate -v -y \"$DNS_TSIG\""
        return Hold(kind="DNSRecord", name=name, command=command)

    async def _resolve(self, name: str, types: list[str]) -> tuple[tuple[str, ...], int]:
        """The name's addresses, and their TTL."""
        found = [rrset for kind in types if (rrset := await self.client.query(name, kind))]
        addresses = tuple(str(ip_address(each.address)) for rrset in found for each in rrset)
        return addresses, max((rrset.ttl for rrset in found), default=0)

    async def _read_unmarked(self, name: str, texts: tuple[TXT, ...]) -> Entry | None:
        # A wildcard makes a query see records that do not exist, and a delegation or a lagging
        # secondary hides ones that do. A prerequisite is judged on the primary's own data.
        if await self.client.send(self._update(name, None)):
            return None
        probe = self.client.new_update()
        probe.present(absolute(_mark_name(name)), "TXT")
        has_text = await self.client.send(probe)
        if has_text and not texts:
            message = f"{self.client.server} has a TXT record at {_mark_name(name)} but hides it"
            advice = f"remove any NS or DNAME record at {name}; {USE_THE_PRIMARY}"
            raise NotServed("MarkHidden", message, advice)
        return Entry(texts=texts if has_text else ())

    def _update(self, name: str, seen: Entry | None) -> UpdateMessage:
        """An empty update that the server accepts only while `name` is as `seen`."""
        update = self.client.new_update()
        if seen is None:
            update.absent(absolute(name))
            update.absent(absolute(_mark_name(name)))
        elif seen.mark:
            update.present(absolute(_mark_name(name)), *seen.texts)
        elif seen.addresses:  # An import has no mark to require, so it requires the addresses.
            update = self._importing(name)
            update.present(absolute(name), *map(_address_record, seen.addresses))
        else:
            raise ValueError(f"{name} has no mark, so it is not ours to change")
        return update

    def _importing(self, name: str) -> UpdateMessage:
        """An empty update that the server refuses if `name` is delegated, or may have a mark."""
        update = self.client.new_update()
        update.absent(absolute(name), "NS")
        update.absent(absolute(_mark_name(name)))
        return update

    def _add_mark(
        self, update: UpdateMessage, name: str, entry: Entry, address: str, owner: Owner
    ) -> Entry:
        """Returns `entry` as it will be with the new mark."""
        claim = Claim(pool=self._pool_name, address=address, nonce=secrets.token_hex(8))
        text = json.dumps(owner.to_body() | {"claim": claim.to_body()}, separators=(",", ":"))
        update.add(absolute(_mark_name(name)), self.pool.ttl, text_record(text))
        where, record = self._index_record(name, address)
        update.add(where, self.pool.ttl, record)
        return replace(entry, mark=owner, claim=claim, texts=(text_record(text),))

    def _delete_mark(self, update: UpdateMessage, name: str, seen: Entry) -> None:
        update.delete(absolute(_mark_name(name)), *filter(_owner_in, seen.texts))
        for address in seen.indexed_addresses:
            update.delete(*self._index_record(name, address))

    def _index_record(self, name: str, address: str) -> tuple[Name, TXT]:
        entry = IndexEntry(address, hostname=name.partition(".")[0])
        return absolute(index_name(self.name, address)), entry.record

    async def _apply(self, name: str, update: UpdateMessage) -> None:
        # NXRRSET means "gone" as well as "changed". Only the next pass's read can tell which.
        if not await self.client.send(update):
            message = f"{name} changed between reading it and updating it"
            raise Blocked("RecordChanged", message, "if this lasts, stop whatever else edits it")


def _mark_name(name: str) -> str:
    return f"_owner.{name}"


def _address_record(address: str) -> dns.rdata.Rdata:
    return dns.rdata.from_text("IN", "AAAA" if ":" in address else "A", address)


def _types_of(addresses: Iterable[str]) -> list[str]:
    return sorted({"AAAA" if ":" in each else "A" for each in addresses})


def _delete_addresses(update: UpdateMessage, name: str, like: Iterable[str]) -> None:
    """Delete every record that is of the same type as one of the addresses `like`."""
    for kind in _types_of(like):
        update.delete(absolute(name), kind)


def _owner_in(text: TXT) -> Owner | None:
    return Owner.parse(b"".join(text.strings))


def _claim_in(mark: TXT) -> Claim | None:
    try:
        return Claim.model_validate(json.loads(b"".join(mark.strings)).get("claim"))
    except ValidationError:
        return None
