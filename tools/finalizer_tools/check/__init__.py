"""`finalizers check`: tests any operator's finalizers from outside. See docs/check.md."""

DEFAULT_TIMEOUT = 90
"""Seconds. It outlasts a retry after one minute, which is kopf's default and common in Go."""
