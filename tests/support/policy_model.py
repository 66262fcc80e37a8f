"""One name in a world with no I/O, and an operator that only carries out what the policy says.

The world keeps its own account of what people did and wanted. test_policy.py judges by that,
and never by the policy's own functions.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from finalizers import Blocked, Hold, Managed, ManagedStatus, Owner, seconds
from finalizers.api.models import Condition
from finalizers.kube.models import Metadata
from finalizers.leftovers import policy
from finalizers.leftovers.policy import Action, Fact, Made, World
from finalizers.leftovers.record import Cause, Leftover, Place

LATE_CALL_WINDOW = 2400
BEGINNING = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass
class Data:
    mark: Owner | None
    made_by: str
    suspended: bool = False


@dataclass
class Obj:
    owner: Owner
    spec: dict
    other_finalizer: bool
    annotations: dict = field(default_factory=dict)
    status: ManagedStatus = field(default_factory=ManagedStatus)
    our_finalizer: bool = False
    deleted_at: datetime | None = None
    made: Made = Made.NO_STEP_RAN
    unanswered_at: datetime | None = None
    was_ready: bool = False
    took_over: bool = False

    @property
    def uid(self):
        return self.owner.uid

    def managed(self):
        meta = {"name": "x", "namespace": "n", "uid": self.uid, "annotations": self.annotations}
        times = {"creationTimestamp": BEGINNING, "deletionTimestamp": self.deleted_at}
        return Managed(metadata=meta | times, spec=self.spec, status=self.status)


class Model:
    """Subclasses judge in the three `before_` methods."""

    def __init__(self):
        self.now = BEGINNING
        self.obj, self.data, self.records, self.unreadable = None, {}, {}, {}
        self.namespace, self.namespace_terminating, self.count = "ns-0", False, 0
        self.crd_deleted_at = self.backend_window = None
        self.backend_up = self.backend_exists = self.operator_up = True
        self.backend_deleted = self.last_step_fails = False
        self.place = Place("server", {"host": "here"}, self.now)

    def before_window_ends(self, record): ...
    def before_destroying(self, data): ...
    def before_first_ready(self, obj): ...

    def new_uid(self, prefix):
        self.count += 1
        return f"{prefix}-{self.count:04}"

    def settle(self):
        for _ in range(3):
            self._run_kubernetes()
            if self.operator_up:
                self._pass_over_object()
                self._run_kubernetes()
                for uid in list(self.records):
                    self._pass_over_record(uid)
                self._release_backend()

    def delete(self):
        if self.obj:
            self.obj.deleted_at = self.obj.deleted_at or self.now

    def world(self):
        deleted = self.crd_deleted_at and self.crd_deleted_at.isoformat()
        namespace = self.namespace and Metadata(
            name="n",
            uid=self.namespace,
            creation_timestamp=self.now,
            deletion_timestamp=self.now if self.namespace_terminating else None,
        )
        return World(
            [each.changed(spec={"file": each.spec["file"]}) for each in self.records.values()],
            crd={"metadata": {"deletionTimestamp": deleted}},
            namespace=namespace,
            backend_window=self.backend_window,
            backend_usable=self.backend_up and self.backend_exists,
            late_call_window=LATE_CALL_WINDOW,
            now=self.now,
        )

    def store(self, obj, decision):
        record = self._record(obj.owner, obj.spec, obj.status.holds, obj.unanswered_at)
        visible = obj.managed() if obj.other_finalizer else None
        self.records[obj.uid] = policy.decided(record, decision, visible, self.world())

    def sweep(self):
        for file, data in self.data.items():
            known = [*self.records, *self.unreadable, self.obj and self.obj.uid]
            if data.mark and data.mark.uid not in known:
                self.records[data.mark.uid] = self._record(data.mark, {"file": file}, [hold(file)])

    def _record(self, owner, spec, holds, unanswered_at=None):
        return Leftover(
            state="Orphaned",
            cause=Cause.SWEEP,
            since=self.now,
            owner=owner,
            spec=dict(spec),
            backend="server",
            backend_location=self.place.location,
            holds=holds,
            unanswered_at=unanswered_at,
        )

    def _run_kubernetes(self):
        obj = self.obj
        if obj and obj.deleted_at and not (obj.our_finalizer or obj.other_finalizer):
            self.obj = None
            if self.operator_up and obj.uid in self.records:
                record, world = self.records[obj.uid], self.world()
                self.records[obj.uid] = policy.follow_edits(
                    record, obj.managed(), world, visible=False
                )

    def _release_backend(self):
        needed = any(policy.needs_backend(each, self.place) for each in self.records.values())
        if self.backend_deleted and not (needed or (self.obj and self.obj.our_finalizer)):
            self.backend_exists = False

    def _pass_over_object(self):
        if (obj := self.obj) is None:
            return
        obj.our_finalizer |= not obj.deleted_at
        if not obj.our_finalizer or policy.is_paused(obj.annotations):
            return
        if obj.deleted_at:
            self._finalize(obj)
        elif self.backend_up and self.backend_exists:
            try:
                self._provision(obj)
            except Blocked:
                obj.status.conditions = [c for c in obj.status.conditions if c.type != "Ready"]

    def _provision(self, obj):
        file, identity = obj.spec["file"], {"file": obj.spec["file"]}
        if conflict := policy.why_not_start(obj.managed(), identity, self.place, self.world()):
            raise conflict
        data = self.data.get(file)
        if data is None:
            if obj.status.holds:
                raise Blocked("Lost", "")
            data = self.data[file] = Data(obj.owner, obj.uid)
        elif not obj.owner.owns(data.mark):
            obj.made = Made.ONLY_CONFLICTS if obj.made is Made.NO_STEP_RAN else obj.made
            self._adopt(obj, file, data)
        obj.made, obj.status.holds, data.suspended = Made.UNKNOWN, [hold(file)], False
        if self.last_step_fails:
            obj.unanswered_at = self.now
            raise Blocked("StepFailed", "")
        if not obj.was_ready:
            self.before_first_ready(obj)
        adopted = bool(policy.claimed_by(obj.managed(), list(self.records.values())))
        for uid, record in list(self.records.items()):
            same = record.spec["file"] == file
            self._put(
                uid,
                policy.after_success(
                    record, obj.managed(), same_resources=same, adopted=adopted, keeps_data=True
                ),
            )
        ready = Condition(type="Ready", status="True", reason="", last_transition_time=self.now)
        obj.status.conditions, obj.status.observed_generation, obj.was_ready = [ready], 0, True

    def _adopt(self, obj, file, data):
        if data.mark is None or data.mark.uid in self.unreadable:
            raise Blocked("Conflict", "")
        record = self.records.get(data.mark.uid)
        policy.check_claim(data.mark, file, record, self.world(), adopt=obj.spec["adopt"])
        if record and self.late_calls_pending(record):
            raise Blocked("LateCallsPending", "")
        record = record or self._record(data.mark, obj.spec, [])
        self.records[data.mark.uid] = policy.claimed(record, obj.managed())
        Fact.ADOPTING.set(obj.status, "Adopting", "", self.now)
        data.mark, obj.took_over = obj.owner, True

    def late_calls_pending(self, record):
        at = record.unanswered_at
        return at is not None and self.now < at + timedelta(seconds=LATE_CALL_WINDOW)

    def _finalize(self, obj):
        timeout = obj.spec.get("cleanupTimeout")
        timed_out = bool(timeout) and (self.now - obj.deleted_at).total_seconds() >= seconds(
            timeout
        )
        decision = policy.on_deletion(obj.managed(), self.world(), obj.made, timed_out=timed_out)
        if decision.action is Action.CLEAN_UP:
            if not (self.backend_up and self.backend_exists):
                return
            decision = self._clean_up(obj.owner, obj.spec["file"], obj.status.holds)
        if decision and decision.action is not Action.NOTHING_MADE:
            self.store(obj, decision)
        obj.our_finalizer = False

    def _clean_up(self, owner, file, holds):
        data = self.data.get(file)
        if data and owner.owns(data.mark):
            self.before_destroying(data)
            del self.data[file]
        unmarked = bool(data and data.mark is None and holds)
        return policy.after_cleanup(
            left_unmarked=unmarked, inherited=False, removed_any=True, call_may_land=False
        )

    def _pass_over_record(self, uid):
        obj, before = self.obj, self.records[uid]
        if obj and obj.uid == uid and obj.our_finalizer:
            return
        record = self.records[uid] = policy.review(before, obj and obj.managed(), self.world())
        if record.cause is Cause.WINDOW_ENDED and before.state != "Deferred":
            self.before_window_ends(before)
        paused = obj and obj.uid == uid and policy.is_paused(obj.annotations)
        if paused or not (self.backend_up and self.backend_exists):
            return
        if record.state == "Deferred":
            kept = self._clean_up(record.owner, record.spec["file"], record.holds)
            self._put(uid, kept and policy.decided(record, kept, None, self.world()))
        elif policy.needs_suspension(record):
            if (data := self.data.get(record.spec["file"])) and record.owner.owns(data.mark):
                data.suspended = True
            self.records[uid] = record.changed(suspended=True)

    def _put(self, uid, record):
        if record:
            self.records[uid] = record
        else:
            del self.records[uid]


def hold(file):
    return Hold(kind="file", name=file, command=f"rm {file}")
