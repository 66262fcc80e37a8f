"""The two kinds. Docstrings become the CRDs' descriptions."""

from typing import Annotated

from pydantic import Field

from finalizers import Backend, BackendSpec, Immutable, Managed, ManagedSpec, ObjectName, Resource

API_VERSION = "placeholder.example.com/v1alpha1"


class PlaceholderSpec(ManagedSpec):
    server: Annotated[ObjectName, Immutable] = "default"
    """The PlaceholderServer that has the account."""
    account: Annotated[str, Field(pattern="^[a-z][-a-z0-9]*$", max_length=63), Immutable]
    """The account's name. All namespaces share these names."""
    quota: Annotated[int, Field(ge=1, le=1_000_000)] = 100
    """How many items the account may hold."""


class Placeholder(Managed):
    """An account that lasts as long as this object, with its login in a Secret of the same name."""

    resource = Resource(API_VERSION, "Placeholder")
    spec: PlaceholderSpec


class PlaceholderServerSpec(BackendSpec):
    url: Annotated[str, Field(pattern=r"^https?://[^\s@?#]+$", max_length=500), Immutable]
    """Where the server's API is. The Secret that secretName names has its `token`."""


class PlaceholderServer(Backend):
    """A server on which accounts can be made."""

    resource = Resource(API_VERSION, "PlaceholderServer", namespaced=False)
    spec: PlaceholderServerSpec
