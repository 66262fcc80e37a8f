"""Turns each way in which the API server says no into a cause, a culprit and a way out."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from finalizer_tools.doctor.finding import Finding, Next
from finalizer_tools.doctor.item import Item, nested
from finalizer_tools.doctor.kinds import is_built_in
from finalizer_tools.doctor.output import clip
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe, is_refusal
from finalizer_tools.doctor.webhooks import (
    GROUP,
    MUTATING,
    Webhook,
    add_service,
    covers,
    selects,
    webhooks,
)
from finalizer_tools.errors import Failure
from finalizers.kube.client import CRDS, ApiError, Body

_EXEMPTION = "let-deletions-finish"


class FinalizerPutBack(ApiError):
    """The API server accepted the update, but the finalizer is still in its answer."""

    def __init__(self, finalizer: str) -> None:
        super().__init__(422, "Invalid", f"the update is accepted, but {finalizer} is put back")


class Attempt(NamedTuple):
    item: Item
    operation: str
    """As admission names it: DELETE, or UPDATE for the removal of a finalizer."""

    def __str__(self) -> str:
        return "deleting it" if self.operation == "DELETE" else "removing a finalizer"


async def explain_refusal(session: Session, attempt: Attempt, error: ApiError) -> Finding | None:
    """None if the object has gone or changed since we read it. Raises any other failure again."""
    text, item = describe(error), attempt.item
    if error.status >= 429 and (conversion := await conversion_down(session, text)):
        return conversion
    if not is_refusal(error):
        raise error
    finding = Finding("Refused", f"the API server refuses {attempt}")
    finding.evidence = [clip(f"a dry run says: {text}")]
    finding.advice = "it may refuse only you; if its controller is refused too, change that rule"
    # A webhook chooses its own status and message, so look for its name before anything else.
    with suppress(*REQUEST_ERRORS):  # The finding is true even without the details.
        if denied := re.match(r'admission webhook "([^"]+)" denied the request', text):
            await _webhook_denies(session, finding, attempt, denied[1])
        elif down := re.match(r'[\w :]*failed calling webhook "([^"]+)"', text):
            await _webhook_down(session, finding, attempt, down[1])
        elif policy := re.search(r"(\w+Policy) '([^']+)'(?: with binding '([^']+)')? denied", text):
            await _policy_denies(session, finding, attempt, *policy.groups())
        elif re.search(r'User ".*" cannot \w+ resource', text):
            finding = Finding("Incomplete", f"webhooks were not checked: you may not try {attempt}")
            verb = "delete" if attempt.operation == "DELETE" else "patch"
            finding.advice = f"ask someone who may {verb} {item.resource.name} to run this"
        elif error.status == 404 and text == f'namespaces "{item.namespace}" not found':
            finding = namespace_gone(session, item.namespace)
        elif isinstance(error, FinalizerPutBack) or " is invalid: " in text:
            await _changed_or_invalid(session, finding, attempt)
        elif error.status in (404, 409, 422):  # A failed test in a JSON Patch is a plain 422.
            return None
    return finding


async def find(session: Session, target: Sequence[str]) -> Item:
    """`session.find`, which also names a conversion webhook that keeps it from reading."""
    try:
        return await session.find(target)
    except ApiError as error:
        raise await unreadable(session, error, *target, "-n", session.namespace) from None


async def unreadable(session: Session, error: ApiError, *target: str | Item) -> Exception:
    """What to raise for a read that failed: `error`, unless a conversion webhook is to blame."""
    if not (finding := await conversion_down(session, describe(error))):
        return error
    why = session.command("finalizers why", *target)
    return Failure(f"{finding.summary}; for the way out, see {why}")


def namespace_gone(session: Session, name: str) -> Finding:
    return Finding(
        "NamespaceGone",
        f"the namespace {name} was removed before its contents, so nothing in it can be updated",
        ["that happens when a namespace's spec.finalizers is emptied by hand"],
        advice="create it again, let its contents finish, and then delete it",
        next=[Next("create it again", session.command("kubectl create namespace", name))],
    )


async def conversion_down(session: Session, error: str) -> Finding | None:
    """The finding for an error, from a read or a write, if it is that of a conversion webhook."""
    if not (failed := re.search(r"conversion webhook for ([^/\s]+)/\S+, Kind=(\w+)", error)):
        return None
    kind = f"{failed[2]}.{failed[1]}"
    summary = f"the conversion webhook of {kind} fails, so its objects cannot be read or changed"
    finding = Finding("ConversionWebhookDown", summary, [clip(error)], advice="bring it back")
    with suppress(*REQUEST_ERRORS):
        resource = session.kinds.named(kind)
        if resource and (crd := await session.get(CRDS, resource.name)):
            finding.item = crd
            finding.evidence.append(f"it is registered in {crd}")
            server = nested(crd.spec, "conversion", "webhook", "clientConfig")
            await add_service(session, finding, server)
            finding.evidence.append("without it, fields that differ between versions may be lost")
            off = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
            finding.next.append(
                Next("only if it was uninstalled", _patch(session, crd, off, "merge"))
            )
    return finding


async def _webhook_down(session: Session, finding: Finding, attempt: Attempt, name: str) -> None:
    finding.reason = "WebhookDown"
    finding.summary = f"the admission webhook {name} is down, and blocks {attempt}"
    finding.advice = "bring it back; until then no controller can do this either"
    for hook in await _registered(session, finding, name):
        await add_service(session, finding, hook.body["clientConfig"])
        remove = session.command("kubectl delete", hook.configuration)
        finding.next.append(Next("only if it was uninstalled", remove))
    finding.evidence = list(dict.fromkeys(finding.evidence))
    finding.next = list(dict.fromkeys(finding.next))


async def _webhook_denies(session: Session, finding: Finding, attempt: Attempt, name: str) -> None:
    finding.reason = "WebhookDenies"
    finding.summary = f"the admission webhook {name} denies {attempt}"
    finding.advice = "mend what it objects to, if that can be done; it may also deny only you"
    for hook in await _registered(session, finding, name):
        finding.next += await _exempt(session, attempt, hook.configuration, name)


async def _registered(session: Session, finding: Finding, name: str) -> list[Webhook]:
    found = [each for each in await webhooks(session) if each.name == name]
    for configuration, _ in found:
        _blame(session, finding, configuration, f"it is registered in {configuration}")
    return found


def _blame(session: Session, finding: Finding, culprit: Item, evidence: str) -> None:
    finding.item = finding.item or culprit
    finding.evidence.append(evidence)
    finding.next.append(Next("see its rules", session.command("kubectl describe", culprit)))


async def _policy_denies(
    session: Session, finding: Finding, attempt: Attempt, kind: str, name: str, bound_by: str | None
) -> None:
    finding.reason, finding.summary = "PolicyDenies", f"the {kind} {name} denies {attempt}"
    finding.advice = "mend what it objects to, if that can be done; it may also deny only you"
    lacks_parameters = "no params found" in finding.evidence[0]
    if lacks_parameters and bound_by:
        # The API server looks for the parameters before it looks at any matchConditions.
        finding.advice = "its parameters have gone; create them again, if their namespace allows"
        if binding := await _admission_object(session, f"{kind}Binding", bound_by):
            _blame(session, finding, binding, f"{binding} denies all that has no parameters")
            for action, purpose in (("Allow", "or have it allow all that"), ("Deny", "to undo")):
                change = {"spec": {"paramRef": {"parameterNotFoundAction": action}}}
                finding.next.append(Next(purpose, _patch(session, binding, change, "merge")))
    elif policy := await _admission_object(session, kind, name):
        _blame(session, finding, policy, f"it is bound by {bound_by or 'no binding that it names'}")
        finding.next += await _exempt(session, attempt, policy)


async def _admission_object(session: Session, kind: str, name: str) -> Item | None:
    resource = session.kinds.named(f"{kind}.{GROUP}")
    return await session.get(resource, name) if resource else None


async def _changed_or_invalid(session: Session, finding: Finding, attempt: Attempt) -> None:
    """We changed only the finalizers. So admission changed more, or the object was invalid before.

    The API server does not say which webhook changed what, so each that applies is a suspect.
    """
    item = attempt.item
    suspects = [
        (hook.configuration, hook.name)
        for hook in await webhooks(session)
        if hook.configuration.is_a(MUTATING)
        and covers(hook.body.get("rules") or [], item.resource, "UPDATE")
        and await selects(session, hook.body, item)
    ]
    if policies := session.kinds.named(f"MutatingAdmissionPolicy.{GROUP}"):
        for policy in await session.items(policies):
            scope = nested(policy.spec, "matchConstraints")
            rules = scope.get("resourceRules") or []
            if covers(rules, item.resource, "UPDATE") and await selects(session, scope, item):
                suspects.append((policy, ""))
    suspects = [each for each in suspects if not _is_exempt(*each)]
    if suspects:
        finding.reason = "UpdateMutated"
        finding.summary = f"admission changes the update, and so undoes or spoils {attempt}"
        finding.advice = "it should leave terminating objects alone; if several apply, try each"
        for culprit, hook in suspects:
            named = f"the webhook {hook} in {culprit}" if hook else str(culprit)
            _blame(session, finding, culprit, f"{named} may change this update")
            finding.next += await _exempt(session, attempt, culprit, hook)
        return
    finding.reason = "ObjectInvalid"
    finding.summary = "the object is not valid as it stands, so every update of it is refused"
    finding.advice = "correct the field that the error names"
    finding.next.append(Next("edit it", session.command("kubectl edit", item)))
    if not is_built_in(item.resource) and (crd := await session.get(CRDS, item.resource.name)):
        finding.item = crd
        finding.advice += f"; if it cannot change, loosen that rule in {crd}"
        finding.next.append(Next("or edit the rule", session.command("kubectl edit", crd)))


def _is_exempt(culprit: Item, hook: str) -> bool:
    hooks = [each for each in culprit.body.get("webhooks") or () if each["name"] == hook]
    conditions = (hooks[0] if hooks else culprit.spec).get("matchConditions") or ()
    return any(each["name"] == f"{_EXEMPTION}-update" for each in conditions)


async def _exempt(session: Session, attempt: Attempt, culprit: Item, hook: str = "") -> list[Next]:
    """Commands that have a webhook or a policy skip this sort of request, and that undo that."""
    item = attempt.item
    if attempt.operation == "UPDATE":
        name, what = f"{_EXEMPTION}-update", "updates of terminating objects"
        expression = 'request.operation != "UPDATE" || !has(oldObject.metadata.deletionTimestamp)'
    elif item.due or await session.is_terminating(item.namespace):
        name, what = f"{_EXEMPTION}-delete", f"deletes in {item.namespace}"
        expression = 'request.operation != "DELETE" || !has(request.namespace)'
        expression += f" || request.namespace != {json.dumps(item.namespace)}"
    else:  # Nobody has decided that this object must go, so the rule may be doing its job.
        return []

    def patch(condition: Body) -> str:
        change = {"matchConditions": [{"name": name} | condition]}
        whole = {"webhooks": [{"name": hook} | change]} if hook else {"spec": change}
        return _patch(session, culprit, whole, "strategic")

    return [
        Next(f"or have it skip {what}", patch({"expression": expression})),
        Next("to undo", patch({"$patch": "delete"})),
    ]


def _patch(session: Session, item: Item, change: object, form: str) -> str:
    text = json.dumps(change, separators=(",", ":"))
    return session.command("kubectl patch", item, "--type", form, "-p", text)
