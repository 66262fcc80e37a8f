"""Explains the deletion of an object whose kind is built on the helper."""

from finalizer_tools.doctor.finding import Finding, Next
from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.leases import (
    RESCUE,
    homes,
    open_homes,
    operator_state,
    possible_namespaces,
)
from finalizer_tools.doctor.operators import Operator, operators_of
from finalizer_tools.doctor.output import age
from finalizer_tools.doctor.records import records_named, unanswered_call
from finalizer_tools.doctor.retention import (
    CANNOT_TELL,
    as_managed,
    decide,
    how_long,
    in_words,
    made_nothing,
    record_after_release,
    resume_command,
)
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe
from finalizer_tools.doctor.status import read_status
from finalizer_tools.doctor.views import view_of
from finalizer_tools.errors import Failure
from finalizers import Hold
from finalizers.kube.client import Name
from finalizers.leftovers import policy
from finalizers.leftovers.policy import Action, is_paused
from finalizers.leftovers.record import Cause, Cleanup, Held, Leftover
from finalizers.shapes.companion import ANNOTATIONS

_RETAIN = '{"spec":{"deletionPolicy":"Retain"}}'


async def cleanup(session: Session, operator: Operator, item: Item, name: str) -> Finding:
    """Why the operator has not removed its finalizer, `name`."""
    try:
        item = await view_of(session, operator, item)
    except Failure as doubt:
        return Finding("Incomplete", f"{name}: could not be checked", [str(doubt)])
    health, status = await operator_health(session, operator), read_status(item)
    if is_paused(item.annotations):
        finding = Finding("Paused", f"{name}: the object is paused, so its deletion waits")
        finding.evidence = [f"it has the annotation {policy.PAUSED}"]
        finding.evidence += ["cleanupTimeout does not override that"]
        finding.next = [Next("resume it, and the deletion goes on", resume_command(session, item))]
        finding.causes = [health, _holds(status.holds)]
        return finding
    if health.reason in ("OperatorDown", "OperatorFailing"):
        finding = Finding("CleanupNotRunning", f"{name}: nothing is running its cleanup")
    elif status.cleanup:
        finding = Finding("CleanupBlocked", f"{name}: the cleanup is held at {status.cleanup.step}")
    else:
        finding = Finding("CleanupPending", f"{name}: the cleanup has reported no problem")
    if status.cleanup:
        finding.evidence, finding.advice = _cleanup_lines(status.cleanup), status.cleanup.advice
    finding.evidence += filter(None, [*status.unreadable, operator.crd_problem])
    if timeout := item.spec.get("cleanupTimeout"):
        finding.evidence.append(f"cleanupTimeout: the operator defers the cleanup after {timeout}")

    if operator.backend and (backend := operator.backend_of(item)):
        look = session.command("kubectl get", f"{session.kinds.spell(operator.backend)}/{backend}")
        finding.next.append(Next("see its backend", look))
    await _add_ways_out(session, finding, operator, item, name)
    finding.causes = [health, _holds(status.holds)]
    return finding


async def _add_ways_out(
    session: Session, finding: Finding, operator: Operator, item: Item, name: str
) -> None:
    """Say what becomes of the object's resources, and how it can go without their cleanup."""
    if operator.crd_problem:  # `release` would refuse.
        return
    if made_nothing(item):
        finding.evidence.append("it was never admitted, so nothing was made for it")
        release = session.command("finalizers release", item, "--finalizer", name)
        finding.next.append(Next("let it go now", release))
        return
    try:
        decision, _ = await decide(session, operator, item, best_effort=True)
    except CANNOT_TELL as error:
        finding.evidence.append(f"cannot tell if what it holds will be kept: {describe(error)}")
        decision = None
    if decision and decision.action is Action.RETAIN:
        window = " for its recovery window and then destroyed" if decision.window else ""
        because = in_words(decision.cause)
        finding.evidence.append(f"what it holds will be kept{window}, because {because}")
        purpose = "let it go now, and record what is kept"
    else:
        finding.next.append(_keep(session, operator, item))
        purpose = "let it go now; the operator cleans up later"
    flags = await _add_place_for_record(session, finding, operator)
    release = session.command("finalizers release", item, "--finalizer", name, *flags)
    finding.next.append(Next(purpose, release))


