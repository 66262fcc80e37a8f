"""Giving a role a new password when an annotation asks for one."""

from database_operator import secret
from database_operator.context import Ctx
from database_operator.credentials import check_writable, issue
from database_operator.secret import SECRETS
from finalizers import Body, get_child

ROTATE = "database.example.com/rotate"
"""On the object: each new value asks for a new password."""
ROTATED = "database.example.com/rotated"
"""On the Secret: the value of `ROTATE` that its password answers."""
NEXT_PASSWORD = "next-password"
"""A key that the Secret has only during a rotation."""


async def rotate_password(ctx: Ctx) -> None:
    """A step. One write stores the password and the request that it answers, so no crash can
    part them."""
    if not (wanted := answer(ctx)):
        return
    current = await get_child(ctx, SECRETS, ctx.owner.name)
    if current is None:  # There is nothing to rotate, and the first password answers the request.
        await issue(ctx, {}, secret.new_password(), wanted)
    elif secret.annotation(current, ROTATED) != wanted[ROTATED]:
        password = _next_password(current)
        check_writable(ctx, current)
        await _store_next_password(ctx, current, password)
        await issue(ctx, current, password, wanted)
        role = ctx.object.spec.name
        ctx.event("Rotated", f'role "{role}" has a new password, in Secret "{ctx.owner.name}"')


def answer(ctx: Ctx) -> dict[str, str]:
    """The annotation to store with a password, so that the present request needs no other."""
    wanted = ctx.object.metadata.annotations.get(ROTATE)
    return {ROTATED: wanted} if wanted else {}


def _next_password(current: Body) -> str:
    """A rotation that was cut short goes on with its password, which the server may have."""
    begun = secret.text_of(current, NEXT_PASSWORD)
    return begun if secret.is_generated(begun) else secret.new_password()


async def _store_next_password(ctx: Ctx, current: Body, password: str) -> None:
    """Do this before the server changes. If the Secret cannot be written, the old password then
    still works, and after a crash the Secret still has whichever password does."""
    data = current.get("data", {}) | {NEXT_PASSWORD: secret.encoded(password)}
    if data != current.get("data"):
        await ctx.client.replace(SECRETS, current | {"data": data})
