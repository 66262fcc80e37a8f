"""Says who should remove someone else's finalizer, and what keeps it from doing so."""

from contextlib import suppress

from finalizer_tools.doctor import evidence
from finalizer_tools.doctor.dry_run import would_accept
from finalizer_tools.doctor.finding import Finding, Next
from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.known import Known, known
from finalizer_tools.doctor.leases import judge
from finalizer_tools.doctor.output import some
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe
from finalizer_tools.doctor.workloads import (
    Candidate,
    candidates,
    in_control_plane,
    leases_for,
    service_account,
    writers,
)
from finalizers.kube.client import NAMESPACES

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_MOST = 3
"""How many workloads, and how many Leases, are shown."""


async def add_controller(session: Session, finding: Finding, item: Item, finalizer: str) -> None:
    """Add to the finding who should remove the finalizer, its state, and what to do about that."""
    entry = known(finalizer, item)
    if entry:
        finding.evidence.append(f"it belongs to {entry.project}: {entry.controller} (known.yaml)")
    if in_control_plane(entry):
        return
    states = [judge(each) for each in (await leases_for(session, item, entry))[:_MOST]]
    finding.evidence += [each.evidence for each in states]
    try:
        found = await candidates(session, item, finalizer)
    except REQUEST_ERRORS as error:
        finding.evidence.append(f"could not look for its controller: {describe(error)}")
        return
    problems = [await _add_workload(session, finding, item, each) for each in found[:_MOST]]
    if found and all(problems):
        finding.advice = problems[0]
        if found[0].is_guess:
            finding.advice += f"; otherwise, {await _unseen(session, item, entry)}"
    elif evidence.is_retry_overdue(item):
        finding.advice = "its controller has stopped retrying, or is far behind; see that it runs"
    elif not found:
        finding.evidence.append("no workload that you can see has its rights, Lease or image")
        if accounts := sorted(await writers(session, item)):
            finding.evidence.append(f"no workload uses the ServiceAccount {some(accounts)}")
        is_alive = any(each.running for each in states)
        if not is_alive and not await evidence.has_acted(session, item, finalizer):
            finding.advice = await _unseen(session, item, entry)


async def _unseen(session: Session, item: Item, entry: Known | None) -> str:
    if entry and entry.hosted:
        return (
            "it often runs where you cannot see it, as on a managed cluster; "
            "look there, or in your provider's console, for what is in the way"
        )
    reinstall = await _reinstall(session, item)
    return f"find out if it runs outside the cluster; if it was uninstalled, {reinstall}"


async def _add_workload(session: Session, finding: Finding, item: Item, one: Candidate) -> str:
    """Returns advice if the workload cannot work."""
    workload = one.workload
    account = f"system:serviceaccount:{workload.namespace}:{service_account(workload)}"
    is_forbidden = await _is_forbidden(session, account, item)
    is_guess = one.is_guess or is_forbidden  # Only its name then speaks for it.
    ready = workload.status.get("readyReplicas") or workload.status.get("numberReady", 0)
    wanted = workload.spec.get("replicas", workload.status.get("desiredNumberScheduled", 0))
    finding.evidence += [
        f"{'guess: ' * is_guess}its controller is {workload} ({ready} of {wanted} replicas ready)",
        f"  because {'; '.join([*one.strong, *one.weak])}",
    ]
    if not ready and (workload.due or await session.is_terminating(workload.namespace)):
        finding.evidence.append("it is being deleted, and can start no Pod")
        advice = await _reinstall(session, workload)
    elif workload.spec.get("replicas") == 0:
        scale = session.command("kubectl scale", workload, "--replicas", "1")
        if not is_guess and await would_accept(session, workload, {"spec": {"replicas": 1}}):
            finding.next.append(Next("start it, unless it was stopped on purpose", scale))
        advice = "start it, and it removes the finalizer itself"
    elif not ready:
        describe_it = session.command("kubectl describe", workload)
        finding.next.append(Next("see why it is down", describe_it))
        advice = "get it running, and it removes the finalizer itself"
    else:
        logs = session.command("kubectl logs", workload, "--all-containers", "--tail", "50")
        finding.next.append(Next("read its log", logs))
        if not is_forbidden:
            return ""
        finding.evidence.append(f"{account} may neither update nor patch {item.resource.name}")
        scope = ["-n", item.namespace] if item.namespace else []
        rights = session.command("kubectl auth can-i --list", "--as", account, *scope)
        finding.next.append(Next("see its rights", rights))
        closed = await session.is_terminating(item.namespace)
        how = ", with a ClusterRoleBinding: this namespace takes no new RoleBinding" * closed
        advice = f"give it its rights back, from its chart or manifests{how}"
    return f"if that is its controller, {advice}" if is_guess else advice


async def _is_forbidden(session: Session, account: str, item: Item) -> bool:
    """False also if we may not ask."""
    namespace = account.split(":")[2]
    groups = [
        "system:authenticated",
        "system:serviceaccounts",
        f"system:serviceaccounts:{namespace}",
    ]
    target = {"group": item.resource.group, "resource": item.resource.plural}
    target |= {"namespace": item.namespace, "name": item.name}
    with suppress(*REQUEST_ERRORS):
        for verb in ("update", "patch"):
            request = target | {"verb": verb}
            spec = {"user": account, "groups": groups, "resourceAttributes": request}
            review = await session.client.request("POST", _REVIEWS, {"spec": spec})
            if review["status"]["allowed"]:
                return False
        return True
    return False


async def _reinstall(session: Session, near: Item) -> str:
    advice = "install it again, and it removes the finalizer itself"
    name = near.name if near.is_a(NAMESPACES) else near.namespace
    if await session.is_terminating(name):
        advice += f"; use another namespace, as nothing can be created in {name} any more"
    return advice