async def _add_place_for_record(session: Session, finding: Finding, to: Operator) -> list[str]:
    """With no Lease to go by, `release` must be told where to store. Returns the flags for that."""
    try:
        if session.flags.operator_namespace or await possible_namespaces(session, to.kind):
            return []
        if usable := await open_homes(session, to.kind):
            return ["--operator-namespace", usable[0]] if len(usable) == 1 else []
        for home in sorted(await homes(session, to.kind)):
            finding.evidence.append(f"its operator's namespace, {home}, is going or has gone")
        if not await session.namespace_named(RESCUE):
            create = session.command("kubectl create namespace", RESCUE)
            finding.next.append(Next("make a place for its record", create))
    except REQUEST_ERRORS:
        return []
    finding.evidence.append(f"an operator that you install in {RESCUE} takes up records there")
    return []


def _keep(session: Session, operator: Operator, item: Item) -> Next:
    if operator.crd:
        edit = session.command("kubectl patch", item, "--type", "merge", "-p", _RETAIN)
    else:
        retain = f"{operator.domain}/{ANNOTATIONS['deletionPolicy']}=Retain"
        edit = session.command("kubectl annotate", item, "--overwrite", retain)
    return Next("to keep what it still holds (whatever was removed stays removed)", edit)


async def hidden_trouble(session: Session, item: Item) -> list[Finding]:
    """For a live object: a window that it holds, and a status that its kind has no room for."""
    findings = []
    for operator in await _operators(session, item):
        try:
            view = await view_of(session, operator, item)
        except CANNOT_TELL as error:
            findings.append(Finding("Incomplete", f"{operator}: not checked", [describe(error)]))
            continue
        findings += filter(None, [await _held_window(session, operator, view)])
        if not operator.crd and (ready := view.condition("Ready")).get("status") == "False":
            work = "remove what it no longer asks for" if view.due else "make what it asks for"
            evidence = [f"reason:  {ready['reason']}", f"message: {ready['message']}"]
            finding = Finding("NotReady", f"{operator} has yet to {work}", evidence)
            finding.next = [_keep(session, operator, item)] if view.due else []
            finding.causes = [await operator_health(session, operator)]
            findings.append(finding)
    return findings


async def _operators(session: Session, item: Item) -> list[Operator]:
    try:
        return await operators_of(session, item.resource)
    except REQUEST_ERRORS:  # The findings for its finalizers report this.
        return []


async def leftover(session: Session, item: Item) -> Finding | None:
    """What the record says, for an object that its operator has released and that is still here."""
    for operator in await _operators(session, item):
        if finding := await _leftover(session, operator, item):
            return finding
    return None


async def _leftover(session: Session, operator: Operator, item: Item) -> Finding | None:
    try:
        item = await view_of(session, operator, item)
        if not (stored := await record_after_release(session, operator, item)):
            return None
        record = stored.valid()
    except Failure as doubt:
        return Finding("Incomplete", "its leftover record: could not be checked", [str(doubt)])

    finding = Finding(
        "LeftoverRecorded", f"{operator} has released it, with a {record.state} record"
    )
    if policy.overrules(as_managed(item), record):
        finding.evidence = ["deletionPolicy is Retain, but the operator has not yet seen that"]
        finding.advice = (
            "wait until the record is Retained, or remove the other finalizers with `finalizers "
            "release`, which makes it so; if the object goes before that, its data is destroyed"
        )
    elif record.state != "Deferred":
        finding.evidence = [f"what it held is {how_long(record)}"]
    elif record.cause is Cause.UNANSWERED_CALL:
        finding.evidence = [await unanswered_call(session, record)]
    else:
        finding.evidence = [f"what it held is destroyed as soon as possible ({record.cause})"]
        finding.next = [_keep(session, operator, item)]
        if record.cleanup:
            finding.evidence += _cleanup_lines(record.cleanup)
            finding.advice = record.cleanup.advice
    finding.next.insert(0, _see_records(session, item.namespace))
    if record.state == "Deferred":
        finding.causes = [await operator_health(session, operator)]
    return finding


