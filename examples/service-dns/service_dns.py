"""A DNS record for each Service that has the annotation dns.example.com/host."""

import json
import textwrap
from ipaddress import IPv4Address
from typing import Annotated

import dns.asyncquery
import dns.exception
import dns.flags
import dns.message
import dns.rcode
import dns.tsig
import dns.update
from dns.rdtypes.ANY.TXT import TXT
from pydantic import SecretStr

import finalizers as f


class RecordSpec(f.ManagedSpec):
    host: Annotated[f.ObjectName, f.Immutable]  # So a new host cleans up after the old one.
    address: IPv4Address


class Service(f.Unowned):
    resource = f.Resource("v1", "Service")
    spec: RecordSpec

    @classmethod
    def select(cls, body: f.Body) -> RecordSpec | None:
        if (host := body["metadata"].get("annotations", {}).get("dns.example.com/host")) is None:
            return None
        ingress = body["status"].get("loadBalancer", {}).get("ingress") or [{}]
        address = ingress[0].get("ip") or body["spec"].get("clusterIP")
        return RecordSpec(host=host.strip().lower().rstrip("."), address=address)


class DnsSettings(f.Settings):
    dns_server: str
    dns_port: int = 53
    dns_zone: str
    dns_tsig: SecretStr
    """algorithm:name:secret, as for `nsupdate -y`."""


Ctx = f.Context[Service, None, DnsSettings]
Texts = list[TXT]


class Record(f.External[Ctx, Texts]):
    """An A record, with the mark in a TXT record of the same name."""

    kind = "record"

    def describe(self, ctx: Ctx) -> str:
        return f"the DNS name {ctx.object.spec.host}"

    async def observe(self, ctx: Ctx) -> f.Observed[Texts] | None:
        host = ctx.object.spec.host
        # With a hold, the zone's setting has changed and the record is still there.
        if not in_zone(ctx) and not ctx.object.status.holds:
            return None
        check_zone(ctx)
        reply = await send(ctx, dns.message.make_query(host, "TXT"))
        if reply.rcode() == dns.rcode.NXDOMAIN:
            return None
        texts = [each for rrset in reply.answer if rrset.rdtype.name == "TXT" for each in rrset]
        mark = next(filter(None, map(mark_in, texts)), None)
        script = f"server {ctx.settings.dns_server} {ctx.settings.dns_port}\\ndel {host}.\\nsend\\n"
        command = f"printf '{script}' | nsupdate -y \"$DNS_TSIG\""
        return f.Observed(mark, f.Hold(kind=self.kind, name=host, command=command), texts)

    async def create(self, ctx: Ctx, mark: f.Owner) -> None:
        check_zone(ctx)
        await change(ctx, None, mark=mark, address=ctx.object.spec.address)

    async def remark(self, ctx: Ctx, seen: f.Observed[Texts], mark: f.Owner) -> None:
        if seen.state and not seen.mark:  # An import. ExternalDNS keeps its mark in such a record.
            message = f"{ctx.object.spec.host} has a TXT record, which may be another's mark"
            raise f.Blocked("Conflict", message, "delete that record, or use another name")
        await change(ctx, seen.state, mark=mark, address=ctx.object.spec.address)

    async def update(self, ctx: Ctx, ours: f.Ours[Texts]) -> None:
        spec = ctx.object.spec
        reply = await send(ctx, dns.message.make_query(spec.host, "A"))
        if [str(each) for rrset in reply.answer for each in rrset] != [str(spec.address)]:
            await change(ctx, ours.state, mark=ours.mark, address=spec.address)

    async def suspend(self, ctx: Ctx, ours: f.Ours[Texts]) -> None:
        """The address may soon be another Service's. The mark stays, and reserves the name."""
        await change(ctx, ours.state, mark=ours.mark, address=None)

    async def delete(self, ctx: Ctx, ours: f.Ours[Texts]) -> None:
        await change(ctx, ours.state, mark=None, address=None)


def in_zone(ctx: Ctx) -> bool:
    return ctx.object.spec.host.endswith("." + ctx.settings.dns_zone.lower().rstrip("."))


def check_zone(ctx: Ctx) -> None:
    if not in_zone(ctx):
        message = f"{ctx.object.spec.host} is not in the zone {ctx.settings.dns_zone}"
        raise f.Blocked("WrongZone", message, "correct the annotation, or FINALIZERS_DNS_ZONE")


def mark_in(text: TXT) -> f.Owner | None:
    return f.Owner.parse(b"".join(text.strings))


async def change(
    ctx: Ctx, seen: Texts | None, mark: f.Owner | None, address: IPv4Address | None
) -> None:
    """One atomic update, which the server refuses unless the TXT records are still those seen."""
    algorithm, key, secret = ctx.settings.dns_tsig.get_secret_value().strip().split(":")
    update, name = dns.update.UpdateMessage(ctx.settings.dns_zone), f"{ctx.object.spec.host}."
    update.use_tsig(dns.tsig.Key(key, secret, algorithm), fudge=30)  # It is refused after 30 s.
    if seen is None:  # The name was free.
        update.absent(name)
    else:
        update.present(name, *seen) if seen else update.absent(name, "TXT")
    update.delete(name, "A")
    for text in filter(mark_in, seen or ()):  # Any other TXT record is someone else's.
        update.delete(name, text)
    if mark:
        strings = textwrap.wrap(str(mark), 255)  # One string of a TXT record holds 255 bytes.
        update.add(name, 60, "TXT", " ".join(map(json.dumps, strings)))
    if address:
        update.add(name, 60, "A", str(address))
    await send(ctx, update)


async def send(ctx: Ctx, message: dns.message.Message) -> dns.message.Message:
    f.ensure_leading()
    try:
        reply = await dns.asyncquery.tcp(message, ctx.settings.dns_server, 5, ctx.settings.dns_port)
    except (OSError, EOFError, dns.exception.Timeout) as error:
        raise f.Unreachable("the DNS server does not answer") from error
    # A server that is not authoritative for the zone must not pass for "there is no such name".
    trusted = isinstance(message, dns.update.UpdateMessage) or reply.flags & dns.flags.AA
    if not trusted or reply.rcode() not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
        problem = f"the DNS server answered {reply.rcode().name}"
        raise f.Blocked("DnsRefused", problem, "check FINALIZERS_DNS_ZONE and FINALIZERS_DNS_TSIG")
    return reply


controller = f.Controller(
    Service,
    name="service-dns",
    finalizer="dns.example.com/cleanup",
    steps=[f.ensure(Record())],
    finalize=f.Group("cleanup", [f.remove(Record())]),
    settings=DnsSettings,
    keeps_data=False,
)

if __name__ == "__main__":
    f.command_line(controller)()
