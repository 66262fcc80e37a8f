"""Opening a wormhole, and keeping it open."""

from collections.abc import Iterator
from contextlib import contextmanager

from finalizers import (
    ApiError,
    Blocked,
    Body,
    Context,
    Owner,
    Resource,
    Wait,
    ensure_child,
    is_child,
)
from wormhole_operator import exits
from wormhole_operator.api import Wormhole, WormholeSettings, canonical
from wormhole_operator.dns import Zone
from wormhole_operator.exits import SERVICES
from wormhole_operator.leases import LEASES, Lease, Terms, ledger
from wormhole_operator.marks import MARK, mark_of

CONFIGMAPS = Resource("v1", "ConfigMap")

Ctx = Context[Wormhole, Zone, WormholeSettings]


async def prune_exits(ctx: Ctx) -> None:
    """Close exits that are no longer wanted or accepted. It is first, so no outage delays it."""
    status = ctx.object.status
    allowed = [each for each in exit_namespaces(ctx) if await _why_no_exit(ctx, each) is None]
    for body in await our_exits(ctx):
        if body["metadata"]["namespace"] not in allowed:
            await ctx.client.delete(SERVICES, body, if_unchanged=True)
            hold = exits.hold(body)
            ctx.removed(hold.kind, hold.name)
    status.exits = [each for each in status.exits if each in allowed]


async def reserve_coordinates(ctx: Ctx) -> Wait | None:
    """Find our lease, adopt an earlier object's, or take a new one."""
    zone, spec = ctx.backend, ctx.object.spec
    lease = await _existing_lease(ctx) or await _new_lease(ctx)
    if lease is None:
        ctx.object.status.address = None
        return Wait(5, "PoolExhausted", f'the pool "{spec.pool}" has no free address')
    # The TTL is stored before it is published, and never lowered: resolvers may have the old one.
    ttl = max(lease.terms.ttl, zone.pool.ttl)
    lease = await lease.amend(ctx.client, ctx.owner, ttl=ttl, withdrawn_at=None)
    if lease.terms.inherited_from:
        await prune_exits(ctx)  # The earlier object may have had others.
    ctx.hold(zone.hold(zone.fqdn(spec.hostname), ctx.owner))
    ctx.hold(lease.hold)
    ctx.object.status.address = lease.terms.address
    ctx.log(address=lease.terms.address)
    return None


async def service(ctx: Ctx) -> None:
    """Send the address's traffic to the Pods."""
    attach, address = ctx.backend.pool.attach, _address(ctx)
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
    if attach.mode == "ExternalIPs":
        spec |= {"type": "ClusterIP", "externalIPs": [address]}
        await _child(ctx, SERVICES, {"spec": spec}, {})
    else:
        spec |= {"type": "LoadBalancer", "externalIPs": None}
        await _child(ctx, SERVICES, {"spec": spec}, {attach.annotation: address})


async def configmap(ctx: Ctx) -> None:
    """Give the coordinates to workloads, which cannot read a status."""
    data = {"address": _address(ctx), "fqdn": ctx.backend.fqdn(ctx.object.spec.hostname)}
    await _child(ctx, CONFIGMAPS, {"data": data}, {})


async def publish_dns(ctx: Ctx) -> None:
    """Point the name at the address."""
    zone, status = ctx.backend, ctx.object.status
    name = zone.fqdn(ctx.object.spec.hostname)
    entry = await zone.read(name)
    if entry and not await is_ours(ctx, entry.mark):
        status.fqdn = None
        await ctx.claim(entry.mark, f"the DNS name {name}")
    await zone.publish(name, entry, _address(ctx), ctx.owner)
    status.fqdn = name


async def open_exits(ctx: Ctx) -> Wait | None:
    """Open every exit that can be opened, and only then report one that cannot."""
    opened, problems = [], []
    for namespace in exit_namespaces(ctx):
        if problem := await _why_no_exit(ctx, namespace) or await _open_exit(ctx, namespace):
            problems.append(problem)
        else:
            opened.append(namespace)
    ctx.object.status.exits = opened
    for problem in problems:
        if isinstance(problem, Blocked):
            raise problem
    return next((problem for problem in problems if isinstance(problem, Wait)), None)


def exit_namespaces(ctx: Ctx) -> list[str]:
    """Our own namespace needs no alias: the Service itself has that name."""
    return sorted(set(ctx.object.spec.exits) - {ctx.owner.namespace})


async def our_leases(ctx: Ctx) -> list[Lease]:
    found = await ledger(ctx.client, ctx.settings.namespace).find(ctx.owner)
    return [lease for lease in found if ctx.owner.owns(lease.mark)]


async def our_exits(ctx: Ctx) -> list[Body]:
    named = [(namespace, ctx.owner.name) for namespace in exit_namespaces(ctx)]
    found = await exits.index(ctx.client).find(ctx.owner, also=named)
    return [body for body in found if await is_ours(ctx, mark_of(body))]


async def is_ours(ctx: Ctx, mark: Owner | None) -> bool:
    """Whether `mark` is ours, or came with an adopted lease and is yet to be replaced."""
    if mark is None or mark.cluster != ctx.owner.cluster:
        return False
    if mark.uid == ctx.owner.uid:
        return True
    return any(mark.uid in lease.terms.inherited_from for lease in await our_leases(ctx))


