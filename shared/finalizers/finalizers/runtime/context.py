"""The `Context` that steps are really given: one object, with all that its pass has read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from finalizers.api.conditions import Fact
from finalizers.api.context import Context, StepReport
from finalizers.api.controller import qualified_kind
from finalizers.api.failures import one_line
from finalizers.api.models import Managed
from finalizers.api.parsing import parse_managed
from finalizers.backends.handle import BackendHandle
from finalizers.kube.client import Body, Name, Resource
from finalizers.kube.models import Metadata
from finalizers.leftovers import policy, refusals
from finalizers.leftovers.memory import (
    Memory,
    put_unanswered_in,
    unanswered_in,
    until_no_call_can_land,
)
from finalizers.leftovers.policy import Decision, World
from finalizers.leftovers.record import Cause, Leftover
from finalizers.owner import LEAVE_IT, UNMARKED, Owner
from finalizers.runtime.state import KindState
from finalizers.steps import Blocked, Postponed, Wait


@dataclass(eq=False, kw_only=True)
class PassContext(Context[Managed]):
    kind: KindState
    name: Name
    body: Body
    invalid: Blocked | None
    """If the kind's model refuses it, why. `object` then has only the fields of every kind."""
    handle: BackendHandle
    memory: Memory
    claim_is_stored: bool
    """Whether the stored status already says that it is adopting or importing."""

    @property
    def backend(self) -> Any:
        return self.handle.client()

    @property
    def report(self) -> StepReport:
        return self._report

    @property
    def records(self) -> list[Leftover]:
        """Summaries of the records of its name."""
        return self.kind.records.named(self.name)

    @property
    def claims(self) -> list[Leftover]:
        return policy.claimed_by(self.object, self.records)

    @property
    def adopting(self) -> bool:
        claimed = any(each.cause is not Cause.IMPORT for each in self.claims)
        return claimed or Fact.ADOPTING.of(self.object.status) is not None

    @property
    def importing(self) -> bool:
        return any(each.cause is Cause.IMPORT for each in self.claims)

    async def namespace(self, name: str) -> Metadata | None:
        return await self.kind.namespaces.get(self.name, name)

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Body | None:
        namespace = (namespace or self.owner.namespace) if resource.namespaced else ""
        self.kind.related.note_read(self.name, resource, Name(namespace, name))
        return await self.client.get(resource, name, namespace)

    def check_not_awaited(self, kind: str, what: str) -> None:
        if self.kind.controller.keeps_data and not self._report.holds:
            for record in policy.data_in_the_way(self.object, self.records):
                if any(hold.kind == kind for hold in record.holds):
                    raise refusals.missing(what, record, self.records)

    async def claim(self, mark: Owner | None, what: str, *, if_imported: str = "") -> bool:
        if self.owner.owns(mark):
            return False
        if mark:
            await self._claim_leftover(mark, what)
        elif not await self._import_is_approved():
            since = self.object.metadata.creation_timestamp  # The same on each retry.
            Fact.IMPORTABLE.set(
                self.object.status, "Unmarked", one_line(self.handle.scrub(what)), since
            )
            offer = "an administrator can hand it to this object with `finalizers import`"
            advice = "; ".join(filter(None, (LEAVE_IT, offer, if_imported)))
            raise Blocked("Conflict", f"{what} {UNMARKED}", advice)
        if not self.claim_is_stored:
            # No mark is replaced until the status says so too, in case the record gets damaged.
            fact = Fact.ADOPTING if mark else Fact.IMPORTING
            fact.set(self.object.status, fact.value, "deleting it now would keep the data")
            raise Postponed(Wait(0, fact.value, f"it is taking over {what}"))
        return True

    async def _import_is_approved(self) -> bool:
        for claim in self.claims:
            if claim.cause is Cause.IMPORT and (
                got := await self.kind.records.read(claim.owner.uid)
            ):
                # An edit after the approval could point the object at another resource.
                return bool(got.value.spec == self.body["spec"])
        return False

    async def _claim_leftover(self, mark: Owner, what: str) -> None:
        """Name this object on the mark's record, or raise if it may not have the resource."""
        records, memories = self.kind.records, self.kind.memories
        if not policy.is_namesake(self.owner, mark):
            raise refusals.foreign(self.owner, mark, what)
        stored = await records.read(mark.uid)
        # Asked of the API server, because a cache could vouch for a namespace that was recreated.
        world = World(namespace=await self.kind.namespaces.read(self.owner.namespace))
        adopt = self.object.spec.adopt or self.adopting  # Once begun, an adoption is finished.
        try:
            policy.check_claim(mark, what, stored.value if stored else None, world, adopt=adopt)
        except refusals.TooLate as late:
            Fact.TOO_LATE.set(self.object.status, late.reason, late.message)
            raise
        if stored:
            record = stored.value
        else:  # The sweep has not come across it yet.
            record = self.new_record(Decision(policy.Action.ORPHAN, Cause.FOUND_BY_ADOPTER))
            record = record.changed(owner=mark, holds=[], unanswered_at=None, inherited_status=None)
        # The adopter gets the very same resource, so a late delete would destroy its data.
        if end := memories.late_calls_end(memories.unanswered_for(record)):
            raise Postponed(until_no_call_can_land(end, f"{what} cannot be adopted"))
        claimed = policy.claimed(record, self.object)
        # This write fails if the window has ended, or a `reap` has come, since we read the record.
        await (records.update(stored, claimed) if stored else records.create(claimed))
        self.list_holds_of(record)

    def list_holds_of(self, claimed: Leftover) -> None:
        """From now on they are this object's, so one that is missing is `Lost`."""
        identity, status = self.kind.records.identity, self.object.status
        summary = claimed.changed(spec=identity(claimed.spec))
        if not policy.differences(identity(self.body["spec"]), summary):
            listed = {(hold.kind, hold.name) for hold in status.holds}
            more = [hold for hold in claimed.holds if (hold.kind, hold.name) not in listed]
            status.holds = [*status.holds, *more]

    def unanswered_at(self, *, in_cleanup_too: bool) -> datetime | None:
        """When one of its calls went unanswered, if that call can still land."""
        stored = unanswered_in(self.object.status)
        return self.kind.memories.unanswered_at(self.memory, stored, in_cleanup_too=in_cleanup_too)

    def new_record(self, decision: Decision, spec: Body | None = None) -> Leftover:
        controller = self.kind.controller
        # A late delete makes nothing, so it only matters if there is something that it can harm.
        harmful = decision.state != "Deferred" or controller.late_calls_harm_successors
        inherited = policy.inherited_status(self.body, controller.earlier_finalizers)
        return Leftover.new(
            decision.state,
            decision.cause,
            owner=self.owner,
            spec=self.body["spec"] if spec is None else spec,
            crd=self.kind.records.crd,
            place=self.handle.place,
            holds=self.object.status.holds,
            unanswered_at=self.unanswered_at(in_cleanup_too=harmful),
            inherited_status=None if decision.cause is Cause.UNANSWERED_CALL else inherited,
        )


