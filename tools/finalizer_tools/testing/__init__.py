"""For tests of operators. The fixtures are in `plugin`, which pytest loads by itself."""

from typing import TYPE_CHECKING, Any

from finalizer_tools.sandbox.api import ClusterError
from finalizer_tools.sandbox.cluster import Cluster
from finalizer_tools.sandbox.waiting import eventually

if TYPE_CHECKING:
    from finalizer_tools.testing.crash import crash_test

__all__ = ["Cluster", "ClusterError", "crash_test", "eventually"]


def __getattr__(name: str) -> Any:
    """Every pytest run imports this package, so the crash test loads only when it is asked for."""
    if name != "crash_test":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from finalizer_tools.testing.crash import crash_test

    return crash_test
