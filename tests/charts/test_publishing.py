"""`make push` and `make package-charts`, in a copy of what they read."""

import shutil
import subprocess

import pytest

from support.charts import ROOT, program, render


def make(folder, *args):
    command = ["make", "--silent", "--file", ROOT / "mk/cluster.mk", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_every_image_is_built_on_the_chosen_base_and_pushed():
    programs = "BUILD=echo build", "PUSH=echo push"
    lines = make(ROOT, "push", *programs, "REGISTRY=acme.test/ops", "BASE_IMAGE=ours:1").stdout
    builds, pushes = lines.splitlines()[:4], lines.splitlines()[4:]

    assert all(" acme.test/ops/" in each and " BASE_IMAGE=ours:1 " in each for each in builds)
    assert pushes == [f"push {each.split()[1]}" for each in builds]

    done = make(ROOT, "push", *programs)
    assert "name your registry" in done.stderr and "push" not in done.stdout


@pytest.mark.slow
def test_a_package_renders_what_its_chart_does(charts, tmp_path):
    shutil.copytree(ROOT / "charts", tmp_path / "charts")
    done = make(tmp_path, "package-charts", f"HELM={program('helm4')}")
    assert done.returncode == 0, done.stderr
    shutil.rmtree(tmp_path / "charts")

    packages = {each.name.rpartition("-")[0]: each for each in (tmp_path / "dist").iterdir()}
    assert set(packages) == {"demo-backends", *(each.name for each in charts.glob("*-operator"))}
    for name, package in packages.items():
        packaged, source = render(package.rename(tmp_path / name)), render(charts / name)
        assert [each["metadata"] for each in packaged] == [each["metadata"] for each in source]
