"""Finding an object's backend. A client is made once, and again when its backend changes."""

import asyncio
import contextlib
from typing import Any, Protocol
from weakref import WeakValueDictionary

from finalizers.api.calls import Calls
from finalizers.api.controller import Backends, Connection, Controller, qualified_kind
from finalizers.api.models import Backend
from finalizers.api.parsing import parse_backend
from finalizers.api.schema import generate_crd
from finalizers.api.settings import Settings
from finalizers.backends.handle import BackendHandle, Credentials, LoadedBackend, MissingBackend
from finalizers.backends.in_use import InUse, in_use_finalizer
from finalizers.backends.place import Place
from finalizers.backends.probe import Probe, RecordedProbe, annotation_for
from finalizers.kube.client import SECRETS, Body, Client
from finalizers.patches import is_terminating
from finalizers.steps import Blocked

_CHECK_TIMEOUT, _CLOSE_TIMEOUT = 10, 5


class Scheduler(Protocol):
    """How this layer asks for passes."""

    def wake_backend(self, name: str) -> None: ...

    def wake_secret(self, name: str) -> None: ...

    def wake_sweep(self, backend: str) -> None:
        """Begin to sweep it, unless that has begun."""

    def wake_users(self, backend: str, *, only_unfinished: bool) -> None: ...


class BackendRegistry:
    """This base class serves a kind that has no backends."""

    def name_in(self, body: Body) -> str:
        """The backend that an object names."""
        return ""

    def is_loaded(self, name: str) -> bool:
        return True

    def is_down(self, name: str) -> bool:
        """Whether its last check got no answer."""
        return False

    async def get(self, name: str) -> BackendHandle:
        return BackendHandle()

    async def close(self) -> None: ...


class ConnectedRegistry(BackendRegistry):
    def __init__(
        self,
        controller: Controller[Any],
        backends: Backends,
        client: Client,
        settings: Settings,
        calls: Calls,
        scheduler: Scheduler,
    ) -> None:
        self._backends, self._field = backends, controller.backend_field
        self._client, self._settings, self._calls = client, settings, calls
        self._scheduler = scheduler
        self._crd = generate_crd(backends.kind, {})
        self.kind = backends.kind
        self.has_probe = backends.probe is not None
        self._probed = annotation_for(controller.kind.resource)
        self.resource = backends.kind.resource
        self.in_use = InUse(client, in_use_finalizer(self.resource), qualified_kind(controller))
        self.loaded: dict[str, LoadedBackend] = {}
        self._loading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._replaced: list[LoadedBackend] = []

    def name_in(self, body: Body) -> str:
        return str(body["spec"].get(self._field, ""))

    def is_loaded(self, name: str) -> bool:
        return name in self.loaded

    def is_down(self, name: str) -> bool:
        return name in self.loaded and self.loaded[name].down is not None

    async def get(self, name: str) -> BackendHandle:
        if name and name not in self.loaded:
            await self.load(name)
        return self.loaded.get(name) or MissingBackend(
            self.resource.kind, name, self._settings.resync
        )

    async def load(self, name: str) -> Body | None:
        """Read a backend and its Secret, and give both our finalizer before any step uses them."""
        async with self._loading.setdefault(name, asyncio.Lock()):
            body = await self._client.get(self.resource, name)
            if body and not is_terminating(body):
                stored = await self.in_use.add(self.resource, body)
                body = stored or await self._client.reread(self.resource, body)
            earlier = self.loaded.get(name)
            current = await self._read(body, earlier) if body else None
            if current is not earlier:
                self._replace(name, earlier, current)
            return body

    async def _read(self, body: Body, earlier: LoadedBackend | None) -> LoadedBackend:
        parsed, invalid = parse_backend(self.kind, body)
        terminating, secret = is_terminating(body), None
        if name := parsed.spec.secret_name:
            secret = await self._client.get(SECRETS, name, self._settings.namespace)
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
            probe = RecordedProbe(self._backends.probe, self.resource, self._probed, body, secret)
        return LoadedBackend(
            kind=self.resource.kind,
            parsed=parsed,
            place=Place.of(body, self._crd),
            credentials=credentials,
            connection=invalid or self._connect(parsed, secret, credentials),
            terminating=terminating,
            calls=self._calls,
            check_timeout=min(_CHECK_TIMEOUT, self._settings.step_timeout),
            probe=probe,
            probe_timeout=self._settings.step_timeout,
            checking=earlier.checking if earlier else asyncio.Lock(),
            on_recovery=lambda: self._scheduler.wake_users(
                parsed.metadata.name, only_unfinished=True
            ),
        )

    def _connect(
        self, parsed: Backend, secret: Body | None, credentials: Credentials
    ) -> Connection | Blocked:
        if (name := parsed.spec.secret_name) and secret is None:
            message = f'there is no Secret "{name}" in the namespace {self._settings.namespace}'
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
        self._scheduler.wake_backend(name)
        self._scheduler.wake_users(name, only_unfinished=earlier is None)
        if earlier:
            self._replaced.append(earlier)
            if secret := earlier.parsed.spec.secret_name:
                self._scheduler.wake_secret(secret)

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
