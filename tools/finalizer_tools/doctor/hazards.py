"""Warns when a delete takes away something that other deletions need in order to finish."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

from finalizer_tools.doctor.finding import Finding
from finalizer_tools.doctor.item import PODS, Item, nested
from finalizer_tools.doctor.known import known
from finalizer_tools.doctor.operators import operator_of
from finalizer_tools.doctor.output import count, some
from finalizer_tools.doctor.references import cleanup_secrets, secrets_in
from finalizer_tools.doctor.scan import Inventory, inventory
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe
from finalizer_tools.doctor.webhooks import covers, selects, webhooks
from finalizer_tools.doctor.workloads import (
    BINDINGS,
    ROLES,
    WORKLOADS,
    Candidate,
    candidates,
    in_control_plane,
    service_account,
)
from finalizers.kube.client import CONFIGMAPS, CRDS, SECRETS, Body, Name, Resource

_SERVICES = Resource("v1", "Service")
_ACCOUNTS = Resource("v1", "ServiceAccount")
_API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", namespaced=False)
_NEEDED = [*WORKLOADS, *BINDINGS, *ROLES, _SERVICES, _ACCOUNTS, SECRETS]


async def hazards(session: Session, deleted: dict[str, Item], around: Inventory) -> list[Finding]:
    """`deleted` is all that the delete removes, by uid. Kubernetes removes it in no order."""
    if not any(each.is_a(kind) for each in deleted.values() for kind in _NEEDED):
        return []
    everywhere = await inventory(session, "")
    items = {each.uid: each for each in (*around.items, *everywhere.items)}
    check = _Check(session, deleted, list(items.values()))
    unchecked = dict(everywhere.gaps)
    checks: dict[str, Callable[[], Awaitable[None]]] = {
        "controllers": check.controllers,
        "credentials": check.credentials,
        "admission webhooks": check.admission_webhooks,
        "conversion webhooks": check.conversion_webhooks,
        "APIServices": check.api_services,
    }
    for name, run in checks.items():
        try:
            await run()
        except REQUEST_ERRORS as error:
            unchecked[name] = describe(error)
    if unchecked:
        summary = f"others may need what this removes: could not check {some(unchecked)}"
        check.findings.append(Finding("Incomplete", summary))
    return check.findings


class _Check:
    def __init__(self, session: Session, deleted: dict[str, Item], items: list[Item]) -> None:
        self._session, self._deleted, self._items = session, deleted, items
        self._by_name = {
            (each.resource.name, Name.of(each.body)): each for each in deleted.values()
        }
        self.findings: list[Finding] = []

    def _going(self, resource: Resource, namespace: str, name: str) -> Item | None:
        return self._by_name.get((resource.name, Name(namespace * resource.namespaced, name)))

    def _warn(self, reason: str, lost: Item, role: str, needy: list[Item]) -> None:
        if needy := [each for each in needy if each.uid != lost.uid]:
            along = sum(each.uid in self._deleted for each in needy)
            when = (
                f"this delete takes {along} of them, and would" if along else "deleting them would"
            )
            evidence = [f"needed by {count(len(needy), 'object')}: {some(needy)}", f"{when} stick"]
            finding = Finding(reason, f"{lost} goes, and is {role}", evidence, item=lost)
            finding.advice = (
                "if it is going for good, delete those first and wait until they have gone"
            )
            self.findings.append(finding)

    async def _held(self) -> list[tuple[Item, str]]:
        """Each object with each of its finalizers, apart from those of the control plane."""
        held = [(each, name) for each in self._items for name in each.finalizers]
        held = [pair for pair in held if not in_control_plane(known(pair[1], pair[0]))]
        whole: dict[str, Item] = {}
        # The scan read only metadata. That is enough for the kinds that may be large or secret.
        for resource in {each.resource for each, _ in held} - {SECRETS, CONFIGMAPS, PODS}:
            places = {each.namespace for each, _ in held if each.resource == resource}
            listed = await self._session.items(resource, places.pop() if len(places) == 1 else "")
            whole |= {each.uid: each for each in listed}
        return [(whole.get(each.uid, each), name) for each, name in held]

    async def controllers(self) -> None:
        needy: dict[tuple[str, str], list[Item]] = defaultdict(list)
        found: dict[object, list[Candidate]] = {}
        workloads: dict[tuple[str, str], Candidate] = {}
        for item, name in await self._held():
            entry = known(name, item)
            chosen_by = [item.values(path) for path in entry.chosen_by] if entry else []
            if (alike := (item.resource, item.namespace, name, str(chosen_by))) not in found:
                found[alike] = await candidates(self._session, item, name)
            for each in found[alike]:
                workloads[each.workload.uid, name] = each
                needy[each.workload.uid, name].append(item)
        for (uid, name), items in needy.items():
            workload, is_guess = workloads[uid, name].workload, workloads[uid, name].is_guess
            role = f"{'at a guess ' * is_guess}the controller of {name}"
            if uid in self._deleted:
                self._warn("RemovesController", workload, role, items)
                continue
            for lost in await self._lost_credentials(workload):
                self._warn("RemovesCredentials", lost, f"used by {workload}, {role}", items)

    async def _lost_credentials(self, workload: Item) -> list[Item]:
        account = {"kind": "ServiceAccount", "name": service_account(workload)}
        lost = [self._going(_ACCOUNTS, workload.namespace, account["name"])]
        lost += [self._going(SECRETS, *name) for name in sorted(secrets_in(workload))]
        if any(each.is_a(kind) for each in self._deleted.values() for kind in BINDINGS + ROLES):
            for binding in [each for kind in BINDINGS for each in await self._session.items(kind)]:
                if any(
                    account.items() <= each.items()
                    and each.get("namespace", binding.namespace) == workload.namespace
                    for each in binding.body.get("subjects") or ()
                ):
                    role = binding.body["roleRef"]
                    [kind] = [each for each in ROLES if each.kind == role["kind"]]
                    gone = self._going(kind, binding.namespace, role["name"])
                    lost.append(self._deleted.get(binding.uid) or gone)
        return [each for each in lost if each]

    async def credentials(self) -> None:
        needy: dict[Name, dict[str, Item]] = defaultdict(dict)
        for item, _ in await self._held():
            # Our own operators write the Secrets that their objects name, and protect the others.
            if (names := cleanup_secrets(item)) and not await operator_of(
                self._session, item.resource
            ):
                for name in names:
                    needy[name][item.uid] = item
        for name, items in needy.items():
            if (secret := self._going(SECRETS, *name)) and not secret.finalizers:
                role = "named by objects whose cleanup may have to log in with it"
                owners = {each["uid"] for each in secret.owners}  # They wrote it, for others.
                readers = [each for each in items.values() if each.uid not in owners]
                self._warn("RemovesCredentials", secret, role, readers)

    async def _lost_server(self, service: Body) -> Item | None:
        """The Service of a webhook or an API if it goes, or else its workload if they all go."""
        if not service:
            return None
        namespace, name = service["namespace"], service["name"]
        if lost := self._going(_SERVICES, namespace, name):
            return lost
        if not any(each.namespace == namespace for each in self._deleted.values()):
            return None
        live = await self._session.get(_SERVICES, name, namespace)
        if not live or not (selector := nested(live.spec, "selector")):
            return None
        servers = [
            each
            for kind in WORKLOADS
            for each in await self._session.items(kind, namespace)
            if selector.items() <= nested(each.spec, "template", "metadata", "labels").items()
        ]
        return servers[0] if servers and all(s.uid in self._deleted for s in servers) else None

    async def admission_webhooks(self) -> None:
        for hook in await webhooks(self._session):
            if (
                hook.body.get("failurePolicy") == "Ignore"
                or hook.configuration.uid in self._deleted
            ):
                continue
            if lost := await self._lost_server(nested(hook.body, "clientConfig", "service")):
                rules = hook.body.get("rules") or []
                # The scan kept no labels, so only the namespaceSelector can rule an object out.
                scope = {"namespaceSelector": hook.body.get("namespaceSelector")}
                needy = [
                    each
                    for each in self._items
                    if covers(rules, each.resource, "DELETE", *["UPDATE"] * bool(each.finalizers))
                    and await selects(self._session, scope, each)
                ]
                role = f"the server of the webhook {hook.name} in {hook.configuration}, which stays"
                self._warn("RemovesWebhook", lost, role, needy)

    async def conversion_webhooks(self) -> None:
        for crd in await self._session.items(CRDS):
            service = nested(crd.spec, "conversion", "webhook", "clientConfig", "service")
            if lost := await self._lost_server(service):
                needy = [each for each in self._items if each.resource.name == crd.name]
                self._warn("RemovesWebhook", lost, f"the conversion webhook of {crd}", needy)

    async def api_services(self) -> None:
        for api in await self._session.items(_API_SERVICES):
            lost = await self._lost_server(nested(api.spec, "service"))
            if lost and api.uid not in self._deleted:
                summary = f"{lost} goes, and is the server of {api}, which stays"
                evidence = ["no namespace can finish its deletion while an APIService is failing"]
                advice = "if it is going for good, delete the APIService first"
                finding = Finding("RemovesAPIServer", summary, evidence, advice=advice, item=lost)
                self.findings.append(finding)
