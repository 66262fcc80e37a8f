"""What becomes of an object's resources. It does no I/O, so operators and tools can both ask it.

Resources are destroyed only by the finalize steps, and those run in two cases:

- for a deleted object, when `on_deletion` says CLEAN_UP;
- for a record that is Deferred after `review`. It became so because its object's cleanup was due
  and could not be waited for, its recovery window ended (`count_window`), or someone ran `reap`.

Even then a step touches only what has the object's mark, on the server that the record names. For a
kind that is not ours, an object that no longer asks for its resources counts as deleted.

Five rules hold throughout:

1. Nothing is destroyed on a timer while someone may want it (`why_held`).
2. A window counts only while an undo is possible (`why_held`, `count_window`).
3. Nothing becomes Ready on an empty or a different resource while a record of its name holds data
   (`why_not_start`).
4. What is deleted behaves as deleted (`needs_suspension`).
5. In doubt, keep it and list it (`why_kept_for_ever`, `after_cleanup`, `on_finalizer_lost`).
"""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from finalizers.api.conditions import Fact as Fact
from finalizers.api.durations import seconds
from finalizers.api.models import Managed, ManagedStatus, is_ready
from finalizers.kube.client import Body
from finalizers.kube.models import Metadata
from finalizers.leftovers import refusals
from finalizers.leftovers.record import Cause, Held, Leftover, Place, State
from finalizers.owner import Owner
from finalizers.patches import has_finalizer, is_terminating
from finalizers.steps import Blocked

PAUSED = "finalizers.example.com/paused"
"""An annotation. While it is set no step runs, and nothing is decided but to keep."""
START_EMPTY = refusals.START_EMPTY
BUILT_IN: Body = {"metadata": {}}
"""Stands for the CRD of a kind that has none, and so can never be deleted."""
ONE_DELETION = timedelta(minutes=10)
"""Objects of one namespace that went within this time are taken for one deletion."""


@dataclass(frozen=True)
class World:
    """What the rules go by, besides the object or the record itself."""

    records: Sequence[Leftover] = ()
    """Of the same namespace and name."""
    crd: Body | None = field(default_factory=lambda: BUILT_IN)
    """Read after the deletion was seen. None if it has gone."""
    namespace: Metadata | None = None
    backend_window: str | None = None
    backend_usable: bool = True
    late_call_window: float = 0
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


class Action(enum.Enum):
    CLEAN_UP = enum.auto()
    """Run the finalize steps, and release the object when all have succeeded."""
    RETAIN = enum.auto()
    """Store a Retained record, and release the object."""
    DEFER = enum.auto()
    """Store a Deferred record, release the object, and clean up without it."""
    ORPHAN = enum.auto()
    """Store an Orphaned record. The resources stay until a person decides."""
    NOTHING_MADE = enum.auto()
    """Release the object, with no cleanup and no record."""


class Decision(NamedTuple):
    action: Action
    cause: Cause = Cause.POLICY
    window: float = 0
    """Seconds. RETAIN with none is for ever."""

    @property
    def state(self) -> State:
        kept: dict[Action, State] = {Action.RETAIN: "Retained", Action.ORPHAN: "Orphaned"}
        return kept.get(self.action, "Deferred")


class Made(enum.Enum):
    """What is certain about the work of an object's normal steps."""

    NO_STEP_RAN = enum.auto()
    ONLY_CONFLICTS = enum.auto()
    """It has never listed anything, and its last pass stopped at a resource that is not its own."""
    UNKNOWN = enum.auto()


# An object is deleted.


