"""Reading an object that the author's model may refuse: a model can be stricter than its CRD."""

from pydantic import ValidationError

from finalizers.api.models import Backend, Managed
from finalizers.kube.client import Body
from finalizers.steps import Blocked


def parse_managed(kind: type[Managed], body: Body) -> tuple[Managed, Blocked | None]:
    """The object and None or, if `kind` refuses it, the fields that all kinds have and why."""
    try:
        return kind.model_validate(body), None
    except Exception as error:
        return Managed.model_validate(body), _invalid(error)


def parse_backend(kind: type[Backend], body: Body) -> tuple[Backend, Blocked | None]:
    """The same, for a backend."""
    try:
        return kind.model_validate(body), None
    except Exception as error:
        return Backend.model_validate(body), _invalid(error)


def why_invalid(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
    return f"{type(error).__name__}: {error}"  # A validator can raise anything.


def _invalid(error: Exception) -> Blocked:
    if isinstance(error, Blocked):
        return error
    advice = "correct that field or, if it is immutable, delete this object and create it again"
    return Blocked("InvalidSpec", why_invalid(error), advice)
