"""The step that issues a password and repairs it. The Secret is a child, and needs no finalizer."""

from database_operator import secret
from database_operator.context import Ctx
from database_operator.secret import SECRETS
from finalizers import Blocked, Body, ensure_child, get_child


async def issue_credentials(ctx: Ctx) -> None:
    """Keep a Secret that works. The password is stored nowhere else, so a lost one is replaced."""
    current = await get_child(ctx, SECRETS, ctx.owner.name) or {}
    await issue(ctx, current, secret.stored_password(current) or secret.new_password(), {})


async def issue(ctx: Ctx, current: Body, password: str, annotations: Body) -> None:
    """Make `password` work, and store it in the Secret, which is `current` or empty if missing."""
    if not current and await _went_with_its_namespace(ctx):
        return  # No new Secret could be stored, so a new password would only end the old one.
    name, data = ctx.object.spec.name, secret.data_for(ctx, password)
    if data != current.get("data"):
        check_writable(ctx, current)

    # The server first, so that nobody reads a `password` that does not work yet.
    if password == secret.stored_password(current):
        await _repair_login(ctx, password)
    else:
        await ctx.backend.set_password(name, password, ctx.owner)
        annotations = {secret.SUPPLIED: None} | annotations
    await ctx.backend.allow_tables(name, password, ctx.owner)

    if annotations or data != current.get("data"):
        content = {"metadata": {"annotations": annotations}, "data": data}
        await ensure_child(ctx, SECRETS, ctx.owner.name, content)
    ctx.object.status.secret_name = ctx.owner.name


def check_writable(ctx: Ctx, current: Body) -> None:
    if current.get("immutable"):
        message = f'Secret "{ctx.owner.name}" has to change, but is immutable'
        raise Blocked("SecretImmutable", message, "delete the Secret; a new one is then issued")


async def _went_with_its_namespace(ctx: Ctx) -> bool:
    if ctx.object.status.secret_name is None:
        return False
    namespace = await ctx.namespace(ctx.owner.namespace)
    return namespace is None or namespace.deletion_timestamp is not None


async def _repair_login(ctx: Ctx, password: str) -> None:
    name = ctx.object.spec.name
    if await ctx.backend.password_works(name, password):
        return
    await ctx.backend.set_password(name, password, ctx.owner)
    # If the login still fails, the password was not the cause: pg_hba.conf may keep tenants out
    # from the operator's address. That is no repair, and must not be an Event at every resync.
    if await ctx.backend.why_login_fails(name, password) is None:
        ctx.repaired(f'the login of role "{name}"')
