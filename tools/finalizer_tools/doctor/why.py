"""`why`: follows a deletion through whatever it waits for, down to the root causes."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Sequence

from finalizer_tools.doctor import (
    admission,
    evidence,
    foreign,
    known,
    managed,
    pods,
    references,
    refusals,
)
from finalizer_tools.doctor.alike import first_of_each_group, more_alike
from finalizer_tools.doctor.controllers import add_controller
from finalizer_tools.doctor.finding import Finding, Next, without_repeats
from finalizer_tools.doctor.item import PODS, Item
from finalizer_tools.doctor.kinds import split_target
from finalizer_tools.doctor.operators import operator_of
from finalizer_tools.doctor.output import age, count, some
from finalizer_tools.doctor.scan import gap_lines, inventory
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe
from finalizer_tools.doctor.users import Users, content_finalizers, users_of
from finalizer_tools.errors import Failure
from finalizers.kube.client import NAMESPACES, ApiError, Resource

BRANCHES = 10
"""How many of the objects that one finalizer waits for are explained."""
OBJECTS = 100
"""How many are explained in all."""

_API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", namespaced=False)
_READS_NO_STATUS = ("ForeignFinalizer", "InUse", "InstancesRemain", "NothingToWaitFor")
"""Findings that leave it to the object's own node to show what its status says."""

Path = tuple[str, ...]
"""The uids of the objects above a node."""


async def explain(session: Session, target: Sequence[str]) -> Finding:
    try:
        item = await session.find(target)
    except ApiError as error:
        if unreadable := await refusals.conversion_down(session, describe(error)):
            return unreadable
        raise
    except Failure:
        if stranded := await _removed_namespace(session, target):
            return stranded
        raise
    if not item.due:
        return Finding(
            "NotTerminating",
            f"{item} is not being deleted",
            next=[Next("what a delete would do", session.command("finalizers preview", item))],
            causes=await managed.hidden_trouble(session, item),
            item=item,
        )
    return without_repeats(await _Walk(session).terminating(item, ()))


async def _removed_namespace(session: Session, target: Sequence[str]) -> Finding | None:
    """For a namespace that does not exist, but whose objects are still stored."""
    kind, name = split_target(target)
    if session.kinds.resolve(kind).name != NAMESPACES.name:
        return None
    if not (inside := (await inventory(session, name)).items):
        return None
    finding = Finding("NamespaceGone", f"the namespace {name} was removed before its contents")
    # Up to Kubernetes 1.36 nothing in it can be updated. Ask, rather than go by the version.
    for held in [each for each in inside if each.finalizers][:1]:
        refusal = await admission.blocks_release(session, held, held.finalizers[0])
        finding = refusal if refusal and refusal.reason == finding.reason else finding
    if not finding.next:
        finding.advice = "they return with the next namespace of that name, unless you delete them"
    finding.evidence.append(f"it still has {count(len(inside), 'object')}: {some(inside)}")
    finding.next.append(
        Next("then see what is stuck", session.command("finalizers stuck -n", name))
    )
    return finding


