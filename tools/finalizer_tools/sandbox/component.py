"""What the sandbox needs to know about each thing that it runs."""

import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import urllib3

from finalizer_tools.sandbox.folder import HOST, Folder, locked
from finalizer_tools.sandbox.processes import Command, Process

START_TIMEOUT = 180


class Component(ABC):
    name: str
    needs: tuple[str, ...] = ()
    scheme = "http"

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.process = Process(folder, self.name)
        self.pki = folder.path / "pki"

    @property
    def port(self) -> int:
        return self.folder.port(self.name)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{HOST}:{self.port}"

    @abstractmethod
    def command(self) -> Command:
        """Write the files that it needs, and say how to run it."""

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def answers(self, path: str) -> bool:
        """Whether a GET of the path gives 200."""
        with urllib3.PoolManager(ca_certs=str(self.folder.ca_file), retries=False) as http:
            try:
                return http.request("GET", self.url + path, timeout=5).status == 200
            except urllib3.exceptions.HTTPError:
                return False


class Backend(Component):
    @abstractmethod
    def describe(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The spec of a backend object for it, and the content of that object's Secret."""

    def populate(self) -> None:
        """Create what the description promises. Runs after every start."""


def bring_up(components: Iterable[Component]) -> None:
    """Start or resume each as soon as those that it needs are ready, and wait for them all."""
    pending = {component.name: component for component in components}
    deadlines: dict[str, float] = {}
    launched: set[str] = set()
    while pending:
        for name, component in list(pending.items()):
            process = component.process
            if any(need in pending for need in component.needs):
                continue
            if name not in deadlines:
                with locked(process.record.parent):
                    if process.state() == "stopped":
                        process.start(component.command())
                        launched.add(name)
                    elif process.state() == "paused":
                        process.resume()
                deadlines[name] = time.monotonic() + START_TIMEOUT
            if not process.find():
                raise process.failure(f"exited with status {process.exit_status()}")
            if component.is_ready():
                if name in launched and isinstance(component, Backend):
                    component.populate()
                del pending[name]
            elif time.monotonic() > deadlines[name]:
                raise process.failure(f"was not ready after {START_TIMEOUT} s")
            else:
                time.sleep(0.05)
