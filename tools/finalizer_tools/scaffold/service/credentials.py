"""The Secret that hands a login to the tenant."""

import secrets
from base64 import b64decode, b64encode
from typing import Any

from finalizers import Context, Resource, ensure_child, get_child

SECRETS = Resource("v1", "Secret")


async def store_login(ctx: Context[Any], details: dict[str, str]) -> str:
    """Keep these and a password in the object's Secret, and return the password.

    A Secret that is deleted comes back with a new password, which is how to rotate it.
    """
    secret = await get_child(ctx, SECRETS, ctx.owner.name) or {}
    password = b64decode(secret.get("data", {}).get("password", "")).decode().strip()
    password = password or secrets.token_hex(24)
    values = details | {"password": password}
    data = {key: b64encode(value.encode()).decode() for key, value in values.items()}
    await ensure_child(ctx, SECRETS, ctx.owner.name, {"data": data})
    return password
