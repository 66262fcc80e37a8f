"""Resources whose id the backend assigns, whose listings lag, and which have no room for a mark.

The mark and the id are kept in a receipt: a ConfigMap in the operator's namespace, where no tenant
can edit them. It is stored before the create is sent, so no crash can hide that there was one.
"""

import hashlib
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime, ConfigDict
from typing_extensions import TypeVar

from finalizers.api.context import Context, Found, Sweep
from finalizers.api.models import ManagedSpec
from finalizers.external import External, Hold, Observed, Ours, V
from finalizers.kube.client import Body
from finalizers.kube.models import Model, rfc3339
from finalizers.kube.store import Format, Store, Stored, Unreadable
from finalizers.owner import Owner
from finalizers.steps import Blocked, Postponed, Unreachable, Wait, ensure_leading

LABEL = "finalizers.example.com/receipt"
_UNKNOWN = "(id unknown)"

C = TypeVar("C", bound=Context[Any, Any, Any], default=Any)
"""The operator's `Context`."""


class Receipt(Model):
    version: Literal[1] = 1
    kind: str
    mark: Owner
    tag: str
    """The short mark that the create was sent with."""
    requested: AwareDatetime
    spec: Body
    """For the sweep, which must be able to make a record when the object has gone."""
    hold: Hold
    deleted: bool = False
    """Whether the backend has accepted our delete."""


_FORMAT = Format(Receipt, "receipt.json")
"""Beside it is the key `id`, once the id is known. An administrator may have to fill that in."""


class AnySpec(ManagedSpec):
    model_config = ConfigDict(extra="allow")


