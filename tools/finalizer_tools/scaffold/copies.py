"""What a copy of a shipped operator leaves out, and which test helpers it takes along."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from finalizer_tools.scaffold import suite

# Each is right only for the original's objects or backend. Without it, the default is safe.
_ORIGINAL_ONLY = (
    r"earlier_finalizers=\[[^]]*\]",
    "late_call_window=0",
    "late_calls_harm_successors=False",
    "keeps_data=False",
)
_MARK = "pytest.mark.not_copied"


def main_module(text: str, extras: bool) -> str:
    """main.py with the helper's safe defaults. Each use of an extra is a line of its own there."""
    text = re.sub(rf"(?m)^( +#.*\n)* +({'|'.join(_ORIGINAL_ONLY)}),.*\n", "", text)
    return text if extras else re.sub(r"(?m)^.*\bextras\b.*\n", "", text)


def test_module(text: str) -> str:
    """A test file without the tests that are marked `not_copied`."""
    lines = text.splitlines(keepends=True)
    for node in reversed(ast.parse(text).body):
        if isinstance(node, ast.FunctionDef) and _MARK in map(ast.unparse, node.decorator_list):
            del lines[node.decorator_list[0].lineno - 1 : node.end_lineno]
    return "".join(lines)


def support_modules(tests: Iterable[str]) -> dict[str, str]:
    """The modules of the suite's tests/support that these tests import, directly or not."""
    folder = suite.files() / "tests/support"
    found = {"__init__.py": (folder / "__init__.py").read_text("utf-8")}
    unread = list(tests)
    while unread:
        for name in _support_imports(unread.pop()):
            # A copy's tests run on the sandbox's servers only, so it gets a simpler `servers`.
            simpler = Path(__file__).parent / "templates/support" / f"{name}.in"
            path = simpler if simpler.is_file() else folder / name
            if name not in found and path.is_file():
                found[name] = path.read_text("utf-8")
                unread.append(found[name])
    return found


def _support_imports(text: str) -> Iterator[str]:
    """An import that only a test that was left out had used does not count."""
    nodes = list(ast.walk(ast.parse(text)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    for node in (each for each in nodes if isinstance(each, ast.ImportFrom)):
        package, _, module = (node.module or "").partition(".")
        for each in node.names:
            if package == "support" and (each.asname or each.name) in used:
                yield f"{module or each.name}.py"
