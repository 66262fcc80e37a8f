"""A small authoritative server that answers as BIND does: queries, TSIG, updates and transfers.

The arguments are its port and its zone file.
"""

import os
import socketserver
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rrset
import dns.tsig
import dns.update
import dns.zone
from dns.rcode import Rcode
from dns.rdatatype import ANY, AXFR, CNAME, IXFR, NS, SOA

from finalizer_tools.sandbox import dns_update
from finalizer_tools.sandbox.dns import ADMIN_KEY, UPDATE_KEY, ZONE
from finalizer_tools.sandbox.folder import HOST

ORIGIN = dns.name.from_text(ZONE)
RRSETS_PER_MESSAGE = 50


class Authority:
    """The zone. Accepted updates are appended to a journal, and replayed at the next start."""

    def __init__(self, zone_file: Path, keys: list[dns.tsig.Key]) -> None:
        self.keys = {key.name: key for key in keys}
        self.zone = dns.zone.from_file(str(zone_file), ORIGIN, relativize=False)
        self.lock = threading.Lock()
        self.journal = zone_file.with_suffix(".journal").open("a+", buffering=1)
        self.journal.seek(0)
        for line in self.journal:
            with suppress(ValueError, dns.exception.FormError):  # blank, or cut short by a kill
                update = dns.message.from_wire(bytes.fromhex(line), keyring=False)
                assert isinstance(update, dns.update.UpdateMessage)
                dns_update.apply(self.zone, update)
        self.journal.write("\n")

    def respond(self, wire: bytes, tcp: bool) -> Iterator[bytes]:
        if len(wire) < 12 or wire[2] & 0x80:
            return  # not a request
        try:
            request = dns.message.from_wire(wire, keyring=False)
        except dns.exception.DNSException:
            yield wire[:2] + bytes([0x80 | wire[2] & 0x79, Rcode.FORMERR]) + bytes(8)
            return
        try:
            request = dns.message.from_wire(wire, keyring=self.keys)
        except dns.exception.DNSException as error:
            print(f"bad signature by {request.keyname}: {type(error).__name__}")
            yield self._refuse_signature(request, error)
            return
        reply = dns.message.make_response(request)
        try:
            with self.lock:
                if isinstance(request, dns.update.UpdateMessage):
                    self._update(request, wire)
                elif request.opcode() != dns.opcode.QUERY:
                    raise dns_update.Rejected(Rcode.NOTIMP)
                elif len(request.question) != 1:
                    raise dns_update.Rejected(Rcode.FORMERR)
                elif request.question[0].rdtype in (AXFR, IXFR):
                    self._transfer(request, reply, tcp)
                else:
                    self._query(request.question[0], reply)
        except dns_update.Rejected as rejection:
            reply.set_rcode(rejection.rcode)
        if isinstance(request, dns.update.UpdateMessage):
            names = sorted({str(rrset.name) for rrset in request.update})
            print(f"update of {', '.join(names)}: {reply.rcode().name}")
        limit = 65535 if tcp else max(512, request.payload)
        answers, signing = reply.answer, None
        for start in range(0, len(answers) or 1, RRSETS_PER_MESSAGE):
            reply.answer = answers[start : start + RRSETS_PER_MESSAGE]
            yield reply.to_wire(
                max_size=limit, multi=True, tsig_ctx=signing, prefer_truncation=True
            )
            signing = reply.tsig_ctx

    def _refuse_signature(self, request: dns.message.Message, error: Exception) -> bytes:
        """RFC 8945 5.2: only BADTIME is signed, because only then is the key known to be good."""
        assert request.tsig
        reply = dns.message.make_response(request)
        reply.set_rcode(Rcode.NOTAUTH)
        signature = request.tsig[0].replace(error=Rcode.BADKEY, mac=b"")
        if isinstance(error, dns.tsig.BadSignature):
            signature = signature.replace(error=Rcode.BADSIG)
        elif isinstance(error, dns.tsig.BadTime):
            signature, _ = dns.tsig.sign(  # type: ignore[no-untyped-call]
                reply.to_wire(),
                self.keys[request.tsig.name],
                signature.replace(error=Rcode.BADTIME, other=int(time.time()).to_bytes(6)),
                signature.time_signed,
                request.mac,
            )
        reply.tsig = dns.rrset.from_rdata(request.tsig.name, 0, signature)
        return reply.to_wire()

    def _update(self, request: dns.update.UpdateMessage, wire: bytes) -> None:
        if not request.had_tsig:
            raise dns_update.Rejected(Rcode.REFUSED)
        dns_update.apply(self.zone, request)
        self.journal.write(wire.hex() + "\n")

    def _transfer(
        self, request: dns.message.Message, reply: dns.message.Message, tcp: bool
    ) -> None:
        if not tcp:
            raise dns_update.Rejected(Rcode.FORMERR)
        if request.question[0].name != ORIGIN:
            raise dns_update.Rejected(Rcode.NOTAUTH)
        if request.keyname != dns.name.from_text(ADMIN_KEY):
            raise dns_update.Rejected(Rcode.REFUSED)
        soa = self.zone.find_rrset(ORIGIN, SOA)
        rest = [
            dns.rrset.from_rdata_list(name, rdataset.ttl, list(rdataset))
            for name, rdataset in self.zone.iterate_rdatasets()
            if rdataset.rdtype != SOA
        ]
        reply.flags |= dns.flags.AA
        reply.answer = [soa, *rest, soa]

    def _query(self, question: dns.rrset.RRset, reply: dns.message.Message) -> None:
        name = question.name
        if not name.is_subdomain(ORIGIN):
            raise dns_update.Rejected(Rcode.REFUSED)
        for depth in range(len(ORIGIN) + 1, len(name) + 1):
            if delegation := self.zone.get_rrset(name.split(depth)[1], NS):
                reply.authority = [delegation]
                return
        reply.flags |= dns.flags.AA
        encloser = name
        while not self._exists(encloser):
            encloser = encloser.parent()
        source = name if encloser == name else dns.name.from_text("*", encloser)
        found = [
            dns.rrset.from_rdata_list(name, rdataset.ttl, list(rdataset))
            for rdataset in self.zone.get_node(source) or ()
            if question.rdtype == ANY or rdataset.rdtype in (question.rdtype, CNAME)
        ]
        reply.answer += found
        if not found:
            reply.authority = [self.zone.find_rrset(ORIGIN, SOA)]
            reply.set_rcode(Rcode.NOERROR if self._exists(source) else Rcode.NXDOMAIN)
        elif found[0].rdtype == CNAME and question.rdtype not in (ANY, CNAME):
            target = found[0][0].target
            if target.is_subdomain(ORIGIN) and all(seen.name != target for seen in reply.answer):
                self._query(dns.rrset.RRset(target, question.rdclass, question.rdtype), reply)

    def _exists(self, name: dns.name.Name) -> bool:
        """A name with no records exists too, if a name below it has some."""
        if name in self.zone.nodes:
            return True
        labels = name.canonicalize().labels
        depth, first = len(labels), labels[0]
        return any(
            len(other.labels) > depth
            and other.labels[-depth].lower() == first
            and other.is_subdomain(name)
            for other in self.zone.nodes
        )


def serve(authority: Authority, port: int) -> None:
    class Udp(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            wire, socket = self.request
            for reply in authority.respond(wire, tcp=False):
                socket.sendto(reply, self.client_address)

    class Tcp(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                while length := int.from_bytes(self.rfile.read(2)):
                    for reply in authority.respond(self.rfile.read(length), tcp=True):
                        self.wfile.write(len(reply).to_bytes(2) + reply)

    class TcpServer(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True
        request_queue_size = 1024

    udp = socketserver.UDPServer((HOST, port), Udp)
    threading.Thread(target=udp.serve_forever, daemon=True).start()
    print(f"serving {ZONE} on port {port}")
    TcpServer((HOST, port), Tcp).serve_forever()


if __name__ == "__main__":
    update_key = dns.tsig.Key(UPDATE_KEY, os.environ["UPDATE_SECRET"])
    admin_key = dns.tsig.Key(ADMIN_KEY, os.environ["ADMIN_SECRET"])
    serve(Authority(Path(sys.argv[2]), [update_key, admin_key]), int(sys.argv[1]))
