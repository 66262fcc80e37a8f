"""The step that acts on spec.ttl."""

from datetime import UTC, datetime, timedelta

from backup_operator.api import Backup
from backup_operator.context import Ctx
from finalizers import Wait, seconds


async def expire(ctx: Ctx) -> Wait | None:
    """Delete the object when its ttl is over. This comes first, so no blocked step delays it."""
    meta, ttl, status = ctx.object.metadata, ctx.object.spec.ttl, ctx.object.status
    if ttl is None:
        status.expires_at = None
        return None
    expiry = meta.creation_timestamp + timedelta(seconds=seconds(ttl))
    status.expires_at = expiry.replace(microsecond=0)
    if (left := (expiry - datetime.now(UTC)).total_seconds()) > 0:
        ctx.again_in(left)
        return None
    # Our copy may be a moment old, and someone may just have extended the ttl.
    live = await ctx.client.get(Backup.resource, meta.name, meta.namespace)
    if live and (live["metadata"]["uid"], live["spec"].get("ttl")) == (meta.uid, ttl):
        await ctx.client.delete(Backup.resource, live, if_unchanged=True)
    return Wait(1, "Expired", f"the ttl of {ttl} is over")
