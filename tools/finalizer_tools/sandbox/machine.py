"""The machines that the sandbox runs on.

So that Windows gets as far as this answer, the package imports `fcntl` and `pwd` only where it
uses them.
"""

import platform

from finalizer_tools.errors import Failure


class UnsupportedMachine(Failure):
    def __init__(self) -> None:
        super().__init__(
            f"the sandbox needs Linux on x86-64, not {platform.system()} on {platform.machine()}; "
            "use finalizer-suite's devcontainer (docs/sandbox.md#other-machines)"
        )


def require_linux() -> None:
    """A sandbox recognises its own processes by what Linux says of them in /proc."""
    if platform.system() != "Linux":
        raise UnsupportedMachine


def require_x86_64() -> None:
    """conda-forge has etcd and the API server for no other Linux."""
    if platform.machine() != "x86_64":
        raise UnsupportedMachine