def on_deletion(
    obj: Managed, world: World, made: Made = Made.UNKNOWN, *, timed_out: bool = False
) -> Decision:
    """For an object that is not paused. `timed_out`: its `cleanupTimeout` has run out."""
    for_ever = why_kept_for_ever(obj, world)
    window = max(seconds(each or "0s") for each in (obj.spec.recovery_window, world.backend_window))
    if made is Made.NO_STEP_RAN:
        # Nothing may keep such an object. Where that costs nothing the finalize steps still get
        # one try, in case someone has edited the status that says so.
        tried = obj.status.cleanup is not None
        skip = for_ever or window or tried or timed_out or not world.backend_usable
        return Decision(Action.NOTHING_MADE if skip else Action.CLEAN_UP)
    if made is Made.ONLY_CONFLICTS and (for_ever or window):
        return Decision(Action.NOTHING_MADE)  # A record would promise data that is not there.
    if for_ever:
        return Decision(Action.RETAIN, for_ever)
    if window:
        return Decision(Action.RETAIN, Cause.IN_WINDOW, window)
    return Decision(Action.DEFER, Cause.TIMED_OUT) if timed_out else Decision(Action.CLEAN_UP)


def why_kept_for_ever(obj: Managed, world: World) -> Cause | None:
    if obj.spec.deletion_policy == "Retain":
        return Cause.POLICY
    # The data is the earlier object's until all of it has been taken over. The object remembers
    # that too, because the record may become unreadable.
    remembers = Fact.ADOPTING.of(obj.status) or Fact.IMPORTING.of(obj.status)
    if remembers or claimed_by(obj, world.records):
        return Cause.UNFINISHED_ADOPTION
    # Deleting a CRD deletes every object of it, and nobody means that for their data.
    if world.crd is None:
        return Cause.CRD_DELETED
    if crd_deleted := world.crd["metadata"].get("deletionTimestamp"):
        deleted = obj.metadata.deletion_timestamp  # It has whole seconds, and a tie retains.
        if not (deleted and deleted < datetime.fromisoformat(crd_deleted)):
            return Cause.CRD_DELETED
    return None


def after_cleanup(
    *, left_unmarked: bool, inherited: bool, removed_any: bool, call_may_land: bool
) -> Decision | None:
    """The record to keep though every finalize step has succeeded. Usually there is none."""
    if left_unmarked:
        return Decision(Action.RETAIN, Cause.MARK_REMOVED)
    if inherited and not removed_any:  # What another program made has no mark to be found by.
        return Decision(Action.RETAIN, Cause.NOT_FOUND)
    return Decision(Action.DEFER, Cause.UNANSWERED_CALL) if call_may_land else None


def without_waiting(decision: Decision, cause: Cause) -> Decision:
    """For an object that goes whatever we do. A cleanup that is due must then follow it."""
    return decision if decision.action is Action.RETAIN else Decision(Action.DEFER, cause)


def on_finalizer_lost(obj: Managed, world: World, *, overtaken: bool) -> Decision:
    """For an object that went, or is going, though we never released it.

    `overtaken`: a DELETE that found no finalizer goes ahead even if ours is stored a moment later.
    Otherwise someone has removed ours, and we cannot know what they meant by that.
    """
    if overtaken:
        return without_waiting(on_deletion(obj, world), Cause.OVERTAKEN)
    return Decision(Action.ORPHAN, Cause.FINALIZER_REMOVED)


# A record waits.


def review(record: Leftover, namesake: Managed | None, world: World) -> Leftover:
    """The record as it should be now, once its object has lost our finalizer."""
    if namesake and namesake.metadata.uid == record.owner.uid:
        record = follow_edits(record, namesake, world, visible=True)
    if record.in_window:
        record = count_window(record, namesake, world)
    # `finalizers release` can store a Deferred record just before its object's first claim.
    adopting = any(each.adopted_by == record.owner.uid for each in world.records)
    asked_for = was_reaped(record) or record.cause is Cause.UNANSWERED_CALL
    if record.state == "Deferred" and adopting and not asked_for:
        return record.changed(state="Retained", cause=Cause.UNFINISHED_ADOPTION)
    return record


def decided(
    record: Leftover, decision: Decision, visible: Managed | None, world: World
) -> Leftover:
    """The record in the state that was decided. `visible` is its object, if that stays for now."""
    record = record.changed(
        state=decision.state,
        cause=decision.cause,
        window_seconds=decision.window or None,
        expires_at=None,
        held=None,
    )
    return count_window(record, visible, world) if record.in_window else record


