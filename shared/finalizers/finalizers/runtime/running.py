"""One Controller at work: its parts put together, and which of them serves which key.

Nothing here outlasts a loss of the Lease, because another replica may work before we lead again.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

from finalizers.api.calls import Calls
from finalizers.api.controller import Controller, qualified_kind
from finalizers.api.failures import explain
from finalizers.api.settings import Settings
from finalizers.backends import protection
from finalizers.backends.handle import BackendHandle
from finalizers.install import manifests
from finalizers.kube.client import CONFIGMAPS, Body, Client, Name
from finalizers.kube.models import now
from finalizers.kube.watch import Watch
from finalizers.leftovers.deferred import DeferredCleanups
from finalizers.leftovers.history import EarlierLeader, History
from finalizers.leftovers.record import LABEL
from finalizers.leftovers.recorder import Recorder
from finalizers.leftovers.records import Records
from finalizers.leftovers.retain import CrdReader
from finalizers.leftovers.sweep import Sweeper
from finalizers.reporting import status
from finalizers.reporting.events import Events
from finalizers.reporting.telemetry import Telemetry, outcome_fields
from finalizers.runtime.backend_users import BackendUsers
from finalizers.runtime.cache import Cache
from finalizers.runtime.leader import fenced
from finalizers.runtime.namespaces import Namespaces
from finalizers.runtime.objects import Objects
from finalizers.runtime.reconciler import Reconciler
from finalizers.runtime.related import RelatedObjects
from finalizers.runtime.runner import StepRunner
from finalizers.runtime.source import Source
from finalizers.shapes.unowned import Unowned
from finalizers.shapes.views import UnownedSource
from finalizers.steps import Unfinished

_RETRY, _FIRST_SWEEP, _RETRY_SWEEP = 2, 30, 60


class Key(NamedTuple):
    """What a pass is about."""

    what: Literal["object", "gone", "record", "records", "backend", "secret", "sweep"]
    name: str = ""
    namespace: str = ""


def late_call_window(controller: Controller[Any], settings: Settings) -> float:
    overridden = settings.late_call_window
    return controller.late_call_window if overridden is None else overridden


class RunningController:
    """It knows nothing of kopf or of the queue, so tests can use `for_single_passes`."""

    def __init__(
        self,
        controller: Controller[Any],
        client: Client,
        settings: Settings,
        cluster_id: str,
        *,
        earlier_leader: EarlierLeader,
        calls: Calls,
        telemetry: Telemetry,
        wake: Callable[[Key, float], None],
        cancel_timer: Callable[[Key], None] = lambda key: None,
        siblings: Sequence[Self] = (),
    ) -> None:
        """`wake` asks for a pass over a key in so many seconds. `cancel_timer` takes that back.

        `siblings` will hold all the Controllers of the process.
        """
        self._controller, self._client, self._settings = controller, client, settings
        self.telemetry, self._wake = telemetry, wake
        self._resource = resource = controller.kind.resource
        self._sweeping: set[str] = set()
        self.sweep_failures: dict[str, Unfinished | None] = {}
        """How the last sweep of each backend went."""
        self.errors: dict[Key, str] = {}
        """Passes that failed in a way that they could not put into any status."""

        self.backends, self._protection = protection.set_up(
            controller,
            client,
            settings,
            calls,
            self,
            find_users=lambda backend: self.users.of(backend),
            used_by_siblings=lambda backend: self.users.any_of_other_kinds(backend),
        )
        self.cache = Cache(controller.finalizers, self.backends.name_in)
        self._namespaces = Namespaces(client, self._wake_object)
        self._related = RelatedObjects(controller, self._wake_if_cached)
        self.records = Records(
            client,
            settings.namespace,
            qualified_kind(controller),
            manifests.managed_crd(controller),
            on_change=lambda record: self.objects.on_record_change(record),
        )
        self.source = self._new_source()
        self.users: BackendUsers = BackendUsers(
            controller,
            self.backends,
            self.cache,
            self.records,
            self.source,
            in_process=lambda: [each.users for each in siblings],
        )
        history = self.history = History(late_call_window(controller, settings), earlier_leader)
        events = Events(client, resource, controller.name)
        runner = StepRunner(
            controller,
            client,
            settings,
            calls,
            telemetry,
            self._namespaces,
            self._related,
            self.records,
            history,
            events,
            why_stop=lambda subject, in_cleanup: self.objects.why_stop(subject, in_cleanup),
            check_backend=self.wake_backend,
        )
        crd = CrdReader(client, resource.name, may_be_built_in=issubclass(controller.kind, Unowned))
        self.recorder = Recorder(controller, settings, self.records, history, crd)
        reconciler = Reconciler(
            controller,
            self.source,
            settings,
            cluster_id,
            self.cache,
            self._namespaces,
            self.backends,
            self.records,
            history,
            self.recorder,
            runner,
            events,
            telemetry,
        )
        self.objects: Objects = Objects(
            reconciler,
            DeferredCleanups(
                controller,
                self.records,
                history,
                self.backends,
                runner.run_finalize_steps,
                runner.removed_any,
            ),
            wake=self._wake_object,
            wake_gone=lambda name: wake(Key("gone", name.name, name.namespace), 0),
            cancel_resync=lambda name: cancel_timer(Key("object", name.name, name.namespace)),
        )
        self.sweeper = controller.sweep and Sweeper(
            controller.sweep,
            cluster_id,
            qualified_kind(controller),
            controller.backend_field,
            client,
            settings,
            calls,
            self.records,
            self._object_exists,
        )

    def _new_source(self) -> Source:
        if not issubclass(self._controller.kind, Unowned):
            return Source(self._client, self._resource)

        async def record_stripped(view: Body) -> None:
            await self.recorder.for_stripped_finalizer(await self.objects.subject(view))

        return UnownedSource(
            self._controller,
            self._client,
            self._settings.namespace,
            self.records,
            wake=self._wake_object,
            is_cached=lambda name: self.cache.get(name) is not None,
            record_stripped=record_stripped,
        )

    @classmethod
    def for_single_passes(
        cls,
        controller: Controller[Any],
        client: Client,
        settings: Settings,
        cluster_id: str,
        *,
        check_leading: Callable[[], None] = lambda: None,
        wake: Callable[[Key, float], None] = lambda key, delay: None,
        siblings: Sequence[Self] = (),
    ) -> Self:
        """With no watch, queue or Lease: nothing happens but what `run_pass` is asked for."""
        return cls(
            controller,
            fenced(client, check_leading),
            settings,
            cluster_id,
            earlier_leader=EarlierLeader(now()),
            calls=Calls(check_leading),
            telemetry=Telemetry(controller.kind.resource.kind.lower()),
            wake=wake,
            siblings=siblings,
        )

    def start(self) -> list[Watch]:
        """Schedule the first passes, and return the watches that bring the rest."""
        self._wake(Key("records"), 0)
        objects = self.objects
        own = Watch(
            self._resource,
            objects.on_event,
            objects.on_relist,
            on_open=objects.on_watch_open,
            is_known=self.cache.is_known,
        )
        return [
            self.source.adapt(own),
            *self._related.watches(),
            self._namespaces.watch,
            Watch(
                CONFIGMAPS,
                lambda body, _: self._wake(Key("record", body["metadata"]["name"]), 0),
                lambda _: self._wake(Key("records"), 0),
                own_namespace=True,
                labels=LABEL,
                metadata_only=True,
                is_known=self.records.is_known,
            ),
            *self._protection.start(),
        ]

    def has_seen_every_object(self) -> bool:
        """Whether each object that the watch has brought has had a pass."""
        changed = (self.cache.has_changed(name) for name, _ in self.cache.items())
        return self.source.loaded and not any(changed)

    def pool_of(self, key: Key) -> str:
        """Two pools of workers for each backend, so that uploads cannot keep a deletion waiting."""
        if key.what in ("gone", "record"):
            return key.what
        if key.what != "object":
            return f"{key.what} {key.name}"
        name = Name(key.namespace, key.name)
        backend, cached = self.objects.backend_of(name), self.cache.get(name)
        if not self.backends.is_loaded(backend):
            return "unknown backends"
        return f"{'provisioning' if cached and not cached.deleted_at else 'cleanup'} on {backend}"

    async def work(self, key: Key) -> float | None:
        """What the queue calls: `run_pass`, once the key is in its backend's pool."""
        if self.pool_of(key) == "unknown backends":
            with contextlib.suppress(Exception):  # The pass meets it again, and puts it in status.
                backend = self.objects.backend_of(Name(key.namespace, key.name))
                if (await self.backends.get(backend)).exists:
                    return 0
        return await self.run_pass(key)

    async def run_pass(self, key: Key) -> float | None:
        """Returns the seconds until the key's next pass, or None if it needs none."""
        try:
            delay = await self._dispatch(key)
        except Exception as error:
            self.errors[key] = message = BackendHandle().sanitize(explain("", error)).message
            event = "pass" if key.what == "object" else key.what
            with self.telemetry.log_line(event, key.name, key.namespace) as fields:
                fields |= {"result": "error", "error": message}
            name = Name(key.namespace, key.name)
            return self.objects.note_error(name) if key.what == "object" else _RETRY
        self.errors.pop(key, None)
        return delay

    async def _dispatch(self, key: Key) -> float | None:
        match key.what:
            case "object":
                return await self.objects.reconcile(Name(key.namespace, key.name))
            case "gone":
                await self.objects.record_gone(Name(key.namespace, key.name))
            case "record":
                await self.records.load()
                await self.records.refresh(key.name)
            case "records":
                await self.records.load()
                await self.source.load()
                await self.records.sync()
            case "backend":
                return await self._reconcile_backend(key.name)
            case "secret":
                return await self._protection.reconcile_secret(key.name)
            case "sweep":
                return await self._sweep(key.name)
        return None

    async def _reconcile_backend(self, name: str) -> float | None:
        if (result := await self._protection.reconcile_backend(name)) is None:
            return None
        if not result.report:
            return result.again_in
        kind = self._resource.kind if result.shared else ""
        status.describe(result.parsed, result.unfinished, self.sweep_failures.get(name), of=kind)
        stored = await status.store(self._client, result.resource, result.body, result.parsed)
        if stored is not result.body:
            with self.telemetry.log_line("backend", name) as fields:
                fields |= outcome_fields(result.unfinished)
        return result.again_in

    async def _sweep(self, name: str) -> float | None:
        backend, interval = await self.backends.get(name), self._settings.sweep_interval
        if not (self.sweeper and backend.exists):
            self._sweeping.discard(name)
            self.sweep_failures.pop(name, None)
            return None
        result = await self.sweeper.sweep(backend)
        with self.telemetry.log_line("sweep", name) as fields:
            if result.orphans:
                fields |= {"result": "orphans", "found": ", ".join(map(str, result.orphans))}
            if result.unfinished:
                fields |= outcome_fields(result.unfinished)
        if result.unfinished != self.sweep_failures.get(name):
            self.wake_backend(name)  # Its pass puts the news into its status.
        self.sweep_failures[name] = result.unfinished
        return min(interval, _RETRY_SWEEP) if result.unfinished else interval

    async def _object_exists(self, name: Name, uid: str) -> bool:
        if self.cache.get(name, uid):
            return True
        client = self.source.client
        live = await client.get(self._resource, name.name, name.namespace, metadata_only=True)
        return live is not None and bool(live["metadata"]["uid"] == uid)

    def _wake_object(self, name: Name, delay: float = 0) -> None:
        self._wake(Key("object", name.name, name.namespace), delay)

    def _wake_if_cached(self, name: Name) -> None:
        if self.cache.get(name) or self.objects.deferred(name):
            self._wake_object(name)

    # What follows is the `Scheduler` of the backends layer.

    def wake_backend(self, name: str) -> None:
        self._wake(Key("backend", name), 0)

    def wake_secret(self, name: str) -> None:
        self._wake(Key("secret", name), 0)

    def wake_sweep(self, backend: str) -> None:
        if self.sweeper and backend not in self._sweeping:
            self._sweeping.add(backend)
            self._wake(Key("sweep", backend), min(self._settings.sweep_interval, _FIRST_SWEEP))

    def wake_users(self, backend: str, *, only_unfinished: bool) -> None:
        for name, cached in list(self.cache.items()):
            if cached.backend == backend and (
                not only_unfinished or self.objects.is_unfinished(name)
            ):
                self._wake_object(name)
        for record in self.records:
            if record.backend == backend and record.state == "Deferred":
                self._wake_object(record.name)
