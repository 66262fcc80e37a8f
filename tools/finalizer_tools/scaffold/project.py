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
from finalizer_tools.scaffold import copies, suite, upgrade
from finalizer_tools.scaffold.names import Names
from finalizer_tools.scaffold.origins import SERVICE, Origin
from finalizer_tools.scaffold.rename import Renamer
from finalizers import manifests
from finalizers.kube.kubectl_yaml import Dumper

VERSION = "0.1.0"
"""The new project's own, which has nothing to do with the suite's."""
TEMPLATES = Path(__file__).with_name("templates")


def write(folder: Path, names: Names, origin: Origin, suite_url: str, extras: bool = True) -> None:
    """Write all of the project or none of it, into a folder that is missing or empty."""
    try:
        if folder.is_symlink() or folder.is_file():
            raise Failure(f"{folder} exists and is not a folder; nothing was written")
        if folder.exists() and any(folder.iterdir()):
            raise Failure(f"{folder} is not empty; nothing was written")
        with tempfile.TemporaryDirectory(prefix=".new-", dir=folder.parent) as temporary:
            draft = Path(temporary).absolute() / folder.name
            for path, content in _files(names, origin, suite_url, extras).items():
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                (draft / path).write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
            _format(draft)
            controller = _load(draft, names.package)
            charts.write(controller, draft / "charts" / names.command, version=VERSION)
            crds = yaml.dump_all(manifests.crds(controller), Dumper=Dumper, sort_keys=False)
            (draft / "crds.yaml").write_text(crds, "utf-8")
            draft.rename(folder)  # This fails if anything has appeared there meanwhile.
    except OSError as error:
        raise Failure(f"cannot write {folder}: {error}") from None


def _files(names: Names, origin: Origin, suite_url: str, extras: bool) -> dict[str, str | bytes]:
    modules = _modules(origin, extras)
    renamer = Renamer(origin, names, modules.values())
    files: dict[str, str | bytes] = {
        **{renamer.module(path): renamer.python(text) for path, text in modules.items()},
        **_folder(suite.files(), upgrade.LIBRARY_CHART),
        **_folder(origin.home, "tests/samples"),
        **_filled(names, origin, suite_url),
        "constraints.txt": upgrade.constraints(),
        "REFERENCE.md": renamer.text(_standalone((origin.home / "README.md").read_text("utf-8"))),
    }
    examples = _folder(origin.home, "examples")
    # The kind's own example comes last, in case another has its new name.
    for path in sorted(examples, key=lambda path: origin.word in path):
        files[renamer.text(path)] = renamer.text(examples[path].decode())
    return files


def _modules(origin: Origin, extras: bool) -> dict[str, str]:
    """The origin's code and its own tests, by their paths in the project before it is renamed."""

    def read(root: Path, prefix: str) -> dict[str, str]:
        paths = (path.relative_to(root) for path in root.rglob("*.py"))
        wanted = (path for path in paths if extras or "extras" not in path.parts)
        return {f"{prefix}/{path}": (root / path).read_text("utf-8") for path in wanted}

    modules = read(origin.code, origin.package)
    if origin is SERVICE:
        server = Path(__file__).with_name("service_server.py")
        modules["tests/server.py"] = server.read_text("utf-8")
    if origin.is_shipped:
        main = f"{origin.package}/main.py"
        modules[main] = copies.main_module(modules[main], extras)
        tests = read(origin.home / "tests", "tests")
        tests["tests/backend_fixtures.py"] = tests.pop("tests/conftest.py")
        tests = {
            path.replace(f"test_{origin.word}_", "test_"): copies.test_module(text)
            for path, text in tests.items()
        }
        support = copies.support_modules(tests.values())
        modules |= tests | {f"tests/support/{name}": text for name, text in support.items()}
    return modules


def _folder(root: Path, name: str) -> dict[str, bytes]:
    paths = filter(Path.is_file, (root / name).rglob("*"))
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def _filled(names: Names, origin: Origin, suite_url: str) -> dict[str, str]:
    """The templates, with each <<name>> filled in.

    A line that starts with <<smallest>>, <<service>> or <<copy>> is only for that origin.
    """
    flavour = "copy" if origin.is_shipped else origin.name
    requirements = [f"{suite.NAME} @ {suite_url}", *suite.libraries(origin.name)]
    values = {
        "package": names.package,
        "distribution": names.distribution,
        "command": names.command,
        "kind": names.kind,
        "group": names.group,
        "plural": names.plural,
        "example": f"examples/{names.kind.lower()}.yaml",
        "backend": names.kind + origin.backend,
        "backend_example": f"examples/{(names.kind + origin.backend).lower()}.yaml",
        "original": origin.kind,
        "original_command": f"{origin.word}-operator",
        "original_backends": f"{origin.word}{origin.backend.lower()}s.{origin.group}",
        "version": VERSION,
        "requirements": "\n".join(f"    {json.dumps(each)}," for each in requirements),
        "suite_for_tests": json.dumps(
            f"{suite.NAME}[{','.join(origin.test_extras)}] @ {suite_url}"
        ),
    }

    def fill(*templates: str) -> str:
        text = "".join((TEMPLATES / f"{each}.in").read_text("utf-8") for each in templates)
        text = text.replace(f"<<{flavour}>>", "")
        text = re.sub(r"(?m)^<<(?:smallest|service|copy)>>.*\n", "", text)
        return re.sub(r"<<(\w+)>>", lambda found: values[found[1]], text)

    conftest = ["conftest/copy.py"] if origin.is_shipped else []
    return {
        **{name: fill(name) for name in ("Dockerfile", "Makefile", "README.md", "pyproject.toml")},
        ".dockerignore": fill("dockerignore"),
        ".gitignore": fill("gitignore"),
        "tests/check.py": fill("check.py"),
        "tests/conftest.py": fill(*conftest, f"conftest/{origin.name}.py"),
        "tests/test_operator.py": fill("test_operator.py"),
        **({"tests/test_users.py": fill("test_users.py")} if origin is SERVICE else {}),
    }


def _standalone(readme: str) -> str:
    """An operator's README, less what is true only of the original or leads into its checkout."""
    readme = re.sub(r"(?ms)^## Measurements\n.*?(?=^## |\Z)", "", readme)
    readme = re.sub(r"(?ms)^The earlier name .*?\.\n", "", readme)
    readme = re.sub(r"\s\(\[[^]]+\]\(tests/[^)]+\)\)", "", readme)
    link = r"\[([^]]+)\]\((?:\.\./)+([^)#]+)[^)]*\)"
    return re.sub(link, rf"\1 (`\2` in {suite.NAME})", readme).rstrip() + "\n"


def _format(project: Path) -> None:
    """New names change the order of imports and the length of lines. Some imports go unused."""
    for task in (["check", "--select", "I,F401", "--fix-only"], ["format"]):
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
