"""Writes the signatures on docs/api.md from the source. `make api-page` runs this.

On that page, a comment such as `<!-- signatures: Step Wait -->` names what the next block shows.
"""

import ast
import inspect
import re
import subprocess
import sys

import finalizers
from support import ROOT

PAGE = ROOT / "docs/api.md"
BLOCK = re.compile(r"(?s)(<!-- signatures: (.*?) -->\n```python\n).*?(```)")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
MADE_BY_THE_HELPER = ("Client", "Ours")
"""An author never calls these constructors."""


def page():
    """The page as it should be."""
    return BLOCK.sub(lambda block: block[1] + _code(block[2].split()) + block[3], PAGE.read_text())


def names_shown():
    names = (name for block in BLOCK.finditer(PAGE.read_text()) for name in block[2].split())
    return {name.partition(".")[0] for name in names}


def _code(names):
    source = "\n".join(ast.unparse(_without_bodies(_definition(name))) for name in names)
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "api.pyi"]
    return subprocess.check_output(command, input=source, text=True, cwd=ROOT)


def _definition(name):
    module, _, name = name.rpartition(".")
    source = inspect.getsource(getattr(finalizers, module) if module else _module_of(name))
    return next(each for each in ast.parse(source).body if _name_of(each) == name)


def _module_of(name):
    """Found by the package's own imports, because a type alias does not know its module."""
    imports = ast.parse(inspect.getsource(finalizers)).body
    [module] = [
        each.module
        for each in imports
        if isinstance(each, ast.ImportFrom) and name in [alias.name for alias in each.names]
    ]
    return sys.modules[module]


def _name_of(node):
    match node:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
    return getattr(node, "name", "")


def _without_bodies(node):
    if isinstance(node, FUNCTIONS):
        node.body = [ast.Expr(ast.Constant(...))]
    elif isinstance(node, ast.ClassDef):
        members = [
            each for each in node.body if _is_public(each, node.name) and not _fills_in(each, node)
        ]
        node.body = [_without_bodies(each) for each in members] or [ast.Expr(ast.Constant(...))]
    return node


def _fills_in(member, owner):
    """Whether this is a method of `External` that a ready-made subclass writes for the author."""
    is_subclass = any(ast.unparse(base).startswith("External[") for base in owner.bases)
    return is_subclass and hasattr(finalizers.External, _name_of(member))


def _is_public(member, owner):
    name = _name_of(member)
    if name == "__init__":
        return owner not in MADE_BY_THE_HELPER
    if isinstance(member, ast.AnnAssign) and ast.unparse(member.annotation) == "KW_ONLY":
        return True
    is_validator = "validator" in "".join(map(ast.unparse, getattr(member, "decorator_list", ())))
    return (
        bool(name)
        and not name.startswith(("_", "model_config", "backend_field", "backend_in", "shape"))
        and not is_validator
    )


if __name__ == "__main__":
    PAGE.write_text(page())