async def context_of_object(
    kind: KindState, body: Body, parsed: tuple[Managed, Blocked | None] | None = None
) -> PassContext:
    obj, invalid = parsed or parse_managed(kind.controller.kind, body)
    meta = obj.metadata
    await kind.records.load()
    owner = Owner(
        cluster=kind.cluster_id,
        kind=qualified_kind(kind.controller),
        namespace=meta.namespace,
        namespace_uid=await kind.namespaces.uid(meta.namespace, meta.creation_timestamp),
        name=meta.name,
        uid=meta.uid,
    )
    return await _context(kind, body, obj, invalid, owner, kind.controller.backend_in(body["spec"]))


async def context_of_record(kind: KindState, record: Leftover) -> PassContext:
    """The object as the finalize steps would have seen it, as far as its record tells."""
    owner = record.owner
    meta = {"name": owner.name, "namespace": owner.namespace, "uid": owner.uid}
    times = {"creationTimestamp": record.since, "deletionTimestamp": record.since}
    status = (record.inherited_status or {}) | {"holds": record.holds}
    body = {"metadata": meta | times, "spec": record.spec, "status": status}
    obj, invalid = parse_managed(kind.controller.kind, body)
    put_unanswered_in(obj.status, record.unanswered_at)
    if record.inherited_status is not None:
        note_inherited(obj)
    if invalid:
        invalid.advice = "correct the record's spec, or clean up by hand and forget the record"
    return await _context(kind, body, obj, invalid, owner, record.backend or "")


def note_inherited(obj: Managed) -> None:
    message = "another program may have made resources for it that have no mark"
    Fact.INHERITED.set(obj.status, "EarlierFinalizer", message)


async def _context(
    kind: KindState, body: Body, obj: Managed, invalid: Blocked | None, owner: Owner, backend: str
) -> PassContext:
    name, status = Name(owner.namespace, owner.name), obj.status
    handle = await kind.backends.get(backend)
    ctx = PassContext(
        object=obj,
        client=kind.client,
        settings=kind.settings,
        owner=owner,
        late_calls_pending=False,
        inherited=Fact.INHERITED.of(status) is not None,
        backend_name=backend,
        backend_location=handle.place.location,
        _api_uid=kind.controller.kind.shape.api_uid(body),
        kind=kind,
        name=name,
        body=body,
        invalid=invalid,
        handle=handle,
        memory=kind.memories.of(name, owner.uid),
        claim_is_stored=bool(Fact.ADOPTING.of(status) or Fact.IMPORTING.of(status)),
    )
    ctx.late_calls_pending = ctx.unanswered_at(in_cleanup_too=False) is not None
    return ctx
