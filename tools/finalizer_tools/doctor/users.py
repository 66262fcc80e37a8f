"""What a protection finalizer is waiting for. `why` explains it, and `release` respects it."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from finalizer_tools.doctor import known
from finalizer_tools.doctor.item import CLAIMS, PODS, VOLUMES, Item
from finalizer_tools.doctor.leases import possible_namespaces
from finalizer_tools.doctor.operators import Operator, operators
from finalizer_tools.doctor.records import records_awaiting_cleanup
from finalizer_tools.doctor.retention import made_nothing, whole_crd
from finalizer_tools.doctor.rules import rules_for, slips, users_by_rule
from finalizer_tools.doctor.scan import Gaps, inventory
from finalizer_tools.doctor.session import Session
from finalizer_tools.doctor.views import view_of
from finalizers.kube.client import CRDS, NAMESPACES, SECRETS, Body, Resource
from finalizers.leftovers.policy import needs_backend
from finalizers.leftovers.record import Leftover, Place


@dataclass
class Users:
    """The objects and leftovers that one protection finalizer waits for."""

    reason: str
    """The reason that `why` gives while there are any."""
    relation: str
    """Completes "this object ...", as in "uses the claim"."""
    items: list[Item] = field(default_factory=list)
    records: list[Leftover] = field(default_factory=list)
    gaps: Gaps = field(default_factory=dict)
    """What could not be listed, and so may hide more users."""
    unreadable: list[str] = field(default_factory=list)
    """Deferred records that cannot be read. No operator waits for these, so neither do we."""
    operator: Operator | None = None
    """Who removes the finalizer, if not Kubernetes itself."""

    def names(self) -> list[str]:
        leftovers = (f"{each.state} leftover {each.owner.uid}" for each in self.records)
        return [*map(str, self.items), *leftovers]


def content_finalizers(item: Item) -> list[str]:
    """A namespace has a second list of finalizers, in its spec, for what is inside it."""
    return list(item.spec.get("finalizers") or ()) if item.is_a(NAMESPACES) else []


def protects(item: Item, finalizer: str) -> bool:
    """Whether the finalizer keeps the object while others use it. Needs only its metadata."""
    own_rule = known.CLAIM_PROTECTION, known.VOLUME_PROTECTION, known.SERVICE_CIDR_PROTECTION
    return (
        finalizer in own_rule or finalizer.endswith("/in-use") or bool(rules_for(item, finalizer))
    )


def unknown_protection(item: Item, finalizer: str) -> str:
    """What to do first, if only its name shows that the finalizer protects the object."""
    named_so = "protection" in finalizer or "in-use" in finalizer
    if not named_so or protects(item, finalizer) or known.known(finalizer, item):
        return ""
    return f"find out what it protects, and describe that in {known.own_file()}"


async def users_of(session: Session, item: Item, finalizer: str) -> Users | None:
    """None unless this is a finalizer that waits for other objects."""
    match finalizer:
        case known.CLAIM_PROTECTION if item.is_a(CLAIMS):
            pods = await session.items(PODS, item.namespace)
            return Users("ClaimInUse", "uses the claim", [p for p in pods if _mounts(p, item)])
        case known.VOLUME_PROTECTION if item.is_a(VOLUMES):
            return Users("VolumeBound", "is bound to the volume", await _claim_of(session, item))
        case known.FOREGROUND | known.ORPHAN:
            return await _dependents(session, item, finalizer)
        case known.CRD_CLEANUP if item.is_a(CRDS):
            return await _instances(session, item)
        case known.NAMESPACE_CONTENT if item.is_a(NAMESPACES):
            inside = await inventory(session, item.name)
            return Users("ContentRemains", "is in the namespace", inside.items, gaps=inside.gaps)
        case known.SERVICE_CIDR_PROTECTION if item.resource.kind == "ServiceCIDR":
            return Users("InUse", "has an address in it", await _services_in(session, item))
        case _ if doubts := await slips(session, item, finalizer):
            return Users("InUse", "uses it", gaps=doubts)
        case _ if rules_for(item, finalizer):
            found, gaps = await users_by_rule(session, item, finalizer)
            return Users("InUse", "uses it", found, gaps=gaps)
        case _ if finalizer.endswith("/in-use"):
            return await _backend_users(session, item, finalizer.removesuffix("/in-use"))
    return None


async def _services_in(session: Session, cidr: Item) -> list[Item]:
    """The Services with an address that no other ServiceCIDR covers."""

    def covers(item: Item, address: str) -> bool:
        ranges = (ip_network(each, strict=False) for each in item.values("spec.cidrs"))
        return address != "None" and any(ip_address(address) in each for each in ranges)

    others = [each for each in await session.items(cidr.resource) if each.uid != cidr.uid]
    return [
        service
        for service in await session.items(Resource("v1", "Service"))
        if any(
            covers(cidr, address) and not any(covers(other, address) for other in others)
            for address in service.values("spec.clusterIPs")
        )
    ]


def _mounts(pod: Item, claim: Item) -> bool:
    """Whether the PVC protection controller counts the Pod as a user. It must be on a Node."""

    def is_claim(volume: Body) -> bool:
        if "ephemeral" in volume:
            is_shut_down = pod.due is not None and not pod.awaits_kubelet
            is_owner = any(owner["uid"] == pod.uid for owner in claim.owners)
            return is_owner and not is_shut_down and claim.name == f"{pod.name}-{volume['name']}"
        return bool(volume.get("persistentVolumeClaim", {}).get("claimName") == claim.name)

    return bool(pod.spec.get("nodeName")) and any(map(is_claim, pod.spec.get("volumes") or ()))


async def _claim_of(session: Session, volume: Item) -> list[Item]:
    wanted = volume.spec.get("claimRef") or {}
    if not wanted.get("name") or not wanted.get("namespace"):
        return []
    claim = await session.get(CLAIMS, wanted["name"], wanted["namespace"])
    return [claim] if claim and claim.uid == wanted.get("uid") else []


async def _dependents(session: Session, owner: Item, finalizer: str) -> Users:
    around = await inventory(session, owner.namespace)
    every = around.dependents[owner.uid]
    if finalizer == known.ORPHAN:
        return Users("DependentsNotOrphaned", "still names it as owner", every, gaps=around.gaps)
    blocking = [
        each
        for each in every
        if any(ref["uid"] == owner.uid and ref.get("blockOwnerDeletion") for ref in each.owners)
    ]
    return Users("DependentsRemain", "blocks its owner's deletion", blocking, gaps=around.gaps)


async def _instances(session: Session, crd: Item) -> Users:
    users = Users("InstancesRemain", "is an instance of the CRD")
    if resource := session.kinds.named(crd.name):
        users.items = await session.items(resource, metadata_only=True)
    else:
        users.gaps = {crd.name: "no version of it is served"}
    return users


async def _backend_users(session: Session, item: Item, group: str) -> Users | None:
    """The users of a backend or, for a Secret, of every backend that names it."""
    if not item.is_a(SECRETS) and (item.resource.group != group or item.resource.namespaced):
        return None
    users = Users("BackendInUse", "uses the backend")
    every = [] if item.is_a(SECRETS) else [item]
    groups = {group}
    for operator in await operators(session):
        if not operator.backend or operator.backend.group != group:
            continue
        if item.is_a(SECRETS):
            backends = await session.items(operator.backend)
            every += (
                named := [each for each in backends if each.spec.get("secretName") == item.name]
            )
            used = {each.name for each in named}
        elif item.is_a(operator.backend):
            used = {item.name}
        else:
            continue
        users.operator = operator
        groups.add(operator.domain)
        for each in filter(operator.has_finalizer, await session.items(operator.resource)):
            view = await view_of(session, operator, each)
            if operator.backend_of(view) in used and not made_nothing(view):
                users.items.append(each)
    # Records outlive the managed kind's CRD, so look for them even if it has gone.
    await _add_deferred(session, users, groups, every)
    return users if users.operator or users.records else None


async def _needs(session: Session, record: Leftover, backends: list[Item]) -> bool:
    for each in backends:
        if each.name == record.backend:
            crd = await whole_crd(session, each.resource.name)
            return needs_backend(record, Place.of(each.body, crd))
    return False


async def _add_deferred(
    session: Session, users: Users, groups: set[str], backends: list[Item]
) -> None:
    """Add the records of these API groups whose cleanup needs one of these backends."""
    async for stored in records_awaiting_cleanup(session):
        if not (record := stored.record):
            users.unreadable.append(f"{stored.configmap} is not counted: {stored.problem}")
        elif record.owner.kind.partition(".")[2] in groups and await _needs(
            session, record, backends
        ):
            # If the operator's namespace is in doubt, count a record wherever it might be.
            places = await possible_namespaces(session, record.owner.kind)
            if not places or stored.configmap.namespace in places or not stored.problem:
                users.records.append(record.model_copy(update={"spec": {}}))
