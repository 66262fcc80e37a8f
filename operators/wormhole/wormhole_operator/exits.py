"""Exits: ExternalName Services in namespaces that consent. The Lease records where they are."""

from collections.abc import Collection

from finalizers import Body, CrossNamespaceChildren, Resource
from wormhole_operator.backend.leases import Ctx, leases_of

SERVICES = Resource("v1", "Service")


class Exits(CrossNamespaceChildren[Ctx]):
    kind = "Exit"
    resource = SERVICES

    def namespaces(self, ctx: Ctx) -> list[str]:
        return ctx.object.spec.exits

    def content(self, ctx: Ctx) -> Body:
        # Cluster DNS answers with this as a CNAME, so it must be a full name that it can resolve.
        target = f"{ctx.owner.name}.{ctx.owner.namespace}.svc.{ctx.settings.cluster_domain}"
        return {"spec": {"type": "ExternalName", "externalName": target}}

    def set_ready(self, ctx: Ctx, namespace: str, ready: bool) -> None:
        others = set(ctx.object.status.exits) - {namespace}
        ctx.object.status.exits = sorted(others | {namespace} if ready else others)

    async def record(self, ctx: Ctx, namespaces: Collection[str]) -> None:
        for lease in await leases_of(ctx):
            await lease.amend(ctx.client, version=2, exits=sorted(namespaces))

    async def recorded(self, ctx: Ctx) -> set[str]:
        all_terms = [lease.terms for lease in await leases_of(ctx)]
        # Terms of version 1 name no exits, which leaves `status.holds` as the only record.
        if any(terms.version == 1 for terms in all_terms) and not ctx.object.status.holds:
            return await self.search(ctx.client, ctx.owner)
        return {namespace for terms in all_terms for namespace in terms.exits}
