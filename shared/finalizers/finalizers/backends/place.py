"""Which service a resource is on. A backend's name alone does not say: it can be recreated."""

from dataclasses import dataclass, field
from typing import Self

from finalizers.api.schema import immutable_values
from finalizers.kube.client import Body


@dataclass(frozen=True)
class Place:
    """`Place()` is for a kind that has no backends, and `Place(name)` for a missing backend."""

    backend: str = ""
    location: Body = field(default_factory=dict)
    """The backend's immutable fields."""

    @classmethod
    def of(cls, backend: Body, crd: Body) -> Self:
        """From a backend object and the CRD of its kind."""
        return cls(backend["metadata"]["name"], immutable_values(backend["spec"], crd))
