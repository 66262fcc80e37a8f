"""Keeps the user's kubeconfig, cloud credentials and PostgreSQL settings out of the sandbox."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

INHERITED = ("PATH", "LANG", "TZ", "PYTHONPYCACHEPREFIX")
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
    """Hide the user's settings from libraries that read this process's environment."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("AWS_", "PG", "FINALIZERS_"))
    }
    with patch.dict(os.environ, {**kept, **NO_AMBIENT_AWS, **(settings or {})}, clear=True):
        yield
