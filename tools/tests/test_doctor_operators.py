"""The commands together with running operators, judged at the backends."""

import subprocess

import pytest
from doctor_support import command, finding, reasons, said, target, unique

from finalizer_tools.testing import eventually

pytest_plugins = ["doctor_fixtures"]

FINALIZER = "database.example.com/cleanup"


@pytest.fixture(autouse=True)
def operator(sandbox):
    sandbox.ensure("database-operator")


def database(scene, name=None, **spec):
    spec = {"server": "default", "name": name or unique("db")} | spec
    return scene.make("database.example.com/v1alpha1", "Database", "orders", spec=spec)


def exists(sandbox, obj):
    with sandbox.connect() as postgres:
        name = obj["spec"]["name"]
        return bool(postgres.execute("SELECT FROM pg_roles WHERE rolname = %s", [name]).rowcount)


def state(scene):
    listing = scene.run("leftovers", "-n", scene.namespace, "-o", "json").json
    return [each["state"] for each in listing["items"]]


def test_why_gives_the_blocked_step_and_commands_that_really_clean_up(scene, sandbox, cluster):
    orders = cluster.wait_ready(database(scene))
    sandbox.kill("postgres")
    blocked = cluster.wait(scene.terminate(orders), lambda now: now["status"]["cleanup"])

    tree = scene.why(orders)

    cleanup = finding(tree, "CleanupBlocked")
    assert reasons(cleanup) == ["CleanupBlocked", "OperatorAlive", "Holds"]
    assert blocked["status"]["cleanup"]["step"] in cleanup["summary"]
    assert "BackendUnreachable" in said(cleanup) and "bring the backend back" in cleanup["advice"]
    assert "default" in scene.type(command(cleanup, "kubectl get")).out

    scene.type(command(cleanup, "kubectl patch"))
    cluster.wait_gone(orders)
    sandbox.start("postgres")
    assert state(scene) == ["Retained"] and exists(sandbox, orders)
    sandbox.link("psql")
    for each in finding(tree, "Holds")["next"]:
        subprocess.run(each["command"], shell=True, env=sandbox.env, check=True)
    assert not exists(sandbox, orders)
    scene.run("leftovers", "forget", orders["metadata"]["uid"], "--yes")
    assert state(scene) == []


def test_the_operator_finishes_a_release_when_it_returns(scene, sandbox, cluster):
    server = cluster.add_backend("DatabaseServer", *sandbox.backend("postgres"))
    orders = cluster.wait_ready(database(scene, server=server["metadata"]["name"]))
    [fate] = {e["fate"] for e in scene.run("preview", *target(orders), "-ojson").json["external"]}
    assert fate == "destroyed"
    sandbox.stop("database-operator")
    scene.terminate(orders)
    scene.terminate(server)

    tree = scene.why(server)
    assert "the operator was stopped" in said(finding(tree, "OperatorDown"))
    release = command(finding(tree, "CleanupNotRunning"), "finalizers release")
    assert scene.type(release, answer="y\n").status == 0
    assert cluster.read(orders) is None and exists(sandbox, orders)
    assert state(scene) == ["Deferred"] and "DeferredCleanup" in reasons(scene.why(server))

    sandbox.start("database-operator")
    cluster.wait_gone(server)
    assert not exists(sandbox, orders) and state(scene) == []


def test_a_forgotten_leftover_comes_back_orphaned_and_reap_destroys_it(scene, sandbox, cluster):
    orders = cluster.wait_ready(database(scene, deletionPolicy="Retain"))
    cluster.delete(orders)
    cluster.wait_gone(orders)
    record = "database/orders", "-n", scene.namespace, "--yes"

    assert scene.run("leftovers", "forget", *record).status == 0
    eventually(lambda: state(scene) == ["Orphaned"])
    assert exists(sandbox, orders)

    eventually(lambda: scene.run("leftovers", "reap", *record).status == 0)
    eventually(lambda: state(scene) == [])
    assert not exists(sandbox, orders)


def test_the_approve_that_the_operator_asks_for_lets_a_new_namespace_adopt(scene, sandbox, cluster):
    first = cluster.wait_ready(database(scene, deletionPolicy="Retain"))
    cluster.wait_gone(scene.terminate(scene.whole_namespace()))
    cluster.ensure_namespace(scene.namespace)
    heir = cluster.wait_reason(database(scene, first["spec"]["name"], adopt=True), "Conflict")

    asked = heir["status"]["conditions"][0]["message"].split("`")[1]
    assert scene.type(asked).status == 0

    cluster.wait_ready(heir)
    eventually(lambda: state(scene) == [])
    cluster.delete(heir)
    cluster.wait_gone(heir)
    assert not exists(sandbox, heir)
