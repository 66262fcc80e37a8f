"""The sandbox with a Kubernetes of the user's own, and on machines that it cannot run on."""

import os
import subprocess
import sys

import pytest

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import programs
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.kubernetes import SERVERS, Kubernetes
from finalizer_tools.sandbox.processes import Process
from support import ROOT
from support.sandbox import FINALIZERS, finalizers, processes_of

# Python runs this at start, when it is on PYTHONPATH as sitecustomize.py.
PRETEND = """
import platform, sys
platform.system, platform.machine = lambda: {system!r}, lambda: {machine!r}
if platform.system() == "Windows":
    sys.modules["fcntl"] = sys.modules["pwd"] = None
"""
SAMPLE = ROOT / "operators/database/examples/database.yaml"
CHECK = ["check", "--sample", SAMPLE, "--exists", "true", "--", "true"]


def pretending(system, machine, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(PRETEND.format(system=system, machine=machine))
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT / "workshop")]),
        "FINALIZERS_SANDBOX": str(tmp_path / "sandbox"),
        "FINALIZERS_KUBERNETES": programs.DEFAULT_KUBERNETES,
        "TMPDIR": str(tmp_path),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "machine", "command"),
    [
        ("Linux", "aarch64", [FINALIZERS, "sandbox", "up"]),
        ("Darwin", "x86_64", [FINALIZERS, "sandbox", "down"]),
        ("Windows", "AMD64", [FINALIZERS, "sandbox", "up"]),
        ("Windows", "AMD64", [FINALIZERS, "demo"]),
        ("Windows", "AMD64", [FINALIZERS, *CHECK]),
        ("Windows", "AMD64", [sys.executable, "-m", "lab", "up"]),
        ("Darwin", "arm64", [sys.executable, "-m", "pytest", "-q", "test_theirs.py"]),
    ],
)
def test_an_unsupported_machine_is_pointed_to_the_devcontainer(system, machine, command, tmp_path):
    (tmp_path / "test_theirs.py").write_text("def test_it(cluster): pass")
    env = pretending(system, machine, tmp_path)

    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    output = done.stdout + done.stderr
    assert done.returncode != 0
    assert f"on x86-64, not {system} on {machine}; use finalizer-suite's devcontainer" in output
    assert "Traceback" not in output and "Downloading" not in output
    assert not (tmp_path / "sandbox").exists()


@pytest.mark.slow
def test_a_folder_of_programs_runs_on_any_linux_and_is_remembered(tmp_path):
    oldest = Kubernetes(next(iter(programs.KUBERNETES)))
    own = tmp_path / "my programs"
    own.mkdir()
    for program in (oldest.etcd(), *map(oldest.server, SERVERS)):
        (own / program.name).symlink_to(program)
    env = pretending("Linux", "aarch64", tmp_path) | {"HOME": str(tmp_path)}
    env["FINALIZERS_CACHE"] = str(programs.cache())
    try:
        finalizers(env, "sandbox", "up", "--bare", "--kubernetes", "~/my programs/")
        finalizers(env, "sandbox", "kill", "controller-manager")
        finalizers(env, "sandbox", "start", "controller-manager")

        sandbox = Sandbox(tmp_path / "sandbox")
        assert sandbox.cluster.request("GET", "/version")["minor"] == str(oldest.version[1])
        run = {each.find().cmdline()[0] for each in Process.recorded(sandbox.folder)}
        assert run == {str(program) for program in own.iterdir()}
        own.rename(tmp_path / "moved")  # `down` must not need it
    finally:
        finalizers(env, "sandbox", "down")
    assert processes_of(tmp_path / "sandbox") == []


@pytest.mark.parametrize(
    ("content", "mode", "error"),
    [
        (None, None, "has no kube-controller-manager; it needs kube-apiserver and"),
        ("#!/bin/sh\necho Kubernetes v1.37.0", 0o644, "cannot run .*manager: Permission denied"),
        ("<html>Not found</html>", 0o755, "cannot run .*manager: Exec format error"),
        ("#!/bin/sh\necho Kubernetes v0.0.0-master", 0o755, "names no release .*v0.0.0-master"),
    ],
)
def test_a_folder_that_cannot_serve_is_refused_before_anything_starts(
    tmp_path, content, mode, error
):
    (tmp_path / "kube-apiserver").write_text("#!/bin/sh\necho Kubernetes v1.37.0-rc.1")
    (tmp_path / "kube-apiserver").chmod(0o755)
    if content:
        (tmp_path / "kube-controller-manager").write_text(content)
        (tmp_path / "kube-controller-manager").chmod(mode)

    with (
        pytest.raises(Failure, match=error),
        Sandbox.create(tmp_path / "sandbox", kubernetes=str(tmp_path)),
    ):
        pass

    assert not (tmp_path / "sandbox").exists()
