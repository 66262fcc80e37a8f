"""What an operator's Lease tells: where it runs, whether it does, and what stops it working."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.output import age, clip
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizer_tools.errors import Failure
from finalizers import Model, manifests
from finalizers.kube.client import LEASES, ApiError, Body, Resource

RESCUE = "finalizers-rescue"
"""Where records go while their operator has no Lease, and no namespace that could take them."""

_CLUSTER_ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", namespaced=False)
_BINDINGS = Resource("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", namespaced=False)


async def operator_namespace(session: Session, kind: str) -> str:
    """Where the operator of `Kind.group` runs. Raises `Failure` rather than guess."""
    if session.flags.operator_namespace:
        return session.flags.operator_namespace
    places = await possible_namespaces(session, kind)
    if len(places) == 1:
        return places[0]
    if not places and await _is_open(session, RESCUE) and not await open_homes(session, kind):
        return RESCUE
    found = f"a Lease in each of {', '.join(places)}" if places else "no Lease"
    raise Failure(f"the operator of {kind} has {found}: pass --operator-namespace")


async def open_homes(session: Session, kind: str) -> list[str]:
    """The namespaces that RBAC gives for the operator, and in which a record can be created."""
    return [name for name in sorted(await homes(session, kind)) if await _is_open(session, name)]


async def _is_open(session: Session, name: str) -> bool:
    try:
        namespace = await session.namespace_named(name)
    except ApiError as error:
        if error.status != 403:
            raise
        return False
    return bool(namespace and not namespace.due)


async def possible_namespaces(session: Session, kind: str) -> list[str]:
    """The namespaces with a Lease that may be the operator's.

    Any tenant can create a Lease of the right name, but no tenant can bind a ClusterRole. So if
    RBAC shows where the operator's ServiceAccount is, Leases in other namespaces do not count.
    """
    places = {lease.namespace for lease in await _named_leases(session, kind)}
    if places and (authorized := await homes(session, kind)):
        places &= authorized
    return sorted(places)


async def lease_in(session: Session, kind: str, namespace: str) -> Item | None:
    return next(iter(await _named_leases(session, kind, namespace)), None)


async def is_authorized(session: Session, kind: str, namespace: str) -> bool:
    """Whether an administrator has said, by RBAC or by a flag, that the operator runs there."""
    given = session.flags.operator_namespace
    return namespace in ([given] if given else await homes(session, kind))


async def leases(session: Session, namespace: str = "", *, metadata_only: bool) -> list[Item]:
    fields = "metadata.namespace!=kube-node-lease"
    return await session.items(LEASES, namespace, fields=fields, metadata_only=metadata_only)


def kinds_on(lease: Item) -> list[dict[str, str]]:
    """The kinds that the Lease says its operator serves. Any tenant can write such a Lease."""
    try:
        kinds = _Kinds.model_validate_json(lease.annotations.get(manifests.KINDS, "")).kinds
    except ValueError:
        return []
    return [each for each in kinds if {"resource", "kind", manifests.FINALIZERS} <= each.keys()]


class _Kinds(Model):
    version: Literal[1]
    kinds: list[dict[str, str]]


async def _named_leases(
    session: Session, kind: str, namespace: str = "", *, metadata_only: bool = False
) -> list[Item]:
    """The Leases that are named after the kind's CRD, or that list the kind, newest first."""
    resource, group = session.kinds.named(kind), kind.partition(".")[2]

    def serves(lease: Item) -> bool:
        if listed := kinds_on(lease):
            return any(each["kind"] == kind for each in listed)
        if resource:
            return lease.name == resource.name
        # The CRD has gone, so its plural is unknown. The rest of the name is the group.
        return lease.name.partition(".")[2] == group and manifests.CLUSTER_ID in lease.annotations

    found = filter(serves, await leases(session, namespace, metadata_only=metadata_only))
    return sorted(found, key=lambda lease: str(lease.spec.get("renewTime", "")), reverse=True)


async def homes(session: Session, kind: str) -> set[str]:
    """The namespaces of the ServiceAccounts that may write the status of the kind's API group.

    Empty if there are none, as after an uninstall, or if the user may not read RBAC.
    """
    group = kind.partition(".")[2]

    def grants_status(rule: Body) -> bool:
        on_status = any(each.endswith("/status") for each in rule.get("resources") or ())
        return on_status and group in rule.get("apiGroups", ()) and "patch" in rule["verbs"]

    try:
        roles, bindings = await session.items(_CLUSTER_ROLES), await session.items(_BINDINGS)
    except ApiError as error:
        if error.status != 403:
            raise
        return set()
    names = {role.name for role in roles if any(map(grants_status, role.body.get("rules") or ()))}
    return {
        subject["namespace"]
        for binding in bindings
        if binding.body["roleRef"]["name"] in names
        for subject in binding.body.get("subjects") or ()
        if subject["kind"] == "ServiceAccount"
    }


@dataclass(frozen=True)
class OperatorState:
    running: bool | None
    """None if it cannot be told."""
    evidence: str
    namespace: str = ""
    problem: str = ""
    """What stops it from working, in its own words."""
    stopped_at: datetime | None = None
    """If its Lease has run out: the last moment at which it may still have been working."""


async def operator_state(session: Session, kind: str) -> OperatorState:
    """Whether the operator is running, going by its Lease and this machine's clock."""
    try:
        namespace = await operator_namespace(session, kind)
    except Failure as doubt:
        if await _named_leases(session, kind):
            return OperatorState(None, str(doubt))
        return OperatorState(
            False, "it has no Lease in any namespace: it never ran, or was removed"
        )
    if not (lease := await lease_in(session, kind, namespace)):
        return OperatorState(False, f"it has no Lease in {namespace}", namespace)
    return replace(judge(lease), namespace=namespace, problem=_problem(lease))


def judge(lease: Item) -> OperatorState:
    holder, stamp = lease.spec.get("holderIdentity"), lease.spec.get("renewTime")
    stopped = f"{lease} has no holder: the operator was stopped"
    if not stamp:
        return OperatorState(False, stopped)
    duration, now = timedelta(seconds=lease.spec.get("leaseDurationSeconds", 0)), datetime.now(UTC)
    try:
        renewed = datetime.fromisoformat(stamp)
        expiry = renewed + duration
    except (ValueError, OverflowError):  # The API server accepts the years 0 and 9999.
        return OperatorState(None, f"{lease} has the impossible renewTime {stamp}")
    stopped_at = expiry.replace(microsecond=0) if expiry <= now else None
    if not holder:
        return OperatorState(False, stopped, stopped_at=stopped_at)
    if renewed > now + duration:
        return OperatorState(None, f"{lease} was renewed {age(renewed)} from now: check the clocks")
    state = "has expired" if stopped_at else "is held"
    evidence = f"{lease} {state}: {clip(holder)} renewed it {age(renewed)} ago"
    return OperatorState(not stopped_at, evidence, stopped_at=stopped_at)


async def reported_problem(session: Session, kind: str) -> str:
    """`OperatorState.problem` alone. While there is none, this reads nothing but metadata."""
    with suppress(*REQUEST_ERRORS):  # The caller's scan reports Leases that cannot be listed.
        if any(map(_problem, await _named_leases(session, kind, metadata_only=True))):
            return (await operator_state(session, kind)).problem
    return ""


def _problem(lease: Item) -> str:
    return clip(lease.annotations.get(manifests.PROBLEM, ""))
