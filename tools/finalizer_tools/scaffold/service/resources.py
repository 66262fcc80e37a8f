"""The account: how to look at it, make it and remove it. The helper decides when each is safe.

An account has no field that could hold an owner mark, so it is a `NamedResource`, whose mark the
helper keeps. If your resource has a comment, a tag or a label, subclass `External` instead.
"""

from finalizer_tools.scaffold.service.api import Placeholder
from finalizer_tools.scaffold.service.backend.client import AccountState, AdminClient
from finalizer_tools.scaffold.service.credentials import store_login
from finalizers import Context, NamedResource, Ours

Ctx = Context[Placeholder, AdminClient]


class ServerAccount(NamedResource[Ctx, AccountState]):
    kind = "account"
    has_data = True  # So if it goes missing, that is reported, and it is not made again empty.

    def name(self, ctx: Ctx) -> str:
        return ctx.object.spec.account

    async def get(self, backend: AdminClient, name: str) -> AccountState | None:
        return await backend.get(name)

    async def request(self, ctx: Ctx, token: str) -> None:
        """The token is no secret, so the account stays closed until `update` has replaced it."""
        await ctx.backend.create(self.name(ctx), password=token, enabled=False)

    def has_token(self, state: AccountState, token: str) -> bool:
        return state.has_password(token)

    async def update(self, ctx: Ctx, ours: Ours[AccountState]) -> None:
        """The Secret comes first, so that no crash can leave a password that nobody has."""
        name, quota, now = self.name(ctx), ctx.object.spec.quota, ours.state
        password = await store_login(ctx, {"url": ctx.backend.url, "username": name})
        if not (now.enabled and now.has_password(password) and now.quota == quota):
            await ctx.backend.change(name, enabled=True, password=password, quota=quota)
            ctx.repaired(self.describe(ctx))

    async def suspend(self, ctx: Ctx, ours: Ours[AccountState]) -> None:
        """In a recovery window its users are locked out, and so notice while there is time."""
        await ctx.backend.change(self.name(ctx), enabled=False)

    async def destroy(self, ctx: Ctx, state: AccountState) -> None:
        await ctx.backend.delete(self.name(ctx))

    def command(self, backend: AdminClient, name: str) -> str:
        return backend.delete_command(name)

    def if_imported(self, ctx: Ctx) -> str:
        return "an import gives it a new password"
