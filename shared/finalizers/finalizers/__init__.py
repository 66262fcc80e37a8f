"""Finalizers that leak nothing, never stick in silence, and destroy nothing foreign.

The names here are the public interface. The modules below are not.
"""

from finalizers.api.calls import in_thread
from finalizers.api.children import ensure_child, get_child, is_child, remove_child
from finalizers.api.context import Context, Found, Sweep
from finalizers.api.controller import Backends, Controller, Permission
from finalizers.api.cross_namespace import CrossNamespaceChildren
from finalizers.api.durations import Duration, seconds
from finalizers.api.models import (
    Backend,
    BackendSpec,
    Immutable,
    LabelSelector,
    Managed,
    ManagedSpec,
    ManagedStatus,
    ObjectName,
    Rule,
)
from finalizers.api.settings import Settings
from finalizers.command.cli import command_line, run_in_kopf
from finalizers.external import External, Hold, Observed, Ours, ensure, if_ours, remove
from finalizers.finalizer import Finalizer
from finalizers.install import manifests
from finalizers.kube.client import ApiError, Body, Client, Resource
from finalizers.kube.models import Model
from finalizers.owner import Owner
from finalizers.patches import add_finalizer, has_finalizer, remove_finalizer
from finalizers.shapes.cloud import CloudResource
from finalizers.shapes.named import NamedResource
from finalizers.shapes.unowned import Unowned
from finalizers.steps import Blocked, Group, Step, Unreachable, Wait, ensure_leading

__all__ = [
    "ApiError",
    "Backend",
    "BackendSpec",
    "Backends",
    "Blocked",
    "Body",
    "Client",
    "CloudResource",
    "Context",
    "Controller",
    "CrossNamespaceChildren",
    "Duration",
    "External",
    "Finalizer",
    "Found",
    "Group",
    "Hold",
    "Immutable",
    "LabelSelector",
    "Managed",
    "ManagedSpec",
    "ManagedStatus",
    "Model",
    "NamedResource",
    "ObjectName",
    "Observed",
    "Ours",
    "Owner",
    "Permission",
    "Resource",
    "Rule",
    "Settings",
    "Step",
    "Sweep",
    "Unowned",
    "Unreachable",
    "Wait",
    "add_finalizer",
    "command_line",
    "ensure",
    "ensure_child",
    "ensure_leading",
    "get_child",
    "has_finalizer",
    "if_ours",
    "in_thread",
    "is_child",
    "manifests",
    "remove",
    "remove_child",
    "remove_finalizer",
    "run_in_kopf",
    "seconds",
]
