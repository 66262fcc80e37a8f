"""What the user asked for, validated before anything is started."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from finalizer_tools.errors import Failure

Object = dict[str, Any]
LARGEST_FILE = 16 * 2**20
_VARIABLE = re.compile(r"\$\{(NAME|CHECK_BACKEND(?:_HOST|_PORT)?)\}|\$(CHECK_BACKEND\w*)")


class CannotCheck(Failure):
    """The input, the operator or the listing does not work, so there is no verdict."""

    def __init__(self, message: str) -> None:
        super().__init__(message, status=2)


class _Loader(yaml.SafeLoader):
    """Leaves timestamps as text, as Kubernetes does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class Manifest:
    """A YAML file of Kubernetes objects, with variables in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.stat().st_size > LARGEST_FILE:
                raise CannotCheck(f"{path} is larger than {LARGEST_FILE // 2**20} MiB")
            self._text = path.read_text("utf-8")
        except (OSError, UnicodeError) as error:
            raise CannotCheck(f"cannot read {path}: {error}") from None

    def objects(self, variables: Mapping[str, str]) -> list[Object]:
        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            if name in variables:
                return variables[name]
            if name == "NAME":
                return found[0]  # Only the sample has a name for each trial.
            raise CannotCheck(f"{self.path} uses {found[0]}, which is not set; is --backend given?")

        try:
            documents = list(yaml.load_all(_VARIABLE.sub(value, self._text), _Loader))
        except yaml.YAMLError as error:
            raise CannotCheck(f"{self.path} is not YAML: {' '.join(str(error).split())}") from None
        objects = [each for each in documents if each is not None]
        if not objects:
            raise CannotCheck(f"{self.path} has no object in it")
        for number, each in enumerate(objects, 1):
            match each:
                case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}}:
                    pass
                case _:
                    raise CannotCheck(
                        f"document {number} of {self.path} needs apiVersion, kind and metadata.name"
                    )
        return objects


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
    ) -> "Plan":
        if not command:
            raise CannotCheck("give the operator's command after --, as in: -- kopf run -A main.py")
        if isinstance(exists, str) and not exists.strip():
            raise CannotCheck("--exists is empty; give a command that lists the backend")
        if isinstance(foreign, str) and not foreign.strip():
            raise CannotCheck("--foreign is empty; give a command that makes a resource")
        if not 1 <= timeout <= 3600:
            raise CannotCheck("--timeout takes 1 to 3600 seconds")
        plan = cls(
            command=[str(each) for each in command],
            sample=Manifest(Path(sample)),
            exists=exists,
            apply=[Manifest(Path(each)) for each in apply],
            backend=None if backend is None else _parse_address(backend),
            only=[each.strip().strip("/").lower() for each in only],
            timeout=timeout,
            foreign=foreign,
        )
        variables = backend_variables(*plan.backend) if plan.backend else {}
        plan.sample.objects(variables | {"NAME": "name"})
        for manifest in plan.apply:
            manifest.objects(variables)
        return plan
