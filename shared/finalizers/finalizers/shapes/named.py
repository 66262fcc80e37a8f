"""Resources that have a name of your choosing and no room for a mark, such as a Valkey user.

The mark is kept in a receipt: a ConfigMap in the operator's namespace, named after the resource.
A receipt is written only for a name that was just seen to be free, and before the create is sent.
So whatever was there already has no receipt, which makes it someone else's.
"""

import hashlib
import json
import secrets
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Literal

from finalizers.api.context import Context, Found, Sweep
from finalizers.external import External, Hold, Observed, Ours, V
from finalizers.kube.client import ApiError, Body
from finalizers.kube.models import Model
from finalizers.kube.store import Format, Store, Stored, Unreadable
from finalizers.owner import Owner
from finalizers.shapes.cloud import AnySpec, C, bad_receipt
from finalizers.steps import Blocked, Wait, ensure_leading

LABEL = "finalizers.example.com/name-receipt"


class Receipt(Model):
    version: Literal[1] = 1
    kind: str
    name: str
    backend: str
    location: Body
    """The backend's immutable fields."""
    mark: Owner
    spec: Body
    """For the sweep, which must be able to make a record when the object has gone."""
    token: str
    """What the create is sent with."""
    confirmed: bool = False
    """Whether the resource is known to be ours. Until then the receipt only reserves the name."""
    deleting: bool = False
    """Whether its owner is deleting the resource while one of its creates may still land."""

    @property
    def reserves_name(self) -> bool:
        """Whether only its owner may drop it, even though nothing has that name."""
        return self.deleting or not self.confirmed

    def is_at(self, location: Body) -> bool:
        """A field that the backend's kind has gained since makes no difference."""
        return self.location.items() <= location.items()


FORMAT = Format(Receipt, "receipt.json")


