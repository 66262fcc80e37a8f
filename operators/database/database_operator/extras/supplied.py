"""The Secret in which a tenant supplies the present password of a role that is being imported.

It stays the tenant's, and is only read. Its password is used only if it opens that very role.
"""

from database_operator import secret
from database_operator.context import Ctx
from database_operator.secret import SECRETS
from finalizers import Blocked


def secret_name(ctx: Ctx) -> str:
    return f"{ctx.owner.name}-import"


async def password(ctx: Ctx) -> str | None:
    """None if there is no such Secret. Raises `Blocked` if its password does not work."""
    found = await ctx.client.get(SECRETS, secret_name(ctx), ctx.owner.namespace)
    if found is None:
        return None
    name, saved = ctx.object.spec.name, secret.text_of(found, "password")
    cause: str | None = 'it has no text under the key "password"'
    # A file or `echo` adds a newline, which is seldom part of the password.
    for candidate in filter(None, dict.fromkeys([saved.rstrip("\r\n"), saved])):
        if (cause := await ctx.backend.why_login_fails(name, candidate)) is None:
            return candidate
    raise Blocked(
        "PasswordRefused",
        f'role "{name}" cannot log in with Secret "{secret_name(ctx)}": {cause}',
        "correct the password, or let the role log in from the operator's address, "
        "or delete that Secret to get a new password",
    )
