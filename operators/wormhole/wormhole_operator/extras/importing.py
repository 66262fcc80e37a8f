"""Taking over a name that has addresses and no mark."""

from wormhole_operator.backend.dns import Entry
from wormhole_operator.backend.leases import Ctx, fqdn
from wormhole_operator.resources import DnsName


class ImportableName(DnsName):
    async def read_unmarked(self, ctx: Ctx) -> Entry:
        return await ctx.backend.read_for_import(fqdn(ctx))

    def if_imported(self, ctx: Ctx) -> str:
        return (
            "the name's A and AAAA records are replaced by one record, which has another address "
            "unless one of theirs is in the pool and free"
        )
