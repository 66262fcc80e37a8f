"""The operator under test, as a process that can be crashed and started again."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from finalizer_tools.check.outcomes import CannotCheck
from finalizer_tools.sandbox import environment
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.processes import Command, Process

LONGEST_LOG_LINE = 2000
"""controller-runtime puts its `error` field after several hundred characters about the object."""
_GO_STACK_FRAME = re.compile(r"(?m)^.*\n\t\S+\.go:\d+.*\n")


class Operator:
    """It is on the sandbox's record, so it ends with the sandbox even if the check is killed."""

    def __init__(self, sandbox: Sandbox, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._process = Process(sandbox.folder, "checked-operator")
        self._process.log.unlink(missing_ok=True)
        # The sandbox gives its processes a folder and variables of its own. Undo both.
        added = environment.for_child(sandbox.directory).keys() - env.keys()
        script = f'unset _ {" ".join(sorted(added))}; cd "$1" && shift && exec "$@"'
        self._command = Command(["/bin/sh", "-c", script, "sh", Path.cwd(), *command], dict(env))
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self.paths_read: set[str] = set()
        """What it has asked the API server for since it last started."""

    @property
    def started(self) -> bool:
        """Whether it is meant to be running."""
        return self._child is not None

    def exit_status(self) -> int | None:
        """Set if it has ended by itself."""
        child = self._child
        return child.poll() if child else None

    def listens(self) -> bool:
        """Whether it may have a port open."""
        if not self._child:
            return True
        try:
            main = psutil.Process(self._child.pid)
            processes = [main, *main.children(recursive=True)]
            sockets = [it for each in processes for it in each.net_connections()]
        except psutil.Error:
            return True
        return any(each.status == psutil.CONN_LISTEN for each in sockets)

    def start(self) -> None:
        with self._lock:
            self.paths_read = set()
            self._child = self._process.start(self._command)

    def kill(self) -> None:
        with self._lock:
            child, self._child = self._child, None
            if child:
                # The group has the children whose parent has ended, and the sandbox finds those
                # that have left the group. Freeze first, so that none sees another one die.
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGSTOP)
                self._process.kill()
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)

    def log(self) -> list[str]:
        """Without Go's stack traces, which follow every error and would push it out of sight."""
        text = _GO_STACK_FRAME.sub("", self._process.logs())
        return [line[:LONGEST_LOG_LINE] for line in text.splitlines()]

    def failure(self, what: str) -> CannotCheck:
        end = "\n".join(f"  {line}" for line in self.log()[-20:]) or "  (empty)"
        return CannotCheck(f"the operator {what}. The end of its log:\n{end}")
