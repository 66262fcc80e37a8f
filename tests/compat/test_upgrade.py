"""Today's operators take over all that a release's operators left, in every state."""

import base64
import subprocess
import sys
from collections import ChainMap
from pathlib import Path

import pytest

from finalizer_tools.sandbox import environment
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.teardown import tear_down
from finalizer_tools.testing import eventually
from support.installation import Installation
from support.kinds import KINDS
from support.user import ClusterUser, abandon

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SERVERS = [kind.server for kind in KINDS]


@pytest.fixture
def sandbox(tmp_path, release):
    """A sandbox of its own, in which the release has installed its CRDs, RBAC and operators."""
    with Sandbox.create(tmp_path / "sandbox", *SERVERS) as sandbox:
        release.finalizers("sandbox", "up", env={"FINALIZERS_SANDBOX": str(sandbox.directory)})
        yield sandbox


def test_an_upgrade_loses_nothing_and_leaks_nothing(sandbox, release):
    cluster, installation = sandbox.cluster, Installation.of(sandbox)
    user, kinds = ClusterUser(cluster), [kind(installation) for kind in KINDS]
    backups, databases, _ = kinds
    operators = [kind.operator for kind in kinds]
    assert all(runs(release, sandbox, name) for name in operators)
    at_first = [kind.things() for kind in kinds]

    def states(objects):
        return {(user.record(obj) or {}).get("state") for obj in objects.values()}

    def contents(objects):
        return [kind.found(obj) for kind, obj in objects.items()]

    def everything_of(groups):
        return dict(ChainMap(*(found for objects in groups for found in contents(objects))))

    # Under the release, one object of each kind is brought into each state.
    metadata = {"name": "settings", "namespace": user.namespace, "labels": {"app": "shop"}}
    settings = cluster.create({"kind": "ConfigMap", "metadata": metadata, "data": {"size": "42"}})
    live, terminating, released, orphaned = (user.all_ready(kinds) for _ in range(4))
    adopted, reaped = (user.all_ready(kinds, deletionPolicy="Retain") for _ in range(2))
    deferred = user.all_ready(kinds, cleanupTimeout="1s")
    with log_in(installation, adopted[databases]) as session:
        session.execute("CREATE TABLE orders AS SELECT 42 AS id")
    user.delete(*adopted.values(), *reaped.values())
    for obj in orphaned.values():
        abandon(cluster, obj)
    eventually(lambda: states(orphaned) == {"Orphaned"})
    untouched = [live, adopted, reaped, orphaned]
    before = everything_of(untouched)
    precious = {kind: kind.data(obj) for kind, obj in adopted.items()}

    for name in SERVERS:
        sandbox.kill(name)
    for obj in terminating.values():
        cluster.delete(obj)
    user.delete(*deferred.values())
    for name in operators:
        sandbox.stop(name)
    for kind, obj in released.items():
        cluster.delete(obj)
        release.finalizers(
            *("release", kind.kind, obj["metadata"]["name"], "-n", user.namespace, "--yes"),
            *("--finalizer", kind.finalizer, "--kubeconfig", str(sandbox.kubeconfig)),
        )
    sandbox.ensure(*SERVERS)
    assert states(deferred) == states(released) == {"Deferred"}
    assert states(adopted) == states(reaped) == {"Retained"}
    assert all(contents(deferred) + contents(released) + contents(terminating))

    # The upgrade: today's CRDs, RBAC and operators.
    for name in operators:
        sandbox.remove(name)
    sandbox.ensure(*operators)
    assert not any(runs(release, sandbox, name) for name in operators)

    # What was under way finishes with no help, and nothing else is touched.
    for obj in terminating.values():
        cluster.wait_gone(obj)
    eventually(lambda: states(deferred) == states(released) == states(terminating) == {None})
    assert not any(contents(deferred) + contents(released) + contents(terminating))
    for kind, obj in live.items():
        user.ready(kind, cluster.patch(obj, {"spec": {"cleanupTimeout": "1h"}}))
    assert everything_of(untouched) == before
    log_in(installation, live[databases]).close()

    # What was retained is adopted with its data, and the release's archive is restored.
    heirs = {
        kind: user.ready(kind, user.again(kind, obj, adopt=True, deletionPolicy="Delete"))
        for kind, obj in adopted.items()
    }
    assert {kind: kind.data(obj) for kind, obj in heirs.items()} == precious
    with log_in(installation, heirs[databases]) as session:
        assert session.execute("SELECT id FROM orders").fetchall() == [(42,)]
    user.delete(settings)
    cluster.kubectl("apply", "-f", "-", input=restore(sandbox, heirs[backups]))
    assert cluster.read(settings)["data"] == {"size": "42"}

    # Everything goes, down to the backend objects on which the release put its in-use finalizer.
    for obj in [*reaped.values(), *orphaned.values()]:
        installation.finalizers("leftovers", "reap", obj["metadata"]["uid"], "--yes")
    user.delete(*live.values(), *heirs.values())
    eventually(lambda: cluster.leftovers() == [])
    assert [kind.things() for kind in kinds] == at_first
    for kind in kinds:
        backend = cluster.get(kind.backend_kind, "default")
        secret = user.secret(backend)
        for held in (backend, secret):
            assert held["metadata"]["finalizers"] == [f"{kind.group}/in-use"]
        user.delete(backend, secret)


@pytest.mark.parametrize("release", ["ff2f47d"], indirect=True)
def test_a_releases_running_sandbox_still_opens(release, tmp_path):
    program = "import sys, pathlib; from finalizer_tools.sandbox.core import Sandbox\n"
    program += "with Sandbox.create(pathlib.Path(sys.argv[1]), keep=True): pass"
    release.python("-c", program, str(tmp_path / "old"))
    sandbox = Sandbox(tmp_path / "old")
    try:
        for name in ("apiserver", "etcd"):
            sandbox.kill(name)
            sandbox.start(name)
            assert eventually(lambda: sandbox.component("apiserver").is_ready())
        assert sandbox.cluster.get("Namespace", sandbox.namespace)
    finally:
        tear_down(sandbox.folder)


def runs(release, sandbox, operator):
    """Whether the operator's process finds the release's code first."""
    process = sandbox.component(operator).process.find()
    return str(release.directory) in process.environ()["PYTHONPATH"]


def log_in(installation, database):
    metadata = database["metadata"]
    data = installation.cluster.get("Secret", metadata["name"], metadata["namespace"])["data"]
    user, password = (base64.b64decode(data[key]).decode() for key in ("username", "password"))
    return installation.connect(user=user, password=password, dbname=database["spec"]["name"])


def restore(sandbox, backup):
    command = [
        Path(sys.executable).with_name("backup-operator"),
        "restore",
        backup["status"]["url"],
    ]
    env = environment.for_child(sandbox.directory / "home") | sandbox.env
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
