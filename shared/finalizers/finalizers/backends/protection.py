"""Passes over backends and their Secrets: checking health, and keeping both while in use."""

import asyncio
from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass
from typing import Any

import structlog

from finalizers.api.calls import Calls
from finalizers.api.controller import Controller
from finalizers.api.failures import explain
from finalizers.api.models import Backend
from finalizers.api.parsing import parse_backend
from finalizers.api.settings import Settings
from finalizers.backends.handle import BackendHandle, LoadedBackend
from finalizers.backends.in_use import kinds_using
from finalizers.backends.registry import BackendRegistry, ConnectedRegistry, Scheduler
from finalizers.kube.client import SECRETS, ApiError, Body, Client, Name, Resource
from finalizers.kube.watch import Watch, fingerprint
from finalizers.patches import has_finalizer, is_terminating
from finalizers.steps import Blocked, Unfinished

_CHECK_EVERY, _CHECK_WHILE_FAILING = 30, 2
_USERS_NAMED = 5

FindUsers = Callable[[BackendHandle], Awaitable[list[str]]]
"""Names the objects and leftovers that need a backend. Only a live read may find none."""
UsedBySiblings = Callable[[str], Awaitable[bool]]
"""Whether another Controller of this process needs the backend of that name. One that was deleted
before that Controller first saw it does not have that Controller's annotation yet."""


@dataclass(frozen=True)
class BackendResult:
    """How a pass over a backend ended, for its status."""

    resource: Resource
    body: Body
    parsed: Backend
    unfinished: Unfinished | None
    again_in: float
    report: bool
    """False if it is another kind's turn to write the status."""
    shared: bool
    """Whether other kinds use it too."""


