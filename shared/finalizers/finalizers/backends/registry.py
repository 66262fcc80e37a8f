"""Finding an object's backend. A client is made once, and again when its backend changes."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from finalizers.api.calls import Calls
from finalizers.api.controller import Connection, Controller, qualified_kind
from finalizers.api.models import Backend
from finalizers.api.parsing import parse
from finalizers.api.schema import generate_crd
from finalizers.api.settings import Settings
from finalizers.backends.handle import BackendHandle, Credentials, LoadedBackend, MissingBackend
from finalizers.backends.in_use import InUse, in_use_finalizer
from finalizers.backends.probe import Probe, RecordedProbe, annotation_for
from finalizers.kube.client import SECRETS, Body, Client
from finalizers.kube.queue import Queue
from finalizers.leftovers.record import Place
from finalizers.patches import is_terminating
from finalizers.steps import Blocked

_CHECK_TIMEOUT, _CLOSE_TIMEOUT = 10, 5


class BackendRegistry:
    """A kind that has no backends names the backend "", which is always there and always well."""

    def __init__(
        self,
        controller: Controller[Any],
        client: Client,
        settings: Settings,
        calls: Calls,
        wake_users: Callable[[str, bool], None],
    ) -> None:
        """`wake_users` takes a backend's name, and whether to wake only what is unfinished."""
        self.controller, self.client, self.settings = controller, client, settings
        self.calls, self._wake_users = calls, wake_users
        self.queue: Queue[str] = Queue(1, longest_retry=2)
        self.secret_queue: Queue[str] = Queue(1, longest_retry=2)
        self.loaded: dict[str, LoadedBackend] = {}
        self._loading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._replaced: list[LoadedBackend] = []
        if backends := controller.backends:
            self._backends, self._crd = backends, generate_crd(backends.kind, {})
            self.kind, self.resource = backends.kind, backends.kind.resource
            self.in_use = InUse(client, in_use_finalizer(self.resource), qualified_kind(controller))

    def is_loaded(self, name: str) -> bool:
        return not name or name in self.loaded

    def is_down(self, name: str) -> bool:
        return name in self.loaded and self.loaded[name].down is not None

    async def get(self, name: str) -> BackendHandle:
        if not self.controller.backends:
            return BackendHandle()
        if name and name not in self.loaded:
            await self.load(name)
        return self.loaded.get(name) or MissingBackend(
            self.resource.kind, name, self.settings.resync
        )

    async def load(self, name: str) -> Body | None:
        """Read a backend and its Secret, and give both our finalizer before any step uses them."""
        async with self._loading.setdefault(name, asyncio.Lock()):
            body = await self.client.get(self.resource, name)
            if body and not is_terminating(body):
                stored = await self.in_use.add(self.resource, body)
                body = stored or await self.client.reread(self.resource, body)
            earlier = self.loaded.get(name)
            current = await self._read(body, earlier) if body else None
            if current is not earlier:
                self._replace(name, earlier, current)
            return body

    async def _read(self, body: Body, earlier: LoadedBackend | None) -> LoadedBackend:
        parsed, invalid = parse(self.kind, Backend, body)
        terminating, secret = is_terminating(body), None
        if name := parsed.spec.secret_name:
            secret = await self.client.get(SECRETS, name, self.settings.namespace)
            if secret and not terminating:
                kept = None if is_terminating(secret) else await self.in_use.add(SECRETS, secret)
                terminating, secret = kept is None, kept or secret
        credentials = Credentials(secret)
        if earlier and (_version(earlier.parsed), earlier.credentials, earlier.terminating) == (
            _version(parsed),
            credentials,
            terminating,
        ):
            return earlier
        probe = Probe()
        if self._backends.probe and not terminating:
            annotation = annotation_for(self.controller.kind.resource)
            probe = RecordedProbe(self._backends.probe, self.resource, annotation, body, secret)
        return LoadedBackend(
            kind=self.resource.kind,
            parsed=parsed,
            place=Place.of(body, self._crd, parsed.spec.to_body()),
            credentials=credentials,
            connection=invalid or self._connect(parsed, secret, credentials),
            terminating=terminating,
            calls=self.calls,
            check_timeout=min(_CHECK_TIMEOUT, self.settings.step_timeout),
            probe=probe,
            probe_timeout=self.settings.step_timeout,
            checking=earlier.checking if earlier else asyncio.Lock(),
            on_recovery=partial(self._wake_users, parsed.metadata.name, True),
        )

    def _connect(
        self, parsed: Backend, secret: Body | None, credentials: Credentials
    ) -> Connection | Blocked:
        if (name := parsed.spec.secret_name) and secret is None:
            message = f'there is no Secret "{name}" in the namespace {self.settings.namespace}'
            return Blocked("SecretNotFound", message, "create it")
        try:
            return self._backends.connect(parsed, credentials)
        except Blocked as problem:
            return problem
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            return Blocked("BadBackend", message, "correct the backend or its Secret")

    def _replace(
        self, name: str, earlier: LoadedBackend | None, current: LoadedBackend | None
    ) -> None:
        if current:
            self.loaded[name] = current
        else:
            del self.loaded[name]
        self.queue.add(name)
        self._wake_users(name, earlier is None)
        if earlier:
            self._replaced.append(earlier)
            if secret := earlier.parsed.spec.secret_name:
                self.secret_queue.add(secret)

    async def close_replaced(self) -> None:
        """Close the clients that were replaced and that no pass is using any more."""
        idle = [each for each in self._replaced if not each.passes]
        self._replaced = [each for each in self._replaced if each.passes]
        await asyncio.gather(*map(_close, idle))

    async def close(self) -> None:
        await asyncio.gather(*map(_close, [*self._replaced, *self.loaded.values()]))


async def _close(backend: LoadedBackend) -> None:
    if not isinstance(backend.connection, Blocked):
        with contextlib.suppress(Exception):  # The client is being thrown away in any case.
            # With a `Calls` of its own, because closing is allowed after the Lease is lost.
            await Calls().run(("close",), "close", backend.connection.close, _CLOSE_TIMEOUT)


def _version(backend: Backend) -> tuple[str, int]:
    return backend.metadata.uid, backend.metadata.generation
