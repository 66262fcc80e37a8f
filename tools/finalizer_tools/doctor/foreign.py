"""Explains someone else's finalizer from the traces that its controller leaves."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from finalizer_tools.doctor.controllers import add_controller
from finalizer_tools.doctor.dry_run import would_accept
from finalizer_tools.doctor.evidence import is_manual, setters
from finalizer_tools.doctor.finding import Finding, Next
from finalizer_tools.doctor.item import Item, nested
from finalizer_tools.doctor.kinds import is_built_in
from finalizer_tools.doctor.known import known, matches
from finalizer_tools.doctor.output import clip, some
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizer_tools.doctor.users import unknown_protection
from finalizers.kube.client import Body

_MOST_OWNERS = 3
_PAUSE = re.compile(r"(?i)(reconcil\w*?[-_]?)?(paused?|suspend(ed)?)([-_]?reconcil\w*)?")


async def finalizer(session: Session, item: Item, name: str) -> Finding:
    entry = known(name, item)
    finding = Finding(
        "ForeignFinalizer", f"{name}: waits for {entry.waits_for if entry else 'its controller'}"
    )
    managers = setters(item, name)
    if managers:
        finding.evidence.append(f"set by {', '.join(managers)} (from managedFields)")
    else:
        finding.evidence.append("managedFields does not say who set it")
    if not entry and managers and all(map(is_manual, managers)):
        finding.evidence.append("guess: it came from a manifest, and no controller looks for it")

    if unexpected := _unexpected(item, name):
        finding.evidence += [*unexpected, "guess: nothing was made for it, so nothing would leak"]
        finding.advice = "if it was always so, a manifest set the finalizer; take it out there too"
    else:
        finding.advice = "if its controller reports a problem, mend that, and it finishes by itself"
        await add_controller(session, finding, item, name)
        finding.evidence += leak_lines(item, name)
    release = session.command("finalizers release", item, "--finalizer", name)
    finding.next.append(Next("see what it has reported", session.command("kubectl describe", item)))
    if first := unknown_protection(item, name):
        finding.evidence.append(f"guess: it guards an object in use; to release it, {first}")
    else:
        finding.next.append(Next("last resort, which may leak", release))
    return finding


def _unexpected(item: Item, name: str) -> list[str]:
    """How the object differs from those that a known finalizer is for."""
    if not (entry := known(name, item)) or entry.ids_of(item):
        return []
    return [
        clip(
            f"{path} is {some(item.values(path)) or 'not set'}; the finalizer is for {some(usual)}"
        )
        for path, usual in entry.expects.items()
        if not matches(item.values(path), usual)
    ]


def in_namespace_spec(session: Session, namespace: Item, name: str) -> Finding:
    """A finalizer other than `kubernetes` in a namespace's spec."""
    release = session.command("finalizers release", namespace, "--finalizer", name)
    return Finding(
        "ForeignFinalizer",
        f"{name}: is in spec.finalizers, where Kubernetes removes only its own, `kubernetes`",
        ["editing the namespace cannot remove it: only the finalize subresource can"],
        advice="unless a controller of yours looks for it there, it will stay for ever",
        next=[Next("remove it", release)],
    )


def leak_lines(item: Item, name: str) -> list[str]:
    """What skipping a known finalizer leaves behind, with the ids by which to find that."""
    if not (entry := known(name, item)) or not entry.leaks:
        return []
    ids = [clip(f"  {path}: {some(values)}") for path, values in entry.ids_of(item).items()]
    return [f"if it is skipped, {entry.leaks}", *ids]


async def pause(session: Session, item: Item) -> Finding | None:
    """A pause on the object or its owners. Many controllers then leave even a deletion alone."""
    if any(entry.ignores_pause for name in item.finalizers if (entry := known(name, item))):
        return None  # The pause is not the cause, and may be all that keeps its resources.
    owners: list[Item | None] = []
    with suppress(*REQUEST_ERRORS):
        owners = [await session.owner(item, each) for each in item.owners[:_MOST_OWNERS]]
    for paused in filter(None, [item, *owners]):
        for place, resume in _pauses(paused):
            whose = "it" if paused is item else f"its owner, {paused},"
            finding = Finding("Paused", clip(f"{whose} has {place}"))
            finding.evidence = ["guess: its controller skips it for that reason"]
            finding.advice = "ask whoever paused it; resuming lets the cleanup destroy what it made"
            if await would_accept(session, paused, resume):
                change = "--type", "merge", "-p", json.dumps(resume, separators=(",", ":"))
                command = session.command("kubectl patch", paused, *change)
                finding.next = [Next("if it may be resumed", command)]
            return finding
    return None


def _pauses(item: Item) -> Iterator[tuple[str, Body]]:
    """Each with the merge patch that lifts it."""
    for group in ("annotations", "labels"):
        for key, value in nested(item.meta, group).items():
            if _PAUSE.fullmatch(key.rpartition("/")[2]) and value.lower() != "false":
                yield f"the {group[:-1]} {key}", {"metadata": {group: {key: None}}}
    for key, value in item.spec.items():
        # A suspended Job or a paused Deployment is deleted as usual.
        if value is True and _PAUSE.fullmatch(key) and not is_built_in(item.resource):
            yield f"spec.{key}: true", {"spec": {key: False}}
