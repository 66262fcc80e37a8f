"""Finding every mark, from the Leases and from the zone's index. Either of them may be lost."""

from collections import defaultdict
from collections.abc import AsyncIterator

from finalizers import Blocked, Found, Hold, Owner, Sweep, Unreachable
from wormhole_operator.api import WormholeSpec
from wormhole_operator.backend.dns import Entry, Zone
from wormhole_operator.backend.dns_index import read_index
from wormhole_operator.backend.leases import Lease, ledger
from wormhole_operator.exits import Exits


async def sweep(ctx: Sweep[Zone]) -> AsyncIterator[Found]:
    """A Lease or a name that cannot be read is reported last, after all the others are found."""
    problems: list[Blocked] = []
    leases: defaultdict[str, list[Lease]] = defaultdict(list)
    in_other_pools = set()
    for body in await ledger(ctx.client, ctx.settings.namespace).relist():
        try:
            lease = Lease.parse(body)
        except Blocked as problem:
            problems.append(problem)
            continue
        if lease.terms.pool == ctx.backend_name:
            leases[lease.terms.hostname].append(lease)
        else:
            in_other_pools.add((lease.terms.address, lease.terms.hostname))
    indexed: defaultdict[str, set[str]] = defaultdict(set)
    for address, hostname in await read_index(ctx.backend.client) - in_other_pools:
        indexed[hostname].add(address)

    for hostname in sorted({*leases, *indexed}):
        name, entry = ctx.backend.fqdn(hostname), None
        try:
            entry = await ctx.backend.read(name)
            await ctx.backend.reindex(name, entry, indexed[hostname])
        except Unreachable:
            raise
        except Blocked as problem:
            problems.append(problem)
        async for found in _found_at(ctx, hostname, entry or Entry(), leases[hostname]):
            yield found
    if problems:
        raise problems[0]


async def _found_at(
    ctx: Sweep[Zone], hostname: str, entry: Entry, leases: list[Lease]
) -> AsyncIterator[Found]:
    """There may be several owners: an adoption can stop halfway, and a late call can land."""
    zone, exits = ctx.backend, Exits()
    holds: defaultdict[Owner, list[Hold]] = defaultdict(list)
    # Pools may share a zone, and each reports its own names.
    if entry.mark and (leases or any(zone.gave(at, entry) for at in entry.indexed_addresses)):
        holds[entry.mark].append(zone.hold(zone.fqdn(hostname), entry))
    for lease in leases:
        holds[lease.mark].append(lease.hold)
    spec = WormholeSpec.for_cleanup(pool=ctx.backend_name, hostname=hostname)
    for mark, listed in holds.items():
        chosen = {namespace for lease in leases for namespace in lease.terms.exits}
        # Only a Lease of version 2 says where the exits are.
        if any(lease.terms.version == 1 for lease in leases) or not leases:
            chosen |= await exits.search(ctx.client, mark)
        yield Found(mark, spec, listed + await exits.holds_of(ctx.client, mark, chosen))
