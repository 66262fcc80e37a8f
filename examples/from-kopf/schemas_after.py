"""The same operator after its move. A Controller has replaced the create and delete handlers."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import kopf
import psycopg
from psycopg.sql import SQL, Composed, Identifier, Literal
from pydantic import Field

import finalizers as f

KIND = ("legacy.example.com", "v1", "schemas")


class SchemaSpec(f.ManagedSpec):
    name: Annotated[str, Field(pattern="^[a-z][a-z0-9_]{0,62}$"), f.Immutable]


class SchemaStatus(f.ManagedStatus):
    create: dict[str, Any] | None = None
    """What the create handler returned."""


class Schema(f.Managed):
    resource = f.Resource("legacy.example.com/v1", "Schema")
    spec: SchemaSpec
    status: SchemaStatus = SchemaStatus()


Ctx = f.Context[Schema]


class PostgresSchema(f.External[Ctx]):
    """Its comment is its mark."""

    kind = "schema"
    has_data = True

    def describe(self, ctx: Ctx) -> str:
        return f'schema "{ctx.object.spec.name}"'

    async def observe(self, ctx: Ctx) -> f.Observed | None:
        name = ctx.object.spec.name
        query = "SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace WHERE nspname = {}"
        if not (rows := await run(SQL(query).format(Literal(name)))):
            return None
        command = shlex.join(["psql", "-c", sql(ctx, "DROP SCHEMA {name} CASCADE").as_string()])
        return f.Observed(
            f.Owner.parse(rows[0][0]), f.Hold(kind="schema", name=name, command=command)
        )

    def inherited(self, ctx: Ctx, seen: f.Observed) -> bool:
        """The old operator wrote this only if its own CREATE SCHEMA had succeeded."""
        return ctx.object.status.create == {"schema": ctx.object.spec.name}

    async def create(self, ctx: Ctx, mark: f.Owner) -> None:
        if ctx.inherited and (made := ctx.object.status.create):
            # It has gone, or spec.name was edited under the old operator, which ignored that.
            message = f"the old operator made {made}, and {self.describe(ctx)} does not exist"
            raise f.Blocked("NotInherited", message, "rename or restore the schema")
        await run(sql(ctx, "CREATE SCHEMA {name}; COMMENT ON SCHEMA {name} IS {mark}", mark))

    async def remark(self, ctx: Ctx, seen: f.Observed, mark: f.Owner) -> None:
        await run(sql(ctx, "COMMENT ON SCHEMA {name} IS {mark}", mark))

    async def update(self, ctx: Ctx, ours: f.Ours) -> None:
        ctx.object.status.create = {"schema": ctx.object.spec.name}  # In case of going back.

    async def delete(self, ctx: Ctx, ours: f.Ours) -> None:
        await run(sql(ctx, "DROP SCHEMA {name} CASCADE"))


def sql(ctx: Ctx, template: Any, mark: f.Owner | None = None) -> Composed:
    return SQL(template).format(name=Identifier(ctx.object.spec.name), mark=Literal(str(mark)))


async def run(statements: Composed) -> list[Any]:
    """In one transaction, which is committed only after the server has answered the statements."""
    try:
        async with await psycopg.AsyncConnection.connect(connect_timeout=5) as connection:
            cursor = await connection.execute(statements)
            f.ensure_leading()
            return await cursor.fetchall() if cursor.description else []
    except psycopg.OperationalError as error:
        raise f.Unreachable("PostgreSQL does not answer") from error


controller = f.Controller(
    Schema,
    crd=Path(__file__).with_name("crd-after.yaml"),
    earlier_finalizers=["kopf.zalando.org/KopfFinalizerMarker"],
    steps=[f.ensure(PostgresSchema())],
    finalize=f.Group("cleanup", [f.remove(PostgresSchema())]),
)
f.run_in_kopf(controller)


@kopf.on.field(*KIND, field="spec.team")
def announce(new: Any, logger: kopf.Logger, **_: Any) -> None:
    logger.info("the schema now belongs to the team %r", new)


if __name__ == "__main__":
    f.command_line(controller)()
