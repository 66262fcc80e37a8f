"""A zone, changed by signed updates (RFC 2136 and RFC 8945) over TCP.

Each update carries, as its prerequisite, the mark that was read before it. The server checks that
and makes the change in one step, so a name that changed hands meanwhile is never touched.
"""

import asyncio
import base64
import contextlib
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rdata
import dns.rdataclass
import dns.rdatatype
import dns.rrset
import dns.tsig
import dns.update
from dns.rdtypes.ANY.TXT import TXT

from finalizers import Blocked, Hold, Owner, Unreachable, ensure_leading
from wormhole_operator.api import WormholePool, canonical

TIMEOUT = 10

_ADDRESS_TYPES = ("A", "AAAA")
_ANSWERS = ("NOERROR", "NXDOMAIN", "YXDOMAIN", "YXRRSET", "NXRRSET")
_ALGORITHMS = {
    "hmac-md5": dns.tsig.HMAC_MD5,
    "hmac-sha1": dns.tsig.HMAC_SHA1,
    "hmac-sha224": dns.tsig.HMAC_SHA224,
    "hmac-sha256": dns.tsig.HMAC_SHA256,
    "hmac-sha384": dns.tsig.HMAC_SHA384,
    "hmac-sha512": dns.tsig.HMAC_SHA512,
}

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Entry:
    """A name that is in use. Its addresses are read only if it has a mark."""

    mark: Owner | None = None
    addresses: tuple[str, ...] = ()
    ttl: int = 0
    texts: tuple[TXT, ...] = ()
    """All the TXT records at the mark's name: a prerequisite compares the whole set."""