class _Walk:
    """Builds one tree of findings, and counts the objects that it has explained."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._budget = OBJECTS

    async def _check(self, subject: object, work: Awaitable[Finding | None]) -> Finding | None:
        """If a request fails, mark this one branch as incomplete and let the others go on."""
        try:
            return await work
        except REQUEST_ERRORS as error:
            unchecked = Finding("Incomplete", f"{subject}: could not be checked", [describe(error)])
            return await refusals.conversion_down(self._session, describe(error)) or unchecked

    async def terminating(self, item: Item, above: Path) -> Finding:
        assert item.due
        if item.in_grace_period:
            return pods.within_grace_period(item)
        session, path = self._session, (*above, item.uid)
        names = [*content_finalizers(item), *item.finalizers]
        probes = [admission.blocks_release(session, item, name) for name in names]
        probes += [admission.blocks_delete(session, item)] if item.awaits_kubelet else []
        answers = await asyncio.gather(*(self._check("admission", each) for each in probes))
        refused = {each.summary: each for each in answers if each}
        checks = [
            self._check("APIServices", self._api_services(item)),
            self._check("its Node", pods.kubelet(session, item)),
            *(self._check(name, self._finalizer(item, name, path)) for name in names),
            self._check("its leftover record", managed.leftover(session, item)),
        ]
        apis, node, *held = await asyncio.gather(*checks)
        for waiting, answer in zip(held[: len(names)], answers, strict=False):
            if waiting and answer:
                waiting.withdraw("finalizers release")
        if node and item.awaits_kubelet and answers[-1]:
            node.withdraw("finalizers force-delete")

        finding = Finding("Terminating", f"{item} has been terminating for {age(item.due)}")
        finding.item = item
        finding.causes = [cause for cause in (apis, node, *refused.values(), *held) if cause]
        finding.evidence = pods.force_is_useless(item)
        finding.evidence += await references.storage_lines(session, item)
        if item.is_a(NAMESPACES):
            finding.evidence += _namespace_conditions(item)
        elif any(each.reason in _READS_NO_STATUS for each in finding.causes):
            finding.evidence += await evidence.lines(session, item)
            finding.evidence += await references.broken_references(session, item)
            finding.causes[:0] = await self._neighbours(item, path, finding.causes)
        if not finding.causes:
            finding.evidence.append("no finalizer holds it, so it should be about to go")
            finding.next = [Next("if it stays", session.command("kubectl delete", item))]
        return finding

    async def _neighbours(self, item: Item, path: Path, causes: list[Finding]) -> list[Finding]:
        """What may keep someone else's controller from finishing."""
        checks = [references.missing_secrets(self._session, item)]
        if any(each.reason == "ForeignFinalizer" for each in causes):
            checks.append(foreign.pause(self._session, item))
            if known.FOREGROUND not in item.finalizers:  # That one's finding has the children.
                checks.append(self._children(item, path))
        return [found for check in checks if (found := await self._check(item, check))]

    async def _children(self, item: Item, path: Path) -> Finding | None:
        owned = (await inventory(self._session, item.namespace)).dependents[item.uid]
        if not (going := [each for each in owned if each.due and each.uid not in path]):
            return None
        users = Users("ChildrenTerminating", "is its child", going)
        finding = await self._protection(item, "", users, path)
        finding.summary = f"it owns {count(len(going), 'terminating object')}"
        finding.evidence = ["guess: its controller waits until they have gone"]
        return finding

    async def _made_again(self, finding: Finding, owner: Item, dependents: list[Item]) -> None:
        """A controller that replaces each dependent keeps a foreground deletion from ending."""
        deleted = owner.meta["deletionTimestamp"]
        newer = [each for each in dependents if each.meta["creationTimestamp"] > deleted]
        if not newer or not (whole := await self._session.reread(newer[0])):
            return
        makers = [each.get("manager") for each in whole.meta.get("managedFields") or ()]
        finding.evidence.append(f"made after the delete: {some(newer)} (by {some(makers[:1])})")
        finding.advice = "if they keep coming, waiting never ends; let the owner go first"
        release = "finalizers release", owner, "--finalizer", known.FOREGROUND
        finding.next.append(Next("its dependents then follow it", self._session.command(*release)))

    async def _finalizer(self, item: Item, name: str, path: Path) -> Finding:
        session = self._session
        if name in content_finalizers(item) and name != known.NAMESPACE_CONTENT:
            return foreign.in_namespace_spec(session, item, name)
        if users := await users_of(session, item, name):
            if users.names() or users.gaps:
                return await self._protection(item, name, users, path)
            if not foreign.leak_lines(item, name):  # Otherwise its controller has more to do.
                return await self._nothing_to_wait_for(item, name, users)
        try:
            operator = await operator_of(session, item.resource, name)
        except REQUEST_ERRORS as error:
            finding = await foreign.finalizer(session, item, name)
            finding.evidence.append(f"could not read its CRD: {describe(error)}")
            finding.withdraw("finalizers release")
            return finding
        if operator and name in operator.finalizers:
            return await managed.cleanup(session, operator, item, name)
        finding = await foreign.finalizer(session, item, name)
        if operator and operator.crd_problem:
            finding.evidence.append(operator.crd_problem)
            finding.withdraw("finalizers release")
        return finding

    async def _protection(self, item: Item, name: str, users: Users, path: Path) -> Finding:
        session = self._session
        tally = Counter(each.resource.kind for each in users.items)
        tally.update(f"{each.state} leftover" for each in users.records)
        waiting = some((f"{n} {kind}" for kind, n in tally.items()), most=len(tally))
        finding = Finding(users.reason, f"{name}: waits for {waiting or 'what cannot be listed'}")
        finding.evidence = [f"incomplete: {line}" for line in gap_lines(users.gaps)]
        finding.evidence += users.unreadable[:BRANCHES]
        if name == known.FOREGROUND:
            await self._made_again(finding, item, users.items)
        # Terminating Pods come first, because claims and namespaces often wait for them.
        ordered = sorted(users.items, key=lambda each: (each.due is None, not each.is_a(PODS)))
        queued: list[Item] = []
        if name in (known.NAMESPACE_CONTENT, known.CRD_CLEANUP):
            queued = [each for each in ordered if not each.due]
            ordered = [each for each in ordered if each.due]
        ordered, alike = first_of_each_group(ordered, BRANCHES)
        shown = ordered[: min(BRANCHES, self._budget)]
        self._budget -= len(shown)
        branches = (self._check(each, self._user(each, users, path)) for each in shown)
        for first, cause in zip(shown, await asyncio.gather(*branches), strict=True):
            finding.causes += [cause] if cause else []
            if others := alike.pop(first.uid, None):
                finding.causes.append(more_alike(session, first, cause, others))
        ordered += [each for others in alike.values() for each in others]
        for reason in dict.fromkeys(users.gaps.values()):
            if unreadable := await refusals.conversion_down(session, reason):
                finding.causes.append(unreadable)
        finding.causes += [
            await managed.deferred(session, each) for each in users.records[:BRANCHES]
        ]
        if rest := [*ordered[len(shown) :], *(r.owner.uid for r in users.records[BRANCHES:])]:
            scope = ["-n", item.name] if item.is_a(NAMESPACES) else ["-A"]
            listing = Next("all that is terminating", session.command("finalizers stuck", *scope))
            summary = f"{count(len(rest), 'more object')}: {some(rest)}"
            finding.causes.append(Finding("More", summary, next=[listing]))
        if users.operator and users.records:  # Only the operator can finish these.
            health = await managed.operator_health(session, users.operator)
            finding.causes += [health] if health.reason != "OperatorAlive" else []
        if queued:
            finding.causes.append(await self._not_yet_deleted(queued))
        return finding

    async def _not_yet_deleted(self, items: list[Item]) -> Finding:
        """Kubernetes deletes these itself. They block the deletion only if that is refused."""
        finding = Finding("NotReached", f"not deleted yet: {some(items)}")
        finding.advice = (
            "Kubernetes gets to these by itself; in a namespace, at its next try after the Pods"
        )
        if held := [each for each in items if each.finalizers]:
            finding.evidence.append(f"with finalizers, which may hold it up next: {some(held)}")
            preview = self._session.command("finalizers preview", held[0])
            finding.next.append(Next("to see what that deletion will destroy", preview))
        one_of_each = {each.resource: each for each in items}.values()
        probes = (self._check(i, admission.blocks_delete(self._session, i)) for i in one_of_each)
        refused = {each.summary: each for each in await asyncio.gather(*probes) if each}
        finding.causes = list(refused.values())
        return finding

    async def _user(self, listed: Item, users: Users, path: Path) -> Finding | None:
        session = self._session
        if listed.uid in path:
            advice = "these wait for each other; remove one of the ownerReferences between them"
            edit = Next("edit it", session.command("kubectl edit", listed))
            return Finding("Cycle", f"{listed} again", advice=advice, next=[edit], item=listed)
        if not (item := await session.reread(listed)):
            return None
        if item.due:
            return await self.terminating(item, path)
        finding = Finding("NotDeleted", f"{item} {users.relation} and is not being deleted")
        finding.item = item
        if users.reason == "DependentsNotOrphaned":
            finding.advice = "keep it; the garbage collector has yet to drop its ownerReference"
            return finding
        if users.reason == "InUse":
            finding.advice = "delete it if it may go; some kinds can instead be pointed at another"
            finding.evidence = evidence.reports(item)
            finding.evidence += await references.storage_lines(session, item)
        for owner in item.owners:
            if owner.get("controller") and owner["uid"] not in path:
                finding.advice = f"{owner['kind']} {owner['name']} may replace it; stop that first"
        finding.next = [
            Next("what deleting it would do", session.command("finalizers preview", item)),
            Next("if it may go", session.command("kubectl delete", item)),
        ]
        if refusal := await self._check("admission", admission.blocks_delete(session, item)):
            finding.withdraw("kubectl delete")
            finding.causes.append(refusal)
        return finding

    async def _nothing_to_wait_for(self, item: Item, name: str, users: Users) -> Finding:
        """Nothing is left to wait for, so whoever should remove the finalizer has not."""
        release = self._session.command("finalizers release", item, "--finalizer", name)
        well_known = known.known(name, item)
        controller = well_known.controller if well_known else users.operator
        finding = Finding(
            "NothingToWaitFor",
            f"{name}: nothing is left to wait for",
            users.unreadable[:BRANCHES],
            advice=f"{controller} should remove it within seconds; if not, see that it is running",
        )
        if well_known:
            await add_controller(self._session, finding, item, name)
        finding.next.append(Next("if it will not come back", release))
        if users.operator:
            finding.causes = [await managed.operator_health(self._session, users.operator)]
        return finding

    async def _api_services(self, namespace: Item) -> Finding | None:
        """While any API group cannot be listed, no namespace can be shown to be empty."""
        if known.NAMESPACE_CONTENT not in content_finalizers(namespace):
            return None
        session = self._session
        failing = [
            _failing_api_service(session, each)
            for each in await session.items(_API_SERVICES)
            if each.condition("Available").get("status") == "False"
            or each.name in session.kinds.unavailable
        ]
        summary = "no namespace can finish while an APIService is failing"
        return Finding("DiscoveryFails", summary, causes=failing) if failing else None


def _failing_api_service(session: Session, api: Item) -> Finding:
    available = api.condition("Available")
    finding = Finding("APIServiceDown", f"{api} does not answer", item=api)
    finding.evidence = [f"{available.get('reason', 'Unknown')}: {available.get('message', '')}"]
    if service := api.spec.get("service"):
        look = session.command("kubectl get services,pods", "-n", service["namespace"])
        finding.next.append(Next(f"bring back the Service {service['name']}", look))
    finding.next.append(Next("only if it was uninstalled", session.command("kubectl delete", api)))
    return finding


def _namespace_conditions(item: Item) -> list[str]:
    """The namespace controller writes what stops it into the namespace's conditions."""
    return [
        f"{c['type']}: {c.get('message', '')}" for c in item.conditions if c["status"] == "True"
    ]
