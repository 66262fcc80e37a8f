"""The tests work in a copy of the workshop, and leave a learner's files and sandbox alone."""

import shutil
import sys
from pathlib import Path

import pytest
from pages import shell

from finalizer_tools.sandbox.core import Sandbox
from lab.bench import sandbox_path

WORKSHOP = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """The copy's `workshop` folder, with its sandbox up."""
    checkout = tmp_path_factory.mktemp("checkout")
    copy = shutil.copytree(WORKSHOP, checkout / "workshop", ignore=shutil.ignore_patterns("mine"))
    targets = WORKSHOP.parent / "mk/workshop.mk"
    (checkout / "Makefile").write_text(f"BIN = {Path(sys.executable).parent}\ninclude {targets}\n")
    # Made here, so that it ends with this process even if that is killed.
    with Sandbox.create(sandbox_path(copy), "postgres"):
        up = shell("make workshop-up", checkout, prelude="true")
        assert up.returncode == 0, up.stdout
        yield copy
        down = shell("make workshop-down", checkout)
        assert not sandbox_path(copy).exists(), down.stdout
