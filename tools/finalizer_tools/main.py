"""The entry points of the installed commands."""

import contextlib
import gc
import os
import shlex
import sys

from finalizer_tools.errors import Failure

_EXTRAS = {"check": "testing", "new": "testing", "demo": "tools", "sandbox": "tools"}
"""The commands that need more than the extra `cli`."""


def main() -> None:
    """`finalizers` and `kubectl-finalizers`."""
    # Imports and scans make many objects and little garbage, so look for it less often.
    gc.set_threshold(50_000)
    try:
        from finalizer_tools.cli import app

        app()
    except ModuleNotFoundError as missing:
        # Every install gets this command, but only the extras bring its libraries.
        extra = _EXTRAS.get(next(iter(sys.argv[1:]), ""), "cli")
        sys.exit(f"error: {missing}; install finalizer-suite again with its [{extra}] extra")
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.status)


def complete() -> None:
    """`kubectl_complete-finalizers`: kubectl passes the words so far, and reads one per line."""
    from finalizer_tools.cli import app

    words = ["finalizers", *(sys.argv[1:] or [""])]
    os.environ.update(
        _FINALIZERS_COMPLETE="complete_bash",
        COMP_WORDS=shlex.join(words),
        COMP_CWORD=str(len(words) - 1),
    )
    with contextlib.suppress(SystemExit):
        app(args=[], prog_name="finalizers")
    print(":4")  # Tells kubectl not to offer file names when there is nothing else.
