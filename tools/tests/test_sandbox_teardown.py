"""However a sandbox ends, it leaves nothing of its own and takes nothing else with it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from finalizer_tools.sandbox import programs
from finalizer_tools.sandbox.folder import Folder
from finalizer_tools.sandbox.processes import Command, Process
from finalizer_tools.sandbox.teardown import tear_down
from finalizer_tools.testing import eventually
from support.sandbox import FINALIZERS, finalizers, processes_of

pytestmark = pytest.mark.slow


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "sandbox"


@pytest.fixture
def env(directory):
    yield os.environ | {"FINALIZERS_SANDBOX": str(directory)}
    if Folder(directory).is_sandbox():
        tear_down(Folder(directory))


@pytest.fixture
def folder(directory):
    folder = Folder(directory)
    folder.create("dns")
    with folder.reservation:
        yield folder


@pytest.fixture
def offline(env, tmp_path):
    """An empty cache, and a proxy that refuses every connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield env | {
            "HTTPS_PROXY": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "FINALIZERS_CACHE": str(tmp_path / "cache"),
            "KUBEBUILDER_ASSETS": str(tmp_path),
            "PATH": str(tmp_path / "nothing"),
        }


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_interrupting_up_leaves_nothing(env, directory, number):
    with subprocess.Popen(
        [FINALIZERS, "sandbox", "up"],
        env=env,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A pytest that runs in the background ignores SIGINT, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as up:
        eventually((directory / "run/apiserver.json").exists, timeout=180)
        assert len(processes_of(directory)) >= 2
        outside = (directory / "data/postgres").resolve()
        os.killpg(up.pid, number)
        assert b"Traceback" not in up.communicate()[1]
    assert up.returncode != 0
    eventually(lambda: not processes_of(directory))
    assert not directory.exists()
    assert not outside.exists()


def test_a_killed_pytest_leaves_nothing(tmp_path):
    (tmp_path / "test_dies.py").write_text(
        "import os\n"
        "def test_breaks(sandbox): sandbox.kill('controller-manager')\n"
        "def test_dies(sandbox):\n"
        "    assert sandbox.state('controller-manager') == 'running'\n"
        "    sandbox.pause('etcd')\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    command = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path / 'base'}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stdout
    eventually(lambda: not processes_of(tmp_path))
    assert not (tmp_path / "base/sandbox0").exists()


def test_a_failed_start_names_the_component_and_leaves_nothing(offline, directory, tmp_path):
    etcd = programs.find("etcd").parents[1]
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / etcd.name).symlink_to(etcd)
    postgres = programs.find("postgres").parents[1]
    (tmp_path / "cache" / postgres.name).symlink_to(postgres)
    broken = tmp_path / "kube-apiserver"
    broken.write_text("#!/bin/sh\necho unknown flag; exit 3\n")
    broken.chmod(0o755)

    done = finalizers(offline, "sandbox", "up", check=False)

    assert done.returncode == 1
    assert f"Using {broken}, because" in done.stderr
    assert "apiserver exited with status 3. The end of its log:\n  unknown flag" in done.stderr
    assert processes_of(directory) == []
    assert not directory.exists()


def test_a_program_that_cannot_be_had_is_named(offline, directory):
    done = finalizers(offline, "sandbox", "up", check=False)
    assert "is not on PATH or in KUBEBUILDER_ASSETS" in done.stderr
    assert "could not be had from conda-forge" in done.stderr
    assert processes_of(directory) == []


@pytest.mark.parametrize("command", ["up", "down"])
def test_a_folder_that_is_not_a_sandbox_is_left_alone(env, directory, command):
    (directory / "data").mkdir(parents=True)
    (directory / "data/thesis").write_text("the only copy")
    (directory / "sandbox.json").write_text('{"format": "another tool\'s"}')
    done = finalizers(env, "sandbox", command, check=False)
    assert done.returncode == 1
    assert str(directory) in done.stderr
    assert (directory / "data/thesis").read_text() == "the only copy"


def test_down_keeps_files_that_someone_saved_in_the_sandbox(env, folder):
    (folder.path / "mine.yaml").touch()
    finalizers(env, "sandbox", "down")
    assert [path.name for path in folder.path.iterdir()] == ["mine.yaml"]


def test_down_spares_a_process_that_has_been_given_a_recorded_pid(env, folder):
    ours = Process(folder, "s3")
    ours.start(Command(["sleep", "600"]))
    ours.kill()
    time.sleep(0.05)  # start times are counted in hundredths of a second
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        ours.record.write_text(
            json.dumps(json.loads(ours.record.read_text()) | {"pid": stranger.pid})
        )
        finalizers(env, "sandbox", "down")
        assert stranger.poll() is None


def test_down_finds_a_process_that_a_release_recorded(env, folder):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as ours:
        started = psutil.Process(ours.pid).create_time() - psutil.boot_time()
        record = {"pid": ours.pid, "started": started, "stop": signal.SIGTERM}
        Process(folder, "s3").record.write_text(json.dumps(record))
        finalizers(env, "sandbox", "down")
        assert ours.poll() == -signal.SIGKILL


def test_without_a_sandbox_down_succeeds_and_the_rest_say_how_to_start_one(env):
    assert "There is no sandbox" in finalizers(env, "sandbox", "down").stdout
    done = finalizers(env, "sandbox", "env", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "finalizers sandbox up" in done.stderr


@pytest.mark.slow
def test_first_installs_at_the_same_time_share_one_download(env, tmp_path):
    script = (
        "import subprocess; from finalizer_tools.sandbox import programs;"
        "subprocess.run([programs.find('etcd'), '--version'], check=True)"
    )
    env |= {"FINALIZERS_CACHE": str(tmp_path / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    runs = [subprocess.Popen([sys.executable, "-c", script], env=env, **pipes) for _ in range(4)]
    outputs = [run.communicate()[0] for run in runs]
    assert all("etcd Version: 3.4.16" in output for output in outputs), outputs
    assert sum("Downloading" in output for output in outputs) == 1