class Protection:
    """This base class serves a kind that has no backends, and so has nothing to protect."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def start(self) -> list[Watch]:
        """Schedule the first work, and return the watches that bring the rest."""
        self._scheduler.wake_sweep("")
        return []

    async def reconcile_backend(self, name: str) -> BackendResult | None:
        """None once the backend has gone."""
        return None

    async def reconcile_secret(self, name: str) -> float | None:
        """Returns the seconds until the next look, or None if the Secret is not ours to keep."""
        return None


class InUseProtection(Protection):
    def __init__(
        self,
        registry: ConnectedRegistry,
        client: Client,
        settings: Settings,
        scheduler: Scheduler,
        find_users: FindUsers,
        used_by_siblings: UsedBySiblings,
    ) -> None:
        super().__init__(scheduler)
        self._registry, self._client, self._settings = registry, client, settings
        self._find_users, self._used_by_siblings = find_users, used_by_siblings
        self._fingerprints: dict[str, int] = {}
        self._releasing = asyncio.Lock()

    def start(self) -> list[Watch]:
        return [
            Watch(self._registry.resource, self._on_backend, self._on_relist),
            Watch(
                SECRETS, self._on_secret, self._on_relist, own_namespace=True, metadata_only=True
            ),
        ]

    def _on_backend(self, body: Body, deleted: bool) -> None:
        name = body["metadata"]["name"]
        earlier = self._fingerprints.pop(name, None)
        if not deleted:
            self._fingerprints[name] = fingerprint(body)
        if self._fingerprints.get(name) != earlier:
            self._scheduler.wake_backend(name)

    def _on_secret(self, body: Body, deleted: bool) -> None:
        secret = body["metadata"]["name"]
        if has_finalizer(body, self._registry.in_use.finalizer) and not deleted:
            self._scheduler.wake_secret(secret)
        for name, backend in self._registry.loaded.items():
            if backend.parsed.spec.secret_name == secret:
                self._scheduler.wake_backend(name)

    def _on_relist(self, _existing: Set[Name]) -> None:
        for name in self._registry.loaded:
            self._scheduler.wake_backend(name)

    async def reconcile_backend(self, name: str) -> BackendResult | None:
        registry = self._registry
        body = await registry.load(name)
        await registry.close_replaced()
        if body is None or (backend := registry.loaded.get(name)) is None:
            return None
        self._scheduler.wake_sweep(name)
        # From `load` on, a terminating backend admits no object, so this count cannot grow.
        users = await self._find_users(backend) if backend.terminating else []
        if is_terminating(body) and not users:
            return await self._release_backend(body, backend)
        if is_terminating(body):
            body = await registry.in_use.add(registry.resource, body) or body
        backend.probe.notice(body)
        unfinished = await backend.check()
        await backend.probe.record(self._client, body)
        if users:
            unfinished = _in_use("it" if is_terminating(body) else "its Secret", users)
        # Each kind's operator names its own users. They take turns, or the status would flap.
        return self._result(body, unfinished, report=not users or registry.in_use.is_first(body))

    async def _release_backend(self, body: Body, backend: LoadedBackend) -> BackendResult | None:
        registry, name = self._registry, backend.place.backend
        # The check removes what an interrupted probe left. A backend that never worked must still
        # be able to go, so a failure is only logged.
        if registry.has_probe and (failure := await backend.check()):
            event = "a backend goes without a last check"
            structlog.get_logger().warning(event, backend=name, error=failure.message)
        if secret := backend.parsed.spec.secret_name:
            await self.reconcile_secret(secret, ignoring=name)
        was_named = registry.in_use.kind in kinds_using(body)
        keep = await self._used_by_siblings(name)
        kept = await registry.in_use.remove(registry.resource, body, keep_finalizer=keep)
        if kept is None or not has_finalizer(kept, registry.in_use.finalizer):
            return None
        # Said once, in case the other kinds' operator is not running to say more.
        others = [f"the operator of {kind}" for kind in kinds_using(kept)]
        return self._result(kept, _in_use("it", others), report=was_named and bool(others))

    def _result(self, body: Body, unfinished: Unfinished | None, *, report: bool) -> BackendResult:
        again_in = min(_CHECK_WHILE_FAILING if unfinished else _CHECK_EVERY, self._settings.resync)
        parsed, _ = parse_backend(self._registry.kind, body)
        shared = len(kinds_using(body)) > 1
        resource = self._registry.resource
        return BackendResult(resource, body, parsed, unfinished, again_in, report, shared)

    async def reconcile_secret(self, name: str, ignoring: str = "") -> float | None:
        """Release a Secret that no backend names, or that is being deleted and is not needed."""
        registry = self._registry
        async with self._releasing:
            secret = await self._client.get(SECRETS, name, self._settings.namespace)
            if secret is None or not has_finalizer(secret, registry.in_use.finalizer):
                return None
            backends = await self._backends_naming(name)
            for backend in backends:
                if backend == ignoring:
                    continue
                if not is_terminating(secret):
                    return self._settings.resync
                await registry.load(backend)  # So that it admits no object after we have counted.
                if await self._find_users(await registry.get(backend)):
                    await registry.in_use.add(SECRETS, secret)
                    return _CHECK_WHILE_FAILING
            keep = any([await self._used_by_siblings(backend) for backend in backends])
            await registry.in_use.remove(SECRETS, secret, keep_finalizer=keep)
            return _CHECK_WHILE_FAILING if keep else None

    async def _backends_naming(self, secret: str) -> list[str]:
        finalizer = self._registry.in_use.finalizer
        try:
            return [
                body["metadata"]["name"]
                async for body in self._client.list(self._registry.resource)
                if body["spec"].get("secretName") == secret
                and (not is_terminating(body) or has_finalizer(body, finalizer))
            ]
        except ApiError as error:
            if error.status == 404:  # The CRD has gone, and every backend with it.
                return []
            raise


def _in_use(what: str, users: list[str]) -> Unfinished:
    more = f" and {len(users) - _USERS_NAMED} more" if len(users) > _USERS_NAMED else ""
    message = f"{what} is being deleted but is used by {', '.join(users[:_USERS_NAMED])}{more}"
    advice = (
        "delete those objects, and see `finalizers leftovers` for cleanups that are still to come"
    )
    return explain("wait-for-users", Blocked("InUse", message, advice))


def set_up(
    controller: Controller[Any],
    client: Client,
    settings: Settings,
    calls: Calls,
    scheduler: Scheduler,
    find_users: FindUsers,
    used_by_siblings: UsedBySiblings,
) -> tuple[BackendRegistry, Protection]:
    """The one place where a running operator asks whether it has backends."""
    if controller.backends is None:
        return BackendRegistry(), Protection(scheduler)
    registry = ConnectedRegistry(
        controller, controller.backends, client, settings, calls, scheduler
    )
    return registry, InUseProtection(
        registry, client, settings, scheduler, find_users, used_by_siblings
    )
