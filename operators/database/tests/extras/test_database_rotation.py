"""Rotating a password by annotation."""

from base64 import b64decode

import psycopg
import pytest

from finalizer_tools.testing import eventually
from support.database import credentials, log_in, password_works, secret_of
from support.shelves import events, without_right

pytestmark = pytest.mark.slow

ROTATE = "database.example.com/rotate"


def rotate(cluster, obj, value):
    return cluster.patch(obj, {"metadata": {"annotations": {ROTATE: value}}})


def rotated(cluster, obj, old):
    eventually(lambda: credentials(cluster, obj)["password"] != old)
    return credentials(cluster, obj)["password"]


def another_pass(cluster, obj):
    timeout = f"{cluster.read(obj)['metadata']['generation'] + 100}h"
    return cluster.wait_ready(cluster.patch(obj, {"spec": {"cleanupTimeout": timeout}}))


def test_each_new_value_gives_one_new_password_in_the_same_secret(create, cluster, sandbox):
    obj = cluster.wait_ready(create())
    name, before = obj["spec"]["name"], secret_of(cluster, obj)
    passwords = [credentials(cluster, obj)["password"]]
    with log_in(cluster, obj) as session:
        for value in ("1", "2"):
            rotate(cluster, obj, value)
            passwords.append(rotated(cluster, obj, passwords[-1]))
        assert session.execute("SELECT 1").fetchone() == (1,)

    assert [password_works(sandbox, name, each) for each in passwords] == [False, False, True]
    another_pass(cluster, rotate(cluster, obj, None))
    another_pass(cluster, rotate(cluster, obj, "2"))
    after = secret_of(cluster, obj)
    assert credentials(cluster, obj)["password"] == passwords[-1]
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["data"].keys() == before["data"].keys()
    assert events(cluster, obj) == ["Rotated", "Rotated"]
    said = sandbox.logs("database-operator") + str(cluster.list("Event"))
    assert not any(each in said for each in passwords)


def test_the_old_password_works_for_as_long_as_the_secret_cannot_be_written(
    create, cluster, sandbox
):
    obj = cluster.wait_ready(create())
    old = credentials(cluster, obj)["password"]
    give_back = without_right(cluster, "ClusterRole", "secrets", "update", "database-operator")
    try:
        rotate(cluster, obj, "1")
        cluster.wait(obj, lambda now: now["status"]["conditions"][0]["status"] == "False")
        assert password_works(sandbox, obj["spec"]["name"], old)
    finally:
        give_back()
    assert password_works(sandbox, obj["spec"]["name"], rotated(cluster, obj, old))


def test_a_rotation_that_was_cut_short_ends_with_the_password_that_it_began(
    create, cluster, sandbox, postgres
):
    obj = cluster.wait_ready(create())
    name, old = obj["spec"]["name"], credentials(cluster, obj)["password"]
    with postgres.transaction():
        postgres.execute(f"ALTER ROLE {name} CONNECTION LIMIT 9")  # The operator waits for this.
        rotate(cluster, obj, "1")
        begun = eventually(lambda: secret_of(cluster, obj)["data"].get("next-password"))
        sandbox.kill("database-operator")
        assert credentials(cluster, obj)["password"] == old
        raise psycopg.Rollback
    sandbox.start("database-operator")

    assert rotated(cluster, obj, old) == b64decode(begun).decode()
    assert password_works(sandbox, name, b64decode(begun).decode())


def test_rotation_goes_on_while_the_server_is_being_deleted(create, cluster, sandbox, postgres):
    server = cluster.add_backend("DatabaseServer", *sandbox.backend("postgres"))
    obj = cluster.wait_ready(create(server=server["metadata"]["name"]))
    old = credentials(cluster, obj)["password"]
    cluster.delete(server)
    cluster.wait_reason(server, "InUse")

    rotate(cluster, obj, "1")

    assert password_works(sandbox, obj["spec"]["name"], rotated(cluster, obj, old))
