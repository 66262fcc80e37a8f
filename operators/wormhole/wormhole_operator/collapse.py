"""Collapsing a wormhole, and finding the ones that lost their object. Nothing here reads status."""

from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from finalizers import Found, Hold, Sweep, Wait, is_child
from wormhole_operator import exits
from wormhole_operator.api import WormholeSpec
from wormhole_operator.dns import Zone
from wormhole_operator.exits import SERVICES
from wormhole_operator.leases import LEASES, Lease, ledger
from wormhole_operator.marks import mark_of, remove
from wormhole_operator.steps import Ctx, is_ours, our_exits, our_leases


async def drain_traffic(ctx: Ctx) -> Wait | None:
    """Withdraw the name, then wait until no resolver can still have it."""
    zone, leases = ctx.backend, await our_leases(ctx)
    name = zone.fqdn(ctx.object.spec.hostname)
    entry = await zone.read(name)
    if entry and await is_ours(ctx, entry.mark):
        # A time stamped before the record came back proves nothing.
        leases = [await each.amend(ctx.client, each.mark, withdrawn_at=None) for each in leases]
        await zone.withdraw(name, entry)
        ctx.removed("DNSRecord", name)
    elif leases and not entry:
        ctx.removed("DNSRecord", name)
    # The stamp is on the Lease, so that neither a restart nor a deferral loses it.
    for lease in leases:
        since = lease.terms.withdrawn_at or datetime.now(UTC)
        await lease.amend(ctx.client, lease.mark, withdrawn_at=since)
        left = since + timedelta(seconds=lease.terms.ttl) - datetime.now(UTC)
        if left > timedelta(0):
            message = f"resolvers may keep {name} for {lease.terms.ttl}s after its withdrawal"
            return Wait(left.total_seconds(), "Draining", message)
    return None


async def close_exits(ctx: Ctx) -> Wait | None:
    """Delete our exits, whether or not the spec still names them, and see them go."""
    found = await our_exits(ctx)
    if wait := await remove(ctx.client, SERVICES, found):
        return wait
    for hold in map(exits.hold, found):
        ctx.removed(hold.kind, hold.name)
    return None


async def release_coordinates(ctx: Ctx) -> Wait | None:
    """Free the address, once our Service no longer has it. Garbage collection would be too late."""
    service = await ctx.client.get(SERVICES, ctx.owner.name, ctx.owner.namespace)
    ours = service and (is_child(ctx, service) or await is_ours(ctx, mark_of(service)))
    if service and ours and (wait := await remove(ctx.client, SERVICES, [service])):
        return wait
    leases = await our_leases(ctx)
    if wait := await remove(ctx.client, LEASES, [lease.body for lease in leases]):
        return wait
    for lease in leases:
        ctx.removed(lease.hold.kind, lease.hold.name)
    return None


async def sweep(ctx: Sweep[Zone]) -> AsyncIterator[Found]:
    """A Lease is made first and removed last, so the Leases tell all without a zone transfer."""
    open_exits: defaultdict[str, list[Hold]] = defaultdict(list)
    for body in await exits.index(ctx.client).relist() or ():
        if mark := mark_of(body):
            open_exits[mark.uid].append(exits.hold(body))
    for body in await ledger(ctx.client, ctx.settings.namespace).relist():
        lease = Lease.parse(body)
        if lease and lease.terms.pool == ctx.backend_name:
            hostname = lease.terms.hostname
            record = ctx.backend.hold(ctx.backend.fqdn(hostname), lease.mark)
            spec = WormholeSpec(pool=ctx.backend_name, hostname=hostname, selector={}, ports=[])
            yield Found(lease.mark, spec, [record, lease.hold, *open_exits[lease.mark.uid]])