def follow_edits(record: Leftover, obj: Managed, world: World, *, visible: bool) -> Leftover:
    """Another finalizer can keep a released object, and its owner can still edit it then."""
    # While it is visible it also overrules a `reap`, and gets a change to its backend's window.
    decides_anew = visible and (record.in_window or overrules(obj, record))
    if not (decides_anew or was_edited(record, obj)):
        return record
    decision = on_deletion(obj, world)
    in_doubt = is_paused(obj.metadata.annotations) or not world.backend_usable
    if in_doubt and not _keeps_longer(decision, record):
        return record
    spec = {key: value for key, value in (record.spec | _wishes(obj)).items() if value is not None}
    if decision.state == record.state == "Deferred":
        return record.changed(spec=spec)
    record = record.changed(spec=spec, cleanup=None)
    return decided(record, decision, obj if visible else None, world)


def was_edited(record: Leftover, obj: Managed) -> bool:
    had = {"deletionPolicy": "Delete", "recoveryWindow": None} | record.spec
    edited = any(had[key] != value for key, value in _wishes(obj).items())
    return edited and _follows_its_object(record)


def _wishes(obj: Managed) -> Body:
    return {"deletionPolicy": obj.spec.deletion_policy, "recoveryWindow": obj.spec.recovery_window}


def _keeps_longer(decision: Decision, record: Leftover) -> bool:
    if decision.action is not Action.RETAIN:
        return False
    longer = record.awaits_cleanup and decision.window >= _length(record)
    return longer or not decision.window


def _follows_its_object(record: Leftover) -> bool:
    """Not once the cleanup has been done, nor if nobody deleted the object through us."""
    done = (Cause.UNANSWERED_CALL, Cause.NOT_FOUND, Cause.MARK_REMOVED, Cause.UNINSTALLED)
    return record.state != "Orphaned" and record.cause not in done


def overrules(obj: Managed, record: Leftover) -> bool:
    """Whether the record's own object says Retain, and the record does not say so yet."""
    retains = obj.metadata.uid == record.owner.uid and obj.spec.deletion_policy == "Retain"
    return retains and record.awaits_cleanup and _follows_its_object(record)


def count_window(record: Leftover, namesake: Managed | None, world: World) -> Leftover:
    """Hold a window, let it count, or end it. `namesake` is whatever has the record's name now."""
    length = _length(record)
    record = record.changed(window_seconds=length)
    if held := why_held(record, namesake, world):
        # It starts again in full. An adopter with a wrong field must be deleted to be corrected,
        # and the data must not go in that moment.
        return record.changed(held=held, expires_at=None)
    end = record.expires_at or window_end(length, world.now)
    if late := late_calls_end(record.unanswered_at, world.late_call_window, world.now):
        end = max(end, window_end(length, late))  # An adopter must wait for those.
    if world.now < end:
        return record.changed(held=None, expires_at=end)
    if not world.backend_usable:  # Nothing could be destroyed yet, so an adopter may still come.
        return record.changed(held=Held.BACKEND_UNAVAILABLE)
    return reaped(record, world.now).changed(cause=Cause.WINDOW_ENDED)


def window_end(length: float, start: datetime) -> datetime:
    """Stored times are cut to whole seconds, which must not shorten a window."""
    return start.replace(microsecond=0) + timedelta(seconds=math.ceil(length) + 1)


def _length(record: Leftover) -> float:
    """Records of earlier releases have only the window's end."""
    stated = record.expires_at and max((record.expires_at - record.since).total_seconds(), 1)
    return record.window_seconds or stated or 0


def why_held(record: Leftover, namesake: Managed | None, world: World) -> Held | None:
    if namesake and namesake.metadata.uid == record.owner.uid:
        return Held.OBJECT_VISIBLE
    if namesake and not does_without(namesake, record):
        return Held.WANTED
    if world.namespace and world.namespace.deletion_timestamp:
        return Held.NAMESPACE_TERMINATING
    if world.crd is None or is_terminating(world.crd):
        return Held.CRD_DELETED
    return None


def needs_suspension(record: Leftover) -> bool:
    """Not while the object is visible: nobody could undo it, and Retain could still be chosen."""
    return record.in_window and not record.suspended and record.held != Held.OBJECT_VISIBLE


