"""The files of a new project."""

import importlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml

from finalizer_tools import charts
from finalizer_tools.errors import Failure
from finalizer_tools.scaffold import suite
from finalizer_tools.scaffold.names import Names
from finalizer_tools.scaffold.origins import SMALLEST, Origin
from finalizer_tools.scaffold.rename import Renamer
from finalizers import manifests

VERSION = "0.1.0"
"""The new project's own, which has nothing to do with the suite's."""
TEMPLATES = Path(__file__).with_name("templates")


def write(folder: Path, names: Names, origin: Origin, suite_url: str) -> None:
    """Write all of the project or none of it, into a folder that is missing or empty."""
    try:
        if folder.is_symlink() or folder.is_file():
            raise Failure(f"{folder} exists and is not a folder; nothing was written")
        if folder.exists() and any(folder.iterdir()):
            raise Failure(f"{folder} is not empty; nothing was written")
        with tempfile.TemporaryDirectory(prefix=".new-", dir=folder.parent) as temporary:
            draft = Path(temporary).absolute() / folder.name
            for path, text in _files(names, origin, suite_url).items():
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                (draft / path).write_text(text, "utf-8")
            _format(draft)
            controller = _load(draft, names.package)
            charts.write(controller, draft / "charts" / names.command, version=VERSION)
            crds = yaml.safe_dump_all(manifests.crds(controller), sort_keys=False)
            (draft / "crds.yaml").write_text(crds, "utf-8")
            draft.rename(folder)  # This fails if anything has appeared there meanwhile.
    except OSError as error:
        raise Failure(f"cannot write {folder}: {error}") from None


def _files(names: Names, origin: Origin, suite_url: str) -> dict[str, str]:
    renamer = Renamer(origin, names)
    pins = re.sub(r"(?m)^#.*\n", "", (suite.files() / "constraints.txt").read_text("utf-8"))
    files = {
        **{f"{names.package}/{name}": text for name, text in renamer.modules().items()},
        **_folder(suite.files(), "charts/operator-library"),
        **_filled(names, origin, suite_url),
        "constraints.txt": f"# The versions that {suite.NAME} was tested with.\n{pins}",
        "REFERENCE.md": renamer.text(_standalone((origin.home / "README.md").read_text("utf-8"))),
    }
    examples = _folder(origin.home, "examples")
    # The kind's own example comes last, in case another has its new name.
    for path in sorted(examples, key=lambda path: origin.word in path):
        files[renamer.text(path)] = renamer.text(examples[path])
    return files


def _folder(root: Path, name: str) -> dict[str, str]:
    paths = filter(Path.is_file, (root / name).rglob("*"))
    return {str(path.relative_to(root)): path.read_text("utf-8") for path in paths}


def _filled(names: Names, origin: Origin, suite_url: str) -> dict[str, str]:
    """The templates, with each <<name>> filled in, and <<copy>> or <<smallest>> lines chosen."""
    flavour = "smallest" if origin is SMALLEST else "copy"
    requirements = [f"{suite.NAME} @ {suite_url}", *suite.libraries(origin.word)]
    values = {
        "package": names.package,
        "distribution": names.distribution,
        "command": names.command,
        "kind": names.kind,
        "group": names.group,
        "plural": names.plural,
        "example": f"examples/{names.kind.lower()}.yaml",
        "backend": names.kind + origin.backend,
        "original": origin.kind,
        "original_backends": f"{origin.word}{origin.backend.lower()}s.{origin.group}",
        "version": VERSION,
        "requirements": "\n".join(f"    {json.dumps(each)}," for each in requirements),
        "suite_for_tests": json.dumps(f"{suite.NAME}[all] @ {suite_url}"),
    }

    def fill(template: str) -> str:
        text = (TEMPLATES / f"{template}.in").read_text("utf-8")
        text = re.sub(r"(?m)^<<(?:smallest|copy)>>.*\n", "", text.replace(f"<<{flavour}>>", ""))
        return re.sub(r"<<(\w+)>>", lambda found: values[found[1]], text)

    return {
        **{name: fill(name) for name in ("Dockerfile", "Makefile", "README.md", "pyproject.toml")},
        ".dockerignore": fill("dockerignore"),
        ".gitignore": fill("gitignore"),
        "tests/check.py": fill("check.py"),
        "tests/conftest.py": fill(f"conftest/{origin.word}.py"),
        "tests/test_operator.py": fill("test_operator.py"),
    }


def _standalone(readme: str) -> str:
    """An operator's README, less what is true only of the original or leads into its checkout."""
    readme = re.sub(r"(?ms)^## Tests\n.*?(?=^## |\Z)", "", readme)
    readme = re.sub(r"(?m)(^\|.*\n)+\n.*`benchmarks/(.+\n)+\n?", "", readme)
    readme = re.sub(r"(?ms)^The earlier name .*?\.\n", "", readme)
    readme = re.sub(r"\s\(\[[^]]+\]\(tests/[^)]+\)\)", "", readme)
    link = r"\[([^]]+)\]\((?:\.\./)+([^)#]+)[^)]*\)"
    return re.sub(link, rf"\1 (`\2` in {suite.NAME})", readme).rstrip() + "\n"


def _format(project: Path) -> None:
    """New names change the order of imports and the length of lines."""
    for task in (["check", "--select", "I", "--fix-only"], ["format"]):
        command = [sys.executable, "-P", "-m", "ruff", *task, "--quiet", "--no-cache"]
        if subprocess.run([*command, "--no-respect-gitignore"], cwd=project).returncode:
            raise Failure("ruff could not format the new project; nothing was written")


def _load(project: Path, package: str) -> Any:
    """Import the new controller, and leave no trace of that in the project or in this process."""
    with patch.multiple(sys, path=[str(project), *sys.path], dont_write_bytecode=True):
        try:
            return importlib.import_module(f"{package}.main").controller
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
