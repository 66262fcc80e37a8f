"""Shows the objects of an unowned kind as views, and turns writes to a view into real ones.

unowned.py says what a view is. Here is when one begins and ends:

    selected                         a live view. Its companion is stored after the finalizer
    deleted, no longer selected, or
    asks for other immutable values  the view is being deleted, so its resources are cleaned up
    released                         the companion goes, and a new view may begin
"""

import asyncio
import itertools
import json
import uuid
from collections.abc import AsyncIterator, Callable, Sequence, Set
from dataclasses import replace
from typing import Any

from finalizers.api.controller import qualified_kind, served_as
from finalizers.api.parsing import why_invalid
from finalizers.api.schema import immutable_values
from finalizers.api.shape import Source
from finalizers.kube.client import CONFIGMAPS, Body, Client, Name, Resource
from finalizers.kube.models import now
from finalizers.kube.watch import Watch
from finalizers.leftovers.policy import is_paused, was_never_admitted
from finalizers.patches import finalizers_of, is_terminating
from finalizers.runtime.context import context_of_object
from finalizers.runtime.leftovers import record_stripped
from finalizers.runtime.state import KindState
from finalizers.shapes.companion import ANNOTATIONS, Companion, Companions, annotated_fields


class UnownedSource(Source):
    has_status = False
    can_use_event = False  # `read` stores the end of a view before its cleanup begins.
    loaded = False

    def __init__(self, kind: KindState) -> None:
        super().__init__(_ViewClient(kind.client, self), kind.resource)
        self._kind, self._controller, self._real = kind, kind.controller, kind.client
        self._records, self._wake = kind.records, kind.queue.add
        self._domain, self._namespace = served_as(kind.controller).group, kind.settings.namespace
        self._companions = Companions(kind.client, self._namespace, qualified_kind(kind.controller))
        self._loading = asyncio.Lock()
        self._early_events: list[Callable[[], None]] = []

    async def load(self) -> None:
        async with self._loading:
            if self.loaded:
                return
            await self._records.load()
            await self._companions.load()
            self.loaded = True
            for deliver in self._early_events:
                deliver()
            self._early_events.clear()
            for name in self._companions.names():  # The object may have gone while we were down.
                self._wake(name)

    def adapt(self, watch: Watch) -> Watch:
        def on_event(body: Body, deleted: bool) -> None:
            name = Name.of(body)
            if not self.loaded:
                self._early_events.append(lambda: on_event(body, deleted))
                return
            if view := self._view(body):
                watch.on_event(view, deleted)
            companion = self._companions.get(name)
            if (companion and self._is_over(companion, None if deleted else body)) or (
                view is None and self._kind.cache.get(name)
            ):
                self._wake(name)

        def on_relist(existing: Set[Name]) -> None:
            watch.on_relist(existing)
            for name in self._companions.names() - existing:
                self._wake(name)

        return replace(watch, on_event=on_event, on_relist=on_relist)

    async def read(self, name: Name) -> Body | None:
        await self.load()
        body = await self._real.get(self._resource, name.name, name.namespace)
        companion = await self._companions.read(name)
        if companion and self._has_gone(companion, body):
            if not (companion.released or was_never_admitted(last := companion.view({}))):
                await record_stripped(await context_of_object(self._kind, last))
            await self._companions.delete(name)
        if body is None or (view := self._view(body)) is None:
            return None
        if self._is_over(companion := Companion.of(view), body):
            await self._companions.delete(name)
            return self._view(body)
        if self._companions.get(name) or self._has_finalizer(body):
            await self._companions.store(companion)
        return view

    def reword(self, advice: str) -> str:
        for field, short in ANNOTATIONS.items():
            advice = advice.replace(f"spec.{field}", f"the annotation {self._domain}/{short}")
        return advice

    def _has_finalizer(self, body: Body) -> bool:
        return not set(self._controller.finalizers).isdisjoint(finalizers_of(body))

    def _has_gone(self, companion: Companion, body: Body | None) -> bool:
        return body is None or body["metadata"]["uid"] != companion.object_uid

    def _is_over(self, companion: Companion, body: Body | None) -> bool:
        """Whether the companion can go. That of a deleted object stays while the object is seen."""
        if body is None or self._has_gone(companion, body):
            return True
        held = self._has_finalizer(body) or is_terminating(body)
        return not held and self._is_released(companion)

    def _is_released(self, companion: Companion) -> bool:
        return companion.released or bool(companion.ended and self._records.get(companion.uid))

    def _view(self, body: Body) -> Body | None:
        """None if the object is none of our business. This writes nothing."""
        meta, has_finalizer = body["metadata"], self._has_finalizer(body)
        wanted, problem = self._select(body)
        companion = self._companions.get(Name.of(body))
        if companion is None or self._has_gone(companion, body):
            if not has_finalizer and (is_terminating(body) or (wanted is None and not problem)):
                return None
            companion = self._begin(body, wanted)
        fields, bad_annotation = annotated_fields(meta.get("annotations") or {}, self._domain)
        companion = self._follow(companion, body, wanted, fields, unreadable=bool(problem))
        view = companion.view(meta)
        if not companion.ended:
            return view | {"problem": problem or bad_annotation}
        if not (has_finalizer or is_terminating(body) or self._is_released(companion)):
            # `kubectl replace` can take the finalizer and the annotation off a live object at once.
            view["metadata"]["finalizers"] = [*finalizers_of(body), self._controller.finalizer]
        return view

    def _select(self, body: Body) -> tuple[Body | None, str]:
        """The spec that the object asks for, or else why that cannot be told."""
        if self._resource == CONFIGMAPS and Name.of(body).namespace == self._namespace:
            return None, ""  # Or each companion could ask for a companion.
        try:
            spec = self._controller.kind.select(body)
            return None if spec is None else spec.to_body(), ""
        except Exception as error:
            return None, why_invalid(error)

    def _begin(self, body: Body, wanted: Body | None) -> Companion:
        # The uid is worked out, so that the marks are still ours if the companion is ever lost.
        # One that has a record is skipped: to take that back is an adoption.
        meta, resources = (
            body["metadata"],
            json.dumps(self._immutable(wanted or {}), sort_keys=True),
        )
        uids = (
            str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self._domain} {meta['uid']} {resources} {n}"))
            for n in itertools.count()
        )
        return Companion(
            namespace=meta.get("namespace", ""),
            name=meta["name"],
            object_uid=meta["uid"],
            uid=next(uid for uid in uids if not self._records.get(uid)),
            created=meta["creationTimestamp"],
            spec=wanted or {},
            status={"admitted": False} if wanted is None else {},
        )

    def _follow(
        self, stored: Companion, body: Body, wanted: Body | None, fields: Body, *, unreadable: bool
    ) -> Companion:
        """The companion, brought up to date with its object."""
        # A field that a new release has added is no change, unless the spec was never readable.
        had = (
            stored.spec if stored.status.get("admitted") is False else (wanted or {}) | stored.spec
        )
        same = wanted is not None and self._immutable(wanted) == self._immutable(had)
        # A typing mistake must not remove what works, nor an edit that is made while paused.
        paused = is_paused(body["metadata"].get("annotations") or {})
        ends = is_terminating(body) or not (same or unreadable or paused)
        ended = stored.ended or (body["metadata"].get("deletionTimestamp", now()) if ends else None)
        spec = wanted if wanted is not None and same and not stored.ended else stored.spec
        if wanted is not None:
            # Otherwise the last policy stays: all our annotations may have been removed together.
            spec = spec | {key: wanted.get(key) for key in ANNOTATIONS}
        spec = {key: value for key, value in (spec | fields).items() if value is not None}
        # As on a custom resource, an edit and a deletion each raise the generation.
        generation = stored.generation + (spec != stored.spec) + (ended != stored.ended)
        changes = {"spec": spec, "ended": ended, "generation": generation}
        return Companion.model_validate(dict(stored) | changes)

    def _immutable(self, spec: Body) -> Body:
        return immutable_values(spec, self._records.crd)

    async def get_view(self, name: Name) -> Body | None:
        await self.load()
        body = await self._real.get(self._resource, name.name, name.namespace)
        return self._view(body) if body else None

    async def list_views(self) -> AsyncIterator[Body]:
        await self.load()
        async for body in self._real.list(self._resource):
            if view := self._view(body):
                yield view

    async def store_status(self, view: Body, status: Body) -> Body:
        await self._companions.store(Companion.of(changed := view | {"status": status}))
        return changed

    async def store_finalizers(self, view: Body, finalizers: list[str]) -> Body | None:
        """Raises `ApiError` (422) if anything in the object has changed since `view` was made."""
        name, companion = Name.of(view), Companion.of(view)
        if releasing := self._controller.finalizer not in finalizers:
            # Stored first: once the object has gone, only this shows that no force was used.
            companion = companion.model_copy(update={"released": bool(companion.ended)})
            await self._companions.store(companion)
        version = view["metadata"]["resourceVersion"]
        operations: list[Body] = [
            {"op": "test", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/metadata/finalizers", "value": finalizers},
        ]
        real = {"metadata": view["metadata"] | {"uid": view["objectUid"]}}
        if (body := await self._real.patch(self._resource, real, operations)) is None:
            return None
        if releasing:
            self._wake(name)  # That pass drops the companion, and may begin a new view.
        else:
            await self._companions.store(companion)
        stored = companion.view(body["metadata"] | {"finalizers": finalizers})
        return stored | {"problem": view.get("problem")}


class _ViewClient(Client):
    """What the lifecycle and the status writer are given. It serves only the unowned kind."""

    def __init__(self, real: Client, source: UnownedSource) -> None:
        vars(self).update(vars(real))
        self._source = source

    async def get(
        self, resource: Resource, name: str, namespace: str | None = None, **_: Any
    ) -> Body | None:
        return await self._source.get_view(Name(namespace or "", name))

    async def list(self, *_: Any, **__: Any) -> AsyncIterator[Body]:
        async for view in self._source.list_views():
            yield view

    async def patch(
        self, resource: Resource, body: Body, operations: Sequence[Body], subresource: str = ""
    ) -> Body | None:
        """The operations before the last are tests. The source makes stricter ones of its own."""
        store = self._source.store_status if subresource else self._source.store_finalizers
        return await store(body, operations[-1]["value"])
