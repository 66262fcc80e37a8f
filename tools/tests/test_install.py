"""The suite as someone else installs it: in a new environment, outside the checkout."""

import os
import subprocess
import sys
import venv
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname
from zipfile import ZipFile

import pytest
import yaml

from finalizer_tools.sandbox.component import START_TIMEOUT
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.environment import NO_AMBIENT_AWS
from finalizer_tools.sandbox.operators import EXAMPLES
from finalizer_tools.testing import eventually
from support.sandbox import processes_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
LIBRARIES = {"backup": "boto3", "database": "psycopg", "wormhole": "dns"}
UNSET = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
ENV = {name: value for name, value in os.environ.items() if name not in UNSET}


def run(*command, cwd, **env):
    done = subprocess.run(command, cwd=cwd, env=ENV | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(directory, extra, url):
    """Make an environment in the directory, and return its `bin`."""
    venv.create(directory / "venv", symlinks=True)
    scripts = directory / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-compile"]
    run(*pip, "-c", ROOT / "constraints.txt", f"finalizer-suite[{extra}] @ {url}", cwd=directory)
    return scripts


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", dist, cwd=ROOT)
    return next(dist.glob("*.whl")).as_uri()


@pytest.fixture(scope="module")
def unmanned(tmp_path_factory):
    """A sandbox with everything but running operators."""
    with Sandbox.create(tmp_path_factory.mktemp("unmanned"), "s3", "postgres", "dns") as sandbox:
        sandbox.install(*EXAMPLES)
        yield sandbox


def test_the_demo_works_with_all_extras_and_leaves_nothing(tmp_path, wheel):
    scripts, temporary = install(tmp_path, "all", wheel), tmp_path / "temporary"
    temporary.mkdir()
    env = {"TMPDIR": str(temporary), "FINALIZERS_SANDBOX": str(temporary / "unused")}

    story = run(scripts / "finalizers", "demo", cwd=tmp_path, **env)

    assert "wormhole.example.com/collapse" in story
    assert "ok all three are held in Terminating" in story
    assert "ok it is Ready again, and its new Secret reads the old rows" in story
    assert "Nothing leaked" in story
    assert "\x1b" not in story
    assert processes_of(temporary) == []
    assert list(temporary.iterdir()) == []


def test_the_extra_cli_is_enough_for_a_real_cluster_and_others_are_named(tmp_path, wheel, unmanned):
    scripts = install(tmp_path, "cli", wheel)
    heavy = [*LIBRARIES.values(), "moto", "pytest", "ruff", "rattler", "psutil"]
    script = f"import importlib.util as u; print(*filter(u.find_spec, {heavy}))"
    assert run(scripts / "python", "-c", script, cwd=tmp_path).split() == []
    env = {"KUBECONFIG": str(unmanned.kubeconfig), "HOME": str(tmp_path)}
    env["FINALIZERS_SANDBOX"] = str(tmp_path / "unused")
    for line in ("stuck", "watch --until-empty", "why ns/default", "preview svc/kubernetes"):
        run(scripts / "finalizers", *line.split(), cwd=tmp_path, **env)
    for line, said in {
        "leftovers manifest 1234": "there is no leftover",
        "release ns/default --finalizer a/b": "is not being deleted",
        "demo": "[tools]",
        "sandbox up": "[tools]",
        "new queues --kind Queue --group acme.test": "[testing]",
        "check --sample a.yaml --exists true -- true": "[testing]",
    }.items():
        command = [scripts / "finalizers", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, env=ENV | env, capture_output=True, text=True)
        assert said in done.stderr, line


def test_the_wheel_has_the_known_finalizers(wheel):
    with ZipFile(url2pathname(urlsplit(wheel).path)) as archive:
        assert "finalizer_tools/doctor/known.yaml" in archive.namelist()


@pytest.mark.parametrize("extra", LIBRARIES)
def test_one_extra_runs_its_operator_and_brings_no_other_library(tmp_path, wheel, unmanned, extra):
    scripts = install(tmp_path, extra, wheel)
    candidates = [*LIBRARIES.values(), "moto", "typer", "pytest"]
    script = f"import importlib.util as u; print(*filter(u.find_spec, {candidates}))"
    assert run(scripts / "python", "-c", script, cwd=tmp_path).split() == [LIBRARIES[extra]]
    tool = subprocess.run([scripts / "finalizers"], env=ENV, capture_output=True, text=True)
    assert "[cli]" in tool.stderr

    cluster = unmanned.cluster
    example = yaml.safe_load((ROOT / f"operators/{extra}/examples/{extra}.yaml").read_text())
    component = unmanned.component(f"{extra}-operator")
    env = component.command().env | NO_AMBIENT_AWS | {"HOME": str(tmp_path)}
    command = [scripts / f"{extra}-operator", "run"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True) as operator:
        try:
            eventually(component.is_ready, START_TIMEOUT)  # It first compiles all that it imports.
            created = cluster.wait_ready(cluster.create(example))
            assert created["status"]["holds"]
            cluster.delete(created)
            cluster.wait_gone(created)
        finally:
            operator.kill()