class CloudResource(External[C, V]):
    """Use it with `ensure` and `remove`. `ours.state` is what `get` returned."""

    @abstractmethod
    async def request(self, ctx: C, tag: str) -> str:
        """Send the create, with `tag` on the resource if it has tags, and return the id.

        Raise `Blocked` only if it is certain that nothing was made.
        """

    @abstractmethod
    async def get(self, ctx: C, id: str) -> V | None:
        """What the backend says of that id, or None if it does not know it."""

    async def find(self, ctx: C, tag: str) -> Sequence[str] | None:
        """The ids that have this tag: cleanup removes all. Leave it out if there are no tags."""
        return None

    @abstractmethod
    async def destroy(self, ctx: C, id: str, state: V) -> None:
        """Ask for its deletion. This is called again for as long as `get` finds it."""

    @abstractmethod
    def command(self, ctx: C, id: str) -> str:
        """The command that removes it by hand."""

    def settling_time(self, ctx: C) -> float:
        """The most seconds from sending a create until `get` and `find` surely show it."""
        return 60

    def inherited_id(self, ctx: C) -> str | None:
        """The id of what an earlier program made for this object, or None if it made nothing."""
        message = f"another program may have made {self.describe(ctx)}, and its id is not known"
        raise Blocked("InheritedIdUnknown", message, "write inherited_id for this CloudResource")

    def describe(self, ctx: C) -> str:
        return f"the {self.kind}"

    async def observe(self, ctx: C) -> Observed[V] | None:
        stored = (
            await self._read(ctx)
            or await self._inherit(ctx)
            or await self._replace_lost_receipt(ctx)
        )
        if stored is None:
            return None
        receipt, id = stored.value, _id_in(stored)
        if id and (state := await self.get(ctx, id)) is not None:
            return Observed(receipt.mark, self._hold(ctx, id), state)

        # The answer to a create may have been lost, and a client that sent it again made two.
        tagged = await self.find(ctx, receipt.tag)
        if tagged is None and not id:
            raise self._unconfirmed(ctx, receipt)
        for other in sorted(tagged or ()):
            if (state := await self.get(ctx, other)) is not None:
                if id and await self._is_lost(ctx):
                    return None  # The other one is empty. The receipt stays, for its cleanup.
                await self._write(ctx, receipt, other, stored)
                return Observed(receipt.mark, self._hold(ctx, other), state)

        if self._may_yet_appear(ctx, stored) and not (receipt.deleted and tagged is None):
            message = f"{self.describe(ctx)} was requested, and the backend may yet show it"
            raise Postponed(Wait(1, "Settling", message))
        await _receipts(ctx).delete(stored.configmap)
        return None

    async def create(self, ctx: C, mark: Owner) -> None:
        stored = await self._write(ctx, self._new_receipt(ctx), "")
        try:
            ensure_leading()
            id = await self.request(ctx, mark.short)
        except Blocked as refusal:
            if not (isinstance(refusal, Unreachable) and refusal.may_land):
                await _receipts(ctx).delete(stored.configmap)
            raise
        await self._write(ctx, stored.value, id, stored)
        ctx.hold(self._hold(ctx, id))

    async def remark(self, ctx: C, seen: Observed[V], mark: Owner) -> None:
        await self._change(ctx, seen.mark, mark=mark, spec=ctx.object.spec.to_body())

    async def delete(self, ctx: C, ours: Ours[V]) -> Wait | None:
        assert ours.hold
        await self.destroy(ctx, ours.hold.name, ours.state)
        await self._change(ctx, ours.mark, deleted=True)
        return Wait(1, "Deleting", f"{self.kind} {ours.hold.name} is being deleted")

    async def sweep(self, given: Sweep[Any, Any]) -> AsyncIterator[Found]:
        """For the Controller's `sweep`. It goes by the receipts, and does not call the backend."""
        unreadable = None
        async for configmap in _receipts(given).list(LABEL):
            try:
                receipt = _parse(configmap).value
            except Blocked as problem:
                unreadable = problem
                continue
            if receipt.kind == self.kind:
                yield Found(receipt.mark, AnySpec.model_validate(receipt.spec), [receipt.hold])
        if unreadable:
            raise unreadable

    async def _is_lost(self, ctx: C) -> bool:
        """Whether `ensure` reports its absence as `Lost`, and does not make it again."""
        if ctx.object.metadata.deletion_timestamp:
            return False
        listed = any(each.kind == self.kind for each in ctx.object.status.holds)
        return (self.has_data and listed) or await self.existed(ctx)

    def _unconfirmed(self, ctx: C, receipt: Receipt) -> Blocked:
        where = f"the ConfigMap {ctx.settings.namespace}/{self._name(ctx)}"
        if ctx.owner.owns(receipt.mark):
            ctx.hold(receipt.hold)
        return Blocked(
            "CreateUnconfirmed",
            f"a {self.kind} was requested at {rfc3339(receipt.requested)}, and the answer was lost",
            f'if the backend has it, put its id under the key "id" of {where}; '
            "if not, delete that ConfigMap",
        )

    def _may_yet_appear(self, ctx: C, stored: Stored[Receipt]) -> bool:
        age = (datetime.now(UTC) - stored.value.requested).total_seconds()
        return age < self.settling_time(ctx) or (not _id_in(stored) and ctx.late_calls_pending)

    async def _inherit(self, ctx: C) -> Stored[Receipt] | None:
        id = self.inherited_id(ctx) if ctx.inherited else None
        if id is None or await self.get(ctx, id) is None:
            return None
        return await self._write(ctx, self._new_receipt(ctx), id)

    async def _replace_lost_receipt(self, ctx: C) -> Stored[Receipt] | None:
        """If `status.holds` names a resource that exists, it must not be taken for absent."""
        named = (each.name for each in ctx.object.status.holds if each.kind == self.kind)
        id = next((name for name in named if name != _UNKNOWN), None)
        if id is None or await self.get(ctx, id) is None:
            return None
        if id not in (await self.find(ctx, ctx.owner.short) or ()):
            raise Blocked(
                "ReceiptLost",
                f"{self.kind} {id} exists, and nothing proves any more that it is this object's",
                f"restore the ConfigMap {ctx.settings.namespace}/{self._name(ctx)}, "
                "or delete this object with the policy Retain",
            )
        return await self._write(ctx, self._new_receipt(ctx), id)

    def _new_receipt(self, ctx: C) -> Receipt:
        look = f"kubectl get configmap {self._name(ctx)} --namespace {ctx.settings.namespace}"
        return Receipt(
            kind=self.kind,
            mark=ctx.owner,
            tag=ctx.owner.short,
            requested=datetime.now(UTC),
            spec=ctx.object.spec.to_body(),
            hold=Hold(kind=self.kind, name=_UNKNOWN, command=f"{look} --output yaml"),
        )

    async def _read(self, ctx: C) -> Stored[Receipt] | None:
        configmap = await _receipts(ctx).get(self._name(ctx))
        return _parse(configmap) if configmap else None

    async def _change(self, ctx: C, expected: Owner | None, **changes: object) -> None:
        stored = await self._read(ctx)
        if stored is None or stored.value.mark != expected:
            return
        if (changed := stored.value.model_copy(update=changes)) != stored.value:
            await self._write(ctx, changed, _id_in(stored), stored)

    async def _write(
        self, ctx: C, receipt: Receipt, id: str, replacing: Stored[Receipt] | None = None
    ) -> Stored[Receipt]:
        """Fails if the receipt is no longer `replacing`, so no two passes both send a create."""
        if id:
            receipt = receipt.model_copy(update={"hold": self._hold(ctx, id)})
        earlier = replacing.configmap if replacing else None
        labels = {LABEL: "true"}
        return await _receipts(ctx).write(self._name(ctx), receipt, labels, earlier, {"id": id})

    def _hold(self, ctx: C, id: str) -> Hold:
        return Hold(kind=self.kind, name=id, command=self.command(ctx, id))

    def _name(self, ctx: C) -> str:
        """It has no uid in it, so that a successor finds the receipt and can adopt the resource."""
        owner = ctx.owner
        key = f"{owner.kind} {owner.namespace}/{owner.name} {self.kind} {ctx.backend_name}"
        return f"receipt-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _receipts(given: Context[Any, Any, Any] | Sweep[Any, Any]) -> Store[Receipt]:
    return Store(given.client, given.settings.namespace, _FORMAT)


def _parse(configmap: Body) -> Stored[Receipt]:
    try:
        return _FORMAT.parse(configmap)
    except Unreadable as error:
        raise bad_receipt(error) from None


def bad_receipt(error: Unreadable) -> Blocked:
    return Blocked("BadReceipt", str(error), "restore it, or run the release that wrote it")


def _id_in(stored: Stored[Receipt]) -> str:
    return str(stored.configmap["data"].get("id", "")).strip()
