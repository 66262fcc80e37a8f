"""The entry point of `finalizers` and `kubectl-finalizers`."""

import sys

from finalizer_tools.errors import Failure


def main() -> None:
    try:
        from finalizer_tools.cli import app

        app()
    except ModuleNotFoundError as missing:
        # Every install gets this command, but only the extras bring its libraries.
        sys.exit(f"error: {missing}; install finalizer-suite again with its [all] extra")
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.status)
