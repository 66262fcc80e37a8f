"""What a step is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol

from typing_extensions import TypeVar

from finalizers.api.models import Managed, ManagedSpec, is_ready
from finalizers.api.settings import Settings
from finalizers.external import Hold
from finalizers.kube.client import Body, Client, Name, Resource
from finalizers.kube.models import Metadata
from finalizers.owner import LEAVE_IT, UNMARKED, Owner, check_adoption
from finalizers.steps import Blocked

T = TypeVar("T", bound=Managed)
B = TypeVar("B", default=Any)
S = TypeVar("S", bound=Settings, default=Settings)

IMPORT_ADVICE = "an administrator can hand it to this object with `finalizers import`"
"""The command looks for this in the Ready condition."""


@dataclass
class StepReport:
    """What the steps have said through their context. Whoever runs them reads it afterwards."""

    log_fields: dict[str, Any] = field(default_factory=dict)
    holds: list[Hold] = field(default_factory=list)
    removed: list[tuple[str, str]] = field(default_factory=list)
    again_in: list[float] = field(default_factory=list)
    events: list[tuple[str, str]] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)


class Adoption(Protocol):
    """One object's taking over of what an earlier one left, or of what has no owner."""

    @property
    def unfinished(self) -> bool: ...

    @property
    def importing(self) -> bool: ...

    async def may_import(self) -> bool:
        """Whether an administrator has approved this object, with the spec that it has now."""

    async def begin(self, earlier: Owner, what: str) -> None:
        """Note durably that `what` is about to get a new mark, or raise if it may not."""


@dataclass(eq=False)
class Context(Generic[T, B, S]):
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

    _report: StepReport
    _backend: Callable[[], B]
    _namespace: Callable[[str], Awaitable[Metadata | None]]
    _adoption: Adoption
    _watch: Callable[[Resource, Name], None]
    memo: dict[Any, Any] = field(default_factory=dict)
    """For a step to hand what it has read to a later one. It lasts for this one pass."""

    @property
    def backend(self) -> B:
        """The client for this object's backend. Raises `Blocked` while it is known to be down."""
        return self._backend()

    @property
    def adopting(self) -> bool:
        """Whether this object has claimed a leftover, and has not had a successful pass since."""
        return self._adoption.unfinished

    @property
    def importing(self) -> bool:
        """Whether `finalizers import` has approved this object, and no pass has succeeded since."""
        return self._adoption.importing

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
        if hold not in (holds := self._report.holds):
            holds.insert(0 if first else len(holds), hold)

    def removed(self, kind: str, name: str) -> None:
        """Take something off `status.holds`, and put it in the audit line."""
        self._report.removed.append((kind, name))

    def again_in(self, seconds: float) -> None:
        """Ask for another pass within `seconds`, though this one succeeds."""
        self._report.again_in.append(seconds)

    async def namespace(self, name: str) -> Metadata | None:
        """A namespace's metadata, or None. When it changes, this object gets another pass."""
        return await self._namespace(name)

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Body | None:
        """Another object, or None. When it changes, this object gets another pass.

        `resource` must be among the Controller's `watches`. `namespace` defaults to this object's.
        """
        namespace = (namespace or self.owner.namespace) if resource.namespaced else ""
        self._watch(resource, Name(namespace, name))
        return await self.client.get(resource, name, namespace)

    async def claim(self, mark: Owner | None, what: str, *, if_imported: str = "") -> bool:
        """Decide whether `what`, which exists and carries `mark`, may be used. For normal steps.

        Returns False if it is already ours. Returns True if `spec.adopt` or an import takes it
        over: the step must then put `owner` on it. Raises `Blocked` (Conflict) otherwise.
        `if_imported` is as in `External`.
        """
        if self.owner.owns(mark):
            return False
        if mark is None:
            if await self._adoption.may_import():
                return True
            advice = (LEAVE_IT, IMPORT_ADVICE, if_imported)
            raise Blocked("Conflict", f"{what} {UNMARKED}", "; ".join(filter(None, advice)))
        adopt = self.object.spec.adopt or self.adopting  # Once begun, an adoption is finished.
        check_adoption(self.owner, mark, what, adopt=adopt)
        await self._adoption.begin(mark, what)
        return True


@dataclass(frozen=True)
class Sweep(Generic[B, S]):
    """What a controller's `sweep` is given, once for each backend."""

    client: Client
    settings: S
    backend: B
    backend_name: str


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
