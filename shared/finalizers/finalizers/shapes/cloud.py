"""Resources whose id the backend assigns, whose listings lag, and which have no room for a mark.

The mark and the id are kept in a receipt: a ConfigMap in the operator's namespace, where no tenant
can edit them. It is stored before the create is sent, so no crash can hide that there was one.
"""

import hashlib
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, ConfigDict

from finalizers.api.context import Context, Found, Sweep
from finalizers.api.models import ManagedSpec
from finalizers.external import C, External, Hold, Observed, Ours, V
from finalizers.kube.client import CONFIGMAPS, Body
from finalizers.kube.models import Model, rfc3339
from finalizers.owner import Owner
from finalizers.steps import Blocked, Postponed, Unreachable, Wait, ensure_leading

LABEL = "finalizers.example.com/receipt"
KEY = "receipt.json"
"""Beside it is the key `id`, once the id is known. An administrator may have to fill that in."""
_UNKNOWN = "(id unknown)"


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


class _Stored(NamedTuple):
    receipt: Receipt
    id: str
    configmap: Body


class _AnySpec(ManagedSpec):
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
        """The ids of the resources that have this tag. Leave it out if there are no tags."""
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

    async def observe(self, ctx: Any) -> Observed[V] | None:
        stored = (
            await self._read(ctx)
            or await self._inherit(ctx)
            or await self._replace_lost_receipt(ctx)
        )
        if stored is None:
            return None
        receipt = stored.receipt
        id = stored.id or await self._find_again(ctx, stored)
        if id and (state := await self.get(ctx, id)) is not None:
            if not stored.id:
                await self._write(ctx, receipt, id, stored)
            return Observed(receipt.mark, self._hold(ctx, id), state)
        if not receipt.deleted and self._may_yet_appear(ctx, stored):
            message = f"{self.describe(ctx)} was requested, and the backend does not show it yet"
            raise Postponed(Wait(1, "Settling", message))
        await ctx.client.delete(CONFIGMAPS, stored.configmap, if_unchanged=True)
        return None

    async def create(self, ctx: Any, mark: Owner) -> None:
        stored = await self._write(ctx, self._new_receipt(ctx), "")
        try:
            ensure_leading()
            id = await self.request(ctx, mark.short)
        except Blocked as refusal:
            if not (isinstance(refusal, Unreachable) and refusal.may_land):
                await ctx.client.delete(CONFIGMAPS, stored.configmap)
            raise
        await self._write(ctx, stored.receipt, id, stored)
        ctx.hold(self._hold(ctx, id))

    async def remark(self, ctx: Any, seen: Observed[V], mark: Owner) -> None:
        await self._change(ctx, seen.mark, mark=mark, spec=ctx.object.spec.to_body())

    async def delete(self, ctx: Any, ours: Ours[V]) -> Wait | None:
        assert ours.hold
        await self.destroy(ctx, ours.hold.name, ours.state)
        await self._change(ctx, ours.mark, deleted=True)
        return Wait(1, "Deleting", f"{self.kind} {ours.hold.name} is being deleted")

    async def sweep(self, given: Sweep[Any, Any]) -> AsyncIterator[Found]:
        """For the Controller's `sweep`. It goes by the receipts, and does not call the backend."""
        unreadable = None
        async for configmap in given.client.list(
            CONFIGMAPS, given.settings.namespace, labels=LABEL
        ):
            try:
                receipt = _parse(configmap).receipt
            except Blocked as problem:
                unreadable = problem
                continue
            if receipt.kind == self.kind:
                yield Found(receipt.mark, _AnySpec.model_validate(receipt.spec), [receipt.hold])
        if unreadable:
            raise unreadable

    async def _find_again(self, ctx: Any, stored: _Stored) -> str | None:
        """The id of a create whose answer was never stored, or None if nothing has its tag."""
        ids = await self.find(ctx, stored.receipt.tag)
        if ids is not None and len(ids) <= 1:
            return next(iter(ids), None)
        where = f"the ConfigMap {ctx.settings.namespace}/{self._name(ctx)}"
        if ctx.owner.owns(stored.receipt.mark):
            ctx.hold(stored.receipt.hold)
        if ids:
            message = f"one {self.kind} was requested, and {', '.join(sorted(ids))} have its tag"
            raise Blocked("Ambiguous", message, f'put the right id under the key "id" of {where}')
        raise Blocked(
            "CreateUnconfirmed",
            f"a {self.kind} was requested at {rfc3339(stored.receipt.requested)}, "
            "and the answer was lost",
            f'if the backend has it, put its id under the key "id" of {where}; '
            "if not, delete that ConfigMap",
        )

    def _may_yet_appear(self, ctx: Any, stored: _Stored) -> bool:
        age = (datetime.now(UTC) - stored.receipt.requested).total_seconds()
        return age < self.settling_time(ctx) or (not stored.id and ctx.late_calls_pending)

    async def _inherit(self, ctx: Any) -> _Stored | None:
        id = self.inherited_id(ctx) if ctx.inherited else None
        if id is None or await self.get(ctx, id) is None:
            return None
        return await self._write(ctx, self._new_receipt(ctx), id)

    async def _replace_lost_receipt(self, ctx: Any) -> _Stored | None:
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

    def _new_receipt(self, ctx: Context[Any]) -> Receipt:
        look = f"kubectl get configmap {self._name(ctx)} --namespace {ctx.settings.namespace}"
        return Receipt(
            kind=self.kind,
            mark=ctx.owner,
            tag=ctx.owner.short,
            requested=datetime.now(UTC),
            spec=ctx.object.spec.to_body(),
            hold=Hold(kind=self.kind, name=_UNKNOWN, command=f"{look} --output yaml"),
        )

    async def _read(self, ctx: Any) -> _Stored | None:
        configmap = await ctx.client.get(CONFIGMAPS, self._name(ctx), ctx.settings.namespace)
        return _parse(configmap) if configmap else None

    async def _change(self, ctx: Any, expected: Owner | None, **changes: object) -> None:
        stored = await self._read(ctx)
        if stored is None or stored.receipt.mark != expected:
            return
        if (changed := stored.receipt.model_copy(update=changes)) != stored.receipt:
            await self._write(ctx, changed, stored.id, stored)

    async def _write(
        self, ctx: Any, receipt: Receipt, id: str, replacing: _Stored | None = None
    ) -> _Stored:
        """Fails if the receipt is no longer `replacing`, so no two passes both send a create."""
        if id:
            receipt = receipt.model_copy(update={"hold": self._hold(ctx, id)})
        data = {KEY: receipt.model_dump_json(by_alias=True, indent=2), "id": id}
        if replacing:
            return _parse(
                await ctx.client.replace(CONFIGMAPS, replacing.configmap | {"data": data})
            )
        place = {"name": self._name(ctx), "namespace": ctx.settings.namespace}
        body = {"metadata": place | {"labels": {LABEL: "true"}}, "data": data}
        return _parse(await ctx.client.create(CONFIGMAPS, body))

    def _hold(self, ctx: C, id: str) -> Hold:
        return Hold(kind=self.kind, name=id, command=self.command(ctx, id))

    def _name(self, ctx: Context[Any]) -> str:
        """It has no uid in it, so that a successor finds the receipt and can adopt the resource."""
        owner = ctx.owner
        key = f"{owner.kind} {owner.namespace}/{owner.name} {self.kind} {ctx.backend_name}"
        return f"receipt-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _parse(configmap: Body) -> _Stored:
    data, meta = configmap.get("data") or {}, configmap["metadata"]
    try:
        receipt = Receipt.model_validate_json(data.get(KEY, ""))
    except ValueError:
        message = f"this release cannot read the ConfigMap {meta['namespace']}/{meta['name']}"
        raise Blocked(
            "BadReceipt", message, "restore it, or run the release that wrote it"
        ) from None
    return _Stored(receipt, data.get("id", "").strip(), configmap)
