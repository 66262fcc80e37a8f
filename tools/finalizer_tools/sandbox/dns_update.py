"""RFC 2136 on a dnspython zone: prerequisites and updates, applied in one transaction."""

import dns.name
import dns.rdataclass
import dns.rdatatype
import dns.rrset
import dns.transaction
import dns.update
import dns.zone
from dns.node import NodeKind
from dns.rcode import Rcode
from dns.rdatatype import ANY, NS, SOA, RdataType


class Rejected(Exception):
    def __init__(self, rcode: Rcode) -> None:
        self.rcode = rcode


def apply(zone: dns.zone.Zone, message: dns.update.UpdateMessage) -> None:
    """Make every change in the message, or raise `Rejected` and make none."""
    origin = zone.origin
    assert origin
    if not message.zone:
        raise Rejected(Rcode.FORMERR)
    if message.zone[0].name != origin:
        raise Rejected(Rcode.NOTAUTH)
    with zone.writer() as transaction:
        _check(transaction, origin, message.prerequisite)
        for rrset in message.update:
            if not rrset.name.is_subdomain(origin):
                raise Rejected(Rcode.NOTZONE)
            if rrset.deleting is None:
                _add(transaction, rrset)
            else:
                _delete(transaction, origin, rrset)
        if transaction.changed():
            transaction.update_serial(name=origin)


def _check(
    zone: dns.transaction.Transaction, origin: dns.name.Name, prerequisites: list[dns.rrset.RRset]
) -> None:
    expected: dict[tuple[dns.name.Name, RdataType], set[object]] = {}
    for rrset in prerequisites:
        name, rdtype = rrset.name, rrset.rdtype
        if rrset.ttl:
            raise Rejected(Rcode.FORMERR)
        if not name.is_subdomain(origin):
            raise Rejected(Rcode.NOTZONE)
        exists = bool(zone.get_node(name) if rdtype == ANY else zone.get(name, rdtype))
        # dnspython gives the record's class as `deleting`: ANY is "present" and NONE is "absent".
        if rrset.deleting is None:
            expected.setdefault((name, rdtype), set()).update(rrset)
        elif rrset.deleting == dns.rdataclass.ANY and not exists:
            raise Rejected(Rcode.NXDOMAIN if rdtype == ANY else Rcode.NXRRSET)
        elif rrset.deleting == dns.rdataclass.NONE and exists:
            raise Rejected(Rcode.YXDOMAIN if rdtype == ANY else Rcode.YXRRSET)
    for (name, rdtype), values in expected.items():
        if set(zone.get(name, rdtype) or ()) != values:  # the whole set, not a part of it
            raise Rejected(Rcode.NXRRSET)


def _add(zone: dns.transaction.Transaction, rrset: dns.rrset.RRset) -> None:
    if dns.rdatatype.is_metatype(rrset.rdtype):
        raise Rejected(Rcode.FORMERR)
    node = zone.get_node(rrset.name)
    clashes = node and node.classify() != NodeKind.classify_rdataset(rrset)
    if clashes or rrset.rdtype == SOA:
        return  # a CNAME beside other data is ignored, and the answer is still NOERROR
    others = zone.get(rrset.name, rrset.rdtype) or ()
    zone.replace(dns.rrset.from_rdata_list(rrset.name, rrset.ttl, [*others, *rrset]))


def _delete(
    zone: dns.transaction.Transaction, origin: dns.name.Name, rrset: dns.rrset.RRset
) -> None:
    for rdataset in list(zone.get_node(rrset.name) or ()):
        if rrset.rdtype not in (ANY, rdataset.rdtype):
            continue
        doomed = set(rrset if rrset.deleting == dns.rdataclass.NONE else rdataset)
        kept = [data for data in rdataset if data not in doomed]
        if kept:
            zone.replace(dns.rrset.from_rdata_list(rrset.name, rdataset.ttl, kept))
        elif rrset.name != origin or rdataset.rdtype not in (SOA, NS):
            zone.delete(rrset.name, rdataset.rdtype)
