"""Taking over a role and its database that were made by hand."""

from psycopg.sql import Identifier

from database_operator import secret
from database_operator.backend import terminate
from database_operator.backend.tenant import Tenant, grant
from database_operator.context import Ctx
from database_operator.credentials import issue
from database_operator.extras import importable, rotation, supplied
from database_operator.resources import TenantRole
from finalizers import Observed, Owner, get_child


class ImportableRole(TenantRole):
    async def remark(self, ctx: Ctx, seen: Observed[Tenant], mark: Owner) -> None:
        if seen.mark:
            await super().remark(ctx, seen, mark)
            return
        name = seen.state.name
        # Whatever can refuse the import does so before anything is written.
        async with ctx.backend.writing(name, mark) as session:
            await importable.check(session, name)
            await supplied.password(ctx)
            # Two objects can be approved for one role. This ends the other's attempt, or sees it.
            await terminate.earlier_writers(session, mark, name)
            await importable.check(session, name)
            await session.run(
                grant(session) + "; COMMENT ON ROLE {role} IS {mark}",
                role=Identifier(name),
                mark=str(mark.finished()),  # Its database counts as complete.
            )

    def if_imported(self, ctx: Ctx) -> str:
        return (
            f'the role\'s password will change unless Secret "{supplied.secret_name(ctx)}" has it '
            'under the key "password"; '
            f'PUBLIC will lose CONNECT and TEMPORARY on database "{ctx.object.spec.name}", '
            "so first grant them to any other role that uses it"
        )


async def keep_supplied_password(ctx: Ctx) -> None:
    """A step. It issues the first Secret of an imported role with the password that it has."""
    if not ctx.importing or await get_child(ctx, secret.SECRETS, ctx.owner.name):
        return
    if password := await supplied.password(ctx):
        await issue(ctx, {}, password, {secret.SUPPLIED: "true"} | rotation.answer(ctx))
