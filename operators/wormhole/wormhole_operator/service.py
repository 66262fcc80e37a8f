"""The Service and the ConfigMap, which live beside the Wormhole and are its children."""

from finalizers import (
    Body,
    Resource,
    Wait,
    ensure_child,
    get_child,
)
from wormhole_operator import attachment
from wormhole_operator.backend.leases import Ctx, fqdn, leased_address
from wormhole_operator.exits import SERVICES

CONFIGMAPS = Resource("v1", "ConfigMap")


async def service(ctx: Ctx) -> None:
    """Send the address's traffic to the Pods."""
    attach, address = ctx.backend.pool.attach, leased_address(ctx)
    ports = [
        {
            "name": each.name or f"{each.protocol.lower()}-{each.port}",
            "port": each.port,
            "protocol": each.protocol,
            "targetPort": each.target_port or each.port,
        }
        for each in ctx.object.spec.ports
    ]
    spec: Body = {"selector": ctx.object.spec.selector, "ports": ports}
    if ":" in address:  # kube-proxy ignores an address of a family that the Service lacks.
        spec["ipFamilyPolicy"] = "PreferDualStack"
    # A creation that arrived late would put the address on a Service after it had gone to another
    # tenant. A late update is refused, so the address is attached by one.
    attached = attachment.request(attach, address)
    await ensure_child(
        ctx, SERVICES, ctx.owner.name, {"spec": spec}, adoptable=True, once_created=attached
    )


async def configmap(ctx: Ctx) -> None:
    """Give the coordinates to workloads, which cannot read a status."""
    data = {"address": leased_address(ctx), "fqdn": fqdn(ctx)}
    await ensure_child(ctx, CONFIGMAPS, ctx.owner.name, {"data": data}, adoptable=True)


async def confirm_address(ctx: Ctx) -> Wait | None:
    """Go on to publish the name only if the load balancer serves the address that it will have."""
    attach = ctx.backend.pool.attach
    if attach.mode != "LoadBalancer":
        return None
    if (body := await get_child(ctx, SERVICES, ctx.owner.name)) is None:
        return Wait(0, "Provisioning", "the Service has just been deleted")
    return await attachment.confirm(attach, leased_address(ctx), body)
