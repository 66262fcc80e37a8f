"""Databases as a user has them: credentials, conflicts, drift, loss and adoption."""

import subprocess
from base64 import b64encode
from uuid import uuid4

import psycopg
import pytest
from psycopg.sql import SQL, Identifier

from finalizer_tools.testing import eventually
from finalizers import Owner
from support.database import (
    credentials,
    fill,
    has_rows,
    log_in,
    nudge,
    present,
    rows_readable,
    secret_of,
    unique,
)
from support.records import forget, record_of
from support.shelves import remove


def mark_of(postgres, name):
    query = "SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = %s"
    return Owner.parse(postgres.execute(query, [name]).fetchone()[0])


def test_the_secret_is_enough_for_a_verified_login(shop, cluster, tmp_path):
    values = credentials(cluster, shop)
    (tmp_path / "ca.crt").write_text(values["ca.crt"])
    with psycopg.connect(
        **{key: values[key] for key in ("host", "port", "password")},
        user=values["username"],
        dbname=values["database"],
        sslmode="verify-full",
        sslrootcert=tmp_path / "ca.crt",
    ) as connection:
        assert has_rows(connection)
    assert values["type"] == "postgresql"
    assert shop["status"]["secretName"] == "shop"
    assert "finalizers" not in secret_of(cluster, shop)["metadata"]


def test_no_password_is_logged_and_a_quiet_pass_writes_nothing(
    create, cluster, sandbox, postgres, new_login
):
    secret = new_login()
    postgres.execute(f"ALTER ROLE {secret['username']} SET log_statement = 'ddl'")
    server = cluster.add_backend("DatabaseServer", sandbox.backend("postgres")[0], secret)
    obj = cluster.wait_ready(create(server=server["metadata"]["name"]))
    name, before = obj["spec"]["name"], secret_of(cluster, obj)
    log = sandbox.logs("postgres")
    assert f'ALTER ROLE "{name}" LOGIN PASSWORD \'SCRAM-SHA-256$' in log
    for password in (credentials(cluster, obj)["password"], secret["password"]):
        assert password not in log + sandbox.logs("database-operator") + str(obj)

    cluster.wait_ready(nudge(cluster, obj))
    assert sandbox.logs("postgres").count(name) == log.count(name)
    assert secret_of(cluster, obj) == before
    cluster.delete(obj)
    cluster.wait_gone(obj)
    cluster.delete(server)


def test_a_deleted_secret_is_issued_again(shop, cluster):
    cluster.delete(secret_of(cluster, shop))
    eventually(lambda: rows_readable(cluster, shop))


@pytest.mark.parametrize(
    ("key", "value"),
    [("password", b"0" * 48), ("password", b"\xff\x00"), ("password", None), ("uri", b"wrong")],
)
def test_a_damaged_secret_is_repaired(shop, cluster, key, value):
    before = credentials(cluster, shop)
    cluster.patch(secret_of(cluster, shop), {"data": {key: value and b64encode(value).decode()}})
    cluster.wait_ready(nudge(cluster, shop))
    after = credentials(cluster, shop)
    assert rows_readable(cluster, shop)
    assert f":{after['password']}@" in after["uri"]
    assert (after == before) == (key != "password")


def test_an_immutable_secret_is_reported_and_its_login_kept(shop, cluster):
    secret = secret_of(cluster, shop)
    cluster.patch(secret, {"immutable": True, "data": {"password": None}})
    cluster.wait_reason(nudge(cluster, shop), "SecretImmutable")
    assert rows_readable(cluster, shop)


def test_someone_elses_secret_is_not_overwritten(create, cluster, namespace, postgres):
    meta = {"name": "shop", "namespace": namespace}
    theirs = cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": meta, "stringData": {"password": "x"}}
    )
    obj = cluster.wait_reason(create(), "Conflict")
    cluster.delete(obj)
    cluster.wait_gone(obj)
    assert cluster.read(theirs) == theirs
    assert present(postgres, obj["spec"]["name"]) == set()


def test_a_database_opened_to_everyone_is_closed_again(shop, cluster, owned):
    name = shop["spec"]["name"]
    with log_in(cluster, shop) as connection:
        connection.execute(f"GRANT CONNECT ON DATABASE {name} TO PUBLIC")
    cluster.wait_ready(nudge(cluster, shop))
    with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
        owned.connect(name)


