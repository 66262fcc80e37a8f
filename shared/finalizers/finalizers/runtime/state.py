"""What a leader keeps about one kind. Every pass reads from this, and none of it starts work.

Nothing here outlasts a loss of the Lease, because another replica may work before we lead again.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

from finalizers.api.calls import Calls
from finalizers.api.controller import Controller
from finalizers.api.settings import Settings
from finalizers.api.shape import Source
from finalizers.backends.registry import BackendRegistry
from finalizers.kube.client import CRDS, Body, Client, Name, Resource
from finalizers.kube.queue import Queue
from finalizers.kube.shared_read import SharedRead
from finalizers.leftovers.memory import EarlierLeader, Memories
from finalizers.leftovers.policy import BUILT_IN
from finalizers.leftovers.record import Leftover
from finalizers.leftovers.records import Records
from finalizers.reporting.events import Events
from finalizers.reporting.telemetry import Telemetry
from finalizers.runtime.backend_users import BackendUsers
from finalizers.runtime.cache import Cache
from finalizers.runtime.namespaces import Namespaces
from finalizers.runtime.related import RelatedObjects

_LONGEST_RETRY = 30


@dataclass(frozen=True)
class Process:
    """What all the Controllers of a leader share."""

    client: Client
    """It refuses to write once this replica no longer leads."""
    settings: Settings
    cluster_id: str
    earlier_leader: EarlierLeader
    calls: Calls
    telemetry: Telemetry


def late_call_window(controller: Controller[Any], settings: Settings) -> float:
    overridden = settings.late_call_window
    return controller.late_call_window if overridden is None else overridden


class KindState:
    def __init__(self, controller: Controller[Any], process: Process) -> None:
        client, settings = process.client, process.settings
        self.controller, self.client, self.settings = controller, client, settings
        self.cluster_id, self.calls = process.cluster_id, process.calls
        self.resource: Resource = controller.kind.resource
        self.telemetry = process.telemetry.of(self.resource.kind.lower())
        self.events = Events(client, self.resource, controller.name)

        self.queue: Queue[Name] = Queue(settings.workers, min(_LONGEST_RETRY, settings.resync))
        """An object shares its key with the records of its name, so their passes never race."""
        self.gone: dict[Name, list[Body]] = {}
        """The last state of objects that have gone, until their records agree with it."""
        self.gone_queue: Queue[Name] = Queue(settings.workers, longest_retry=2)
        """For those, so that a record never waits for a pass that hangs."""
        self.cache = Cache(controller)
        self.memories = Memories(late_call_window(controller, settings), process.earlier_leader)
        self.records = Records(controller, client, settings.namespace, self._on_record_change)
        self.namespaces = Namespaces(client, self.queue.add)
        self.related = RelatedObjects(controller, self._wake_if_known)
        self.source: Source = controller.kind.shape.source(self)
        self.users = BackendUsers(controller, self.cache, self.records, self.source, self.queue)
        self.backends = BackendRegistry(controller, client, settings, self.calls, self.users.wake)
        self._crd: SharedRead[Body | None] = SharedRead()

    async def read_crd(self, after: float) -> Body | None:
        """The CRD's metadata, or None, from a read that began after this `time.monotonic()`.

        A backlog of deletions shares one read.
        """
        read = partial(self.client.get, CRDS, self.resource.name, metadata_only=True)
        crd = await self._crd.get(read, after)
        return crd or (None if self.controller.kind.shape.has_crd else BUILT_IN)

    def is_being_recorded(self, name: Name, uid: str) -> bool:
        return any(body["metadata"]["uid"] == uid for body in self.gone.get(name, ()))

    def has_work_without_object(self, name: Name) -> bool:
        return any(record.awaits_cleanup for record in self.records.named(name))

    def forget_what_has_gone(self, name: Name) -> None:
        """Keep of that name only what its object, its records or a running pass can need."""
        if self.cache.is_in_pass(name) or name in self.gone:
            return
        cached, uids = self.cache.get(name), {each.owner.uid for each in self.records.named(name)}
        self.memories.keep_only(name, uids | {cached.uid} if cached else uids)
        if not (cached or self.has_work_without_object(name)):
            self.namespaces.forget_reader(name)
            self.related.forget_reader(name)
            self.queue.cancel_timer(name)
            self.queue.failures.pop(name, None)

    def _on_record_change(self, record: Leftover) -> None:
        self._wake_if_known(record.name)
        self.forget_what_has_gone(record.name)

    def _wake_if_known(self, name: Name) -> None:
        if self.cache.get(name) or self.has_work_without_object(name):
            self.queue.add(name)
