"""Runs `--exists` and `--foreign`, the check's only ways to the backend's content."""

import os
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from finalizer_tools.check.outcomes import CannotCheck
from finalizer_tools.sandbox.processes import printable

ATTEMPTS = 3
"""A listing can fail because the operator removes something while it is being listed."""
LONGEST_RUN = 60
_ONE_AT_A_TIME = threading.Lock()
"""A user's function need not be safe for threads."""


class Listing:
    def __init__(self, exists: str | Callable[[], Iterable[object]], env: Mapping[str, str]):
        self._exists, self._env = exists, env

    def read(self) -> Counter[str]:
        """Each resource's line. Two resources may have the same one."""
        for _ in range(ATTEMPTS - 1):
            with suppress(CannotCheck):
                return self._read_once()
            time.sleep(0.2)
        return self._read_once()

    def read_steady(self) -> Counter[str]:
        """A line with a clock in it would pass for a new resource each time that it is read."""
        for _ in range(ATTEMPTS):
            first, second = self.read(), self.read()
            if first == second:
                return first
        example = next(iter((second - first) or (first - second)))
        raise CannotCheck(f"--exists prints other lines each time, such as {example!r}")

    def _read_once(self) -> Counter[str]:
        if isinstance(self._exists, str):
            lines = _run("--exists", self._exists, self._env).splitlines()
        else:
            try:
                with _ONE_AT_A_TIME:
                    lines = [str(each) for each in self._exists()]
            except Exception as error:
                raise CannotCheck(f"exists() raised {error!r}") from error
        return Counter(filter(None, map(str.strip, lines)))


def make_foreign(foreign: str | Callable[[str], object], name: str, env: Mapping[str, str]) -> None:
    if isinstance(foreign, str):
        _run("--foreign", foreign.replace("${NAME}", name), {**env, "NAME": name})
        return
    try:
        with _ONE_AT_A_TIME:
            foreign(name)
    except Exception as error:
        raise CannotCheck(f"foreign() raised {error!r}") from error


def _run(flag: str, command: str, env: Mapping[str, str]) -> str:
    with subprocess.Popen(
        command,
        shell=True,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as shell:
        try:
            output, errors = shell.communicate(timeout=LONGEST_RUN)
        except subprocess.TimeoutExpired:
            raise CannotCheck(f"{flag} did not end within {LONGEST_RUN} s") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    if shell.returncode:
        end = "\n".join(f"  {line[:400]}" for line in printable(errors).splitlines()[-20:])
        hint = "  (empty; if it ends in grep, which fails when nothing matches, add `|| true`)"
        failed = f"{flag} exited with status {shell.returncode}"
        raise CannotCheck(f"{failed}. The end of its log:\n{end or hint}")
    return output.decode(errors="backslashreplace")
