"""The plugin is loaded by every pytest beside the suite, so it must cost others nothing."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT

OTHER_TESTS = """
import sys

def test_nothing_was_imported_for_the_plugin():
    ours = {name for name in sys.modules if name.startswith("finalizer")}
    assert ours == {"finalizer_tools", "finalizer_tools.testing", "finalizer_tools.testing.plugin"}
    assert not {"psutil", "urllib3", "yaml"} & set(sys.modules)

def test_a_fixture_is_used(namespace):
    pass
"""
RUN = """
import sys, pytest
sys.modules["fcntl"] = None  # As on Windows, where there is no such module.
sys.modules["cryptography"] = None  # As without the extra.
pytest.main(["-q", "--disable-plugin-autoload", "-p", "finalizer_tools.testing.plugin"])
"""


def test_it_needs_nothing_until_a_fixture_is_used_and_then_says_what(tmp_path):
    (tmp_path / "test_theirs.py").write_text(OTHER_TESTS)

    done = subprocess.run([sys.executable, "-c", RUN], cwd=tmp_path, capture_output=True, text=True)

    assert "1 passed, 1 error" in done.stdout, done.stdout + done.stderr
    assert "finalizer-suite with its [testing] extra" in done.stdout


def test_the_tools_extra_declares_every_library_that_the_fixtures_import():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = [Requirement(each) for each in project["dependencies"] + extras["tools"]]
    for requirement in wanted:
        if requirement.name == project["name"]:
            wanted += [Requirement(each) for extra in requirement.extras for each in extras[extra]]
    declared = {canonicalize_name(each.name) for each in wanted}
    declared.add("botocore")  # boto3 pins it, and documents its classes as part of its own API.

    imported = set()
    for folder in ("sandbox", "testing"):
        for path in (ROOT / "tools/finalizer_tools" / folder).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    imported |= {each.name.partition(".")[0] for each in node.names}
                elif isinstance(node, ast.ImportFrom):
                    imported.add(node.module.partition(".")[0])
    only_for_types = {"mypy_boto3_s3"}
    imported -= {*sys.stdlib_module_names, "finalizers", "finalizer_tools", *only_for_types}

    providers = packages_distributions()
    assert {"psutil", "psycopg"} < imported
    assert not [m for m in imported if declared.isdisjoint(map(canonicalize_name, providers[m]))]


CARELESS_TESTS = """
def test_kills_a_server_and_fails(sandbox):
    sandbox.ensure("dns")
    sandbox.add_operator("wormhole_operator.main:controller", name="mine", start=False)
    sandbox.kill("dns")
    assert False

def test_finds_the_server_running(sandbox):
    assert sandbox.state("dns") == "running"
    sandbox.kill("dns")
"""


@pytest.mark.slow
def test_faults_are_undone_between_tests_and_a_failure_shows_the_operators_logs(tmp_path):
    (tmp_path / "test_theirs.py").write_text(CARELESS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'base'}"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "1 failed, 1 passed in" in done.stdout, done.stdout + done.stderr
    assert "End of the log of mine (stopped)" in done.stdout
