"""Reading an object that the author's model may refuse: a model can be stricter than its CRD."""

from typing import TypeVar, cast

from pydantic import ValidationError

from finalizers.api.models import Managed, ManagedSpec, Object
from finalizers.api.schema import immutable_values
from finalizers.kube.client import Body
from finalizers.patches import is_terminating
from finalizers.steps import Blocked

K = TypeVar("K", bound=Object)


def parse(kind: type[K], base: type[K], body: Body) -> tuple[K, Blocked | None]:
    """The object and None or, if `kind` refuses it, the fields that `base` has and why."""
    try:
        return kind.model_validate(body), None
    except Exception as error:
        return base.model_validate(body), _invalid(error, body)


def parse_managed(kind: type[Managed], body: Body) -> tuple[Managed, Blocked | None]:
    """An object that is being deleted needs only its immutable fields to be valid."""
    parsed, invalid = parse(kind, Managed, body)
    if invalid and parsed.metadata.deletion_timestamp:
        try:
            return kind.model_validate(body | {"spec": _for_cleanup(kind, body["spec"])}), None
        except Exception:
            return parsed, invalid
    return parsed, invalid


def identity_of(kind: type[Managed], spec: Body, crd: Body) -> Body:
    """The immutable fields, as the model reads them: it may take two spellings for one name."""
    fields = immutable_values(spec, crd)
    try:
        return immutable_values(_for_cleanup(kind, fields).to_body(), crd)
    except Exception:
        return fields


def why_invalid(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    return f"{type(error).__name__}: {error}"  # A validator can raise anything.


def _for_cleanup(kind: type[Managed], spec: Body) -> ManagedSpec:
    return cast(type[ManagedSpec], kind.model_fields["spec"].annotation).for_cleanup(**spec)


def _invalid(error: Exception, body: Body) -> Blocked:
    if isinstance(error, Blocked):
        return error
    otherwise = "delete this object and create it again"
    if is_terminating(body):
        otherwise = "have the operator accept it, or set spec.deletionPolicy to Retain"
    advice = f"correct that field or, if it is immutable, {otherwise}"
    return Blocked("InvalidSpec", why_invalid(error), advice)