def reaped(record: Leftover, now: datetime) -> Leftover:
    """The record, changed so that the operator cleans it up at once."""
    cause = Cause.REAPED_ORPHAN if record.state == "Orphaned" else Cause.REAPED
    # `is_on` trusts only a backend that is older than a record with no location. A new time
    # would let it take one that was recreated elsewhere for the original.
    unplaced = record.backend and not record.backend_location
    since = record.since if unplaced else now.replace(microsecond=0)
    ended = {"window_seconds": None, "expires_at": None, "held": None, "cleanup": None}
    return record.changed(state="Deferred", cause=cause, since=since, **ended)


def was_reaped(record: Leftover) -> bool:
    return record.cause in (Cause.REAPED, Cause.REAPED_ORPHAN)


def is_provisional(record: Leftover) -> bool:
    """Whether it only stands for marks. It is dropped when a sweep finds none of them."""
    adoption = record.adopted_by is not None or record.cause is Cause.UNFINISHED_ADOPTION
    return record.state == "Orphaned" or (record.state == "Retained" and adoption)


def needs_backend(record: Leftover, place: Place) -> bool:
    return record.awaits_cleanup and record.is_on(place)


def late_calls_end(at: datetime | None, window: float, now: datetime) -> datetime | None:
    """When a call that went unanswered at that time can no longer land, if that is to come."""
    # Stored times are cut to whole seconds, which must not end the wait early.
    end = at and at + timedelta(seconds=window + 1 if window else 0)
    return end if end and now < end else None


# A new object has the name.


def why_not_start(obj: Managed, identity: Body, place: Place, world: World) -> Blocked | None:
    """For a kind that keeps data: what an earlier object's data has against this one's steps.

    `identity` is the object's immutable fields, and each record's `spec` must be reduced alike.
    """
    if not (kept := data_in_the_way(obj, world.records)):
        return None
    same = [each for each in kept if not differences(identity, each) and each.is_on(place)]
    if same:
        return None if obj.spec.adopt else refusals.not_adopting(same[-1], world.namespace)
    return refusals.other_resources(
        kept[-1], differences(identity, kept[-1]), world.records, world.namespace
    )


def data_in_the_way(obj: Managed, records: Sequence[Leftover]) -> list[Leftover]:
    """The records, oldest first, that a new object must adopt from or be told to do without."""
    if has_begun(obj) or claimed_by(obj, records):
        return []
    kept = [each for each in records if is_adoptable(each) and each.holds]
    others = [each for each in kept if each.owner.uid != obj.metadata.uid]
    return sorted((each for each in others if not does_without(obj, each)), key=lambda r: r.since)


def check_claim(
    mark: Owner, what: str, record: Leftover | None, world: World, *, adopt: bool
) -> None:
    """Raise unless an object may replace a namesake's `mark` on `what`. `record` is the mark's."""
    if not adopt:
        raise refusals.left_behind(
            what, mark.uid, record, bool(record and record.held is Held.WANTED)
        )
    if record and record.state == "Deferred":
        raise refusals.TooLate() if record.cause is Cause.WINDOW_ENDED else refusals.going(what)
    if mark.namespace and needs_approval(mark, record, world.namespace):
        raise refusals.not_approved(mark, what)


def claimed(record: Leftover, adopter: Managed) -> Leftover:
    """A claim stops the window. If the adopter then gives up, the data is kept for ever."""
    stopped = {"window_seconds": _length(record) or None, "expires_at": None, "held": None}
    return record.changed(adopted_by=adopter.metadata.uid, cleanup=None, **stopped)


def needs_approval(mark: Owner, record: Leftover | None, namespace: Metadata | None) -> bool:
    """A recreated namespace may be another tenant's."""
    allowed = (mark.namespace_uid, record and record.approved_namespace_uid)
    return namespace is None or namespace.uid not in allowed


