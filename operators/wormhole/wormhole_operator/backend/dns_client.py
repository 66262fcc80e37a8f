"""Signed queries and updates (RFC 8945) over TCP, and a named reason for each refusal."""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.rrset
import dns.tsig
import dns.update

from finalizers import Blocked, Unreachable, ensure_leading
from wormhole_operator.api import WormholePoolSpec, canonical

R = TypeVar("R")

TIMEOUT = 10
SERVED_WITHIN = 3.0
"""For how many seconds a server's answers may lag behind an update that it has accepted."""
FUDGE = 300
"""For how many seconds a server accepts a signed message, and so how late an update can land."""

ANOTHER_POOL = (
    "if the pool's zone, server or port is wrong, delete the pool and its Wormholes "
    "and create them again"
)
USE_THE_PRIMARY = f"the pool must name the zone's primary server; {ANOTHER_POOL}"

_QUERY = "a query"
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


class NotServed(Blocked):
    """Queries do not show what the server is known to have."""


async def once_served(attempt: Callable[[], Awaitable[R]]) -> R:
    """Repeat `attempt` for a moment while it raises `NotServed`.

    With inline signing, BIND updates one copy of the zone and answers from another, a little later.
    """
    deadline, pause = time.monotonic() + SERVED_WITHIN, 0.01
    while True:
        try:
            return await attempt()
        except NotServed:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(pause := min(2 * pause, 0.2))


class DnsClient:
    """The connections to one zone's primary server."""

    def __init__(self, pool: WormholePoolSpec, secret: Mapping[str, str]) -> None:
        self.zone = canonical(pool.zone)
        self.server = f"the DNS server {pool.server} port {pool.port}"
        self._pool = pool
        self._key = _key(secret)
        self._idle: list[Stream] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def new_update(self) -> dns.update.UpdateMessage:
        return dns.update.UpdateMessage(self.zone)

    async def send(self, update: dns.update.UpdateMessage) -> bool:
        """Returns whether the update's prerequisites held. If not, nothing was changed."""
        answer = await self._ask(update, "an update", writes=bool(update.update))
        return answer.rcode() == dns.rcode.NOERROR

    async def query(self, name: str, kind: str) -> dns.rrset.RRset | None:
        """The records of that very name and type. A CNAME is not followed."""
        answer = await self._lookup(name, kind)
        asked = answer.question[0]
        return answer.get_rrset(answer.answer, asked.name, asked.rdclass, asked.rdtype)

    async def exists(self, name: str) -> bool:
        """Whether there is a record at `name` or anywhere below it (RFC 8020)."""
        return (await self._lookup(name, "TXT")).rcode() != dns.rcode.NXDOMAIN

    def wrong_zone(self, evidence: str) -> Blocked:
        message = f"{self.server} does not hold the zone {self.zone}: {evidence}"
        return Blocked("WrongZone", message, f"create the zone there; {ANOTHER_POOL}")

    def ignored(self, name: str) -> NotServed:
        message = f"{self.server} accepted an update of {name} but does not serve the result"
        return NotServed("UpdateIgnored", message, f"remove any CNAME at {name}; {USE_THE_PRIMARY}")

    async def _lookup(self, name: str, kind: str) -> dns.message.Message:
        answer = await self._ask(dns.message.make_query(name, kind, flags=0), _QUERY)
        delegated = any(each.name == absolute(name).parent() for each in answer.authority)
        if not answer.flags & dns.flags.AA and (name == self.zone or not delegated):
            raise self.wrong_zone("its answer is not authoritative")
        return answer

    async def _ask(
        self, request: dns.message.Message, what: str, writes: bool = False
    ) -> dns.message.Message:
        """The server's signed answer. Any refusal is raised, so none can pass for "not there"."""
        request.use_tsig(self._key, fudge=FUDGE)
        try:
            async with asyncio.timeout(TIMEOUT):
                wire = await self._exchange(request.to_wire(prepend_length=True), writes)
        except (OSError, EOFError) as error:
            how = "timed out" if isinstance(error, TimeoutError) else "cannot be reached"
            was_sent = not isinstance(error, ConnectionRefusedError)
            raise Unreachable(f"{self.server} {how}", may_land=writes and was_sent) from None
        try:
            try:
                answer = dns.message.from_wire(wire, keyring=self._key, request_mac=request.mac)
            except dns.exception.DNSException:
                # A server that rejects our key cannot sign its reasons.
                self._raise_if_refused(what, dns.message.from_wire(wire, keyring=False))
                raise
            self._raise_if_refused(what, answer)
            if not answer.had_tsig or answer.id != request.id:
                raise dns.tsig.BadSignature
            return answer
        except dns.exception.DNSException as error:
            message = f"{self.server} sent an answer that fails checks: {type(error).__name__}"
            advice = f"check both clocks, and that no proxy changes the answers; {ANOTHER_POOL}"
            raise Blocked("BadAnswer", message, advice) from None

    async def _exchange(self, wire: bytes, writes: bool) -> bytes:
        # Servers close idle connections, so a read that fails on one is sent again. A write is
        # not: the first copy may still land, and the helper must hear that it had no answer.
        while self._idle:
            reader, writer = stream = self._idle.pop()
            if reader.at_eof() or writer.is_closing():  # The server is known to have closed it.
                writer.close()
                continue
            try:
                return await self._exchange_on(stream, wire)
            except (ConnectionError, EOFError):
                if writes:
                    raise
        stream = await asyncio.open_connection(self._pool.server, self._pool.port)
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

    def _raise_if_refused(self, what: str, answer: dns.message.Message) -> None:
        rcode = dns.rcode.to_text(answer.rcode())
        if answer.tsig_error or rcode not in _ANSWERS:
            raise self._refusal(what, rcode, answer.tsig_error)

    def _refusal(self, what: str, rcode: str, tsig_error: int | None) -> Blocked:
        message = f"{self.server} answered {rcode} to {what} in {self.zone}"
        use_a_known_key = f"put a key that the server knows in the Secret {self._pool.secret_name}"
        if tsig_error:
            error = dns.rcode.to_text(dns.rcode.Rcode.make(tsig_error), tsig=True)
            message += f", with the TSIG error {error} for the key {self._key.name}"
            if error == "BADTIME":
                return Blocked("ClockSkew", message, "set the operator's and the server's clocks")
            return Blocked("KeyRejected", message, use_a_known_key)
        # PowerDNS sends no TSIG error. But to a query, NOTAUTH can only be about the signature.
        if (rcode, what) == ("NOTAUTH", _QUERY):
            message += f", which was signed with the key {self._key.name}"
            return Blocked("KeyRejected", message, f"{use_a_known_key}, and check both clocks")
        if rcode in ("NOTAUTH", "NOTZONE"):
            return self.wrong_zone(f"it answered {rcode} to {what}")
        if rcode == "REFUSED":
            advice = (
                f"have it serve the zone, unfrozen, and let {self._key.name} update A, AAAA and "
                f"TXT records at every name in it; remove any CNAME at the name; {ANOTHER_POOL}"
            )
            return Blocked("Refused", message, advice)
        return Blocked("ServerFailure", message, "see the server's log; check its disk and journal")


def absolute(name: str) -> dns.name.Name:
    return dns.name.from_text(name)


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
