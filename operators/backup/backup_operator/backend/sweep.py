"""Finding every mark in a location."""

from collections.abc import AsyncIterator

from backup_operator.api import BackupSpec
from backup_operator.backend.location import Location
from finalizers import Found, Sweep


async def sweep(ctx: Sweep[Location]) -> AsyncIterator[Found]:
    async for folder, owner in ctx.backend.marks():
        spec = BackupSpec.for_cleanup(location=ctx.backend_name)
        yield Found(owner, spec, [ctx.backend.hold(folder, owner)])
