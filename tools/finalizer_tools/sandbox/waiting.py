"""Waiting on a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(check: Callable[[], T | None], timeout: float = 60) -> T:
    """Return the check's first truthy result. A failed assertion in it means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        expired = time.monotonic() > deadline
        try:
            if result := check():
                return result
        except AssertionError as error:
            if expired:
                error.add_note(f"still failing after {timeout:g} s")
                raise
        if expired:
            raise AssertionError(f"still {result!r} after {timeout:g} s")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