async def _held_window(session: Session, operator: Operator, item: Item) -> Finding | None:
    """For a live object that is not Ready: an earlier object's window that it keeps from ending."""
    if (ready := item.condition("Ready")).get("status") != "False":
        return None
    try:
        records = await records_named(session, operator.kind, Name.of(item.body))
    except CANNOT_TELL:  # A tenant may not read them, and the object's own status says enough.
        return None
    for record in records:
        if record.in_window and record.held == Held.WANTED:
            reap = session.command("finalizers leftovers reap", record.owner.uid)
            return Finding(
                "WindowHeld",
                f"it holds the recovery window of an earlier object ({record.owner.uid})",
                [
                    f"what that held is {record.how_long}",
                    f"{ready['reason']}: {ready.get('message')}",
                ],
                next=[_see_records(session, item.namespace), Next("or destroy it now", reap)],
            )
    return None


def _see_records(session: Session, namespace: str) -> Next:
    return Next("see it", session.command("finalizers leftovers", "-n", namespace))


async def operator_health(session: Session, operator: Operator) -> Finding:
    try:
        state = await operator_state(session, operator.kind)
    except REQUEST_ERRORS as error:
        return Finding("OperatorUnknown", f"cannot tell if {operator} runs", [describe(error)])
    evidence = [state.evidence, *([f"it reports: {state.problem}"] if state.problem else [])]
    if state.running is None:
        return Finding("OperatorUnknown", f"cannot tell if {operator} runs", evidence)
    if state.running and not state.problem:
        return Finding("OperatorAlive", f"{operator} is running", evidence)
    if state.running:
        finding = Finding("OperatorFailing", f"{operator} is running, but cannot work", evidence)
        finding.advice = (
            "mend what it reports, and the deletion goes on by itself; "
            "if it lacks a permission, apply its chart or its RBAC manifests again"
        )
    else:
        finding = Finding("OperatorDown", f"{operator} is not running", evidence)
        finding.advice = (
            "start it, and the deletion goes on by itself; "
            "if its Pod is there, its log says why it cannot hold its Lease"
        )
    if state.running is False and await _has_lost_its_home(session, operator):
        finding.advice = (
            "it cannot start in a namespace that is being deleted; install it in another, "
            "with its backends' Secrets, and the deletion goes on by itself"
        )
    scope = ["-n", state.namespace] if state.namespace else ["-A"]
    finding.next = [Next("look for it", session.command("kubectl get deployments,pods", *scope))]
    return finding


async def _has_lost_its_home(session: Session, operator: Operator) -> bool:
    try:
        places = await homes(session, operator.kind)
    except REQUEST_ERRORS:
        return False
    return bool(places) and all([await session.is_terminating(each) for each in places])


async def deferred(session: Session, record: Leftover) -> Finding:
    """A cleanup that is still to come as the reason why a backend stays."""
    owner = record.owner
    if record.in_window:
        reap = session.command("finalizers leftovers reap", owner.uid)
        return Finding(
            "RecoveryWindow",
            f"the recovery window of {record.name} ({owner.uid}) needs the backend",
            [f"what it held is {how_long(record)}"],
            next=[_see_records(session, owner.namespace), Next("or destroy it now", reap)],
        )
    evidence = (
        [await unanswered_call(session, record)] if record.cause is Cause.UNANSWERED_CALL else []
    )
    return Finding(
        "DeferredCleanup",
        f"the Deferred cleanup of {owner.namespace}/{owner.name} ({owner.uid}) needs the backend",
        evidence + (_cleanup_lines(record.cleanup) if record.cleanup else []),
        advice=record.cleanup.advice if record.cleanup else "",
        next=[_see_records(session, owner.namespace)],
    )


def _cleanup_lines(cleanup: Cleanup) -> list[str]:
    return [
        f"step:    {cleanup.step} (for {age(cleanup.since)})",
        f"reason:  {cleanup.reason}",
        f"message: {cleanup.message}",
    ]


def _holds(holds: list[Hold]) -> Finding:
    if not holds:
        caveat = "a crash or a restore can lose status; the cleanup goes by owner marks"
        return Finding("HoldsNothing", "its status lists nothing that it holds", [caveat])
    return Finding(
        "Holds",
        "it holds these; to clean up by hand, remove them in this order",
        next=[Next(f"{hold.kind} {hold.name}", hold.command) for hold in holds],
    )
