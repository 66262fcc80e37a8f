"""New projects as their authors meet them: outside the checkout, from an installed suite."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
import yaml

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
UNSET = ("PYTHON", "PYTEST_", "MAKE", "MFLAGS", "FINALIZERS_SANDBOX")
ENV = {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}

# test_crash_operators.py crashes the same steps. This tries what else a copy's crash test needs.
OWN_FIELDS = """

def test_own_fields(sandbox, cluster, operator, example, own_fields, exists):
    sandbox.start(operator)
    before, made = set(exists()), []
    for name in ("one", "two"):
        meta, spec = example["metadata"] | {"name": name}, example["spec"] | own_fields(name)
        made.append(cluster.wait_ready(cluster.create(example | {"metadata": meta, "spec": spec})))
    assert set(exists()) > before
    for each in made:
        cluster.delete(each)
        cluster.wait_gone(each)
    assert set(exists()) == before
"""


def shell(script, cwd, **env):
    command = ["bash", "-ec", script]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=cwd, env=ENV | env, **output)


def run(script, cwd, **env):
    done = shell(script, cwd, **env)
    assert done.returncode == 0, done.stdout
    return done.stdout


def install(url, directory):
    """An environment with the suite from there, and this one's libraries. Returns a PATH for it."""
    venv.create(directory, symlinks=True)
    [packages] = directory.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    pip = "bin/python -m pip install --ignore-installed --no-deps --no-build-isolation"
    run(f"{pip} '{url}'", directory)
    return f"{directory}/bin:{ENV['PATH']}"


def requirement(project):
    return tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"][0]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source archive, which must therefore carry everything too."""
    dist = tmp_path_factory.mktemp("dist")
    run(f"'{sys.executable}' -m build --no-isolation -o '{dist}'", ROOT)
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="module")
def notes(tmp_path_factory, wheel):
    """The smallest project, with the environment that it builds for itself. The rest share it."""
    home = tmp_path_factory.mktemp("home")
    path = install(wheel, home / "tool")
    run("finalizers new notes --kind Note --group notes.acme.test", home, PATH=path)
    run(f"make install PYTHON='{sys.executable}'", home / "notes", PIP_COMPILE="false")
    return home / "notes"


@pytest.fixture
def shared(notes):
    return {"PATH": f"{notes}/.venv/bin:{ENV['PATH']}", "MAKEFLAGS": f"VENV={notes}/.venv"}


def test_the_smallest_project_works_as_its_readme_says(notes, wheel, tmp_path):
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert requirement(notes) == f"finalizer-suite @ {wheel.as_uri()}#sha256={digest}"
    test, try_it, _deploy = re.findall(r"(?ms)^```sh\n(.*?)^```", (notes / "README.md").read_text())
    assert "3 passed" in run(test, notes)

    stop = "trap 'jobs -p | xargs -r kill || true; .venv/bin/finalizers sandbox down' EXIT\n"
    output = run(stop + try_it, notes, FINALIZERS_SANDBOX=str(tmp_path / "sandbox"))
    assert f'removed="directory {notes}/data/demo"' in output
    assert not list((notes / "data").iterdir())


def test_make_image_gathers_what_the_dockerfile_copies(notes):
    assert "localhost/note-operator:0.1.0 ." in run("make --silent image BUILD=echo", notes)
    for line in re.findall(r"(?m)^COPY (.*) \./$", (notes / "Dockerfile").read_text()):
        assert all(len(list(notes.glob(source))) == 1 for source in line.split())
    with zipfile.ZipFile(next(notes.glob("build/notes_operator-*.whl"))) as built:
        assert "notes_operator/steps.py" in built.namelist()


@pytest.mark.parametrize(
    ("origin", "kind"), [("backup", "Bucket"), ("database", "Store"), ("wormhole", "Proxy")]
)
def test_a_copy_passes_its_tests(shared, tmp_path, origin, kind):
    run(f"finalizers new mine --kind {kind} --group acme.test --from {origin}", tmp_path, **shared)
    with (tmp_path / "mine/tests/test_operator.py").open("a") as tests:
        tests.write(OWN_FIELDS)
    assert "3 passed" in run("make test K='not crash'", tmp_path / "mine", **shared)


def test_the_tutorial_works_as_written(shared, tmp_path):
    page = (ROOT / "docs/writing-an-operator.md").read_text()
    start, *files, test, breaking, expected = re.findall(r"(?ms)^```\w+\n(.*?)^```", page)
    project = Path(run(f"{start}pwd", tmp_path, **shared).splitlines()[-1])
    for text in files:
        (project / text.splitlines()[0].removeprefix("# ")).write_text(text)
    assert "3 passed" in run(f"{test}make lint", project, **shared)

    broken = shell(breaking, project, **shared)
    assert broken.returncode
    assert expected.strip() in broken.stdout


def test_from_a_git_url_the_project_is_pinned_to_that_commit(tmp_path, wheel):
    """The repository is a copy of the working tree, so that uncommitted work is tested too."""
    source = tmp_path / "suite"
    for name in ("charts", "operators", "shared", "tests/support", "tools"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("CHANGELOG.md", "LICENSE", "README.md", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, source)
    git = "git -c user.name=test -c user.email=test@acme.test"
    run(f"git init && git add . && {git} commit --no-gpg-sign -m Suite", source)
    path = install(f"git+{source.as_uri()}", tmp_path / "tool")

    run("finalizers new pg --kind Store --group acme.test --from database", tmp_path, PATH=path)

    [packages] = tmp_path.glob("tool/lib/*/site-packages")
    with zipfile.ZipFile(wheel) as built:  # So whatever works from the wheel works from git.
        for name in (each for each in built.namelist() if ".dist-info/" not in each):
            assert (packages / name).read_bytes() == built.read(name), name
    commit = run("git rev-parse HEAD", source).strip()
    assert requirement(tmp_path / "pg") == f"finalizer-suite @ git+{source.as_uri()}@{commit}"
    assert yaml.safe_load((tmp_path / "pg/examples/store.yaml").read_text())["kind"] == "Store"
    assert (tmp_path / "pg/charts/operator-library/Chart.yaml").is_file()
