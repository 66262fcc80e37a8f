"""Finding every mark on a server."""

from collections.abc import AsyncIterator

from database_operator.api import DatabaseSpec
from database_operator.backend.postgres import Postgres
from finalizers import Found, Sweep


async def sweep(on: Sweep[Postgres]) -> AsyncIterator[Found]:
    for tenant in (tenants := await on.backend.tenants()):
        if tenant.mark:
            kinds = ["database", "role"] if tenant.owns_database else ["role"]
            spec = DatabaseSpec.for_cleanup(server=on.backend_name, name=tenant.name)
            yield Found(tenant.mark, spec, [on.backend.hold(kind, tenant.name) for kind in kinds])
    # Roles that were made without ADMIN OPTION get it here, because retained ones have no passes.
    for tenant in tenants:
        if tenant.mark and tenant.role_granted and not tenant.role_administered:
            await on.backend.regain_admin_option(tenant.name)
