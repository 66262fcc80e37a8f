"""`preview`: what a delete would set in motion. It changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from finalizer_tools.doctor import known
from finalizer_tools.doctor.admission import dry_run_delete
from finalizer_tools.doctor.finding import Finding
from finalizer_tools.doctor.hazards import hazards
from finalizer_tools.doctor.item import CLAIMS, VOLUMES, Item
from finalizer_tools.doctor.operators import Operator, operator_of, operators_of
from finalizer_tools.doctor.output import BOLD, note, say, some
from finalizer_tools.doctor.references import CONTENT, SNAPSHOT, disk_ids
from finalizer_tools.doctor.retention import (
    CANNOT_TELL,
    as_managed,
    decide,
    in_words,
    record_after_release,
)
from finalizer_tools.doctor.scan import Gaps, Inventory, gap_data, gap_lines, inventory
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe, is_refusal
from finalizer_tools.doctor.status import read_status
from finalizer_tools.doctor.users import content_finalizers, protects, users_of
from finalizer_tools.doctor.views import view_of
from finalizers.kube.client import CRDS, EVENTS, NAMESPACES, Body
from finalizers.kube.models import rfc3339
from finalizers.leftovers.policy import Action, is_paused, overrules, window_end

_LINES = 50
_DRY_RUN = "the dry run"


class Held(NamedTuple):
    """A finalizer that would delay the deletion of `item`."""

    item: Item
    finalizer: str
    waits_for: str


class Fate(NamedTuple):
    """What becomes of one resource outside the cluster."""

    item: Item
    kind: str
    name: str
    fate: str
    because: str


@dataclass
class Preview:
    item: Item
    refusal: str | None = None
    held: list[Held] = field(default_factory=list)
    collected: list[Item] = field(default_factory=list)
    external: list[Fate] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    gaps: Gaps = field(default_factory=dict)

    @property
    def exit_status(self) -> int:
        return 1 if self.refusal else 3 if self.gaps else 0

    def data(self) -> Body:
        return {
            "object": self.item.reference(),
            "refusal": self.refusal,
            "finalizers": [
                {"object": item.reference(), "name": name, "waitsFor": waits_for}
                for item, name, waits_for in self.held
            ],
            "collected": [each.reference() for each in self.collected],
            "external": [
                {"object": item.reference(), "kind": kind, "name": name, "fate": fate, "why": why}
                for item, kind, name, fate, why in self.external
            ],
            "warnings": [each.data() for each in self.warnings],
            "incomplete": gap_data(self.gaps),
        }

    def show(self) -> None:
        verdict = f"would refuse: {self.refusal}" if self.refusal else "would accept it"
        if _DRY_RUN in self.gaps:
            verdict = "did not answer"
        say(f"Deleting {self.item} (a dry run): the API server {verdict}")
        if self.item.due:
            say("It is already being deleted.")
        held = [f"{item}: {name} waits for {waits_for}" for item, name, waits_for in self.held]
        fates = [f"{f.fate}: {f.kind} {f.name}, of {f.item} ({f.because})" for f in self.external]
        _section("Finalizers that would hold it up", held, _LINES)
        _section("Objects that would go with it", list(map(str, self.collected)), _LINES)
        _section("External resources that we know of", fates, len(fates))
        for warning in self.warnings[:_LINES]:
            say()
            warning.show("Warning: ")
        for line in gap_lines(self.gaps):
            note(f"incomplete: {line}")


def _section(heading: str, lines: list[str], most: int) -> None:
    say()
    say(f"{heading}:", BOLD)
    for line in lines[:most] or ["none"]:
        say(line, indent="  ")
    if len(lines) > most:
        say(f"and {len(lines) - most} more; -o yaml lists them all", indent="  ")


async def preview(session: Session, item: Item, cascade: str) -> Preview:
    result = Preview(item)
    try:
        await dry_run_delete(session, item, cascade.capitalize())
    except REQUEST_ERRORS as error:
        if is_refusal(error):
            result.refusal = describe(error)
        else:
            result.gaps[_DRY_RUN] = describe(error)
    around = await inventory(session, item.namespace)
    result.gaps |= around.gaps
    deleted = _deleted_with(item, around, orphan=cascade == "orphan")
    result.collected = sorted((i for i in deleted.values() if i is not item), key=Item.order)

    for each in (item, *result.collected):
        names = _finalizers(each, cascade) if each is item else each.finalizers
        try:
            for name in names:
                result.held.append(Held(each, name, await _waits_for(session, each, name, deleted)))
            result.external += await _external(session, each, result)
        except REQUEST_ERRORS as error:
            listed = {held.finalizer for held in result.held if held.item is each}
            result.held += [Held(each, name, "unknown") for name in names if name not in listed]
            result.gaps.setdefault(each.resource.name, describe(error))
    result.external.sort(key=lambda each: each.fate != "destroyed")
    result.warnings = await hazards(session, deleted, around)
    return result


def _deleted_with(target: Item, around: Inventory, *, orphan: bool) -> dict[str, Item]:
    """All that the delete removes, by uid. A dependent goes only when all its owners have."""
    existing = {each.uid for each in around.items}

    def has_gone(owner: Body) -> bool:
        # An owner of a kind that we did not scan may well exist.
        group = owner["apiVersion"].rpartition("/")[0]
        return owner["uid"] not in existing and (group, owner["kind"]) in around.kinds

    deleted = {each.uid: each for each in (*_contents(target, around), target)}
    queue = [uid for uid in deleted if not (orphan and uid == target.uid)]
    while queue:
        for each in around.dependents[queue.pop()]:
            if each.uid not in deleted and all(
                owner["uid"] in deleted or has_gone(owner) for owner in each.owners
            ):
                deleted[each.uid] = each
                queue.append(each.uid)
    return deleted


def _contents(target: Item, around: Inventory) -> Iterator[Item]:
    if target.is_a(NAMESPACES):
        return (i for i in around.items if i.namespace == target.name and not i.is_a(EVENTS))
    return (i for i in around.items if target.is_a(CRDS) and i.resource.name == target.name)


def _finalizers(item: Item, cascade: str) -> list[str]:
    """Its finalizers, including those that the API server adds on a delete."""
    by_policy = {"foreground": known.FOREGROUND, "orphan": known.ORPHAN}
    names = [*content_finalizers(item), *item.finalizers]
    names = [name for name in names if name not in by_policy.values()]
    if item.is_a(CRDS):
        return list(dict.fromkeys([*names, known.CRD_CLEANUP]))
    return [*names, by_policy[cascade]] if cascade in by_policy else names


async def _waits_for(session: Session, item: Item, name: str, deleted: dict[str, Item]) -> str:
    well_known = known.known(name, item)
    if protects(item, name):
        whole = await session.reread(item)
        if whole and (users := await users_of(session, whole, name)):
            leaving = [each for each in users.items if each.uid in deleted]
            users.items = [each for each in users.items if each.uid not in deleted]
            if staying := users.names():
                return f"{some(staying)}, which this delete does not remove"
            if users.gaps:
                return f"its users, which could not be checked: {some(gap_lines(users.gaps))}"
            if leaving or not (well_known and well_known.leaks):
                return some(leaving) or "nothing, as it is not in use"
    if well_known:
        return well_known.waits_for
    operator = await operator_of(session, item.resource, name)
    if operator and name in operator.finalizers:
        paused = ", which waits until it is no longer paused" if is_paused(item.annotations) else ""
        return f"cleanup by {operator}{paused}"
    return "its controller, which may destroy things that we cannot see"


async def _external(session: Session, listed: Item, result: Preview) -> list[Fate]:
    """What becomes of the things outside the cluster that belong to one deleted object."""
    if listed.is_a(CLAIMS):
        return [
            _volume_fate(listed, volume)
            for volume in await session.items(VOLUMES)
            if volume.spec.get("claimRef", {}).get("uid") == listed.uid
        ]
    fates = []
    if listed.is_a(VOLUMES) and (volume := await session.reread(listed)):
        fates.append(_volume_fate(volume, volume))
    if listed.resource in (session.kinds.named(SNAPSHOT), session.kinds.named(CONTENT)):
        fates += await _snapshot_fates(session, listed)
    for operator in await operators_of(session, listed.resource):
        fates += await _managed(session, operator, listed, result)
    return fates


async def _managed(
    session: Session, operator: Operator, listed: Item, result: Preview
) -> list[Fate]:
    if not (operator.crd or operator.has_finalizer(listed) or listed.due):
        return []  # It is one of the many that this operator does not select.
    if not (item := await _with_spec_and_status(session, listed, result.item)):
        return []
    if operator.crd_problem:
        result.gaps[operator.resource.name] = operator.crd_problem
        return []
    try:
        view = await view_of(session, operator, item)
        fate, because = await _fate(session, operator, view, result.item)
    except CANNOT_TELL as error:
        result.gaps[str(item)] = f"cannot tell if its data is kept: {describe(error)}"
        return []
    status = read_status(view)
    if status.unreadable:
        result.gaps[str(item)] = status.unreadable[0]
    return [Fate(item, hold.kind, hold.name, fate, because) for hold in status.holds]


async def _fate(session: Session, operator: Operator, item: Item, target: Item) -> tuple[str, str]:
    """Whether a managed object's resources are destroyed, retained or left behind, and why."""
    if stored := await record_after_release(session, operator, item):
        record = stored.valid()
        if overrules(as_managed(item), record):
            return "destroyed", "its record says so until the operator has seen Retain"
        if record.in_window:
            return "recoverable", f"it is {record.how_long}"
        fate = "destroyed" if record.state == "Deferred" else "retained"
        return fate, f"it has a {record.state} leftover record"
    if not operator.has_finalizer(item):
        unless = ", unless the operator removed that after its cleanup" if item.due else ""
        return "left behind", f"it lacks the operator's finalizer{unless}"
    decision, world = await decide(session, operator, item, best_effort=True)
    if decision.action is Action.RETAIN and not decision.window:
        return "retained", in_words(decision.cause)
    if target.is_a(CRDS) and target.name == operator.resource.name and not item.due:
        return "retained", "deleting the CRD destroys no data"
    if decision.window:
        end = rfc3339(window_end(decision.window, world.now))
        return "recoverable", f"it is destroyed when its recovery window ends, not before {end}"
    return "destroyed", "deletionPolicy is Delete"


