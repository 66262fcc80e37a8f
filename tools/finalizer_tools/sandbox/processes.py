"""A named process that outlives the command that started it, and is found again by its record."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import environment
from finalizer_tools.sandbox.folder import Folder, replace_file

if TYPE_CHECKING:
    from pwd import struct_passwd

# The program starts only when told that its pid is on record, so that none runs unrecorded.
GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@"', "sandbox")
STOP_TIMEOUT = 45

_children: dict[Path, subprocess.Popen[bytes]] = {}


@dataclass
class Command:
    args: Sequence[object]
    env: dict[str, str] = field(default_factory=dict)
    user: "struct_passwd | None" = None
    stop_signal: int = signal.SIGTERM
    inherit: Sequence[int] = ()


class Process:
    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder
        self.name = name
        self.log = folder.path / "logs" / f"{name}.log"
        self.record = folder.path / "run" / f"{name}.json"

    @classmethod
    def recorded(cls, folder: Folder) -> list["Process"]:
        return [cls(folder, path.stem) for path in sorted(folder.path.glob("run/*.json"))]

    def start(self, command: Command, input: str = "") -> subprocess.Popen[bytes]:
        self.exit_status()  # reaps the previous run
        home = self.folder.path / "home"
        user = command.user
        with self.log.open("ab") as log:
            child = _children[self.record] = subprocess.Popen(
                [*GATE, *map(str, command.args)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment.for_child(home) | command.env,
                cwd="/" if user else home,
                user=user.pw_uid if user else None,
                group=user.pw_gid if user else None,
                extra_groups=[] if user else None,
                pass_fds=command.inherit,
                start_new_session=True,
            )
        assert child.stdin
        with child.stdin as gate:
            started = _started(child.pid)
            record = {"pid": child.pid, "started": started, "stop": command.stop_signal}
            replace_file(self.record, json.dumps(record))
            gate.write(f"\n{input}".encode())
        return child

    def prepare(self, command: Command, input: str = "") -> None:
        """Run a short command to its end, under this process's name."""
        if self.start(command, input).wait():
            raise self.failure(f"could not be set up by {command.args[0]}")

    def find(self) -> psutil.Process | None:
        """The live process. One that merely has the recorded pid is someone else's."""
        with suppress(FileNotFoundError, ProcessLookupError, psutil.Error):
            record = json.loads(self.record.read_bytes())
            process = psutil.Process(record["pid"])
            if abs(_started(process.pid) - record["started"]) < 0.005 and _alive(process):
                return process
        return None

    def state(self) -> str:
        with suppress(psutil.NoSuchProcess):
            if process := self.find():
                return "paused" if process.status() == psutil.STATUS_STOPPED else "running"
        return "stopped"

    def exit_status(self) -> int | None:
        """Known once it has ended, and only to the process that started it."""
        child = _children.get(self.record)
        return child.poll() if child else None

    def pause(self) -> list[psutil.Process]:
        """Freeze the process and then its descendants, so that none is born unseen."""
        if not (process := self.find()):
            return []
        _send([process], signal.SIGSTOP)
        family = _family(process)
        _send(family, signal.SIGSTOP)
        return family

    def resume(self) -> None:
        if process := self.find():
            _send(_family(process), signal.SIGCONT)

    def kill(self) -> None:
        self._end(self.pause())

    def stop(self) -> None:
        if process := self.find():
            family = _family(process)
            _send([process], json.loads(self.record.read_bytes())["stop"])
            _send(family, signal.SIGCONT)
            _wait([process], STOP_TIMEOUT)
            self._end(family + self.pause())

    def _end(self, family: list[psutil.Process]) -> None:
        _send(family, signal.SIGKILL)
        if not _wait(family, STOP_TIMEOUT):
            raise Failure(f"{self.name} (pid {family[0].pid}) survived SIGKILL")
        self.exit_status()

    def logs(self) -> str:
        return printable(self.log.read_bytes()) if self.log.exists() else ""

    def failure(self, what: str) -> Failure:
        end = "\n".join(f"  {line[:400]}" for line in self.logs().splitlines()[-20:])
        return Failure(f"{self.name} {what}. The end of its log:\n{end or '  (empty)'}")


def printable(output: bytes) -> str:
    """Logs quote what users wrote, and none of that may drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", output.decode(errors="replace"))


def _started(pid: int) -> float:
    """Seconds from boot, as the kernel counts them. psutil's time moves when the clock is set."""
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return int(after_name[19]) / os.sysconf("SC_CLK_TCK")  # `starttime` in proc_pid_stat(5)


def _alive(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads keep its sockets open until the last of them has ended.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _send(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)  # psutil checks that the pid has not been reused


def _wait(processes: list[psutil.Process], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while any(map(_alive, processes)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
