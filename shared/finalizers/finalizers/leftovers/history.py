"""What may have been sent to the backend for an object, by this replica or an earlier leader.

A call with no answer can still be carried out, even after its object has gone. So the helper
remembers when that last happened, until the backend can no longer accept the call.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from finalizers.api.models import Condition, Managed, Status, is_ready
from finalizers.backends.subject import was_never_admitted
from finalizers.kube.client import Body
from finalizers.kube.models import now, rfc3339
from finalizers.patches import has_finalizer
from finalizers.steps import Wait

_CONDITION = "CallUnanswered"


def may_be_provisioning(parsed: Managed) -> bool:
    """Judging by its status alone: whether a normal step may be waiting for an answer."""
    status = parsed.status
    return not (is_ready(parsed) or status.admitted is False or status.cleanup)


def unanswered_in(status: Status) -> datetime | None:
    """The time of the unanswered call that a status tells of, for a later leader to read."""
    times = (each.last_transition_time for each in status.conditions if each.type == _CONDITION)
    return next(times, None)


def put_unanswered_in(status: Status, at: datetime | None) -> None:
    status.conditions = [each for each in status.conditions if each.type != _CONDITION]
    if at:
        message = "a call to the backend got no answer at this condition's lastTransitionTime"
        status.conditions.append(
            Condition(
                type=_CONDITION,
                status="True",
                reason="NoAnswer",
                message=message,
                last_transition_time=at,
            )
        )


def window_end(unanswered_at: datetime, window: float) -> datetime | None:
    """When a call made at that time can no longer land, unless that moment has passed."""
    # Stored times are cut to whole seconds, which must not end a window early.
    end = unanswered_at + timedelta(seconds=window + 1 if window else 0)
    return end if now() < end else None


class EarlierLeader(NamedTuple):
    """What the Lease told of whoever led before this replica."""

    worked_until: datetime
    """The last moment at which it may have been working, by the API server's clock."""
    all_answered: bool = False
    """It stopped in good order, and said that no call of its own can still land."""


class History:
    def __init__(self, window: float, earlier_leader: EarlierLeader) -> None:
        self._window = window
        self._earlier_leader_until = earlier_leader.worked_until
        self._inherited_at = None if earlier_leader.all_answered else now()
        """The time to assume for calls that the earlier leader may have left unanswered."""
        self._started: set[str] = set()
        self._refusals_sent: set[str] = set()
        self._untouched_by_earlier_leader: set[str] = set()
        self._unanswered: dict[str, datetime] = {}
        self._unanswered_in_cleanup: dict[str, datetime] = {}

    def no_step_ran(self, body: Body, parsed: Managed, finalizers: Sequence[str]) -> bool:
        """Whether it is certain that no step has ever run for this object.

        `finalizers` is our finalizer's name, followed by its earlier names.
        """
        meta, (name, *earlier_names) = parsed.metadata, finalizers
        if meta.uid in self._started:
            return False
        if was_never_admitted(body):
            return True
        if parsed.status.observed_generation >= 0:
            return False
        if any(has_finalizer(body, each) for each in earlier_names):
            return False  # Another program has been looking after it.
        # No pass has written its status, but one may have crashed before that. The finalizer alone
        # does not show that one began, because an admission policy can add it at creation.
        return not has_finalizer(body, name) or meta.creation_timestamp > self._earlier_leader_until

    def note_steps_starting(self, uid: str) -> None:
        self._started.add(uid)

    def steps_started(self, uid: str) -> bool:
        """Whether steps have started since the status was last stored."""
        return uid in self._started

    def note_refusal_sent(self, uid: str) -> None:
        """Call this before writing `admitted: false`."""
        self._refusals_sent.add(uid)

    def refusal_may_land(self, uid: str) -> bool:
        """Whether such a write went unanswered, and no later one has made it obsolete."""
        return uid in self._refusals_sent

    def note_status_stored(self, uid: str) -> None:
        """From now on the status itself says whether a step has run."""
        self._started.discard(uid)
        self._refusals_sent.discard(uid)

    def note_unanswered(self, uid: str, *, in_cleanup: bool) -> None:
        (self._unanswered_in_cleanup if in_cleanup else self._unanswered)[uid] = now()

    def note_earlier_leader(self, parsed: Managed, *, no_step_ran: bool) -> None:
        """Assume that an earlier leader died in the middle of whatever this object still needs."""
        meta, until = parsed.metadata, self._earlier_leader_until
        if not self._inherited_at or meta.creation_timestamp > until:
            return
        if no_step_ran:
            self._untouched_by_earlier_leader.add(meta.uid)
        if may_be_provisioning(parsed) and meta.uid not in self._untouched_by_earlier_leader:
            self._unanswered.setdefault(meta.uid, self._inherited_at)
        if meta.deletion_timestamp:
            self.note_earlier_cleanup(meta.uid, meta.deletion_timestamp)

    def note_earlier_cleanup(self, uid: str, due_since: datetime) -> None:
        if uid in self._untouched_by_earlier_leader:
            return
        if self._inherited_at and due_since <= self._earlier_leader_until:
            self._unanswered_in_cleanup.setdefault(uid, self._inherited_at)

    def unanswered_at(
        self, uid: str, stored: datetime | None, *, in_cleanup_too: bool
    ) -> datetime | None:
        """When a call last went unanswered, or None if no such call can land any more.

        `stored` is what the object's status or its record says.
        """
        times = [stored, self._unanswered.get(uid)]
        if in_cleanup_too:
            times.append(self._unanswered_in_cleanup.get(uid))
        latest = max(filter(None, times), default=None)
        return latest if self.ends_at(latest) else None

    def ends_at(self, unanswered_at: datetime | None) -> datetime | None:
        return unanswered_at and window_end(unanswered_at, self._window)

    def all_answered(self, *, every_object_seen: bool) -> bool:
        """Whether no call, of ours or of an earlier leader, can still land."""
        times = [*self._unanswered.values(), *self._unanswered_in_cleanup.values()]
        unseen = [] if every_object_seen else [self._inherited_at]
        return not any(map(self.ends_at, [*times, *unseen]))

    def forget(self, uid: str) -> None:
        """Call this when the object and its record have both gone."""
        self._started.discard(uid)
        self._refusals_sent.discard(uid)
        self._untouched_by_earlier_leader.discard(uid)
        self._unanswered.pop(uid, None)
        self._unanswered_in_cleanup.pop(uid, None)


def until_no_call_can_land(end: datetime, what: str) -> Wait:
    message = f"{what} until {rfc3339(end)}: a call that got no answer may land till then"
    return Wait((end - now()).total_seconds(), "LateCallsPending", message)