@pytest.mark.parametrize("kind", ["database", "role"])
def test_what_existed_before_is_a_conflict_even_with_adopt(create, cluster, postgres, kind):
    postgres.execute(f"CREATE {kind} {(name := unique())}")
    obj = cluster.wait_reason(create(name, adopt=True), "Conflict")
    assert not obj["status"].get("holds")
    assert present(postgres, name) == {kind}
    cluster.delete(obj)
    cluster.wait_gone(obj)
    assert present(postgres, name) == {kind}


def test_deleting_a_duplicate_leaves_the_data_the_role_and_the_secret(shop, create, cluster):
    before = secret_of(cluster, shop)
    with log_in(cluster, shop) as session:
        duplicate = cluster.wait_reason(create(shop["spec"]["name"], "again"), "Conflict")
        cluster.delete(duplicate)
        cluster.wait_gone(duplicate)
        assert has_rows(session)
    assert secret_of(cluster, shop) == before
    assert rows_readable(cluster, shop)


def test_a_renamed_role_is_found_by_the_sweep_and_quoted_exactly(shop, cluster, sandbox, postgres):
    name = shop["spec"]["name"]
    odd = f"{name} \"A\"; '$(b)' {{c}} %s"
    postgres.execute(SQL("ALTER ROLE {} RENAME TO {}").format(Identifier(name), Identifier(odd)))
    remove(cluster, shop)
    assert [hold["kind"] for hold in record_of(cluster, shop)["holds"]] == ["database"]
    forget(cluster, shop)
    (record,) = eventually(lambda: [r for r in cluster.leftovers() if r["spec"].get("name") == odd])
    assert record["state"] == "Orphaned"
    assert present(postgres, name) == {"database"}

    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
    sandbox.link("psql")
    (hold,) = record["holds"]
    subprocess.run(hold["command"], shell=True, env=sandbox.env, check=True)
    assert present(postgres, odd) == set()


@pytest.mark.slow
def test_damaged_marks_do_not_hide_an_orphan_from_the_sweep(shop, cluster, postgres):
    mark = mark_of(postgres, shop["spec"]["name"])
    damage = [{"name": ""}, {"name": "a/b%"}, {"namespace": ".."}, {"uid": "../No uid"}, {}]
    marks = [mark.model_copy(update={"uid": str(uuid4())} | each) for each in damage]
    roles = {unique(): comment for comment in ["{", "[" * 5000, *map(str, marks)]}
    statement = SQL("CREATE ROLE {0}; COMMENT ON ROLE {0} IS {1}")
    with postgres.transaction():
        for name, comment in roles.items():
            postgres.execute(statement.format(Identifier(name), comment))
    try:
        eventually(lambda: marks[-1].uid in str(records_of(cluster, shop)))
    finally:
        postgres.execute(f"DROP ROLE {', '.join(roles)}")


def test_a_dropped_database_is_lost_until_it_is_restored(shop, cluster, postgres):
    name = shop["spec"]["name"]
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
    cluster.wait_reason(nudge(cluster, shop), "Lost")
    assert present(postgres, name) == {"role"}
    postgres.execute(f"CREATE DATABASE {name} OWNER {name}")
    cluster.wait_ready(nudge(cluster, cluster.read(shop)))
    with log_in(cluster, shop) as connection:
        fill(connection)


def test_the_commands_in_holds_work_and_what_they_remove_is_lost(shop, cluster, sandbox, postgres):
    name = shop["spec"]["name"]
    sandbox.link("psql")
    for hold in shop["status"]["holds"]:
        subprocess.run(hold["command"], shell=True, env=sandbox.env, check=True)
    # A resync between the two commands reports Lost too, while the role is still held.
    generation = nudge(cluster, shop)["metadata"]["generation"]
    cluster.wait(shop, lambda now: now["status"]["observedGeneration"] == generation)
    cluster.wait_reason(shop, "Lost")
    assert present(postgres, name) == set()
    remove(cluster, shop)
    assert record_of(cluster, shop) is None


