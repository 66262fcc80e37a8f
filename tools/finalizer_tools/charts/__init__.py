"""Generates an operator's Helm chart from its controller, over the operator-library chart."""

from finalizer_tools.charts.generate import files, write

__all__ = ["files", "write"]