async def _existing_lease(ctx: Ctx) -> Lease | None:
    spec = ctx.object.spec
    found = await ledger(ctx.client, ctx.settings.namespace).find(ctx.owner)
    if ours := [lease for lease in found if ctx.owner.owns(lease.mark)]:
        return ours[0] if len(ours) == 1 else await _keep_one(ctx, ours)
    for lease in found:
        if (lease.terms.pool, lease.terms.hostname) == (spec.pool, canonical(spec.hostname)):
            await ctx.claim(lease.mark, f"the address {lease.terms.address}")
            # This one write is the adoption: from here on, cleanup takes the earlier marks too.
            earlier = (lease.mark.uid, *lease.terms.inherited_from)
            return await lease.amend(
                ctx.client, ctx.owner, inherited_from=earlier, withdrawn_at=None
            )
    if found and spec.adopt:
        terms = found[0].terms
        raise Blocked(
            "Conflict",
            f'an earlier object of this name left "{terms.hostname}" in the pool "{terms.pool}"',
            "create this object with that hostname and pool, or set spec.adopt to false",
        )
    return None


async def _keep_one(ctx: Ctx, leases: list[Lease]) -> Lease:
    """A creation that we gave up on can still land. Keep the address that was published."""
    entry = await ctx.backend.read(ctx.backend.fqdn(ctx.object.spec.hostname))
    kept = max(leases, key=lambda each: bool(entry and each.terms.address in entry.addresses))
    for spare in leases:
        if spare is not kept:
            await ctx.client.delete(LEASES, spare.body, if_unchanged=True)
    return kept


async def _new_lease(ctx: Ctx) -> Lease | None:
    zone, spec = ctx.backend, ctx.object.spec
    name = zone.fqdn(spec.hostname)
    terms = Terms(
        address=ctx.object.status.address or "",
        pool=spec.pool,
        hostname=canonical(spec.hostname),
        ttl=zone.pool.ttl,
    )
    # A name that is another's gets no address. One that outlived its Lease asks for the same again.
    if entry := await zone.read(name):
        if await ctx.claim(entry.mark, f"the DNS name {name}") and entry.mark:
            terms.inherited_from = (entry.mark.uid,)
        terms.address = next(iter(entry.addresses), terms.address)
        terms.ttl = max(terms.ttl, entry.ttl)
    return await ledger(ctx.client, ctx.settings.namespace).take(ctx.owner, terms, zone.pool.ranges)


async def _child(ctx: Ctx, resource: Resource, content: Body, annotations: Body) -> None:
    # Children carry the mark too, because `--cascade=orphan` strips their owner reference.
    if ctx.object.spec.adopt:
        await _adopt_child(ctx, resource)
    meta = {"annotations": annotations | {MARK: str(ctx.owner)}}
    with _refusals(resource, ctx.owner.namespace):
        await ensure_child(ctx, resource, ctx.owner.name, content | {"metadata": meta})


async def _adopt_child(ctx: Ctx, resource: Resource) -> None:
    body = await ctx.client.get(resource, ctx.owner.name, ctx.owner.namespace)
    if body and not is_child(ctx, body) and await is_ours(ctx, mark_of(body)):
        kind = ctx.object.resource
        reference = {"apiVersion": kind.api_version, "kind": kind.kind, "controller": True}
        reference |= {"name": ctx.owner.name, "uid": ctx.owner.uid}
        body["metadata"]["ownerReferences"] = [reference]
        await ctx.client.replace(resource, body)


async def _why_no_exit(ctx: Ctx, namespace: str) -> Blocked | Wait | None:
    meta = await ctx.namespace(namespace)
    if meta is None or meta.deletion_timestamp:
        message = f'the namespace "{namespace}" does not exist, or is being deleted'
        return Wait(60, "ExitNamespaceMissing", message)
    if not exits.accepts(meta.annotations.get(exits.CONSENT, ""), ctx.owner.namespace):
        return Blocked(
            "ExitNotAccepted",
            f'the namespace "{namespace}" does not accept exits from "{ctx.owner.namespace}"',
            f"have {ctx.owner.namespace} added to that namespace's annotation {exits.CONSENT}",
        )
    return None


async def _open_exit(ctx: Ctx, namespace: str) -> Blocked | None:
    current = await ctx.client.get(SERVICES, ctx.owner.name, namespace)
    try:
        if current and not await is_ours(ctx, mark_of(current)):
            await ctx.claim(mark_of(current), f"the Service {namespace}/{ctx.owner.name}")
        with _refusals(SERVICES, namespace):
            domain = ctx.settings.cluster_domain
            body = await exits.ensure(ctx.client, ctx.owner, namespace, domain, current)
    except Blocked as problem:
        return problem
    ctx.hold(exits.hold(body))
    return None


@contextmanager
def _refusals(resource: Resource, namespace: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in (400, 403, 422):
            raise
        message = f'the API server refuses the {resource.kind} in "{namespace}": {error}'
        advice = "change the spec, or the quota or admission policy that the message names"
        raise Blocked("ObjectRefused", message, advice) from None


def _address(ctx: Ctx) -> str:
    """As `reserve_coordinates` set it earlier in this pass."""
    assert ctx.object.status.address
    return ctx.object.status.address
