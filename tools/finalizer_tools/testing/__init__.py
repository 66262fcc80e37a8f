"""For tests of operators. The fixtures are in `plugin`, which pytest loads by itself."""

from finalizer_tools.sandbox.api import ClusterError
from finalizer_tools.sandbox.cluster import Cluster
from finalizer_tools.sandbox.waiting import eventually

__all__ = ["Cluster", "ClusterError", "eventually"]