class NamedResource(External[C, V]):
    """Use it with `ensure` and `remove`. `ours.state` is what `get` returned."""

    @abstractmethod
    def name(self, ctx: C) -> str:
        """Its name on the backend, from `Immutable` fields."""

    @abstractmethod
    async def get(self, backend: Any, name: str) -> V | None:
        """What the backend has by that name. Return None only if it is surely absent."""

    @abstractmethod
    async def request(self, ctx: C, token: str) -> None:
        """Create it, in one call that fails if the name is taken, where the backend has one.

        Use `token`, which is random but no secret, so that `has_token` can find it: as the first
        password of an account that is still closed, say. `update` may replace it.
        """

    def has_token(self, state: V, token: str) -> bool | None:
        """Whether `request` made this with `token`. Asked only if its answer was never stored.

        None means that there is no way to tell, and a person must then decide.
        """
        return None

    @abstractmethod
    async def destroy(self, ctx: C, state: V) -> Wait | None:
        """Delete it. Return a `Wait` if that takes time."""

    @abstractmethod
    def command(self, backend: Any, name: str) -> str:
        """The command that removes it by hand."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for method in ("observe", "create", "remark", "delete"):
            if getattr(cls, method) is not getattr(NamedResource, method):
                raise TypeError(
                    f"{cls.__name__} may not replace {method}, which decides whose the resource "
                    "is: write get, request and destroy"
                )

    def describe(self, ctx: C) -> str:
        return f'{self.kind} "{self.name(ctx)}"'

    async def observe(self, ctx: C) -> Observed[V] | None:
        name, stored = self.name(ctx), await self._read(ctx)
        state = await self.get(ctx.backend, name)
        if stored and state is None:
            return await self._observe_absent(ctx, stored)
        if state is None:
            return None
        if stored and not stored.value.confirmed and ctx.owner.owns(stored.value.mark):
            stored = await self._confirm_or_disown(ctx, stored, state)
        return Observed(stored.value.mark if stored else None, self._hold(ctx.backend, name), state)

    async def create(self, ctx: C, mark: Owner) -> None:
        stored = await self._read(ctx)
        # An earlier create of ours may still land, so its token is sent again. If the receipt is
        # another object's, this write fails, and the next pass reports the Conflict.
        if stored is None or not mark.owns(stored.value.mark):
            stored = await self._write(ctx, self._new_receipt(ctx, mark))
        ensure_leading()
        await self.request(ctx, stored.value.token)
        await self._change(ctx, stored, confirmed=True)

    async def remark(self, ctx: C, seen: Observed[V], mark: Owner) -> None:
        if seen.mark is None:
            await self._write(ctx, self._new_receipt(ctx, mark, confirmed=True))
        elif (stored := await self._read(ctx)) and stored.value.mark == seen.mark:
            spec = ctx.object.spec.to_body()
            await self._change(ctx, stored, mark=mark, spec=spec, deleting=False)

    async def delete(self, ctx: C, ours: Ours[V]) -> Wait | None:
        if ctx.late_calls_pending and (stored := await self._read(ctx)):
            await self._change(ctx, stored, deleting=True)
            ensure_leading()
        return await self.destroy(ctx, ours.state)  # The next `observe` removes the receipt.

    async def sweep(self, given: Sweep[Any, Any]) -> AsyncIterator[Found]:
        """For the Controller's `sweep`. It also drops the receipts of what was removed by hand."""
        store, unreadable = _store(given), None
        async for configmap in store.list(f"{LABEL}={self._label(given.kind, given.backend_name)}"):
            try:
                receipt = FORMAT.parse(configmap).value
            except Unreadable as problem:
                unreadable = bad_receipt(problem)
                continue
            if not receipt.is_at(given.backend_location):
                continue
            if receipt.confirmed and await self.get(given.backend, receipt.name) is not None:
                hold = self._hold(given.backend, receipt.name)
            elif receipt.reserves_name:  # Whatever has that name may be someone else's.
                command = f"kubectl get configmap {_where(configmap)} --output yaml"
                hold = Hold(kind=self.kind, name=f"{receipt.name} (unconfirmed)", command=command)
            else:
                with suppress(ApiError):  # A pass got there first, or the next sweep will do it.
                    await store.delete(configmap)
                continue
            yield Found(receipt.mark, AnySpec.model_validate(receipt.spec), [hold])
        if unreadable:
            raise unreadable

    async def _observe_absent(self, ctx: C, stored: Stored[Receipt]) -> Observed[V] | None:
        """A receipt must not outlive its resource, or it would vouch for the next of that name."""
        receipt = stored.value
        ours = ctx.owner.owns(receipt.mark)
        if not ours and receipt.reserves_name:
            return Observed(receipt.mark)  # Its owner's create may be on the way.
        if not (ours and ctx.late_calls_pending):
            await _store(ctx).delete(stored.configmap)
        elif receipt.confirmed:  # Keep the token, to recognise what a late create makes.
            await self._change(ctx, stored, confirmed=False)
        return None

    async def _confirm_or_disown(
        self, ctx: C, stored: Stored[Receipt], state: V
    ) -> Stored[Receipt] | None:
        """We asked for it and never saw the answer. Someone else may have taken the name since."""
        made_by_us = self.has_token(state, stored.value.token)
        if made_by_us is None:
            raise Blocked(
                "CreateUnconfirmed",
                f"{self.describe(ctx)} exists, and may or may not be the one that was requested",
                f"run `kubectl delete configmap {_where(stored.configmap)}`, which makes it "
                "someone else's; if it is this object's, then import it or remove it by hand",
            )
        if made_by_us:
            return await self._change(ctx, stored, confirmed=True)
        await _store(ctx).delete(stored.configmap)
        return None

    def _new_receipt(self, ctx: C, mark: Owner, confirmed: bool = False) -> Receipt:
        return Receipt(
            kind=self.kind,
            name=self.name(ctx),
            backend=ctx.backend_name,
            location=ctx.backend_location,
            mark=mark,
            spec=ctx.object.spec.to_body(),
            token=secrets.token_hex(16),
            confirmed=confirmed,
        )

    async def _read(self, ctx: C) -> Stored[Receipt] | None:
        try:
            stored = await _store(ctx).read(self._receipt_name(ctx))
        except Unreadable as problem:
            raise bad_receipt(problem) from None
        if stored and not stored.value.is_at(ctx.backend_location):
            raise Blocked(
                "BackendMoved",
                f'{self.describe(ctx)} has a receipt from when the backend "{ctx.backend_name}" '
                f"was {json.dumps(stored.value.location)}",
                "create the backend again as it was, or give that resource up with "
                f"`kubectl delete configmap {_where(stored.configmap)}`",
            )
        return stored

    async def _change(self, ctx: C, stored: Stored[Receipt], **changes: object) -> Stored[Receipt]:
        return await self._write(ctx, stored.value.model_copy(update=changes), stored.configmap)

    async def _write(
        self, ctx: C, receipt: Receipt, replacing: Body | None = None
    ) -> Stored[Receipt]:
        labels = {LABEL: self._label(ctx.owner.kind, ctx.backend_name)}
        return await _store(ctx).write(self._receipt_name(ctx), receipt, labels, replacing)

    def _hold(self, backend: Any, name: str) -> Hold:
        return Hold(kind=self.kind, name=name, command=self.command(backend, name))

    def _label(self, owner_kind: str, backend: str) -> str:
        """The same for all receipts of this sort of resource, of one operator, on one backend."""
        return _digest(owner_kind, self.kind, backend)

    def _receipt_name(self, ctx: C) -> str:
        """It does not depend on the object, so two objects that want one name meet here."""
        key = _digest(ctx.owner.kind, self.kind, ctx.backend_name, self.name(ctx))
        return f"name-receipt-{key}"


def _store(given: Context[Any, Any, Any] | Sweep[Any, Any]) -> Store[Receipt]:
    return Store(given.client, given.settings.namespace, FORMAT)


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _where(configmap: Body) -> str:
    return "{name} --namespace {namespace}".format_map(configmap["metadata"])
