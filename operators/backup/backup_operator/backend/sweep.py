"""Finding every mark in a location."""

from collections.abc import AsyncIterator

from backup_operator.api import BackupSpec
from backup_operator.backend.location import Location
from finalizers import Found, Sweep


async def sweep(ctx: Sweep[Location]) -> AsyncIterator[Found]:
    async for folder, owner in ctx.backend.marks():
        yield Found(owner, BackupSpec(location=ctx.backend_name), [ctx.backend.hold(folder, owner)])
