"""The cluster's admission webhooks: what each applies to, and the state of its Service."""

from contextlib import suppress
from typing import NamedTuple

from finalizer_tools.doctor.finding import Finding, Next
from finalizer_tools.doctor.item import Item, nested
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizers.kube.client import NAMESPACES, Body, Resource

GROUP = "admissionregistration.k8s.io"
MUTATING = Resource(f"{GROUP}/v1", "MutatingWebhookConfiguration", namespaced=False)
VALIDATING = Resource(f"{GROUP}/v1", "ValidatingWebhookConfiguration", namespaced=False)
_ENDPOINTS = Resource("discovery.k8s.io/v1", "EndpointSlice")


class Webhook(NamedTuple):
    configuration: Item
    body: Body

    @property
    def name(self) -> str:
        return str(self.body["name"])


async def webhooks(session: Session) -> list[Webhook]:
    return [
        Webhook(configuration, body)
        for resource in (MUTATING, VALIDATING)
        for configuration in await session.items(resource)
        for body in configuration.body.get("webhooks") or ()
    ]


def covers(rules: list[Body], resource: Resource, *operations: str) -> bool:
    """Whether a webhook's or a policy's rules take in one of these operations on this kind."""
    return any(
        {"*", *operations} & set(rule.get("operations") or ())
        and {"*", resource.group} & set(rule.get("apiGroups") or ())
        and {"*", "*/*", resource.plural} & set(rule.get("resources") or ())
        for rule in rules
    )


async def selects(session: Session, hook: Body, item: Item) -> bool:
    """Whether a webhook's or a policy's label selectors take in this object."""
    namespace = item if item.is_a(NAMESPACES) else None
    if item.namespace:
        every = await session.items(NAMESPACES, metadata_only=True)
        namespace = next((each for each in every if each.name == item.namespace), None)
    return _matches(nested(hook, "objectSelector"), item) and (
        not namespace or _matches(nested(hook, "namespaceSelector"), namespace)
    )


def _matches(selector: Body, item: Item) -> bool:
    labels = nested(item.meta, "labels")

    def holds(term: Body) -> bool:
        key, operator = term["key"], term["operator"]
        found = labels.get(key) in term["values"] if operator.endswith("In") else key in labels
        return found == (operator in ("In", "Exists"))

    wanted = nested(selector, "matchLabels").items() <= labels.items()
    return wanted and all(map(holds, selector.get("matchExpressions") or ()))


async def add_service(session: Session, finding: Finding, client_config: Body) -> None:
    """Add to the finding the state of a webhook's Service, and how to look for its server."""
    if not (service := client_config.get("service")):
        return
    name, namespace = service["name"], service["namespace"]
    with suppress(*REQUEST_ERRORS):
        labels = f"kubernetes.io/service-name={name}"
        ready = sum(
            endpoint.get("conditions", {}).get("ready") is not False
            for each in await session.items(_ENDPOINTS, namespace, labels=labels)
            for endpoint in each.body.get("endpoints") or ()
        )
        finding.evidence.append(f"its Service {namespace}/{name} has {ready} ready endpoints")
    if await session.is_terminating(namespace):
        finding.advice = f"its namespace {namespace} is terminating, so it cannot come back there"
    else:
        look = session.command("kubectl get services,pods", "-n", namespace)
        finding.next.append(Next("look for its server", look))
