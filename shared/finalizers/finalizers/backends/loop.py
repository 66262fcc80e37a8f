"""The loop over backends and their Secrets: checking health, and keeping both while in use."""

import asyncio
from collections.abc import Sequence, Set
from typing import Self

from finalizers.api.failures import Unfinished, explain
from finalizers.api.models import Backend
from finalizers.api.parsing import parse
from finalizers.backends.handle import LoadedBackend
from finalizers.backends.in_use import kinds_using
from finalizers.backends.registry import BackendRegistry
from finalizers.backends.sweep import Sweeps, Users
from finalizers.kube.client import SECRETS, ApiError, Body, Name
from finalizers.kube.watch import Watch, fingerprint
from finalizers.patches import has_finalizer, is_terminating
from finalizers.reporting import status
from finalizers.reporting.logs import log
from finalizers.reporting.telemetry import outcome_fields
from finalizers.steps import Blocked

_CHECK_EVERY, _CHECK_WHILE_FAILING = 30, 2
_USERS_NAMED = 5


class BackendLoop:
    def __init__(
        self,
        registry: BackendRegistry,
        users: Users,
        sweeps: Sweeps,
        in_process: Sequence[Self],
    ) -> None:
        """`in_process` has the loop of each Controller of this process."""
        self._registry, self._client, self._settings = registry, registry.client, registry.settings
        self._users, self._sweeps, self._in_process = users, sweeps, in_process
        self._fingerprints: dict[str, int] = {}
        self._releasing = asyncio.Lock()

    def watches(self) -> list[Watch]:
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
            self._registry.queue.add(name)

    def _on_secret(self, body: Body, deleted: bool) -> None:
        secret = body["metadata"]["name"]
        if has_finalizer(body, self._registry.in_use.finalizer) and not deleted:
            self._registry.secret_queue.add(secret)
        for name, backend in self._registry.loaded.items():
            if backend.parsed.spec.secret_name == secret:
                self._registry.queue.add(name)

    def _on_relist(self, _existing: Set[Name]) -> None:
        for name in self._registry.loaded:
            self._registry.queue.add(name)

    async def reconcile_backend(self, name: str) -> float | None:
        """Returns the seconds until the next pass, or None once the backend has gone."""
        registry = self._registry
        body = await registry.load(name)
        await registry.close_replaced()
        if body is None or (backend := registry.loaded.get(name)) is None:
            return None
        self._sweeps.begin(name)
        # From `load` on, a terminating backend admits no new user, so this count cannot grow.
        users = await self._users.of(backend.place) if backend.terminating else []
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
        return await self._report(
            body, unfinished, report=not users or registry.in_use.is_first(body)
        )

    async def _release_backend(self, body: Body, backend: LoadedBackend) -> float | None:
        registry, name = self._registry, backend.place.backend
        # The check removes what an interrupted probe left, and no later sweep could list an
        # orphan. A backend that never worked must still be able to go, so a failure is only logged.
        if failure := await backend.check():
            log.warning("a backend goes without a last check", backend=name, error=failure.message)
        else:
            await self._sweeps.work(name)
        if secret := backend.parsed.spec.secret_name:
            await self.reconcile_secret(secret, ignoring=name)
        was_named = registry.in_use.kind in kinds_using(body)
        keep = await self._used_by_siblings(name)
        kept = await registry.in_use.remove(registry.resource, body, keep_finalizer=keep)
        if kept is None or not has_finalizer(kept, registry.in_use.finalizer):
            return None
        # Said once, in case the other kinds' operator is not running to say more.
        others = [f"the operator of {kind}" for kind in kinds_using(kept)]
        return await self._report(kept, _in_use("it", others), report=was_named and bool(others))

    async def _used_by_siblings(self, name: str) -> bool:
        """A backend that was deleted before another Controller first saw it does not name that."""
        for each in self._in_process:
            shares = each is not self and each._registry.resource == self._registry.resource
            if shares and await each._users.of((await each._registry.get(name)).place):
                return True
        return False

    async def _report(self, body: Body, unfinished: Unfinished | None, *, report: bool) -> float:
        """`report` is False if it is another kind's turn to write the status."""
        registry, name = self._registry, body["metadata"]["name"]
        if report:
            parsed, _ = parse(registry.kind, Backend, body)
            kind = registry.controller.kind.resource.kind if len(kinds_using(body)) > 1 else ""
            status.describe(parsed, unfinished, self._sweeps.failures.get(name), of=kind)
            if await status.store(self._client, registry.resource, body, parsed) is not body:
                with self._sweeps.telemetry.log_line("backend", name) as fields:
                    fields |= outcome_fields(unfinished)
        return min(_CHECK_WHILE_FAILING if unfinished else _CHECK_EVERY, self._settings.resync)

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
                if await self._users.of((await registry.get(backend)).place):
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
