"""Finding out whether a name's whole life will work in a zone, by adding and removing a record."""

import secrets
from contextlib import suppress

import dns.rdata

from finalizers import Blocked
from wormhole_operator.backend.dns_client import DnsClient, absolute, once_served
from wormhole_operator.backend.dns_index import index_name, text_record

_ADDRESSES = {"A": "192.0.2.0", "AAAA": "2001:db8::"}


class Probe:
    """Its one record is at a name that only its own pool uses, and that no hostname can be."""

    def __init__(self, client: DnsClient, pool_uid: str) -> None:
        self._client = client
        self._parent = f"_probe.{client.zone}"
        self._name = f"{pool_uid}.{self._parent}"

    async def clear(self) -> None:
        """Remove what a probe has left. If there is nothing, this sends an empty update."""
        if not await self._is_absent():
            update = self._client.new_update()
            update.delete(absolute(self._name), "TXT")
            await self._client.send(update)

    async def run(self) -> None:
        await self._try_rights()
        try:
            await self._try_a_record()
        except Blocked:
            with suppress(Blocked):  # The next check tries again.
                await self.clear()
            raise
        await self.clear()
        if not await self._is_absent():
            raise self._lacks("accepts a deletion and keeps the record")

    async def _try_rights(self) -> None:
        """Delete records that do not exist. A server checks the key's rights all the same."""
        name = f"probe-{secrets.token_hex(8)}.{self._client.zone}"
        update = self._client.new_update()
        for kind, address in _ADDRESSES.items():
            update.delete(absolute(name), dns.rdata.from_text("IN", kind, address))
        for where in (f"_owner.{name}", index_name(self._client.zone, name), self._name):
            update.delete(absolute(where), text_record(name))
        await self._client.send(update)

    async def _try_a_record(self) -> None:
        client, record = self._client, text_record("probe")
        update = client.new_update()
        update.add(absolute(self._name), 1, record)
        await client.send(update)

        async def see_it() -> None:
            if record not in (await client.query(self._name, "TXT") or ()):
                raise client.ignored(self._name)

        await once_served(see_it)
        if not await client.exists(self._parent):
            raise self._lacks("denies a name that has records only below it, as the index has")
        if (
            await self._is_absent()
            or await self._holds("another")
            or not await self._holds("probe")
        ):
            raise self._lacks(
                "misjudges prerequisites, so it cannot keep two owners of a name apart"
            )

    async def _is_absent(self) -> bool:
        update = self._client.new_update()
        update.absent(absolute(self._name))
        return await self._client.send(update)

    async def _holds(self, text: str) -> bool:
        update = self._client.new_update()
        update.present(absolute(self._name), text_record(text))
        return await self._client.send(update)

    def _lacks(self, what: str) -> Blocked:
        advice = "use a server that follows RFC 2136 and RFC 8020, such as BIND, Knot or PowerDNS"
        return Blocked("NotSupported", f"{self._client.server} {what}", advice)
