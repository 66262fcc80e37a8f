"""The policy's five rules, and that it finishes, in any order of what people and faults can do."""

from collections import Counter
from datetime import timedelta

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from finalizers import Owner, seconds
from finalizers.leftovers import policy
from finalizers.leftovers.record import Cause, Leftover
from support.policy_model import Model, Obj

RARELY = st.sampled_from([False, False, False, True])
WINDOWS = st.sampled_from(["1h", "1h", "2h", None])
POLICIES = st.sampled_from(["Delete", "Delete", "Delete", "Retain"])
THEN = st.sampled_from([["delete"], ["delete"], [], ["wait"], ["lose its mark", "delete"]])
"""What often follows a create, so that short runs reach the states that matter."""
FILES = st.sampled_from("aab")


def was_declined(record, obj):
    return record.owner.uid in obj.annotations.get(policy.START_EMPTY, "").split(",")


class Lives(Model, RuleBasedStateMachine):
    def __init__(self):
        RuleBasedStateMachine.__init__(self)
        Model.__init__(self)
        self.undoable = Counter()
        """By uid: for how many seconds its deletion could have been undone."""
        self.objects, self.reaped, self.unseen = {}, set(), set()
        """`unseen` has the objects that were changed while the operator was down."""

    # What people do.

    @initialize(window=WINDOWS, other_finalizer=RARELY, fails=RARELY, then=THEN)
    def begin(self, window, other_finalizer, fails, then):
        self.create("a", False, window, "Delete", other_finalizer, False, fails, then)

    @precondition(lambda self: self.obj is None and self.can_create)
    @rule(
        file=FILES,
        adopt=st.booleans(),
        window=WINDOWS,
        wish=POLICIES,
        other_finalizer=RARELY,
        impatient=RARELY,
        fails=st.booleans(),
        then=THEN,
    )
    def create(self, file, adopt, window, wish, other_finalizer, impatient, fails, then):
        place = {"namespace": "n", "namespace_uid": self.namespace}
        owner = Owner(cluster="c", kind="K.k", name="x", uid=self.new_uid("uid"), **place)
        spec = {"file": file, "adopt": adopt, "deletionPolicy": wish}
        spec |= {"recoveryWindow": window} if window else {}
        spec |= {"cleanupTimeout": "0s"} if impatient else {}
        self.obj = self.objects[owner.uid] = Obj(owner, spec, other_finalizer)
        self.last_step_fails = fails
        self.settle()
        if "wait" in then:
            self.time_passes(200)
        if "lose its mark" in then:
            self.change_the_surroundings("mark")
        if "delete" in then:
            self.delete_object(others_let_go=False)

    @property
    def can_create(self):
        return self.namespace and not (self.namespace_terminating or self.crd_deleted_at)

    @precondition(lambda self: self.obj)
    @rule(others_let_go=st.booleans())
    def delete_object(self, others_let_go):
        self.delete()
        self.settle()
        if self.obj and others_let_go:
            self.obj.other_finalizer = False
        self.settle()

    @precondition(lambda self: self.obj)
    @rule(
        change=st.sampled_from(
            [
                {"adopt": True},
                {"deletionPolicy": "Retain"},
                {"deletionPolicy": "Delete"},
                {"recoveryWindow": "3h"},
                {policy.PAUSED: "true"},
                {policy.PAUSED: "false"},
                {policy.START_EMPTY: "every record"},
            ]
        )
    )
    def edit(self, change):
        if policy.START_EMPTY in change:
            change = {policy.START_EMPTY: ",".join(self.records)}
        (self.obj.annotations if "/" in next(iter(change)) else self.obj.spec).update(change)
        if not self.operator_up:
            self.unseen.add(self.obj.uid)
        self.settle()

    @precondition(lambda self: self.records)
    @rule(action=st.sampled_from(["approve", "approve", "reap", "damage"]), which=st.integers(0, 3))
    def handle_a_record(self, action, which):
        record = [*self.records.values()][which % len(self.records)]
        uid, live = record.owner.uid, self.obj and self.obj.uid
        if action == "approve":
            self.records[uid] = record.changed(approved_namespace_uid=self.namespace)
        elif action == "damage":
            self.unreadable[uid] = self.records.pop(uid)
        elif record.state != "Deferred" and (not live or live not in (uid, record.adopted_by)):
            self.records[uid] = policy.reaped(record, self.now)
            self.reaped.add(uid)
        self.settle()

    @precondition(lambda self: self.obj and self.obj.deleted_at and self.obj.our_finalizer)
    @rule(by_hand=st.booleans())
    def force(self, by_hand):
        """`finalizers release`, or the usual shortcut."""
        obj, world = self.obj, self.world()
        if by_hand and self.operator_up:
            self.store(obj, policy.on_finalizer_lost(obj.managed(), world, overtaken=False))
        elif by_hand:
            self.unseen.add(obj.uid)  # Only a sweep can list it, and only if it still has its mark.
        else:
            if policy.is_paused(obj.annotations):
                return
            decision = policy.on_deletion(obj.managed(), world)
            self.store(obj, policy.without_waiting(decision, Cause.RELEASED))
        obj.our_finalizer = False
        self.settle()

    @rule(what=st.sampled_from(["namespace", "namespace", "backend", "crd", "window", "mark"]))
    def change_the_surroundings(self, what):
        if what == "namespace" and not self.namespace:
            self.namespace = self.new_uid("ns")
        elif what == "namespace" and self.namespace_terminating and not self.obj:
            self.namespace, self.namespace_terminating = None, False
        elif what == "namespace":
            self.namespace_terminating = True
            self.delete()
        elif what == "backend":
            self.backend_deleted = self.backend_exists
            self.backend_exists = True
        elif what == "crd":
            self.crd_deleted_at = None if self.crd_deleted_at and not self.obj else self.now
            self.delete()
        elif what == "window":
            self.backend_window = "2h"
        elif self.obj and self.obj.was_ready and (data := self.data.get(self.obj.spec["file"])):
            data.mark = None
        self.settle()

    # What happens to them.

    @rule(what=st.sampled_from(["backend_up", "operator_up", "last_step_fails"]))
    def fail_or_recover(self, what):
        setattr(self, what, not getattr(self, what))
        for uid, record in self.records.items():  # A restart has only what was stored.
            self.records[uid] = Leftover.parse(record.to_configmap("home"))
        self.settle()

    @rule(minutes=st.sampled_from([20, 70, 70, 130, 200]))
    def time_passes(self, minutes):
        for _ in range(minutes // 10):
            for uid, record in self.records.items():
                visible = self.obj is not None and self.obj.uid == uid
                blocked = visible or self.namespace_terminating or self.late_calls_pending(record)
                # What comes and goes while the operator is down, it cannot know of.
                self.undoable[uid] += 600 * (not blocked or not self.operator_up)
            self.now += timedelta(minutes=10)
        self.settle()

    # The rules.

    def before_window_ends(self, record):
        obj = self.obj
        told = obj and (was_declined(record, obj) or obj.was_ready)
        assert obj is None or told, "rule 1: a window ended while an object waited"
        promised = self.objects[record.owner.uid].spec.get("recoveryWindow", "0s")
        if record.owner.uid not in self.unseen:
            assert self.undoable[record.owner.uid] >= seconds(promised), "rule 2: it was cut short"

    def before_first_ready(self, obj):
        if obj.took_over:
            return
        marked = {data.mark.uid for data in self.data.values() if data.mark}
        kept = [r for uid, r in self.records.items() if uid in marked and r.state != "Deferred"]
        # A record that is stored once the object has its own resources is not in its way.
        earlier = [
            each for each in kept if each.cause is not Cause.SWEEP and not was_declined(each, obj)
        ]
        assert not earlier, "rule 3: Ready and empty, beside data of its name"

    def before_destroying(self, data):
        owner = self.objects[data.mark.uid]
        if owner.uid in self.reaped:
            return
        assert owner.deleted_at
        assert owner.was_ready or not owner.took_over, "rule 5: it had not finished adopting"
        assert owner.spec["deletionPolicy"] == "Delete" or owner.uid in self.unseen

    @invariant()
    def what_is_deleted_behaves_as_deleted(self):
        if not (self.operator_up and self.backend_up and self.backend_exists):
            return
        for data in filter(lambda each: each.mark, self.data.values()):
            owner, record = self.objects[data.mark.uid], self.records.get(data.mark.uid)
            if owner is self.obj:
                assert not data.suspended, "rule 4: suspended under a live object"
            elif record and record.cause is Cause.IN_WINDOW and not record.adopted_by:
                assert data.suspended, "rule 4: still open during its window"
            elif owner.spec["deletionPolicy"] == "Retain" and owner.uid not in self.unseen:
                assert not data.suspended, "rule 4: Retain does not suspend"

    @invariant()
    def all_data_has_an_object_or_a_record(self):
        if self.operator_up and self.backend_up and self.backend_exists:
            self.sweep()
        records = [*self.records.values(), *self.unreadable.values()]
        listed = {hold.name for record in records for hold in record.holds}
        for file, data in self.data.items():
            if data.mark is None and self.operator_up and not (self.obj or self.unseen):
                assert file in listed, "rule 5: data that lost its mark is not listed"

    def teardown(self):
        """With nobody waiting, every window ends and is cleaned."""
        self.operator_up = self.backend_up = self.backend_exists = True
        self.backend_deleted = False
        if self.obj:
            self.obj.annotations.pop(policy.PAUSED, None)
            self.delete_object(others_let_go=True)
        assert self.obj is None
        self.crd_deleted_at, self.namespace_terminating = None, False
        self.settle()
        windows = {uid for uid, record in self.records.items() if record.awaits_cleanup}
        self.time_passes(300)
        assert not [each for each in self.records.values() if each.awaits_cleanup]
        assert not [each for each in self.data.values() if each.mark and each.mark.uid in windows]


def test_any_order_of_events_keeps_the_rules_and_finishes(examples=400):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Lives, settings=chosen)