async def _with_spec_and_status(session: Session, listed: Item, target: Item) -> Item | None:
    """The scan read only metadata. List the kind once, rather than get each of its objects."""

    async def by_uid() -> dict[str, Item]:
        return {each.uid: each for each in await session.items(listed.resource, listed.namespace)}

    if listed is target:
        return target
    return (await session.cached((listed.resource, listed.namespace), by_uid)).get(listed.uid)


def _volume_fate(deleted: Item, volume: Item) -> Fate:
    """`deleted` is the volume's claim, or the volume itself."""
    reclaim = volume.spec.get("persistentVolumeReclaimPolicy")
    fate, because = "destroyed", f"its reclaim policy is {reclaim}"
    waits_for_disk = {known.VOLUME_DELETION, known.CSI_VOLUME_DELETION} & set(volume.finalizers)
    if reclaim == "Retain":
        fate = "retained"
    elif deleted.is_a(VOLUMES) and not (waits_for_disk and volume.spec.get("claimRef")):
        fate, because = "left behind", f"{because}, but only the deletion of a claim sets that off"
    disks = "".join(f"; its disk is {each}" for each in disk_ids(volume))
    return Fate(deleted, "volume", volume.name, fate, because + disks)


async def _snapshot_fates(session: Session, deleted: Item) -> list[Fate]:
    """`deleted` is a VolumeSnapshot or a VolumeSnapshotContent."""
    contents = session.kinds.named(CONTENT)
    fates = []
    for each in await session.items(contents) if contents else ():
        if deleted.uid in (each.uid, *each.values("spec.volumeSnapshotRef.uid")):
            policy = each.spec.get("deletionPolicy")
            handle = next(iter(each.values("status.snapshotHandle")), each.name)
            fate = "destroyed" if policy == "Delete" else "retained"
            fates.append(Fate(deleted, "snapshot", handle, fate, f"deletionPolicy is {policy}"))
    return fates
