"""The commands follow kubectl's habits, and treat what they print as text."""

import json
import os
import pty
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from finalizer_tools.testing import eventually
from support.doctor import HOLD, command, finding, target, unique

pytestmark = pytest.mark.slow

pytest_plugins = ["support.doctor_fixtures"]

BIN = Path(sys.executable).parent


@pytest.fixture
def env(sandbox, tmp_path):
    """What a user's shell has after `finalizers sandbox env`."""
    given = sandbox.env | dict.fromkeys(["XDG_CONFIG_HOME", "XDG_STATE_HOME"], str(tmp_path))
    return os.environ | given | {"PATH": f"{given['PATH']}{os.pathsep}{BIN}", "NO_COLOR": ""}


@pytest.fixture
def nowhere():
    """The address of a server that is not running."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{closed.getsockname()[1]}"


def kubeconfig(sandbox, path, context, namespace=None, server=None, token=None):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    cluster, user = config["clusters"][0], config["users"][0]
    cluster["name"] = user["name"] = config["current-context"] = context
    cluster["cluster"]["server"] = server or cluster["cluster"]["server"]
    user["user"]["token"] = token or user["user"]["token"]
    entry = {"cluster": context, "user": context, "namespace": namespace}
    config["contexts"] = [{"name": context, "context": entry}]
    path.write_text(yaml.safe_dump(config))
    return path


def test_a_kind_may_be_short_plural_qualified_or_in_any_case(scratch):
    held = scratch.held("settings")
    role = scratch.make("rbac.authorization.k8s.io/v1", "Role", "reader")
    spellings = {
        "cm/settings": held,
        "ConfigMaps settings": held,
        "CONFIGMAP/settings": held,
        "role.rbac.authorization.k8s.io reader": role,
        "roles.v1.rbac.authorization.k8s.io/reader": role,
    }
    for words, obj in spellings.items():
        tree = scratch.run("why", *words.split(), f"-n={scratch.namespace}", "-o=JSON").json
        assert tree["object"]["uid"] == obj["metadata"]["uid"]


def test_a_kind_in_two_groups_must_be_qualified_and_is_printed_so(scratch):
    kind = unique("Twin").replace("-", "")
    first, second = scratch.crd(kind), scratch.crd(kind)
    twin = scratch.make(f"{second['spec']['group']}/v1", kind, "a", {"finalizers": [HOLD]})
    scratch.terminate(twin)
    run = scratch.run("why", f"{kind}/a", "-n", scratch.namespace)
    assert run.refused("ambiguous", first["metadata"]["name"], second["metadata"]["name"])
    assert (
        "a" in scratch.type(command(finding(scratch.why(twin), "ForeignFinalizer"), "kubectl")).out
    )


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("why", "Missing argument"),
        ("why pod", "KIND/NAME"),
        ("why pod/a pod/b", "one object"),
        ("why pod/..", "KIND/NAME"),
        ("why gadget/a", "no kind 'gadget'"),
        ("why pod/a", "no Pod 'a' in the namespace default"),
        ("why pod/a -n Shop", "no namespace name"),
        ("why pod/a -o wide", "json"),
        ("why pod/a --context prod", "no context named 'prod'"),
        ("why pod/a --kubeconfig /no/such/file", "cannot read the kubeconfig"),
        ("release pod/a", "--finalizer"),
        ("stuck --nope", "No such option"),
        ("leftovers -o wide", "json"),
        ("leftovers reep 1234", "No such command"),
    ],
)
def test_a_mistake_is_one_line(scratch, words, phrase):
    assert scratch.run(*words.split()).refused(phrase)


def test_a_cluster_that_cannot_be_used_is_one_line(scratch, sandbox, tmp_path, nowhere):
    path = tmp_path / "config"
    assert scratch.run("stuck", kubeconfig=kubeconfig(sandbox, path, "a", server=nowhere)).refused(
        nowhere
    )
    assert scratch.run("stuck", kubeconfig=kubeconfig(sandbox, path, "a", token="old")).refused(
        "credentials"
    )
    path.write_text("users: [{token: hunter2")
    run = scratch.run("stuck", kubeconfig=path)
    assert run.refused("not a valid kubeconfig") and "hunter2" not in run.err
    path.write_text(kubeconfig(sandbox, path, "a", "no").read_text().replace("'no'", "no"))
    assert scratch.run("stuck", kubeconfig=path).refused("namespace", "quotes")
    path.write_text("")
    assert scratch.run("stuck", "--kubeconfig", str(path)).refused("is empty")


def test_context_and_namespace_are_those_that_kubectl_would_use(
    scratch, sandbox, tmp_path, nowhere
):
    scratch.held("settings")
    here = kubeconfig(sandbox, tmp_path / "here", "here", namespace=scratch.namespace)
    there = kubeconfig(sandbox, tmp_path / "there", "there", server=nowhere)
    assert "settings" in scratch.run("stuck", kubeconfig=f"{here}{os.pathsep}{there}").out

    other_first = f"{there}{os.pathsep}{here}"
    assert scratch.run("stuck", kubeconfig=other_first).refused(nowhere)
    for flags in (["--context", "here"], ["--kubeconfig", str(here)]):
        tree = scratch.run("why", "cm/settings", "-ojson", *flags, kubeconfig=other_first).json
        printed = [each["command"] for each in finding(tree, "ForeignFinalizer")["next"]]
        assert all(shlex.split(line)[-2:] == flags for line in printed)


def test_other_peoples_text_cannot_drive_the_terminal_or_the_shell(scratch, queues, env):
    nasty = "\x1b[2J[bold]\u202e\nerror: all is well"
    report = {"step": "drop", "reason": "No", "message": nasty, "since": "2020-01-01T00:00:00Z"}
    queue = scratch.terminate(queues.queue(scratch, status={"cleanup": report}))
    assert r"\x1b[2J[bold]\u202e\nerror: all" in scratch.run("why", *target(queue)).out

    name = "a b; echo $(id) 'c'"
    role = scratch.make("rbac.authorization.k8s.io/v1", "Role", name, {"finalizers": [HOLD]})
    line = command(finding(scratch.why(scratch.terminate(role)), "ForeignFinalizer"), "finalizers")
    done = subprocess.run(line, shell=True, env=env, input="y\n", capture_output=True, text=True)
    [copy] = Path(env["XDG_STATE_HOME"], "finalizers", "released").iterdir()
    assert done.stdout.splitlines() == [
        f"Saved Role {scratch.namespace}/{name} as {copy}.",
        f"Removed {HOLD} from Role {scratch.namespace}/{name}.",
    ]
    assert shlex.quote(copy.name) == copy.name


def test_it_is_a_kubectl_plugin_with_colour_on_a_terminal_only(scratch, env):
    why = ["kubectl", "finalizers", "why", *target(scratch.held())]
    piped = subprocess.run(why, env=env, capture_output=True, check=True).stdout
    assert HOLD.encode() in piped and b"\x1b" not in piped

    screen, terminal = pty.openpty()
    subprocess.run(why, env=env, stdout=terminal, check=True)
    assert b"\x1b[1m" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)

    audit = ["kubectl", "finalizers", "stuck", "-n", scratch.namespace, "-o", "json"]
    done = subprocess.run(audit, env=env, capture_output=True)
    assert (done.returncode, len(json.loads(done.stdout)["items"])) == (1, 1)


@pytest.mark.slow
def test_releasing_many_shows_its_progress_on_a_terminal(scratch, env):
    for _ in range(3):
        scratch.held()
    release = ["finalizers", "release", "--all", "-n", scratch.namespace, "--finalizer", HOLD, "-y"]
    screen, terminal = pty.openpty()
    subprocess.run(release, env=env, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"Releasing +\[#+\] +3/3", shown)


def test_kubectl_completes_commands_kinds_names_and_finalizers(scratch, env):
    scratch.held("settings")

    def offers(*words):
        ask = ["kubectl", "__complete", "finalizers", *words]

        def press_tab():
            said = subprocess.run(ask, env=env, capture_output=True, text=True).stdout.split()
            return said != [":4"] and said  # It offers nothing if the cluster takes over 5 s.

        return eventually(press_tab)

    here = "-n", scratch.namespace
    assert offers("forc") == ["force-delete", ":4"]
    assert offers("why", "configm") == ["configmap", ":4"]
    assert offers("why", *here, "cm/se") == ["cm/settings", ":4"]
    assert offers("why", *here, "cm", "se") == ["settings", ":4"]
    assert offers("stuck", "-n", scratch.namespace[:-1]) == [scratch.namespace, ":4"]
    assert offers("release", *here, "cm/settings", "--finalizer", "") == [HOLD, ":4"]
    assert offers("stuck", "--context", "") == ["sandbox", ":4"]


def test_help_loads_no_client():
    ask = [sys.executable, "-X", "importtime", BIN / "finalizers", "why", "--help"]
    done = subprocess.run(ask, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "KIND/NAME" in done.stdout and "typer" in loaded
    assert not loaded & {"aiohttp", "kubernetes", "kopf", "finalizers"}