class Zone:
    """The client for one pool. Names are fully qualified, in lower case, without the last dot."""

    def __init__(self, pool: WormholePool, secret: Mapping[str, str]) -> None:
        self.pool = pool.spec
        self.name = canonical(pool.spec.zone)
        self._key = _key(secret)
        self._server = f"the DNS server {pool.spec.server} port {pool.spec.port}"
        self._idle: list[Stream] = []

    async def check(self) -> None:
        if await self._query(self.name, "SOA") is None:
            raise self._wrong_zone("no SOA record")

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def fqdn(self, hostname: str) -> str:
        return f"{canonical(hostname)}.{self.name}"

    async def read(self, name: str) -> Entry | None:
        """What is at `name`, or None if neither it nor its mark's name is in use."""
        texts = tuple(await self._query(_mark_name(name), "TXT") or ())
        marks = [mark for text in texts if (mark := _parse(text))]
        if len(marks) > 1:
            message = f"{_mark_name(name)} holds {len(marks)} owner marks"
            raise Blocked("AmbiguousMark", message, "delete the TXT records that are wrong")
        if not marks:
            return await self._read_unmarked(name, bool(texts))
        found = [rrset for kind in _ADDRESS_TYPES if (rrset := await self._query(name, kind))]
        addresses = tuple(record.address for rrset in found for record in rrset)
        return Entry(marks[0], addresses, max((rrset.ttl for rrset in found), default=0), texts)

    async def _read_unmarked(self, name: str, saw_text: bool) -> Entry | None:
        # A wildcard makes a query see records that do not exist, and a delegation or a lagging
        # secondary hides ones that do. A prerequisite is judged on the primary's own data.
        if await self._send(self._update(name, None)):
            return None
        probe = dns.update.UpdateMessage(self.name)
        probe.present(_absolute(_mark_name(name)), "TXT")
        if not saw_text and await self._send(probe):
            raise Blocked(
                "MarkHidden",
                f"{self._server} has a TXT record at {_mark_name(name)} but does not serve it",
                f"remove any NS or DNAME record at {name}; spec.server must be the zone's primary",
            )
        return Entry()

    async def publish(self, name: str, seen: Entry | None, address: str, owner: Owner) -> None:
        """Make `name` resolve to `address` alone, marked as `owner`'s, if it is still as `seen`."""

        def is_right(entry: Entry | None) -> bool:
            wanted = ((_address(address).to_text(),), self.pool.ttl)
            return bool(entry and owner.owns(entry.mark) and (entry.addresses, entry.ttl) == wanted)

        if is_right(seen):
            return
        update = self._removal(name, seen) if seen else self._update(name, None)
        update.add(_absolute(name), self.pool.ttl, _address(address))
        update.add(_absolute(_mark_name(name)), self.pool.ttl, _text(owner))
        await self._apply(name, update)
        if not is_right(await self.read(name)):
            raise self._ignored(name)

    async def withdraw(self, name: str, seen: Entry) -> None:
        """Remove the addresses and the mark, if the mark is still as `seen`. Other types stay."""
        await self._apply(name, self._removal(name, seen))
        after = await self.read(name)
        if after and after.mark == seen.mark:
            raise self._ignored(name)

    def hold(self, name: str, owner: Owner) -> Hold:
        script = [
            f"server {self.pool.server} {self.pool.port}",
            f"zone {self.name}",
            f"prereq yxrrset {_mark_name(name)} TXT {_text(owner)}",
            *(f"update delete {name} {kind}" for kind in _ADDRESS_TYPES),
            f"update delete {_mark_name(name)} TXT",
            "send",
        ]
        command = f"printf '%s\\n' {shlex.join(script)} | nsupdate -v -y \"$DNS_TSIG\""
        return Hold(kind="DNSRecord", name=name, command=command)

    def _update(self, name: str, seen: Entry | None) -> dns.update.UpdateMessage:
        """An empty update that the server accepts only while `name` is as `seen`."""
        update = dns.update.UpdateMessage(self.name)
        if seen is None:
            update.absent(_absolute(name))
            update.absent(_absolute(_mark_name(name)))
        elif seen.mark is None:
            raise ValueError(f"{name} has no mark, so it is not ours to change")
        else:
            update.present(_absolute(_mark_name(name)), *seen.texts)
        return update

    def _removal(self, name: str, seen: Entry) -> dns.update.UpdateMessage:
        update = self._update(name, seen)
        for kind in _ADDRESS_TYPES:
            update.delete(_absolute(name), kind)
        update.delete(_absolute(_mark_name(name)), *filter(_parse, seen.texts))
        return update

    async def _apply(self, name: str, update: dns.update.UpdateMessage) -> None:
        # NXRRSET means "gone" as well as "changed". Only the next pass's read can tell which.
        if not await self._send(update):
            message = f"{name} changed between reading it and updating it"
            raise Blocked("RecordChanged", message, "if this lasts, stop whatever else edits it")

    async def _send(self, update: dns.update.UpdateMessage) -> bool:
        """Whether the prerequisites held."""
        return (await self._ask(update, "an update")).rcode() == dns.rcode.NOERROR

    async def _query(self, name: str, kind: str) -> dns.rrset.RRset | None:
        """The records of that very name and type. A CNAME is not followed."""
        query = dns.message.make_query(name, kind, flags=0)
        answer = await self._ask(query, "a query")
        delegated = any(each.name == _absolute(name).parent() for each in answer.authority)
        if not answer.flags & dns.flags.AA and (name == self.name or not delegated):
            raise self._wrong_zone("its answer is not authoritative")
        asked = query.question[0]
        return answer.get_rrset(answer.answer, asked.name, asked.rdclass, asked.rdtype)

    async def _ask(self, request: dns.message.Message, what: str) -> dns.message.Message:
        """The server's signed answer. Any refusal is raised, so none can pass for "not there"."""
        request.use_tsig(self._key)
        try:
            async with asyncio.timeout(TIMEOUT):
                wire = await self._exchange(request.to_wire(prepend_length=True))
        except (OSError, EOFError) as error:
            how = "timed out" if isinstance(error, TimeoutError) else "cannot be reached"
            raise Unreachable(f"{self._server} {how}") from None
        try:
            # First unverified, because a server that rejects our key cannot sign its reasons.
            answer = dns.message.from_wire(wire, keyring=False)
            rcode = dns.rcode.to_text(answer.rcode())
            if answer.tsig_error or rcode not in _ANSWERS:
                raise self._refusal(what, rcode, answer.tsig_error)
            if not answer.had_tsig or answer.id != request.id:
                raise dns.tsig.BadSignature
            return dns.message.from_wire(wire, keyring=self._key, request_mac=request.mac)
        except dns.exception.DNSException as error:
            message = f"{self._server} sent an answer that fails checks: {type(error).__name__}"
            advice = "point the pool at the server itself, not at a proxy, and check both clocks"
            raise Blocked("BadAnswer", message, advice) from None

    async def _exchange(self, wire: bytes) -> bytes:
        # Servers close idle connections. Sending again is safe: every change has a prerequisite.
        while self._idle:
            with contextlib.suppress(ConnectionError, EOFError):
                return await self._exchange_on(self._idle.pop(), wire)
        stream = await asyncio.open_connection(self.pool.server, self.pool.port)
        return await self._exchange_on(stream, wire)

    async def _exchange_on(self, stream: Stream, wire: bytes) -> bytes:
        reader, writer = stream
        try:
            ensure_leading()
            writer.write(wire)
            answer = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
        except BaseException:
            writer.close()
            raise
        self._idle.append(stream)
        return answer

    def _refusal(self, what: str, rcode: str, tsig_error: int | None) -> Blocked:
        message = f"{self._server} answered {rcode} to {what} in {self.name}"
        if tsig_error:
            error = dns.rcode.to_text(dns.rcode.Rcode.make(tsig_error), tsig=True)
            message += f", with the TSIG error {error} for the key {self._key.name}"
            if error == "BADTIME":
                return Blocked("ClockSkew", message, "set the operator's and the server's clocks")
            advice = f"put a key that the server knows in the Secret {self.pool.secret_name}"
            return Blocked("KeyRejected", message, advice)
        if rcode in ("NOTAUTH", "NOTZONE"):
            return self._wrong_zone(f"it answered {rcode} to {what}")
        if rcode == "REFUSED":
            advice = (
                f"have it serve the zone, unfrozen, and let {self._key.name} query and update it"
            )
            return Blocked("Refused", message, advice)
        return Blocked("ServerFailure", message, "see the server's log; check its disk and journal")

    def _wrong_zone(self, evidence: str) -> Blocked:
        message = f"{self._server} does not hold the zone {self.name}: {evidence}"
        return Blocked("WrongZone", message, "create the zone there, or use a pool that is right")

    def _ignored(self, name: str) -> Blocked:
        message = f"{self._server} accepted an update of {name} but does not serve the result"
        advice = f"remove any CNAME at {name}; spec.server must be the zone's primary"
        return Blocked("UpdateIgnored", message, advice)


