"""The processes in which a checker runs the learner's files, or the starter's."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path

from finalizer_tools.sandbox import environment
from lab.bench import Bench, file_of
from lab.run import run

NAMESPACE = "checker"

# A checker restarts operators often, and most of a start is these imports.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["kopf", "psycopg", "finalizers", "finalizer_tools.sandbox.core"])


def _serve(file: Path, env: dict[str, str], log: Path) -> None:
    def end_with_the_checker() -> None:
        if checker := multiprocessing.parent_process():
            checker.join()
        os._exit(1)

    threading.Thread(target=end_with_the_checker, daemon=True).start()
    os.environ.clear()
    os.environ.update(env)
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    run(file, NAMESPACE)


class Operators:
    """They write to the logs that `finalizers sandbox logs` shows."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._running: dict[str, BaseProcess] = {}
        self._logs: dict[Path, int] = {}
        """Each log, and how long it was before the checker began."""
        for name in bench.operators:
            log = bench.sandbox.component(name).process.log
            log.touch()
            self._logs[log] = log.stat().st_size

    def start(self, *names: str, starter: bool = False) -> None:
        """By default, each operator that the exercise has."""
        bench = self._bench
        for name in names or bench.operators:
            self.kill(name)
            file = (
                bench.folder / "starter" / file_of(name) if starter else bench.file(file_of(name))
            )
            component = bench.sandbox.component(name)
            env = environment.for_child(bench.sandbox.directory / "home") | component.command().env
            process = _FORKS.Process(target=_serve, args=(file, env, component.process.log))
            process.start()
            self._running[name] = process

    def kill(self, *names: str) -> None:
        for name in names or list(self._running):
            if process := self._running.pop(name, None):
                process.kill()
                process.join()

    @contextmanager
    def paused(self, name: str) -> Iterator[None]:
        pid = self._running[name].pid
        assert pid
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def require_alive(self) -> None:
        for name, process in self._running.items():
            if not process.is_alive():
                raise self._bench.sandbox.component(name).process.failure("exited")

    def errors(self) -> list[str]:
        """The lines in which they have logged a failed try, for a verdict to quote."""
        logs = b"".join(log.read_bytes()[at:] for log, at in self._logs.items())
        lines = logs.decode(errors="replace").splitlines()
        return [line for line in lines if "Retrying" in line or "failed with" in line]
