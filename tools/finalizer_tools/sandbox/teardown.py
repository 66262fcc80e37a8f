"""Removing a sandbox, on request or because the process that owned it has died."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import environment
from finalizer_tools.sandbox.folder import DIRECTORIES, Folder
from finalizer_tools.sandbox.processes import Process

OUTSIDE_PREFIX = "finalizers-postgres-"


def tear_down(folder: Folder) -> None:
    if not folder.is_sandbox():
        raise Failure(f"{folder.path} is not a sandbox, so it was left as it is")
    for process in Process.recorded(folder):
        if process.name == "postgres":
            process.stop()  # only a clean stop returns its shared memory
        else:
            process.kill()
    outside = (folder.path / "data/postgres").resolve()
    if outside.name.startswith(OUTSIDE_PREFIX):
        shutil.rmtree(outside, ignore_errors=True)
    for name in DIRECTORIES:
        shutil.rmtree(folder.path / name, ignore_errors=True)
    folder.kubeconfig.unlink(missing_ok=True)
    folder.state_file.unlink()
    with suppress(OSError):
        folder.path.rmdir()  # unless someone has saved files of their own there


class Guard:
    """A process that tears the sandbox down if this one dies first, even by SIGKILL."""

    def __init__(self, folder: Folder) -> None:
        self._process = subprocess.Popen(
            [*environment.PYTHON, __name__, folder.path, folder.secret("guard")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment.for_child(folder.path),
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


if __name__ == "__main__":
    guarded = Folder(Path(sys.argv[1]))
    sys.stdin.read()  # returns when the owner's end of the pipe closes
    if guarded.secret("guard") == sys.argv[2]:  # and not a later sandbox in the same folder
        tear_down(guarded)
