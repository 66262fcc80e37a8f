"""For tests of operators. The fixtures are in `plugin`, which pytest loads by itself."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from finalizer_tools.sandbox.api import ClusterError
    from finalizer_tools.sandbox.cluster import Cluster
    from finalizer_tools.sandbox.waiting import eventually
    from finalizer_tools.testing.check import check_operator
    from finalizer_tools.testing.crash import crash_test
    from finalizer_tools.testing.flags import check_flags

__all__ = ["Cluster", "ClusterError", "check_flags", "check_operator", "crash_test", "eventually"]

_MODULES = {
    "Cluster": "finalizer_tools.sandbox.cluster",
    "ClusterError": "finalizer_tools.sandbox.api",
    "check_flags": "finalizer_tools.testing.flags",
    "check_operator": "finalizer_tools.testing.check",
    "crash_test": "finalizer_tools.testing.crash",
    "eventually": "finalizer_tools.sandbox.waiting",
}


def __getattr__(name: str) -> Any:
    """Every pytest run imports this package for the plugin, so a name loads only when used."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
