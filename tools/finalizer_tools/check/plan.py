"""What the user asked for, validated before anything is started."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from finalizer_tools.check.manifests import Manifest, Patch
from finalizer_tools.check.outcomes import CannotCheck
from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.kubernetes import Kubernetes


def backend_variables(host: str, port: int) -> dict[str, str]:
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return {"CHECK_BACKEND": address, "CHECK_BACKEND_HOST": host, "CHECK_BACKEND_PORT": str(port)}


def _parse_address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text.strip()}")
        if parts.hostname and parts.port and not parts.path and not parts.username:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise CannotCheck(f"--backend takes HOST:PORT, such as 127.0.0.1:5432, not {text!r}")


def _parse_account(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([a-z0-9-]+)[/:]([a-z0-9.-]+)", text.strip().lower())):
        raise CannotCheck(f"--service-account takes NAMESPACE/NAME, not {text!r}")
    return found[1], found[2]


@dataclass(frozen=True)
class Plan:
    command: Sequence[str]
    sample: Manifest
    exists: str | Callable[[], Iterable[object]]
    apply: Sequence[Manifest]
    backend: tuple[str, int] | None
    only: Sequence[str]
    timeout: float
    foreign: str | Callable[[str], object] | None
    update: Patch | None
    parent: Manifest | None
    service_account: tuple[str, str] | None
    keep_going: bool

    @classmethod
    def parse(
        cls,
        command: Sequence[str | Path],
        sample: str | Path,
        exists: str | Callable[[], Iterable[object]],
        apply: Sequence[str | Path],
        backend: str | None,
        only: Sequence[str],
        timeout: float,
        *,
        foreign: str | Callable[[str], object] | None = None,
        update: str | Path | None = None,
        parent: str | Path | None = None,
        service_account: str | None = None,
        keep_going: bool = False,
    ) -> "Plan":
        if not command:
            raise CannotCheck("give the operator's command after --, as in: -- kopf run -A main.py")
        if isinstance(exists, str) and not exists.strip():
            raise CannotCheck("--exists is empty; give a command that lists the backend")
        if isinstance(foreign, str) and not foreign.strip():
            raise CannotCheck("--foreign is empty; give a command that makes a resource")
        if not 1 <= timeout <= 3600:
            raise CannotCheck("--timeout takes 1 to 3600 seconds")
        try:
            Kubernetes.choose(None)  # Reading the manifests already runs the sandbox's kubectl.
        except Failure as failure:
            raise CannotCheck(str(failure)) from None
        plan = cls(
            command=[str(each) for each in command],
            sample=Manifest(Path(sample)),
            exists=exists,
            apply=[Manifest(Path(each)) for each in apply],
            backend=None if backend is None else _parse_address(backend),
            only=[each.strip().strip("/").lower() for each in only],
            timeout=timeout,
            foreign=foreign,
            update=None if update is None else Patch(Path(update)),
            parent=None if parent is None else Manifest(Path(parent)),
            service_account=None if service_account is None else _parse_account(service_account),
            keep_going=keep_going,
        )
        variables = backend_variables(*plan.backend) if plan.backend else {}
        for manifest in filter(None, [plan.sample, plan.parent, *plan.apply]):
            manifest.objects(variables)
        if plan.update:
            plan.update.content(variables, "name")
        return plan