def _key(secret: Mapping[str, str]) -> dns.tsig.Key:
    def invalid(field: str, wanted: str) -> Blocked:
        # The value is left out: a secret pasted into the wrong field is still a secret.
        message = f'"{field}" in the pool\'s Secret is not {wanted}'
        return Blocked("InvalidKey", message, "copy it from the output of tsig-keygen")

    name, algorithm, encoded = (
        secret[key].strip('" \t') for key in ("name", "algorithm", "secret")
    )
    if canonical(algorithm) not in _ALGORITHMS:
        raise invalid("algorithm", f"one of {', '.join(_ALGORITHMS)}")
    try:
        material = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise invalid("secret", "base64") from None
    try:
        return dns.tsig.Key(name.lower(), material, _ALGORITHMS[canonical(algorithm)])
    except dns.exception.DNSException:
        raise invalid("name", "a DNS name") from None


def _absolute(name: str) -> dns.name.Name:
    return dns.name.from_text(name)


def _mark_name(name: str) -> str:
    return f"_owner.{name}"


def _address(address: str) -> dns.rdata.Rdata:
    return dns.rdata.from_text("IN", "AAAA" if ":" in address else "A", address)


def _text(owner: Owner) -> TXT:
    """A TXT record is a list of strings of at most 255 bytes."""
    raw = str(owner).encode()
    strings = [raw[start : start + 255] for start in range(0, len(raw), 255)]
    return TXT(dns.rdataclass.IN, dns.rdatatype.TXT, strings)


def _parse(text: TXT) -> Owner | None:
    return Owner.parse(b"".join(text.strings))
