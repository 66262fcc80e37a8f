"""Keeps the user's kubeconfig, cloud credentials and PostgreSQL settings out of the sandbox."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

INHERITED = ("PATH", "LANG", "TZ", "PYTHONPYCACHEPREFIX", "GOMAXPROCS")
NO_AMBIENT_AWS = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}
# -P keeps the sandbox's folder, where `dns` is a directory, off the import path.
PYTHON = (sys.executable, "-P", "-m")


def for_child(home: Path) -> dict[str, str]:
    """A child's whole environment. A Python child can import whatever this process can."""
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        **NO_AMBIENT_AWS,
        "HOME": str(home),
        "TMPDIR": str(home),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "PYTHONUNBUFFERED": "1",
    }


@contextmanager
def isolated(settings: Mapping[str, str] | None = None) -> Iterator[None]:
    """Hide the user's settings from libraries that read this process's environment.

    It touches no other variable, because another thread may be reading or saving those.
    """
    ours = {**NO_AMBIENT_AWS, **(settings or {})}
    hidden = [name for name in os.environ if name.upper().startswith(("AWS_", "PG", "FINALIZERS_"))]
    before = {name: os.environ.get(name) for name in (*hidden, *ours)}
    _set(dict.fromkeys(hidden) | ours)
    try:
        yield
    finally:
        _set(before)


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
