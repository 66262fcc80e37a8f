"""The Kubernetes that a sandbox runs: a pinned version, or a folder of the user's own programs."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import machine, programs

SERVERS = ("kube-apiserver", "kube-controller-manager")


@dataclass(frozen=True)
class Kubernetes:
    source: str
    """A key of `programs.KUBERNETES`, or a folder's absolute path. A sandbox stores this."""

    @classmethod
    def choose(cls, chosen: str | None) -> "Kubernetes":
        """From a version written as 1.31, v1.31 or 1.31.4, or from the path of a folder."""
        machine.require_linux()
        chosen = chosen or os.environ.get("FINALIZERS_KUBERNETES") or programs.DEFAULT_KUBERNETES
        chosen = chosen.strip()
        for version, release in programs.KUBERNETES.items():
            if chosen.lower().removeprefix("v") in (version, release):
                machine.require_x86_64()
                return cls(version)
        folder = Path(os.path.expanduser(chosen))  # noqa: PTH111, as Path raises on an unknown ~user
        if not folder.is_dir():
            raise Failure(
                f"the sandbox has no Kubernetes {chosen!r}; choose from "
                f"{', '.join(programs.KUBERNETES)}, or name a folder with {' and '.join(SERVERS)}"
            )
        own = cls(str(folder.resolve()))
        for server in SERVERS:
            _reported_version(own.server(server))
        return own

    @property
    def is_pinned(self) -> bool:
        return self.source in programs.KUBERNETES

    @property
    def version(self) -> tuple[int, ...]:
        """Such as (1, 34)."""
        text = self.source if self.is_pinned else _reported_version(self.server("kube-apiserver"))
        return tuple(map(int, text.split(".")))

    def server(self, name: str) -> Path:
        """One of `SERVERS`."""
        if self.is_pinned:
            return programs.find(name, f"kubernetes-server={programs.KUBERNETES[self.source]}")
        if not (program := Path(self.source, name)).is_file():
            raise Failure(f"{self.source} has no {name}; it needs {' and '.join(SERVERS)}")
        return program

    def etcd(self) -> Path:
        """The folder's, if it has one. Kubernetes' own downloads come without."""
        own = Path(self.source, "etcd")
        return own if not self.is_pinned and own.exists() else programs.find("etcd")


def _reported_version(program: Path) -> str:
    try:
        done = subprocess.run([program, "--version"], capture_output=True, errors="replace")
    except OSError as error:
        raise Failure(f"cannot run {program}: {error.strerror}") from None
    if not (found := re.match(r"Kubernetes v(1\.\d+)\.", done.stdout)):
        answer = (done.stdout + done.stderr).strip()[:200]
        raise Failure(f"{program} --version names no release of Kubernetes, but says {answer!r}")
    return found[1]
