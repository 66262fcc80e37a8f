"""`finalizers sandbox`, on one sandbox that `up` started amid someone's own settings."""

import os
import re
import shlex
import socket
import subprocess
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

from finalizer_tools.sandbox import programs
from finalizer_tools.sandbox.core import Sandbox
from support.sandbox import FINALIZERS, finalizers, processes_of

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OPERATORS = {"backup-operator", "database-operator", "wormhole-operator"}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    directory = tmp_path_factory.mktemp("commands") / "it's a sandbox"
    for name in (".kube/config", ".aws/config", ".aws/credentials"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("[reading this is an error")
    before = sorted(home.rglob("*"))
    for program in ("etcd", "kube-apiserver", "kubectl", "postgres"):
        programs.find(program)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        proxy_url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = os.environ | {
            "FINALIZERS_SANDBOX": str(directory),
            "FINALIZERS_CACHE": str(programs.cache()),
            "FINALIZERS_WORKERS": "none",
            "HOME": str(home),
            "KUBECONFIG": str(home / ".kube/config"),
            "AWS_PROFILE": "production",
            "PGSERVICE": "production",
            "PGOPTIONS": "-c default_transaction_read_only=on",
            "HTTP_PROXY": proxy_url,
            "HTTPS_PROXY": proxy_url,
        }
        finalizers(env, "sandbox", "up")
        yield env
        outside = (directory / "data/postgres").resolve()
        finalizers(env, "sandbox", "down")
        with pytest.raises(BlockingIOError):
            proxy.accept()  # nothing asked for the network
    assert processes_of(directory) == []
    assert not directory.exists()
    assert not outside.exists()
    assert sorted(home.rglob("*")) == before


def shell(env, script):
    script = f'eval "$({shlex.quote(FINALIZERS)} sandbox env)" && {script}'
    done = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def states(env):
    return dict(row.split()[:2] for row in finalizers(env, "sandbox", "status").stdout.splitlines())


def test_up_returns_with_every_operator_running_and_every_backend_ready(env):
    assert {name for name, state in states(env).items() if state == "running"} >= OPERATORS
    ready = '{.items[*].status.conditions[?(@.type=="Ready")].status}'
    kinds = "backuplocations,databaseservers,wormholepools"
    assert shell(env, f"kubectl get {kinds} -o 'jsonpath={ready}'") == "True True True"


def test_env_points_psql_at_the_sandbox_as_a_superuser(env):
    assert shell(env, "psql -Atc 'SHOW is_superuser'") == "on\n"


def test_everything_listens_and_talks_on_loopback_only(env):
    sockets = []
    for process in processes_of(env["FINALIZERS_SANDBOX"]):
        with suppress(psutil.NoSuchProcess):  # a PostgreSQL session that has just ended
            sockets += process.net_connections()
    assert sum(connection.status == psutil.CONN_LISTEN for connection in sockets) >= 10
    addresses = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert all(ip_address(address).is_loopback for address in addresses), addresses


def test_faults_show_in_status_and_can_be_undone(env):
    finalizers(env, "sandbox", "kill", "S3")
    finalizers(env, "sandbox", "kill", "dns")
    finalizers(env, "sandbox", "pause", "postgres")
    assert states(env).items() >= {"s3": "stopped", "dns": "stopped", "postgres": "paused"}.items()
    assert "s3 is not running" in finalizers(env, "sandbox", "pause", "s3", check=False).stderr

    finalizers(env, "sandbox", "start", "s3")
    finalizers(env, "sandbox", "resume", "postgres")
    assert states(env).items() >= {"s3": "running", "dns": "stopped", "postgres": "running"}.items()

    finalizers(env, "sandbox", "up")
    assert states(env)["dns"] == "running"


def test_logs_cannot_drive_the_terminal(env):
    shell(env, "! psql -c " + shlex.quote('TABLE "\x1b[2Jwiped"'))
    log = finalizers(env, "sandbox", "logs", "postgres").stdout
    assert "[2Jwiped" in log
    assert "\x1b" not in log


def test_a_wrong_name_is_answered_with_the_right_ones(env):
    done = finalizers(env, "sandbox", "kill", "postgress", check=False)
    assert done.returncode == 1
    assert "no component 'postgress'; it has apiserver, backup-operator" in done.stderr


def test_a_version_that_it_cannot_run_is_refused(env):
    def refusal(version):
        return finalizers(env, "sandbox", "up", "--kubernetes", version, check=False).stderr

    assert "no Kubernetes '1.3'; choose from 1.31, " in refusal("1.3")
    assert "this sandbox has Kubernetes 1.34" in refusal("v1.31")


def test_two_sandboxes_run_side_by_side(env, cluster, namespace):
    shell(env, "kubectl create namespace only-here")
    assert namespace not in shell(env, "kubectl get namespaces")
    assert cluster.get("Namespace", "only-here") is None


def test_only_its_owner_can_enter_the_sandbox(env):
    assert Path(env["FINALIZERS_SANDBOX"]).stat().st_mode & 0o077 == 0


def example(page, language):
    return re.findall(f"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())[0]


def test_the_readmes_commands_hold_explain_and_finish_a_deletion(env):
    _install, *tour, _down = example("README.md", "sh").splitlines()
    output = shell(env, "\n".join([f"set -e; cd {shlex.quote(str(ROOT))}", *tour]))
    assert "condition met" in output
    assert "default/shop has been terminating" in output and "DROP DATABASE" in output
    assert shell(env, "psql -Atc \"SELECT 1 FROM pg_database WHERE datname = 'shop'\"") == ""


def test_the_manuals_test_passes(env):
    defined = {}
    exec(example("docs/sandbox.md", "python"), defined)
    sandbox = Sandbox(Path(env["FINALIZERS_SANDBOX"]))
    defined["test_an_outage_holds_the_deletion"](sandbox, sandbox.cluster, "default")
