"""What this leader remembers about each object, beyond what its status and its record say.

A call with no answer can still be carried out, even after its object has gone. So the helper
remembers when that last happened, until the backend can no longer accept the call.
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from finalizers.api.conditions import Fact
from finalizers.api.models import Managed, Status, is_ready
from finalizers.kube.client import Body, Name
from finalizers.kube.models import now, rfc3339
from finalizers.leftovers import policy
from finalizers.leftovers.record import Leftover
from finalizers.patches import has_finalizer
from finalizers.steps import Wait


class EarlierLeader(NamedTuple):
    """What the Lease told of whoever led before this replica."""

    worked_until: datetime
    """The last moment at which it may have been working, by the API server's clock."""
    all_answered: bool = False
    """It stopped in good order, and said that no call of its own can still land."""


@dataclass(slots=True)
class Memory:
    """About one uid."""

    steps_started: bool = False
    """Since its status was last stored. After that, the status says so."""
    admitted_false_in_flight: bool = False
    """A write of `admitted: false` got no answer, and no later write has made it obsolete."""
    only_conflicts: bool = False
    """See `Made.ONLY_CONFLICTS`."""
    unreleased: bool = False
    """It may have resources, and we have not let it go. If it goes now, someone has forced it."""
    went_with_retain: bool = False
    """It went during the present pass, and its policy was Retain by then."""
    untouched_by_earlier_leader: bool = False
    unanswered_at: datetime | None = None
    unanswered_in_cleanup_at: datetime | None = None
    removed: tuple[str, ...] = ()
    """What its finalize steps have removed, for the audit line. That can take several passes."""

    def take_removed(self) -> str | None:
        removed, self.removed = self.removed, ()
        return ", ".join(removed) or None


class Memories:
    def __init__(self, late_call_window: float, earlier_leader: EarlierLeader) -> None:
        self.late_call_window = late_call_window
        self._earlier_leader_until = earlier_leader.worked_until
        self._took_over_at = None if earlier_leader.all_answered else now()
        """The time to assume for calls that the earlier leader may have left unanswered."""
        self._by_name: dict[Name, dict[str, Memory]] = {}

    def of(self, name: Name, uid: str) -> Memory:
        namesakes = self._by_name.setdefault(name, {})
        return namesakes.get(uid) or namesakes.setdefault(uid, Memory())

    def named(self, name: Name) -> Iterable[Memory]:
        return self._by_name.get(name, {}).values()

    def keep_only(self, name: Name, uids: Set[str]) -> None:
        """An unreleased object is remembered too: its DELETED event may be still to come."""
        namesakes = self._by_name.pop(name, {}).items()
        if kept := {uid: each for uid, each in namesakes if uid in uids or each.unreleased}:
            self._by_name[name] = kept

    def what_was_made(self, body: Body, obj: Managed, finalizers: Sequence[str]) -> policy.Made:
        """Call this as a pass begins. `finalizers` is our name, followed by our earlier names."""
        meta = obj.metadata
        memory = self.of(Name(meta.namespace, meta.name), meta.uid)
        no_step_ran = not memory.steps_started and self._shows_no_step(body, obj, finalizers)
        if self._took_over_at and meta.creation_timestamp <= self._earlier_leader_until:
            # Assume that the earlier leader died in the middle of whatever the object still needs.
            memory.untouched_by_earlier_leader |= no_step_ran
            settled = is_ready(obj) or obj.status.admitted is False or obj.status.cleanup
            if not (settled or memory.untouched_by_earlier_leader):
                memory.unanswered_at = memory.unanswered_at or self._took_over_at
            if meta.deletion_timestamp:
                self.note_earlier_cleanup(memory, meta.deletion_timestamp)
        if no_step_ran:
            return policy.Made.NO_STEP_RAN
        return policy.Made.ONLY_CONFLICTS if memory.only_conflicts else policy.Made.UNKNOWN

    def _shows_no_step(self, body: Body, obj: Managed, finalizers: Sequence[str]) -> bool:
        name, *earlier_names = finalizers
        if policy.was_never_admitted(body):
            return True
        if obj.status.observed_generation >= 0:
            return False
        if any(has_finalizer(body, each) for each in earlier_names):
            return False  # Another program has been looking after it.
        # No pass has written its status, but one may have crashed before that. The finalizer alone
        # does not show that one began, because an admission policy can add it at creation.
        created_since = obj.metadata.creation_timestamp > self._earlier_leader_until
        return created_since or not has_finalizer(body, name)

    def note_earlier_cleanup(self, memory: Memory, due_since: datetime) -> None:
        """The earlier leader may have died in the middle of a cleanup that was due by then."""
        if due_since <= self._earlier_leader_until and not memory.untouched_by_earlier_leader:
            memory.unanswered_in_cleanup_at = memory.unanswered_in_cleanup_at or self._took_over_at

    def unanswered_at(
        self, memory: Memory, stored: datetime | None, *, in_cleanup_too: bool
    ) -> datetime | None:
        """When a call last went unanswered, or None if no such call can land any more.

        `stored` is what the object's status or its record says.
        """
        in_cleanup = memory.unanswered_in_cleanup_at if in_cleanup_too else None
        latest = max(filter(None, (stored, memory.unanswered_at, in_cleanup)), default=None)
        return latest if self.late_calls_end(latest) else None

    def unanswered_for(self, record: Leftover, *, in_cleanup_too: bool = True) -> datetime | None:
        memory = self._by_name.get(record.name, {}).get(record.owner.uid) or Memory()
        return self.unanswered_at(memory, record.unanswered_at, in_cleanup_too=in_cleanup_too)

    def late_calls_end(self, unanswered_at: datetime | None) -> datetime | None:
        return policy.late_calls_end(unanswered_at, self.late_call_window, now())

    def all_answered(self, *, every_object_seen: bool) -> bool:
        """Whether no call, of ours or of an earlier leader, can still land."""
        if not every_object_seen and self.late_calls_end(self._took_over_at):
            return False
        every = (each for namesakes in self._by_name.values() for each in namesakes.values())
        return not any(self.unanswered_at(each, None, in_cleanup_too=True) for each in every)


def unanswered_in(status: Status) -> datetime | None:
    """The time of the unanswered call that a status tells of, for a later leader to read."""
    condition = Fact.CALL_UNANSWERED.of(status)
    return condition.last_transition_time if condition else None


def put_unanswered_in(status: Status, at: datetime | None) -> None:
    Fact.CALL_UNANSWERED.clear(status)
    if at:
        message = "a call to the backend got no answer at this condition's lastTransitionTime"
        Fact.CALL_UNANSWERED.set(status, "NoAnswer", message, at)


def until_no_call_can_land(end: datetime, what: str) -> Wait:
    message = f"{what} until {rfc3339(end)}: a call that got no answer may land till then"
    return Wait((end - now()).total_seconds(), "LateCallsPending", message)
