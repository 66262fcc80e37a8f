"""What a Wormhole has outside its namespace: an address and a name. See also `exits.py`."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from finalizers import Blocked, External, Observed, Ours, Owner, Wait, remove_child
from wormhole_operator.api import canonical
from wormhole_operator.backend import allocation
from wormhole_operator.backend.dns import Entry
from wormhole_operator.backend.leases import (
    Ctx,
    Lease,
    fqdn,
    has_any_lease,
    leased_address,
    leases_of,
    namesakes,
)
from wormhole_operator.exits import SERVICES, Exits


@dataclass
class AddressLease(External[Ctx, list[Lease]]):
    """The state is the Lease in use, followed by any spares that late creations have made."""

    name: "DnsName"
    exits: Exits
    kind = "AddressLease"

    def describe(self, ctx: Ctx) -> str:
        return f'the address of "{canonical(ctx.object.spec.hostname)}"'

    async def observe(self, ctx: Ctx) -> Observed[list[Lease]] | None:
        for mark, problem in (await namesakes(ctx)).unreadable:
            if ctx.owner.owns(mark):
                raise problem
        leases = await leases_of(ctx)
        if len(leases) > 1 and not ctx.object.metadata.deletion_timestamp:
            entry = await ctx.backend.read(fqdn(ctx)) or Entry()
            leases.sort(key=lambda lease: lease.terms.address not in entry.indexed_addresses)
        return Observed(leases[0].mark, leases[0].hold, leases) if leases else None

    async def create(self, ctx: Ctx, mark: Owner) -> Wait | None:
        await allocation.check_nothing_else_to_adopt(ctx)
        # A name that is another's gets no address. One that outlived its Lease gets the same again.
        found, chosen = await ctx.backend.read(fqdn(ctx)), await self.exits.chosen(ctx)
        if found is None:
            ctx.memo[Entry] = None  # The claim of the name fails if it is no longer free.
        what, warning = self.name.describe(ctx), self.name.if_imported(ctx)
        if found and await ctx.claim(found.mark, what, if_imported=warning):
            if found.mark:
                chosen |= await self.exits.search(ctx.client, mark)
                await self.exits.adopt(ctx, chosen)
            else:
                found = await self.name.read_unmarked(ctx)
        if await allocation.allocate(ctx, found or Entry(), chosen):
            return None
        ctx.object.status.address = None
        return Wait(5, "PoolExhausted", f'the pool "{ctx.object.spec.pool}" has no free address')

    async def remark(self, ctx: Ctx, seen: Observed[list[Lease]], mark: Owner) -> None:
        # The Lease goes last. Once it is ours, the earlier object's spares and exits are not seen.
        lease, *others = seen.state
        chosen = await self.exits.chosen(ctx)
        await self.exits.adopt(ctx, chosen)
        await allocation.free(ctx, [each for each in others if lease.mark.owns(each.mark)])
        await lease.amend(ctx.client, mark, version=2, exits=sorted(chosen))

    async def update(self, ctx: Ctx, ours: Ours[list[Lease]]) -> None:
        lease, *spares = ours.state
        # The TTL is stored before it is published, and never lowered: resolvers may have the old.
        ttl = max(lease.terms.ttl, ctx.backend.pool.ttl)
        await lease.amend(ctx.client, ttl=ttl, withdrawn_at=None)
        await allocation.free(ctx, spares)
        ctx.object.status.address = lease.terms.address
        ctx.log(address=lease.terms.address)

    async def delete(self, ctx: Ctx, ours: Ours[list[Lease]]) -> None:
        await allocation.free(ctx, ours.state)


@dataclass
class DnsName(External[Ctx, Entry]):
    """`ctx.memo[Entry]` is what this pass has just read at the name. It saves one `observe`."""

    exits: Exits
    kind = "DNSRecord"

    def describe(self, ctx: Ctx) -> str:
        return f"the DNS name {fqdn(ctx)}"

    async def observe(self, ctx: Ctx) -> Observed[Entry] | None:
        try:
            entry = ctx.memo.pop(Entry) if Entry in ctx.memo else await ctx.backend.read(fqdn(ctx))
        except Blocked:
            # No name is claimed without a Lease, so an object that never had one may go whatever
            # the server says. If it has lost both its Lease and its status, the sweep lists it.
            if ctx.object.status.holds or await has_any_lease(ctx):
                raise
            return None
        if not (entry and ctx.owner.owns(entry.mark)):
            ctx.object.status.fqdn = None
        return _observed(ctx, entry) if entry else None

    async def create(self, ctx: Ctx, mark: Owner) -> Observed[Entry]:
        return _observed(ctx, await ctx.backend.claim(fqdn(ctx), leased_address(ctx), mark))

    async def remark(self, ctx: Ctx, seen: Observed[Entry], mark: Owner) -> None:
        entry = seen.state if seen.mark else await self.read_unmarked(ctx)
        await ctx.backend.point(fqdn(ctx), entry, leased_address(ctx), mark)

    async def read_unmarked(self, ctx: Ctx) -> Entry:
        advice = "delete this object, which leaves the name untouched"
        raise Blocked("Conflict", f"{self.describe(ctx)} cannot be imported", advice)

    async def update(self, ctx: Ctx, ours: Ours[Entry]) -> None:
        entry = await ctx.backend.point(fqdn(ctx), ours.state, leased_address(ctx), ours.mark)
        ctx.object.status.fqdn = fqdn(ctx)
        if entry != ours.state:
            removed = ", ".join(sorted(set(ours.state.addresses) - set(entry.addresses)))
            ctx.repaired(self.describe(ctx) + (f" (removed: {removed})" if removed else ""))
        if entry.claim != ours.state.claim:
            ctx.again_in(0)  # The command in `status.holds` quotes the mark, which has changed.

    async def suspend(self, ctx: Ctx, ours: Ours[Entry]) -> None:
        """The name stops resolving. Its mark and the Lease keep it and its address for an undo."""
        await ctx.backend.unpoint(fqdn(ctx), ours.state)

    async def delete(self, ctx: Ctx, ours: Ours[Entry]) -> None:
        # A time that was stamped before the name came back proves nothing.
        for lease in await leases_of(ctx):
            if ctx.owner.owns(lease.mark):
                await lease.amend(ctx.client, withdrawn_at=None)
        # If the Lease was lost, take it again, to keep the address from others during the TTL.
        if ours.state.addresses and not await leases_of(ctx):
            chosen = await self.exits.chosen(ctx)
            await allocation.take(ctx, ours.state.addresses[0], ours.state, chosen)
        ctx.memo[Entry] = await ctx.backend.withdraw(fqdn(ctx), ours.state)


async def wait_out_ttl(ctx: Ctx, ours: Ours[list[Lease]]) -> Wait | None:
    """The time is stamped on the Lease, so that neither a restart nor a deferral loses it."""
    for lease in ours.state:
        since = lease.terms.withdrawn_at or datetime.now(UTC)
        await lease.amend(ctx.client, withdrawn_at=since)
        left = since + timedelta(seconds=lease.terms.ttl) - datetime.now(UTC)
        if left > timedelta(0):
            message = f"resolvers may keep {fqdn(ctx)} for {lease.terms.ttl}s after its withdrawal"
            return Wait(left.total_seconds(), "Draining", message)
    return None


async def remove_service(ctx: Ctx) -> Wait | None:
    """The address must leave the Service before it is freed. Garbage collection is too late."""
    return await remove_child(ctx, SERVICES, ctx.owner.name)


def _observed(ctx: Ctx, entry: Entry) -> Observed[Entry]:
    return Observed(entry.mark, ctx.backend.hold(fqdn(ctx), entry), entry)
