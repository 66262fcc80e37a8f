"""Giving an object an address, and taking it back."""

from finalizers import Blocked
from wormhole_operator.api import canonical
from wormhole_operator.backend.dns import Entry
from wormhole_operator.backend.leases import LEASES, Ctx, Lease, Terms, fqdn, ledger, namesakes


async def allocate(ctx: Ctx, entry: Entry, chosen_exits: set[str]) -> bool:
    """Lease the address that the name had, or else any free one. False if the pool has none."""
    zone = ctx.backend

    async def take_if_unused(address: str) -> bool:
        # Leases can be lost, and the names that point at their addresses then remain.
        in_use = await zone.is_pointed_at(address, besides=fqdn(ctx))
        return not in_use and await take(ctx, address, entry, chosen_exits)

    for address in [*entry.indexed_addresses, *filter(None, [ctx.object.status.address])]:
        if zone.gave(address, entry) and await take_if_unused(address):
            return True
    leased = ledger(ctx.client, ctx.settings.namespace)
    async for address in leased.free_addresses(zone.pool.ranges):
        if await take_if_unused(address):
            return True
    return False


async def take(ctx: Ctx, address: str, entry: Entry, chosen_exits: set[str]) -> bool:
    terms = Terms(
        version=2,
        address=address,
        pool=ctx.object.spec.pool,
        hostname=canonical(ctx.object.spec.hostname),
        ttl=max(ctx.backend.pool.ttl, entry.ttl if address in entry.addresses else 0),
        exits=sorted(chosen_exits),
    )
    if lease := await ledger(ctx.client, ctx.settings.namespace).take(ctx.owner, terms):
        (await namesakes(ctx)).leases.append(lease)
    return lease is not None


async def free(ctx: Ctx, leases: list[Lease]) -> None:
    for lease in leases:
        await ctx.client.delete(LEASES, lease.body, if_unchanged=True)
        if holders := ", ".join(lease.body["metadata"].get("finalizers", ())):
            message = f"Lease {lease.hold.name} is held by {holders}"
            advice = "see to the controller that owns that finalizer"
            raise Blocked("StillTerminating", message, advice)
        (await namesakes(ctx)).leases.remove(lease)


async def check_nothing_else_to_adopt(ctx: Ctx) -> None:
    """An adopter with the wrong hostname must not start afresh as if all were well."""
    if not ctx.object.spec.adopt:
        return
    earlier = await namesakes(ctx)
    for _, problem in earlier.unreadable:
        raise problem
    for terms in (lease.terms for lease in earlier.leases):
        raise Blocked(
            "Conflict",
            f'an earlier object of this name left "{terms.hostname}" in the pool "{terms.pool}"',
            "create this object again with that hostname and pool, or set spec.adopt to false",
        )