def after_success(
    record: Leftover, obj: Managed, *, same_resources: bool, adopted: bool, keeps_data: bool
) -> Leftover | None:
    """A record of its name, once all of an object's steps have succeeded. None: drop it."""
    uid, ours = obj.metadata.uid, {(each.kind, each.name) for each in obj.status.holds}
    if record.state == "Deferred" or record.owner.uid == uid:
        return record
    rest = [each for each in record.holds if (each.kind, each.name) not in ours]
    if record.adopted_by == uid:
        # With other immutable fields it has taken only a part. The rest gets its window back.
        partly = record.changed(holds=rest, adopted_by=None, passed_over_by=uid)
        return partly if rest and not same_resources else None
    if adopted and same_resources and (is_provisional(record) or not rest):
        return None  # It is a second record of what was adopted, as of an adopter that gave up.
    holds_data = keeps_data and bool(record.holds)
    if record.in_window and (adopted or not holds_data):  # The object need not wait for this one.
        return record.changed(passed_over_by=uid)
    return record


def of_latest_deletion(records: Sequence[Leftover], namespace_uid: str) -> list[Leftover]:
    """Of one namespace's records, those that undoing "the deletion" may bring back unnamed."""
    # A sweep's record has the time at which it was found, so its data may be of any age.
    dated = [each for each in records if each.cause not in (Cause.SWEEP, Cause.FOUND_BY_ADOPTER)]
    if not dated:
        return [each for each in records if each.owner.namespace_uid == namespace_uid]
    last = max(dated, key=lambda each: (each.since, each.owner.namespace_uid == namespace_uid))
    same_tenant = (each for each in dated if each.owner.namespace_uid == last.owner.namespace_uid)
    return [each for each in same_tenant if last.since - each.since <= ONE_DELETION]


def differences(identity: Body, record: Leftover) -> Body:
    """The record's values of the immutable fields in which it differs."""
    return {key: had for key, had in record.spec.items() if identity.get(key, had) != had}


def does_without(obj: Managed, record: Leftover) -> bool:
    told = record.owner.uid in obj.metadata.annotations.get(START_EMPTY, "").lower()
    return told or record.passed_over_by == obj.metadata.uid


def is_adoptable(record: Leftover) -> bool:
    return record.state != "Deferred" and record.cause is not Cause.IMPORT


def is_namesake(owner: Owner, mark: Owner) -> bool:
    """Whether the mark is that of an object of the same cluster, kind, namespace and name."""
    fields = ("cluster", "kind", "namespace", "name")
    return all(getattr(owner, each) == getattr(mark, each) for each in fields)


def claimed_by(obj: Managed, records: Sequence[Leftover]) -> list[Leftover]:
    return [each for each in records if each.adopted_by == obj.metadata.uid]


# What an object says of itself.


def has_begun(obj: Managed) -> bool:
    """Whether it has, or has had, resources of its own."""
    return bool(obj.status.holds or is_ready(obj) or Fact.ADOPTING.of(obj.status))


def is_paused(annotations: Mapping[str, str]) -> bool:
    """Someone who writes "True" or "yes" means it too, so only "false" does not pause."""
    return annotations.get(PAUSED, "false").strip().lower() != "false"


def was_never_admitted(body: Body) -> bool:
    """Whether its status vouches that no step has run. It then needs no backend."""
    status = body.get("status") or {}
    return status.get("admitted") is False and not status.get("holds")


def inherited_status(body: Body, earlier_finalizers: Sequence[str]) -> Body | None:
    """If another program looked after it until now, that program's part of the status."""
    status = body.get("status") or {}
    # Every status that the helper writes has `holds`, so a mere change of name does not count.
    unseen = "holds" not in status and any(has_finalizer(body, n) for n in earlier_finalizers)
    if not (unseen or says_inherited(body)):
        return None
    ours = {each.alias for each in ManagedStatus.model_fields.values()}
    return {key: value for key, value in status.items() if key not in ours}


def says_inherited(body: Body) -> bool:
    """Whether the stored status does. Nothing else tells once the finalizer has been replaced."""
    conditions = (body.get("status") or {}).get("conditions")
    # Under another program's CRD the status may hold anything.
    return isinstance(conditions, list) and any(
        isinstance(each, dict) and each.get("type") == Fact.INHERITED for each in conditions
    )
