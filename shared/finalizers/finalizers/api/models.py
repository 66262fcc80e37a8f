"""The fields that every managed kind and every backend has. Docstrings become CRD descriptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, cast

from pydantic import AwareDatetime, Field, GetJsonSchemaHandler, ValidationError, create_model

from finalizers.api.durations import Duration
from finalizers.api.failures import Unfinished
from finalizers.api.shape import Shape
from finalizers.external import Hold
from finalizers.kube.client import Body, Resource
from finalizers.kube.models import Metadata, Model, now


@dataclass(frozen=True)
class Rule:
    """A CEL rule that the API server checks at apply: `Annotated[int, Rule("self > 0", "...")]`."""

    rule: str
    message: str

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Body:
        schema = dict(handler(core))
        rule = {"rule": self.rule, "message": self.message}
        return schema | {
            "x-kubernetes-validations": [*schema.get("x-kubernetes-validations", ()), rule]
        }


Immutable = Rule("self == oldSelf", "is immutable: cleanup finds the resource by it")

ObjectName = Annotated[
    str,
    Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"),
    Field(max_length=253),
]


class Requirement(Model):
    key: str = Field(max_length=317)
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[Annotated[str, Field(max_length=63)]] = Field(default=[], max_length=64)


_VALUES_FIT = Rule(
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "In and NotIn need values; Exists and DoesNotExist take none",
)


class LabelSelector(Model):
    """A Kubernetes label selector. An empty one matches everything."""

    match_labels: dict[str, Annotated[str, Field(max_length=63)]] = Field(default={}, max_length=64)
    match_expressions: list[Annotated[Requirement, _VALUES_FIT]] = Field(default=[], max_length=64)

    def matches(self, labels: Mapping[str, str]) -> bool:
        def holds(each: Requirement) -> bool:
            found = labels.get(each.key) in each.values if each.values else each.key in labels
            return found == (each.operator in ("In", "Exists"))

        return self.match_labels.items() <= labels.items() and all(
            map(holds, self.match_expressions)
        )


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""
    last_transition_time: datetime


class Cleanup(Model):
    """Why a deletion has not finished."""

    step: str
    reason: str
    message: str
    advice: str = ""
    since: AwareDatetime

    @classmethod
    def of(cls, unfinished: Unfinished, earlier: "Cleanup | None") -> Self:
        """`since` stays for as long as the same step is stopped for the same reason."""
        step, reason = unfinished.step, unfinished.reason
        same = earlier and (earlier.step, earlier.reason) == (step, reason)
        return cls(
            step=step,
            reason=reason,
            message=unfinished.message,
            advice=unfinished.advice,
            since=earlier.since if earlier and same else now(),
        )


class Status(Model):
    observed_generation: int = -1
    """The generation that the conditions describe; -1 until the operator has seen the object."""
    conditions: list[Condition] = Field(default=[])
    """Ready, and Reconciling or Stalled while they apply."""
    cleanup: Cleanup | None = None
    """Why a deletion has not finished."""


def ready_condition(status: Status) -> Condition | None:
    return next((each for each in status.conditions if each.type == "Ready"), None)


class Object(Model):
    resource: ClassVar[Resource]
    columns: ClassVar[Mapping[str, str]] = {}
    """Extra columns for `kubectl get`: heading to JSONPath."""
    rules: ClassVar[Sequence[Rule]] = ()
    """Rules on the whole object, which can also see `self.metadata.name`."""

    metadata: Metadata
    status: Status = Status()


def is_ready(parsed: Object) -> bool:
    """Whether every step has succeeded for the present spec."""
    ready, meta = ready_condition(parsed.status), parsed.metadata
    generation = meta.generation - bool(meta.deletion_timestamp)  # A deletion raises it by one.
    current = parsed.status.observed_generation >= generation
    return ready is not None and ready.status == "True" and current


class ManagedSpec(Model):
    deletion_policy: Literal["Delete", "Retain"] = "Delete"
    """Retain keeps what is outside the cluster and records it as a leftover. Switching to it
    while the object is terminating skips the cleanup."""
    cleanup_timeout: Duration | None = None
    """How long a deletion may wait for its cleanup, such as 90s or 1h30m. After that the object
    goes and the operator finishes the cleanup without it. Unset: the operator's default."""
    recovery_window: Duration | None = None
    """How long after a deletion the resources are kept and can be adopted, such as 24h. The object
    goes at once, and the cleanup follows when the window ends. Retain keeps them for ever."""
    adopt: bool = False
    """Take over what an earlier object of the same cluster, namespace and name left behind."""

    @classmethod
    def for_cleanup(cls, /, **fields: Any) -> Self:
        """A spec that needs only its `Immutable` fields, as a sweep or a deleted object has it.

        Any other field that is invalid, or required and missing, is left unset. A step that reads
        it then fails, rather than go by a guess.
        """
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            wrong = {each["loc"][0] for each in error.errors() if each["loc"]}
        unset = {
            name: str(field.alias)
            for name, field in cls.model_fields.items()
            if wrong & {name, field.alias} and Immutable not in field.metadata
        }
        usable = {
            key: value for key, value in fields.items() if key not in {*unset, *unset.values()}
        }
        partial = _with_optional(cls, frozenset(unset)).model_validate(usable)
        spec = cls.model_construct(**dict(partial))
        for name in unset:
            del vars(spec)[name]
        return cast(Self, spec)


@cache
def _with_optional(model: type[Model], names: frozenset[str]) -> type[Model]:
    optional: dict[str, Any] = dict.fromkeys(names, (Any, None))
    return create_model(model.__name__, __base__=model, **optional)


class ManagedStatus(Status):
    holds: list[Hold] = Field(default=[])
    """What exists outside because of this object."""
    admitted: bool | None = None
    """False while the object's backend turns it away and nothing was made for it."""


class Managed(Object):
    """Subclass this for your kind: set `resource`, and narrow `spec` and, if you like, `status`."""

    shape: ClassVar[Shape] = Shape()

    spec: ManagedSpec
    status: ManagedStatus = ManagedStatus()


class BackendSpec(Model):
    namespace_selector: LabelSelector | None = None
    """The namespaces that may use this backend. Unset: all. Cleanup ignores it."""
    secret_name: ObjectName | None = None
    """The Secret with the credentials, in the operator's namespace."""
    recovery_window: Duration | None = None
    """The least recoveryWindow of every object on this backend, such as 24h."""


class Backend(Object):
    """Subclass this for a cluster-scoped kind that says where a service is and how to log in."""

    spec: BackendSpec
