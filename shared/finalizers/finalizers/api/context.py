"""What a step is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from finalizers.api.models import Managed, ManagedSpec, is_ready
from finalizers.api.settings import Settings
from finalizers.external import Hold
from finalizers.kube.client import Body, Client, Resource
from finalizers.kube.models import Metadata
from finalizers.owner import Owner

T = TypeVar("T", bound=Managed)
B = TypeVar("B", default=Any)
S = TypeVar("S", bound=Settings, default=Settings)

_NO_MARK = "# Its owner mark has gone. Only if you are sure whose it is: "


@dataclass
class StepReport:
    """What the steps have said through their context. Whoever runs them reads it afterwards."""

    log_fields: dict[str, Any] = field(default_factory=dict)
    holds: list[Hold] = field(default_factory=list)
    removed: list[tuple[str, str]] = field(default_factory=list)
    left_unmarked: bool = False
    again_in: list[float] = field(default_factory=list)
    events: list[tuple[str, str]] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Context(ABC, Generic[T, B, S]):
    """One pass over one object: `Context[Kind]`, or `Context[Kind, BackendClient, Settings]`.

    Normal steps may set fields on `object.status`; they are stored when the pass ends. Finalize
    steps must not read status: a crash or a restore loses it, and a deferred cleanup has none.
    """

    object: T
    client: Client
    """A new one each time this replica becomes the leader, so a cache may be keyed by it."""
    settings: S
    owner: Owner
    """The mark to put on whatever this pass creates."""
    late_calls_pending: bool
    """Whether the backend may still carry out a call that an earlier pass got no answer to."""
    inherited: bool
    """Whether another program looked after this object, and no pass has wholly succeeded since."""
    backend_name: str
    """Empty if the kind has no backends."""
    backend_location: Body
    """The backend's immutable fields. One that is made again under its name may have others."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """For a step to hand what it has read to a later one. It lasts for this one pass."""
    _api_uid: str = ""
    """The uid by which the API server knows the object. For some kinds `owner.uid` is another."""
    _report: StepReport = field(default_factory=StepReport)

    @property
    @abstractmethod
    def backend(self) -> B:
        """The client for this object's backend. Raises `Blocked` while it is known to be down."""

    @property
    @abstractmethod
    def adopting(self) -> bool:
        """Whether this object has claimed a leftover, and has not had a successful pass since."""

    @property
    @abstractmethod
    def importing(self) -> bool:
        """Whether `finalizers import` has approved this object, and no pass has succeeded since."""

    def event(self, reason: str, message: str) -> None:
        """Send an Event about something rare that a normal step did, such as a rotation."""
        self._report.events.append((reason, message))

    def repaired(self, what: str) -> None:
        """Say that a normal step had to write `what`. If the object was Ready, that is an Event."""
        if is_ready(self.object) and what not in self._report.repaired:
            self._report.repaired.append(what)

    def log(self, **fields: Any) -> None:
        """Add fields to this pass's log line."""
        self._report.log_fields.update(fields)

    def hold(self, hold: Hold, *, first: bool = False) -> None:
        """List something in `status.holds`. Say it on every pass, in the order to remove them."""
        holds = self._report.holds
        for index, each in enumerate(holds):
            if (each.kind, each.name) == (hold.kind, hold.name):
                holds[index] = hold
                return
        holds.insert(0 if first else len(holds), hold)

    def removed(self, kind: str, name: str) -> None:
        """Take something off `status.holds`, and put it in the audit line."""
        self._report.removed.append((kind, name))

    def again_in(self, seconds: float) -> None:
        """Ask for another pass within `seconds`, though this one succeeds."""
        self._report.again_in.append(seconds)

    def listed(self, kind: str) -> list[Hold]:
        """What `status.holds` had of that kind when the pass began."""
        return [hold for hold in self.object.status.holds if hold.kind == kind]

    def mark_gone(self, kind: str) -> None:
        """Say that the resource of that kind is there with no mark.

        If it was this object's, it stays listed, and deleting the object leaves a record of it.
        """
        for hold in self.listed(kind):
            command = _NO_MARK + hold.command.removeprefix(_NO_MARK).replace("\n", " ")
            self.hold(Hold(kind=kind, name=hold.name, command=command))
            self._report.left_unmarked = True

    @abstractmethod
    async def namespace(self, name: str) -> Metadata | None:
        """A namespace's metadata, or None. When it changes, this object gets another pass."""

    @abstractmethod
    async def get(self, resource: Resource, name: str, namespace: str = "") -> Body | None:
        """Another object, or None. When it changes, this object gets another pass.

        `resource` must be among the Controller's `watches`. `namespace` defaults to this object's.
        """

    @abstractmethod
    async def claim(self, mark: Owner | None, what: str, *, if_imported: str = "") -> bool:
        """Decide whether `what`, which exists and carries `mark`, may be used. For normal steps.

        Returns False if it is already ours. Returns True if `spec.adopt` or an import takes it
        over: the step must then put `owner` on it. Raises `Blocked` (Conflict) otherwise.
        `if_imported` is as in `External`.
        """

    @abstractmethod
    def check_not_awaited(self, kind: str, what: str) -> None:
        """Before making `what` empty: raises `Blocked` (Lost) if the object was to adopt it."""


@dataclass(frozen=True)
class Sweep(Generic[B, S]):
    """What a controller's `sweep` is given, once for each backend."""

    client: Client
    settings: S
    backend: B
    backend_name: str
    backend_location: Body
    kind: str
    """The controller's, as in `Owner.kind`."""


@dataclass(frozen=True)
class Found:
    """A mark that a sweep found, with a spec from which the finalize steps could clean it up."""

    owner: Owner
    spec: ManagedSpec
    holds: list[Hold]

    def __post_init__(self) -> None:
        if not isinstance(self.spec, ManagedSpec):
            given = type(self.spec).__name__
            raise TypeError(f"the spec of a Found is your kind's spec model, not {given}")
