"""The Controller: everything that an author declares about an operator."""

import hashlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, cast

from pydantic.fields import FieldInfo

from finalizers.api.context import Context, Found, Sweep, T
from finalizers.api.models import Backend, Immutable, Managed
from finalizers.api.settings import Settings
from finalizers.kube.client import Body, Resource
from finalizers.kube.models import Model
from finalizers.names import check_name
from finalizers.steps import Group, Step, StepFunction


class Connection(Protocol):
    """A client for one backend. It is kept until the backend or its Secret changes."""

    async def check(self) -> None:
        """Return if the backend is usable; raise `Unreachable` or `Blocked` if not.

        It also removes whatever an interrupted `Backends.probe` has left. It runs before each
        probe and never during one, every 30 seconds, and once more before the backend goes.
        """

    async def close(self) -> None: ...


ProbeFunction = Callable[[Any], Awaitable[None]]


@dataclass(frozen=True)
class Backends:
    """How a controller's objects reach the service that holds their resources."""

    kind: type[Backend]
    _: KW_ONLY
    field: str
    """The field of the managed kind's spec that names the backend."""
    connect: Callable[[Any, Mapping[str, str]], Connection]
    """Makes a client, without I/O, from the backend object and its Secret. Values have no
    trailing newline, and `secret[key]` raises a `Blocked` that names a missing key."""
    probe: ProbeFunction | None = None
    """Takes the client, tries all that an object's life needs, and raises `Blocked` to name what
    the backend lacks. It may write, and runs when the backend or its Secret has changed. Until it
    passes, the backend is not Ready and admits no new object. Existing objects are not held up."""


@dataclass(frozen=True)
class Permission:
    """What the steps need from the API server, beyond what the helper itself does."""

    resource: Resource
    verbs: Sequence[str]
    _: KW_ONLY
    own_namespace: bool = False
    """Only in the operator's namespace."""
    names: Sequence[str] = ()
    subresource: str = ""