def test_adopting_after_a_stuck_cleanup_keeps_the_rows_and_changes_the_password(
    shop, create, cluster, sandbox, postgres
):
    name, earlier = shop["spec"]["name"], credentials(cluster, shop)
    with sandbox.connect(dbname=name):
        cluster.delete(shop)
        cluster.wait_reason(shop, "ForeignSession")
        cluster.patch(shop, {"spec": {"deletionPolicy": "Retain"}})
        cluster.wait_gone(shop)
    eventually(lambda: not secret_of(cluster, shop))

    heir = cluster.wait_ready(create(name, adopt=True))
    assert rows_readable(cluster, heir)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(earlier["uri"])
    cluster.delete(heir)
    cluster.wait_gone(heir)
    assert present(postgres, name) == set()


def records_of(cluster, obj):
    namespace = obj["metadata"]["namespace"]
    return [each for each in cluster.leftovers() if each["owner"]["namespace"] == namespace]


@pytest.mark.slow
def test_deleting_an_adopter_that_met_a_conflict_keeps_the_data_for_the_next(
    shop, create, cluster, postgres
):
    name = shop["spec"]["name"]
    cluster.patch(shop, {"spec": {"deletionPolicy": "Retain"}})
    cluster.delete(shop, "Orphan")  # The Secret stays, and is in the adopter's way.
    cluster.wait_gone(shop)
    adopter = cluster.wait_reason(create(name, adopt=True), "Conflict")
    assert mark_of(postgres, name).uid == adopter["metadata"]["uid"]

    cluster.delete(adopter)
    cluster.wait_gone(adopter)

    assert present(postgres, name) == {"role", "database"}
    states = {each["owner"]["uid"]: each["state"] for each in records_of(cluster, shop)}
    assert states[adopter["metadata"]["uid"]] == "Retained"
    cluster.delete(secret_of(cluster, shop))
    assert rows_readable(cluster, cluster.wait_ready(create(name, adopt=True)))
    eventually(lambda: not records_of(cluster, shop))


@pytest.mark.slow
def test_retain_stops_a_deferred_cleanup_while_another_finalizer_keeps_the_object(
    shop, cluster, sandbox
):
    def states():
        return [each["state"] for each in records_of(cluster, shop)]

    theirs = "other.example.com/hold"
    meta = {"finalizers": [*shop["metadata"]["finalizers"], theirs]}
    cluster.patch(shop, {"metadata": meta, "spec": {"cleanupTimeout": "1s"}})
    sandbox.stop("postgres")
    cluster.delete(shop)
    cluster.wait(shop, lambda now: now["metadata"]["finalizers"] == [theirs])
    assert states() == ["Deferred"]

    cluster.patch(shop, {"spec": {"deletionPolicy": "Retain"}})
    sandbox.start("postgres")
    eventually(lambda: "Deferred" not in states())

    cluster.patch(shop, {"metadata": {"finalizers": None}})
    cluster.wait_gone(shop)
    with sandbox.connect(dbname=shop["spec"]["name"]) as connection:
        assert has_rows(connection)
    assert states() == ["Retained"]


@pytest.mark.parametrize("lost", [False, True])
def test_an_adoption_cut_short_after_the_mark_goes_on(shop, create, cluster, admin, postgres, lost):
    name = shop["spec"]["name"]
    cluster.patch(shop, {"spec": {"deletionPolicy": "Retain"}})
    cluster.delete(shop)
    cluster.wait_gone(shop)
    heir = cluster.wait_reason(create(name), "Conflict")
    if lost:
        postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")

    earlier = mark_of(postgres, name)
    mark = earlier.model_copy(update={"uid": heir["metadata"]["uid"], "provisioned": False})
    admin.replace_mark(name, earlier, mark)
    cluster.patch(heir, {"spec": {"adopt": True}})
    if lost:
        cluster.wait_reason(heir, "Lost")
        assert present(postgres, name) == {"role"}
    else:
        assert rows_readable(cluster, cluster.wait_ready(heir))


@pytest.mark.not_copied
def test_the_earlier_finalizer_name_still_gets_its_cleanup(shop, cluster, sandbox, postgres):
    sandbox.stop("database-operator")
    cluster.patch(shop, {"metadata": {"finalizers": ["example.com/cleanup-database"]}})
    cluster.delete(shop)
    sandbox.start("database-operator")
    cluster.wait_gone(shop)
    assert present(postgres, shop["spec"]["name"]) == set()
