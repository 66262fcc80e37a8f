"""The user's files. kubectl reads them, so that they mean here what they mean to kubectl."""

import json
import os
import re
import subprocess
import tempfile
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from finalizer_tools.check.outcomes import CannotCheck
from finalizer_tools.sandbox import programs
from finalizer_tools.sandbox.processes import printable

Object = dict[str, Any]
LARGEST_FILE = 16 * 2**20
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_EXTENSIONS = (".yaml", ".yml", ".json")
_VARIABLE = re.compile(r"\$\{(NAME|CHECK_BACKEND(?:_HOST|_PORT)?)\}|\$(CHECK_BACKEND\w*)")
# An empty patch, offline, makes kubectl print each object as a line of JSON, with Lists unpacked.
_PRINT_EACH_OBJECT = ("patch", "--local", "--type=merge", "-p={}", "-o=jsonpath={@}{'\\n'}")
_NAME_TO_COME = "checkxxxxxxxx"
"""Stands for ${NAME} while kubectl reads a file, which it then need not do again in each trial."""


class Manifest:
    """A file, a folder or a kustomization of Kubernetes objects, with variables in them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        folder = path.parent if path.name in _KUSTOMIZATIONS else path
        if any((folder / name).is_file() for name in _KUSTOMIZATIONS):
            self._texts = {path: _kubectl(path, "kustomize", str(folder.absolute()))}
        elif path.is_dir():
            files = sorted(each for each in path.glob("*") if each.suffix in _EXTENSIONS)
            self._texts = {file: _read(file) for file in files}
        else:
            self._texts = {path: _read(path)}
        self._as_json: dict[tuple[str, ...], str] = {}

    def objects(self, variables: Mapping[str, str], name: str = "${NAME}") -> list[Object]:
        key = tuple(variables.values())
        if key not in self._as_json:
            self._as_json[key] = json.dumps(self._parse({**variables, "NAME": _NAME_TO_COME}))
        objects: list[Object] = json.loads(self._as_json[key].replace(_NAME_TO_COME, name))
        return objects

    def _parse(self, variables: Mapping[str, str]) -> list[Object]:
        texts = {file: _replace(file, text, variables) for file, text in self._texts.items()}
        if not any(text.strip() for text in texts.values()):
            raise CannotCheck(f"{self.path} has no object in it")
        objects = _objects(self.path, texts)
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


class Patch:
    """A file with a merge patch, or with a list that is a JSON Patch."""

    def __init__(self, path: Path) -> None:
        self.path, self._text = path, _read(path)

    def content(self, variables: Mapping[str, str], name: str) -> Object | list[Object]:
        text = _replace(self.path, self._text, {**variables, "NAME": name})
        # kubectl reads only objects, so the patch becomes a field of one.
        field = textwrap.indent(re.sub(r"(?m)^---\s*$", "", text), " ")
        document = f"patch:\n{field}\napiVersion: v1\nkind: Patch\nmetadata: {{name: patch}}\n"
        patch = _objects(self.path, {self.path: document})[0]["patch"]
        if not patch or not isinstance(patch, dict | list):
            raise CannotCheck(f"{self.path} must hold a patch, such as: spec: {{size: 2}}")
        return patch


def _objects(path: Path, texts: Mapping[Path, str]) -> list[Object]:
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, file.name or "kustomization") for file in texts]
        for copy, text in zip(copies, texts.values(), strict=True):
            copy.write_text(text, "utf-8")
        files = [f"--filename=./{copy.name}" for copy in copies]
        printed = _kubectl(path, *_PRINT_EACH_OBJECT, *files, cwd=folder)
    return [json.loads(line) for line in printed.split("\n") if line]


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise CannotCheck(f"{path} is larger than {LARGEST_FILE // 2**20} MiB")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except (OSError, UnicodeError) as error:
        raise CannotCheck(f"cannot read {path}: {error}") from None


def _replace(path: Path, text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if (name := found[1] or found[2]) not in variables:
            raise CannotCheck(f"{path} uses {found[0]}, which is not set; is --backend given?")
        return variables[name]

    return _VARIABLE.sub(value, text)


def _kubectl(path: Path, *arguments: str, cwd: str | None = None) -> str:
    env = os.environ | {"KUBECONFIG": os.devnull, "KUBERC": "off"}
    command = [str(programs.find("kubectl")), *arguments]
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise CannotCheck(f"kubectl cannot read {path}: {printable(done.stderr).strip()[:1000]}")
    return done.stdout.decode()
