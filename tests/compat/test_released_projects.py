"""A project that a release's `finalizers new` wrote works on today's package."""

import os
import shutil
import subprocess
import sys

import pytest

from support.charts import only, render

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

UNSET = ("PYTHON", "PYTEST_", "MAKE", "MFLAGS", "FINALIZERS_SANDBOX")


def make(project, target):
    """Run one of the project's own targets, in the environment that has today's package."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}
    command = ["make", target, f"VENV={sys.prefix}"]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


# Each template once, and each release twice.
@pytest.mark.parametrize(
    ("release", "origin"),
    [
        ("f1212ea", "smallest"),
        ("f1212ea", "backup"),
        ("ff2f47d", "database"),
        ("ff2f47d", "wormhole"),
    ],
    indirect=["release"],
)
def test_it_passes_its_own_tests(release, tmp_path, origin):
    copied = [] if origin == "smallest" else ["--from", origin]
    release.finalizers(
        "new", "mine", "--kind", "Item", "--group", "acme.test", *copied, cwd=tmp_path
    )
    project = tmp_path / "mine"

    make(project, "charts")
    assert "3 passed" in make(project, "test")
    # Its chart is what today's package generates, and it has the release's library chart.
    chart = project / "charts/item-operator"
    shutil.copytree(project / "charts/operator-library", chart / "charts/operator-library")
    assert only(render(chart), "Deployment")["metadata"]["name"] == "item-operator"
