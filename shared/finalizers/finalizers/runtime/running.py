"""One Controller at work: its state, its loops, and the watches that feed them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from finalizers.api.calls import Calls
from finalizers.api.controller import Controller
from finalizers.api.failures import explain, one_line
from finalizers.api.settings import Settings
from finalizers.backends.loop import BackendLoop
from finalizers.backends.sweep import Sweeps
from finalizers.kube.client import CONFIGMAPS, Body, Client, Name
from finalizers.kube.models import now
from finalizers.kube.queue import Queue
from finalizers.kube.watch import Watch
from finalizers.leftovers.memory import EarlierLeader
from finalizers.leftovers.record import LABEL
from finalizers.reporting.telemetry import Telemetry
from finalizers.runtime.leader import fenced
from finalizers.runtime.loop import ObjectLoop
from finalizers.runtime.state import KindState, Process

_EVERY_RECORD = ""


class RunningController:
    """Until `start`, nothing happens but the passes that a caller runs itself."""

    def __init__(
        self, controller: Controller[Any], process: Process, backend_loops: list[BackendLoop]
    ) -> None:
        """`backend_loops` are those of the whole process, and this adds its own."""
        self.kind = kind = KindState(controller, process)
        self.objects = ObjectLoop(kind)
        self.sweeps = Sweeps(
            kind.backends, kind.records, kind.users, kind.telemetry, kind.cluster_id
        )
        self._record_queue: Queue[str] = Queue(kind.settings.workers, longest_retry=2)
        self.queues: list[Queue[Any]] = [
            kind.queue,
            kind.gone_queue,
            self._record_queue,
            self.sweeps.queue,
            kind.backends.queue,
            kind.backends.secret_queue,
        ]
        self.backend_loop = None
        if controller.backends:
            self.backend_loop = BackendLoop(kind.backends, kind.users, self.sweeps, backend_loops)
            backend_loops.append(self.backend_loop)

    @classmethod
    def for_single_passes(
        cls,
        controller: Controller[Any],
        client: Client,
        settings: Settings,
        cluster_id: str,
        *,
        check_leading: Callable[[], None] = lambda: None,
        backend_loops: list[BackendLoop] | None = None,
    ) -> Self:
        """For the crash test and `release-all`, which have no watch and no Lease of their own."""
        client, calls = fenced(client, check_leading), Calls(check_leading)
        process = Process(client, settings, cluster_id, EarlierLeader(now()), calls, Telemetry(""))
        return cls(controller, process, [] if backend_loops is None else backend_loops)

    def start(self) -> list[Watch]:
        """Start the loops, and return the watches that bring them work."""
        kind, objects, report = self.kind, self.objects, self._report_error
        kind.queue.start(objects.work, partial(report, "pass"), objects.pool_of)
        kind.gone_queue.start(objects.record_gone, partial(report, "gone"))
        self._record_queue.start(self._refresh_records, partial(report, "record"))
        self._record_queue.add(_EVERY_RECORD)
        # Each backend has a pool of its own, so that one that hangs holds up no other.
        self.sweeps.queue.start(self.sweeps.work, partial(report, "sweep"), pool=str)
        records = Watch(
            CONFIGMAPS,
            self._on_record_event,
            self._on_record_relist,
            own_namespace=True,
            labels=LABEL,
            metadata_only=True,
            is_known=kind.records.is_known,
        )
        watches = [objects.watch(), *kind.related.watches(), kind.namespaces.watch, records]
        if not (loop := self.backend_loop):
            self.sweeps.begin("")
            return watches
        kind.backends.queue.start(loop.reconcile_backend, partial(report, "backend"), pool=str)
        kind.backends.secret_queue.start(loop.reconcile_secret, partial(report, "secret"))
        return [*watches, *loop.watches()]

    def has_seen_every_object(self) -> bool:
        """Whether each object that the watch has brought has had a pass."""
        cache = self.kind.cache
        return self.kind.source.loaded and not any(cache.has_changed(n) for n, _ in cache.items())

    def _on_record_event(self, configmap: Body, deleted: bool) -> None:
        self._record_queue.add(configmap["metadata"]["name"])

    def _on_record_relist(self, existing: object) -> None:
        self._record_queue.add(_EVERY_RECORD)

    async def _refresh_records(self, name: str) -> None:
        records = self.kind.records
        await records.load()
        await self.kind.source.load()
        await (records.sync() if name == _EVERY_RECORD else records.refresh(name))

    def _report_error(self, event: str, key: Name | str, error: Exception) -> str:
        namespace, name = key if isinstance(key, Name) else ("", key)
        message = one_line(explain("", error).message)
        with self.kind.telemetry.log_line(event, name, namespace) as fields:
            fields |= {"result": "error", "error": message}
        return message
