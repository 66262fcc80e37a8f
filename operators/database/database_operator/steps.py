"""What happens to a Database: three steps to make it, three to remove it, and the sweep."""

import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator

from database_operator.api import Database, DatabaseSpec
from database_operator.postgres import Postgres, Tenant
from finalizers import Blocked, Context, Found, Hold, Resource, Sweep, ensure_child, get_child

SECRETS = Resource("v1", "Secret")
PASSWORD_BYTES = 24

Ctx = Context[Database, Postgres]


async def create_role(ctx: Ctx) -> None:
    """The role comes first: it carries the mark, and creating it is what takes the name."""
    name = ctx.object.spec.name
    tenant = await ctx.backend.inspect(name)
    for kind in ("database", "role"):
        ctx.removed(kind, name)  # Listed again below if still ours: a stale DROP is dangerous.
    if not tenant.role_exists:
        if tenant.database_exists:
            raise _taken(name)
        if ctx.object.status.secret_name:
            raise _lost(name, "restore it and its role, with the role's comment")
        tenant = await ctx.backend.create_role(name, ctx.owner)
    if await ctx.claim(mark := tenant.mark, f'role "{name}"') and mark:
        await ctx.backend.replace_mark(name, mark, ctx.owner)
    for hold in _holds(ctx.backend, tenant):
        ctx.hold(hold)


async def create_database(ctx: Ctx) -> None:
    """Create it once, and keep it closed to other tenants."""
    name = ctx.object.spec.name
    tenant = await ctx.backend.inspect(name)
    if tenant.provisioned and (tenant.half_dropped or not tenant.database_exists):
        raise _lost(name, f'restore it with "{name}" as its owner')
    if not tenant.database_exists:
        tenant = await ctx.backend.create_database(name, ctx.owner)
    if not tenant.owns_database:
        raise _taken(name)
    if tenant.public or not tenant.open or not tenant.provisioned:
        await ctx.backend.open_database(name, ctx.owner)


async def issue_credentials(ctx: Ctx) -> None:
    """Keep a Secret that works. The password is stored nowhere else, so a lost one is replaced."""
    name = ctx.object.spec.name
    secret = await get_child(ctx, SECRETS, ctx.owner.name) or {}
    stored = b64decode(secret.get("data", {}).get("password", "")).decode(errors="replace")
    intact = re.fullmatch(f"[0-9a-f]{{{2 * PASSWORD_BYTES}}}", stored)
    password = stored if intact else secrets.token_hex(PASSWORD_BYTES)
    data = _secret_data(ctx.backend, name, password)
    if secret.get("immutable") and secret.get("data") != data:
        message = f'Secret "{ctx.owner.name}" needs repair, but is immutable'
        raise Blocked("SecretImmutable", message, "delete the Secret; a new one is then issued")
    # The server first, so that nobody reads a password that does not work yet.
    if not (intact and await ctx.backend.password_works(name, password)):
        await ctx.backend.set_password(name, password, ctx.owner)
    await ensure_child(ctx, SECRETS, ctx.owner.name, {"data": data})
    ctx.object.status.secret_name = ctx.owner.name


async def end_sessions(ctx: Ctx) -> None:
    """Stop our role from logging in, and end its sessions on every database."""
    await ctx.backend.end_sessions(ctx.object.spec.name, ctx.owner)


async def drop_database(ctx: Ctx) -> None:
    """Drop the database if our role owns it. Already gone is success."""
    if await ctx.backend.drop_database(ctx.object.spec.name, ctx.owner):
        ctx.removed("database", ctx.object.spec.name)


async def drop_role(ctx: Ctx) -> None:
    """The role goes last, because the mark goes with it."""
    if await ctx.backend.drop_role(ctx.object.spec.name, ctx.owner):
        ctx.removed("role", ctx.object.spec.name)


async def sweep(on: Sweep[Postgres]) -> AsyncIterator[Found]:
    for tenant in await on.backend.tenants():
        if mark := tenant.mark:
            spec = DatabaseSpec(server=on.backend_name, name=tenant.name)
            yield Found(mark, spec, _holds(on.backend, tenant))


def _holds(server: Postgres, tenant: Tenant) -> list[Hold]:
    """Our role, and the database if the role owns it or is about to."""
    drops = {"role": "DROP ROLE IF EXISTS {}"}
    if tenant.owns_database or not (tenant.database_exists or tenant.provisioned):
        drops = {"database": "DROP DATABASE IF EXISTS {} WITH (FORCE)"} | drops
    return [
        Hold(kind=kind, name=tenant.name, command=server.command(statement, tenant.name))
        for kind, statement in drops.items()
    ]


def _secret_data(server: Postgres, name: str, password: str) -> dict[str, str]:
    # A URI cannot carry a certificate, so it asks for encryption and leaves verifying to ca.crt.
    mode = "disable" if server.spec.ssl_mode == "disable" else "require"
    values = {
        "type": "postgresql",
        "host": server.spec.host,
        "port": str(server.spec.port),
        "database": name,
        "username": name,
        "password": password,
        "uri": f"postgresql://{name}:{password}@{server.address}/{name}?sslmode={mode}",
        "ca.crt": server.spec.ca_bundle,
    }
    return {key: b64encode(value.encode()).decode() for key, value in values.items() if value}


def _taken(name: str) -> Blocked:
    message = f'database "{name}" already exists and belongs to another role'
    return Blocked("Conflict", message, "use another name; deleting this object leaves it alone")


def _lost(name: str, remedy: str) -> Blocked:
    advice = f"{remedy}, or delete this object and create it again to start empty"
    return Blocked("Lost", f'database "{name}" has gone from the server', advice)
