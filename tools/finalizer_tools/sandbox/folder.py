"""A sandbox's folder: all that separate commands need to know about one sandbox."""

import hmac
import json
import os
import random
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import machine
from finalizer_tools.sandbox.kubernetes import Kubernetes
from finalizer_tools.sandbox.programs import DEFAULT_KUBERNETES

HOST = "127.0.0.1"
NAMESPACE = "finalizers-system"
FORMAT = "finalizers-sandbox/1"
DIRECTORIES = ("bin", "data", "home", "logs", "pki", "run")
# Below the ports that the kernel gives to clients, so that none takes a killed server's port.
BLOCKS = range(20000, 32700, 100)


def default_path() -> Path:
    if chosen := os.environ.get("FINALIZERS_SANDBOX"):
        return Path(chosen).expanduser()
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state) / "finalizers/sandbox"


class Folder:
    def __init__(self, path: Path) -> None:
        machine.require_linux()
        self.path = path.resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.ca_file = self.path / "pki/ca.crt"
        self.reservation: socket.socket | None = None
        self.state_file = self.path / "sandbox.json"

    def is_sandbox(self) -> bool:
        try:
            return bool(json.loads(self.state_file.read_bytes())["format"] == FORMAT)
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def create(self, dns: str, kubernetes: str = DEFAULT_KUBERNETES) -> None:
        """Claim a missing or empty folder, and a block of ports."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path):
                if any(self.path.iterdir()):
                    raise Failure(
                        f"{self.path} is not empty; set FINALIZERS_SANDBOX to a new or empty folder"
                    )
                self.path.chmod(0o700)
                self.reservation = _reserve_block()
                block = self.reservation.getsockname()[1]
                self._write(
                    {"format": FORMAT, "block": block, "dns": dns, "ports": {}, "operators": {}}
                    | {"seed": secrets.token_hex(32), "kubernetes": kubernetes, "etcd": "https"}
                )
        except OSError as error:
            raise Failure(f"cannot make a sandbox in {self.path}: {error.strerror}") from None
        for name in DIRECTORIES:
            (self.path / name).mkdir()

    def read(self) -> dict[str, Any]:
        state: dict[str, Any] = json.loads(self.state_file.read_bytes())
        return state

    @property
    def kubernetes(self) -> Kubernetes:
        """The first release recorded none, and always ran 1.34."""
        return Kubernetes(self.read().get("kubernetes", "1.34"))

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        with locked(self.path):
            state = self.read()
            yield state
            self._write(state)

    def port(self, name: str) -> int:
        """The component's port, chosen on first use and then kept."""
        if name not in self.read()["ports"]:
            with self.edit() as state:
                block = range(state["block"] + 1, state["block"] + BLOCKS.step)
                unused = (port for port in block if port not in state["ports"].values())
                if (port := next(filter(_is_free, unused), None)) is None:
                    raise Failure(f"all {len(block)} ports of this sandbox are in use")
                state["ports"].setdefault(name, port)
        return int(self.read()["ports"][name])

    def secret(self, name: str) -> str:
        """A password that is this sandbox's own and the same whenever it is asked for."""
        return hmac.new(self.read()["seed"].encode(), name.encode(), "sha256").hexdigest()[:32]

    def data(self, name: str) -> Path:
        path = self.path / "data" / name
        path.mkdir(exist_ok=True)
        return path

    def _write(self, state: dict[str, Any]) -> None:
        replace_file(self.state_file, json.dumps(state, indent=2))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and processes that lock the same file or directory."""
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough while a fork has a copy
        os.close(descriptor)


def replace_file(path: Path, text: str) -> None:
    """Write so that a reader, or a kill, never meets half a file."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)


def _reserve_block() -> socket.socket:
    """Bind a block's first port. While that socket is open, no other sandbox uses the block."""
    reservation = socket.socket()
    for port in random.SystemRandom().sample(BLOCKS, len(BLOCKS)):
        with suppress(OSError):
            reservation.bind((HOST, port))
            return reservation
    reservation.close()
    raise Failure(f"no free block of ports between {BLOCKS.start} and {BLOCKS.stop}")


def _is_free(port: int) -> bool:
    with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        try:
            tcp.bind((HOST, port))
            udp.bind((HOST, port))
        except OSError:
            return False
    return True
