"""An index in the zone itself, from each address to the name that was published with it.

It outlives the Leases, which are lost with etcd or with the operator's namespace, and it can be
listed without a zone transfer. Each entry is a TXT record, spread by a hash of its address over 256
names such as `f.3._addresses.ZONE`, because BIND allows only 100 records of one type at a name.
An entry is a hint: read the name itself before concluding anything.
"""

import hashlib
import re
from ipaddress import ip_address
from typing import NamedTuple, Self

import dns.rdataclass
import dns.rdatatype
from dns.rdtypes.ANY.TXT import TXT

from wormhole_operator.backend.dns_client import DnsClient

_DIGITS = "0123456789abcdef"


class IndexEntry(NamedTuple):
    address: str
    hostname: str

    @classmethod
    def parse(cls, record: TXT) -> Self | None:
        found = re.fullmatch(rb"v=1 ([0-9a-f.:]+) ([-a-z0-9]{1,63})", b"".join(record.strings))
        try:
            return cls(str(ip_address(found[1].decode())), found[2].decode()) if found else None
        except ValueError:
            return None

    @property
    def record(self) -> TXT:
        return text_record(f"v=1 {self.address} {self.hostname}")


def index_name(zone: str, address: str) -> str:
    """The name that holds this address's entries."""
    digest = hashlib.sha256(address.encode()).hexdigest()
    return f"{digest[1]}.{digest[0]}._addresses.{zone}"


async def hostnames_at(client: DnsClient, address: str) -> list[str]:
    entries = await _read(client, index_name(client.zone, address))
    return [each.hostname for each in entries if each.address == address]


async def read_index(client: DnsClient) -> set[IndexEntry]:
    """Every entry. It takes one query if there are none, and at most 273."""
    entries, top = set(), f"_addresses.{client.zone}"
    if await client.exists(top):
        for branch in (f"{digit}.{top}" for digit in _DIGITS):
            if await client.exists(branch):
                for digit in _DIGITS:
                    entries.update(await _read(client, f"{digit}.{branch}"))
    return entries


def text_record(text: str) -> TXT:
    """A TXT record is a list of strings of at most 255 bytes."""
    raw = text.encode()
    strings = [raw[start : start + 255] for start in range(0, len(raw), 255)]
    return TXT(dns.rdataclass.IN, dns.rdatatype.TXT, strings)


async def _read(client: DnsClient, name: str) -> list[IndexEntry]:
    records = await client.query(name, "TXT") or ()
    return [entry for record in records if (entry := IndexEntry.parse(record))]
