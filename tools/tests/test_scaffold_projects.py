"""New projects as their authors meet them: outside the checkout, from an installed suite."""

import hashlib
import os
import re
import shutil
import socket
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
TUTORIAL = ROOT / "docs/writing-an-operator.md"
LIBRARIES = {"backup": "boto3", "database": "psycopg", "wormhole": "dns"}
UNSET = ("PYTHON", "PYTEST_", "MAKE", "MFLAGS", "FINALIZERS_SANDBOX")
ENV = {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}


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
def tool(tmp_path_factory, wheel):
    """A PATH with the `finalizers` command of that wheel."""
    return install(wheel, tmp_path_factory.mktemp("tool"))


@pytest.fixture(scope="module")
def teams(tmp_path_factory, tool):
    """The tutorial's project, with the environment that it builds for itself. Others share it."""
    home = tmp_path_factory.mktemp("home")
    env = {"PATH": tool, "PIP_COMPILE": "false", "MAKEFLAGS": f"PYTHON={sys.executable}"}
    assert "7 passed" in run(blocks(TUTORIAL)[0], home, **env)
    return home / "teams"


def blocks(page):
    return re.findall(r"(?ms)^```\w+\n(.*?)^```", page.read_text())


def try_it(project, venv, tmp_path):
    """Run that section of the project's README."""
    script = blocks(project / "README.md")[1].replace(".venv", str(venv))
    script = script.replace("8471", str(port := free_port()))
    for example in project.glob("examples/*"):
        example.write_text(example.read_text().replace("8471", str(port)))
    stop = f"trap 'jobs -p | xargs -r kill || true; {venv}/bin/finalizers sandbox down' EXIT\n"
    return run(stop + script, project, FINALIZERS_SANDBOX=str(tmp_path / "sandbox"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_tutorial_works_as_written(teams, tmp_path):
    _start, quoted, breaking, expected = blocks(TUTORIAL)
    path, _, code = quoted.removeprefix("# ").partition("\n")
    assert code in (teams / path).read_text()

    skip = shutil.ignore_patterns(".venv")
    copy = shutil.copytree(teams, tmp_path / "teams", ignore=skip)
    broken = shell(breaking, copy, MAKEFLAGS=f"VENV={teams}/.venv")
    assert broken.returncode
    assert expected.strip() in broken.stdout


def test_a_project_has_the_pinned_suite_and_no_backend_library(teams, wheel):
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert requirement(teams) == f"finalizer-suite @ {wheel.as_uri()}#sha256={digest}"
    assert run(".venv/bin/finalizers --version", teams).strip() == wheel.name.split("-")[1]
    [packages] = teams.glob(".venv/lib/*/site-packages")
    assert [name for name in LIBRARIES.values() if (packages / name).exists()] == []


def test_the_service_project_works_as_its_readme_says(teams, tmp_path):
    assert 'removed="account billing"' in try_it(teams, teams / ".venv", tmp_path)
    assert "foreign" in run("make check FLAGS='--only foreign'", teams)


def test_the_smallest_project_passes_its_tests(teams, tool, tmp_path):
    run("finalizers new notes --kind Note --group notes.acme.test", tmp_path, PATH=tool)
    assert "3 passed" in run(f"make test VENV={teams}/.venv", tmp_path / "notes")


def test_make_image_gathers_what_the_dockerfile_copies(teams):
    make = "make --silent push BUILD=echo PUSH='echo push' REGISTRY=acme.test BASE_IMAGE=ours"
    image = "acme.test/team-operator:0.1.0"
    assert f"{image} --build-arg BASE_IMAGE=ours .\npush {image}\n" in run(make, teams)
    for line in re.findall(r"(?m)^COPY (.*) \./$", (teams / "Dockerfile").read_text()):
        assert all(len(list(teams.glob(source))) == 1 for source in line.split())
    with zipfile.ZipFile(next(teams.glob("build/teams_operator-*.whl"))) as built:
        assert "teams_operator/backend/client.py" in built.namelist()


def test_make_upgrade_installs_another_build_of_the_same_release(teams, wheel, tmp_path):
    """It goes back afterwards, since other tests share the project."""
    other = Path(shutil.copy(wheel, tmp_path))
    with zipfile.ZipFile(other, "a") as archive:
        archive.writestr("finalizers/later.py", "")
    for suite, is_later in [(other, True), (wheel, False)]:
        run(f"make upgrade SUITE='{suite}'", teams, PIP_COMPILE="false")
        assert suite.as_uri() in requirement(teams)
        assert any(teams.glob(".venv/lib/*/site-packages/finalizers/later.py")) == is_later


@pytest.mark.parametrize(
    ("origin", "options", "some"),
    [
        ("backup", "--kind Bucket", "test_api"),
        ("database", "--kind Store --no-extras", "deleting_a_duplicate"),
        ("wormhole", "--kind Proxy", "test_spec"),
    ],
)
def test_a_copy_passes_its_tests_with_no_other_operators_library(
    tool, tmp_path, origin, options, some
):
    """All are imported and some are run, or all with COPIED_TESTS=all: they take minutes."""
    run(f"finalizers new mine {options} --group acme.test --from {origin}", tmp_path, PATH=tool)
    assert any(tmp_path.glob("mine/**/extras")) == ("--no-extras" not in options)
    for library in (name for operator, name in LIBRARIES.items() if operator != origin):
        (tmp_path / f"mine/{library}.py").write_text(f"raise ModuleNotFoundError({library!r})")
    chosen = "" if os.environ.get("COPIED_TESTS") else f"{some} or (test_operator and not crash)"
    run(f"make test K='{chosen}' VENV={sys.prefix}", tmp_path / "mine")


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
