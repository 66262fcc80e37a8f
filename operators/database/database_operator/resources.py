"""What a Database has on its server: a role and a database. `main.py` puts the steps in order."""

from database_operator.backend.postgres import Postgres
from database_operator.backend.tenant import Tenant
from database_operator.context import Ctx
from finalizers import Blocked, External, Observed, Ours, Owner

LEAVE_IT = "delete this object, which leaves it untouched"
START_EMPTY = "delete this object and create it again to start empty"


class OnServer(External[Ctx, Tenant]):
    """The role and the database have one name, and one mark: the role's comment."""

    has_data = True

    def describe(self, ctx: Ctx) -> str:
        return f'{self.kind} "{ctx.object.spec.name}"'


class TenantRole(OnServer):
    """It is made first, because that takes the name, and dropped last, with the mark."""

    kind = "role"
    if_lost = f"restore the role with its comment, and its database, or {START_EMPTY}"

    async def observe(self, ctx: Ctx) -> Observed[Tenant] | None:
        tenant = await _inspect(ctx)
        # Without our mark the pass stops here, and must leave no DROP DATABASE in status.
        if tenant.mark is None and tenant.database_exists:
            ctx.mark_gone("database")
        elif ctx.listed("database") and not ctx.owner.owns(tenant.mark):
            ctx.removed("database", tenant.name)
        return _role(ctx.backend, tenant)

    async def existed(self, ctx: Ctx) -> bool:
        return ctx.object.status.secret_name is not None

    async def create(self, ctx: Ctx, mark: Owner) -> Observed[Tenant] | None:
        return _role(ctx.backend, await ctx.backend.create_role(ctx.object.spec.name, mark))

    async def remark(self, ctx: Ctx, seen: Observed[Tenant], mark: Owner) -> None:
        if seen.mark is None:
            raise Blocked("Conflict", f"{self.describe(ctx)} cannot be imported", LEAVE_IT)
        await ctx.backend.replace_mark(seen.state.name, seen.mark, mark)

    async def update(self, ctx: Ctx, ours: Ours[Tenant]) -> None:
        ctx.memo[Tenant] = ours.state  # So that the next step need not ask the server again.

    async def suspend(self, ctx: Ctx, ours: Ours[Tenant]) -> None:
        """An adopter's `issue-credentials` lets it in again, in one step with a new password."""
        await ctx.backend.shut_out(ours.state.name, ours.mark)

    async def delete(self, ctx: Ctx, ours: Ours[Tenant]) -> None:
        await ctx.backend.drop_role(ours.state.name, ours.mark)


class TenantDatabase(OnServer):
    kind = "database"
    if_lost = f"restore it, with the role of the same name as its owner, or {START_EMPTY}"

    async def observe(self, ctx: Ctx) -> Observed[Tenant] | None:
        tenant = ctx.memo.pop(Tenant, None) or await _inspect(ctx)
        ctx.memo[TenantDatabase] = tenant.provisioned
        return _database(ctx.backend, tenant)

    async def existed(self, ctx: Ctx) -> bool:
        return bool(ctx.memo[TenantDatabase])  # As `observe` has just seen it.

    async def create(self, ctx: Ctx, mark: Owner) -> Observed[Tenant] | None:
        return _database(ctx.backend, await ctx.backend.create_database(ctx.object.spec.name, mark))

    async def remark(self, ctx: Ctx, seen: Observed[Tenant], mark: Owner) -> None:
        """The role has our mark by now, so a database that lacks it is another role's."""
        message = f"{self.describe(ctx)} cannot be imported, because another role owns it"
        raise Blocked("Conflict", message, f"give it to the role of its name, or {LEAVE_IT}")

    def if_imported(self, ctx: Ctx) -> str:
        return "the import is refused for as long as another role owns the database"

    async def update(self, ctx: Ctx, ours: Ours[Tenant]) -> None:
        """Keep it open to its owner, and closed to other tenants."""
        tenant = ours.state
        if tenant.half_dropped:
            raise Blocked("Lost", f"{self.describe(ctx)} is half dropped", self.if_lost)
        if tenant.public or not tenant.open or not tenant.provisioned:
            await ctx.backend.open_database(tenant.name, ours.mark)
            ctx.repaired(f"who may connect to {self.describe(ctx)}")

    async def delete(self, ctx: Ctx, ours: Ours[Tenant]) -> None:
        await ctx.backend.drop_database(ours.state.name, ours.mark)


async def end_sessions(ctx: Ctx, role: Ours[Tenant]) -> None:
    """Stop the role from logging in, and end its sessions on every database."""
    await ctx.backend.shut_out(role.state.name, role.mark, to_drop=True)


async def _inspect(ctx: Ctx) -> Tenant:
    return await ctx.backend.inspect(ctx.object.spec.name, ctx.owner)


def _role(server: Postgres, tenant: Tenant) -> Observed[Tenant] | None:
    if not tenant.role_exists:
        return None
    return Observed(tenant.mark, server.hold("role", tenant.name), tenant)


def _database(server: Postgres, tenant: Tenant) -> Observed[Tenant] | None:
    """A database has the role's mark only if that role owns it."""
    if not tenant.database_exists:
        return None
    mark = tenant.mark if tenant.owns_database else None
    return Observed(mark, server.hold("database", tenant.name), tenant)