@dataclass(frozen=True)
class Controller(Generic[T]):
    """Steps that make things for a live object, and steps that remove them when it is deleted."""

    kind: type[T]
    _: KW_ONLY
    steps: Sequence[Step[Context[T, Any, Any]] | StepFunction[Context[T, Any, Any]]]
    finalize: Group[Context[T, Any, Any]]
    finalizer: str = ""
    """The default is `<group>/cleanup`."""
    earlier_finalizers: Sequence[str] = ()
    """Names that earlier releases used: migrated on live objects, honoured on terminating ones."""
    backends: Backends | None = None
    sweep: Callable[[Sweep[Any, Any]], AsyncIterator[Found]] | None = None
    """Yields every mark on a backend. The helper works out which have lost their object."""
    permissions: Sequence[Permission] | Callable[[Any], Sequence[Permission]] = ()
    """A list, or a function from the settings to one."""
    settings: type[Settings] = Settings
    name: str = ""
    """Of the operator's command, ServiceAccount and roles. The default is `<kind>-operator`."""
    late_call_window: float = 60
    """For how many seconds the backend may still carry out a call that it did not answer."""
    late_calls_harm_successors: bool = True
    """Set this to False if such a call can never touch what a later object has made."""
    watches: Sequence[Resource] = ()
    """Kinds in which a change to a child, or to an object read with `ctx.get`, causes a pass."""
    crd: Path | None = None
    """The file of a CRD that you maintain. It is installed in place of a generated one."""
    optional_watches: Mapping[str, Resource] = field(default_factory=dict)
    """Kinds of children to watch only if an administrator agrees to the rights that this takes.
    Each key names a setting of type `bool`, which is off by default."""
    offer_recovery_window: bool = True
    """Set this to False to leave `spec.recoveryWindow` out of the kind's CRD and its backend's."""
    keeps_data: bool = True
    """Set this to False if no resource holds data. A new object may then make other resources
    while those of an earlier object of its name are still kept."""

    def __post_init__(self) -> None:
        self._check_steps()
        self._check_optional_watches()
        self.kind.shape.check(self)
        name = check_name(self.finalizer or f"{self.kind.resource.group}/cleanup")
        object.__setattr__(self, "finalizer", name)
        object.__setattr__(self, "name", self.name or f"{self.kind.resource.kind.lower()}-operator")
        # An earlier name may be unqualified: leaving one behind is a good reason to migrate.
        if isinstance(self.earlier_finalizers, str):
            raise ValueError("earlier_finalizers must be a list of names, not one string")
        if name in self.earlier_finalizers:
            raise ValueError(f"{name!r} is both the finalizer and one of its earlier names")
        if self.backends:
            if self.backends.kind.resource.namespaced:
                raise ValueError("a backend's kind must be cluster-scoped: set namespaced=False")
            field = self._spec_fields.get(self.backends.field)
            if field is None or Immutable not in field.metadata:
                raise ValueError(
                    f"spec.{self.backends.field} names the backend, so it must be a field that is "
                    "Immutable: a change would strand what was made on the first one"
                )

    def _check_steps(self) -> None:
        if not isinstance(self.finalize, Group):
            raise ValueError('finalize must be a Group, as in Group("cleanup", [...])')
        for step in [*self.steps, *self.finalize.steps]:
            if not (isinstance(step, Step) or callable(step)):
                hint = "put a resource in ensure(...) or remove(...)"
                raise ValueError(f"a {type(step).__name__} is not a step: {hint}")
        if inspect.iscoroutinefunction(self.sweep) or inspect.isgeneratorfunction(self.sweep):
            raise ValueError("sweep must be an `async def` that yields")

    def _check_optional_watches(self) -> None:
        for name in self.optional_watches:
            setting = self.settings.model_fields.get(name)
            if setting is None or setting.default is not False:
                raise ValueError(f"optional_watches needs the setting `{name}: bool = False`")

    @property
    def _spec_fields(self) -> dict[str, FieldInfo]:
        return cast(type[Model], self.kind.model_fields["spec"].annotation).model_fields

    @cached_property
    def backend_field(self) -> str:
        """The key in a stored spec that names the backend, or "" if there are no backends."""
        return str(self._spec_fields[self.backends.field].alias) if self.backends else ""

    def backend_in(self, spec: Body) -> str:
        """The backend that a stored spec names, or ""."""
        return str(spec.get(self.backend_field, ""))

    @property
    def finalizers(self) -> tuple[str, ...]:
        """Every name that is ours to release."""
        return (self.finalizer, *self.earlier_finalizers)


def watched(controller: Controller[Any], settings: Settings) -> list[Resource]:
    """Its `watches`, and the `optional_watches` that are switched on."""
    chosen = [kind for name, kind in controller.optional_watches.items() if getattr(settings, name)]
    return [*controller.watches, *chosen]


def as_steps(steps: Sequence[Step[Any] | StepFunction[Any]]) -> list[Step[Any]]:
    return [step if isinstance(step, Step) else Step(step) for step in steps]


Controllers = Controller[Any] | Sequence[Controller[Any]]
"""An operator. If it has several, the first gives it its name."""


def as_list(controllers: Controllers) -> list[Controller[Any]]:
    """Raises ValueError if they cannot share a process."""
    every = [controllers] if isinstance(controllers, Controller) else list(controllers)
    if not every:
        raise ValueError("an operator needs at least one Controller")
    if len({each.settings for each in every}) > 1:
        raise ValueError("the Controllers of one operator must have the same settings class")
    kinds = [each.kind.resource.kind for each in every]
    if twice := [kind for kind in kinds if kinds.count(kind) > 1]:
        raise ValueError(f"one operator can have only one Controller for {twice[0]}")
    return every


def served_as(controller: Controller[Any]) -> Resource:
    """The kind as marks, records and the Lease name it."""
    kind: type[Managed] = controller.kind
    return kind.shape.served_as(kind.resource, controller.finalizer)


def qualified_kind(controller: Controller[Any]) -> str:
    """As in `Owner.kind`."""
    return f"{controller.kind.resource.kind}.{served_as(controller).group}"


def kind_label(kind: str) -> str:
    """A kind with its group can be longer than the 63 characters of a label's value."""
    return f"{kind.partition('.')[0][:50]}-{hashlib.sha256(kind.encode()).hexdigest()[:12]}"
