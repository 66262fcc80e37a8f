"""The kind, and the operator's own setting. Docstrings become the CRD's descriptions."""

from pathlib import Path
from typing import Annotated

from finalizers import Immutable, Managed, ManagedSpec, ObjectName, Resource, Settings


class SmallestSpec(ManagedSpec):
    directory: Annotated[ObjectName, Immutable]
    """The directory's name. All namespaces share these names."""


class Smallest(Managed):
    """A directory that lasts as long as this object."""

    resource = Resource("smallest.example.com/v1alpha1", "Smallest")
    spec: SmallestSpec


class SmallestSettings(Settings):
    root: Path = Path("/data")
    """The folder that holds the directories."""
