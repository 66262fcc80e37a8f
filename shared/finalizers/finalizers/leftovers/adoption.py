"""Taking over what an earlier object of the same name left. It is all or nothing.

The leftover's record names the adopter before any mark is replaced, and stays until the adopter
has had a wholly successful pass. Deleting the adopter in between retains: see `why_retain`.

An import is the same, with a record that an administrator writes for an unmarked resource.
"""

from collections.abc import Iterable

from finalizers.api.models import Condition
from finalizers.backends.handle import ReadNamespace
from finalizers.backends.subject import Subject
from finalizers.external import Hold
from finalizers.kube.models import now
from finalizers.leftovers.history import History, until_no_call_can_land
from finalizers.leftovers.record import IMPORT, UNFINISHED_ADOPTION, WINDOW_ENDED, Leftover
from finalizers.leftovers.records import Records
from finalizers.owner import Owner
from finalizers.steps import Blocked, Postponed

TOO_LATE = "RecoveryWindowEnded"
"""A reason, and a condition that keeps an adopter from starting empty once the cleanup is done."""


def is_provisional(record: Leftover) -> bool:
    """Whether the record only stands for marks that may since have been replaced or removed."""
    adoption = record.adopted_by is not None or record.cause == UNFINISHED_ADOPTION
    return record.state == "Orphaned" or (record.state == "Retained" and adoption)


class Adoption:
    def __init__(
        self, subject: Subject, records: Records, history: History, read_namespace: ReadNamespace
    ) -> None:
        """`read_namespace` must ask the API server: a cache could vouch for a recreated one."""
        self._subject, self._records, self._history = subject, records, history
        self._read_namespace = read_namespace

    @property
    def unfinished(self) -> bool:
        return any(record.cause != IMPORT for record in self._claimed())

    @property
    def importing(self) -> bool:
        return any(record.cause == IMPORT for record in self._claimed())

    async def may_import(self) -> bool:
        # An edit after the approval could point the object at another resource.
        for claimed in self._claimed():
            if claimed.cause == IMPORT and (stored := await self._records.read(claimed.owner.uid)):
                return bool(stored.record.spec == self._subject.body["spec"])
        return False

    async def begin(self, earlier: Owner, what: str) -> None:
        subject, stored = self._subject, await self._records.read(earlier.uid)
        record = stored.record if stored else None
        if record and record.cause == WINDOW_ENDED:
            raise self._too_late()
        if record and record.state == "Deferred":
            message = f"{what} belongs to an earlier object whose deferred cleanup will remove it"
            raise Blocked("Conflict", message, "wait, and see `finalizers leftovers`")
        namespace = await self._read_namespace(subject.owner.namespace)
        allowed = (earlier.namespace_uid, record and record.approved_namespace_uid)
        if earlier.namespace and (namespace is None or namespace.uid not in allowed):
            raise Blocked(
                "Conflict",
                f"{what} was left before the namespace {earlier.namespace} was recreated",
                f"ask an administrator to run `finalizers leftovers approve {earlier.uid}`",
            )
        # The adopter gets the very same resource, so a late delete would destroy its data.
        stored_at = record.unanswered_at if record else None
        unanswered_at = self._history.unanswered_at(earlier.uid, stored_at, in_cleanup_too=True)
        if end := self._history.ends_at(unanswered_at):
            raise Postponed(until_no_call_can_land(end, f"{what} cannot be adopted"))

        if stored:  # This write fails if a `reap` has changed the record since we read it.
            await self._records.update(stored, adopted_by=subject.owner.uid, expires_at=None)
            self._inherit(stored.record.holds)
            return
        orphan = Leftover.new(  # The sweep has not come across it yet.
            "Orphaned",
            "found by an adopter",
            owner=earlier,
            spec=subject.body["spec"],
            crd=self._records.crd,
            place=subject.backend.place,
            holds=[],
        )
        await self._records.create(orphan.model_copy(update={"adopted_by": subject.owner.uid}))

    async def resume(self) -> None:
        """Take up an adoption that an earlier pass began, or raise if that pass came too late."""
        status = self._subject.parsed.status
        others = [each for each in status.conditions if each.type != TOO_LATE]
        if others != status.conditions and self._subject.parsed.spec.adopt:
            raise self._too_late()
        status.conditions = others
        for claimed in self._claimed():
            if stored := await self._records.read(claimed.owner.uid):
                self._inherit(stored.record.holds)

    async def finish(self) -> Leftover | None:
        """Drop the records of what was adopted or imported, and return one of them."""
        subject = self._subject
        if not (claimed := self._claimed()):
            return None
        # An adopter that gave up has left a second record of the same resources.
        superseded = [
            record
            for record in self._records.alike(subject.body["spec"])
            if record.name == subject.name and is_provisional(record) and record not in claimed
        ]
        for record in [*superseded, *claimed]:
            stored = await self._records.read(record.owner.uid)
            if stored and stored.record.state != "Deferred":
                await self._records.drop(stored)
        return claimed[-1]

    def _too_late(self) -> Blocked:
        status = self._subject.parsed.status
        message = "the recovery window ended before this object could adopt what was left"
        if all(each.type != TOO_LATE for each in status.conditions):
            status.conditions.append(
                Condition(
                    type=TOO_LATE,
                    status="True",
                    reason=TOO_LATE,
                    message=message,
                    last_transition_time=now(),
                )
            )
        return Blocked(TOO_LATE, message, "set spec.adopt to false to start empty")

    def _claimed(self) -> list[Leftover]:
        subject = self._subject
        named = self._records.named(subject.name)
        return [record for record in named if record.adopted_by == subject.owner.uid]

    def _inherit(self, holds: Iterable[Hold]) -> None:
        status = self._subject.parsed.status
        listed = {(hold.kind, hold.name) for hold in status.holds}
        status.holds = [*status.holds, *(h for h in holds if (h.kind, h.name) not in listed)]
