"""Whatever a tenant or its neighbours did, cleanup finishes or names what is in its way."""

import os
import re
import signal
import subprocess
import threading
from contextlib import closing, suppress

import psycopg
import pytest

from finalizer_tools.sandbox import programs
from finalizer_tools.testing import eventually
from support.database import (
    OwnedDatabase,
    as_admin,
    blocked,
    fill,
    has_rows,
    new_owner,
    present,
    unique,
)

BOTH = {"role", "database"}


def test_a_pool_that_reconnects_at_once_does_not_stop_the_drop(admin, owned, postgres):
    neighbour = admin.provision()
    stop, connected = threading.Event(), threading.Event()

    def reconnect():
        while not stop.is_set():
            with suppress(psycopg.OperationalError), owned.connect() as connection:
                connected.set()
                connection.execute("SELECT pg_sleep(60)")

    pool = [threading.Thread(target=reconnect, daemon=True) for _ in range(4)]
    with neighbour.connect() as bystander:
        fill(bystander)
        for each in pool:
            each.start()
        try:
            assert connected.wait(60)
            admin.clean(owned)
        finally:
            stop.set()
        assert has_rows(bystander)
    assert present(postgres, owned.name) == set()


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER DATABASE {0} IS_TEMPLATE true",
        "ALTER DATABASE {0} ALLOW_CONNECTIONS false CONNECTION LIMIT 0",
        "ALTER DATABASE {0} SET default_transaction_read_only = on",
        "COMMENT ON DATABASE {0} IS 'mine'; REVOKE ALL ON DATABASE {0} FROM {0}",
        "ALTER ROLE {0} PASSWORD 'changed'; ALTER ROLE {0} SET statement_timeout = 1",
        "ALTER ROLE {0} IN DATABASE postgres SET search_path = nowhere",
        "CREATE TEMPORARY TABLE elsewhere (id int)",
        "BEGIN; ALTER ROLE {0} PASSWORD 'uncommitted'",
        "BEGIN; ALTER DATABASE {0} IS_TEMPLATE true; COMMENT ON DATABASE {0} IS 'locked'",
    ],
)
def test_nothing_that_a_tenant_sets_or_holds_stops_cleanup(admin, owned, postgres, statement):
    with closing(owned.connect("postgres")) as elsewhere:
        elsewhere.execute(statement.format(owned.name))
        admin.clean(owned)
        assert present(postgres, owned.name) == set()
        with pytest.raises(psycopg.OperationalError):
            elsewhere.execute("SELECT 1")


@pytest.mark.parametrize(
    "statement",
    [
        "COMMENT ON ROLE {0} IS NULL",
        "ALTER ROLE {0} RENAME TO {0}_2",
        "ALTER DATABASE {0} RENAME TO {0}_2",
        "ALTER DATABASE {0} OWNER TO {1}",
        "CREATE DATABASE {0}_2",
        "GRANT {0} TO {1}",
    ],
)
def test_a_tenant_cannot_move_its_mark_or_its_database(owned, new_login, statement):
    accomplice = new_login("")["username"]
    refused = (psycopg.errors.InsufficientPrivilege, psycopg.errors.FeatureNotSupported)
    with owned.connect("postgres") as connection, pytest.raises(refused):
        connection.execute(statement.format(owned.name, accomplice))


def test_a_database_that_was_given_away_survives(admin, owned, sandbox, postgres):
    with owned.connect() as connection:
        fill(connection)
    heir = admin.provision()
    postgres.execute(f"ALTER DATABASE {owned.name} OWNER TO {heir.name}")
    with sandbox.connect(dbname=owned.name) as connection:
        connection.execute(f"ALTER TABLE orders OWNER TO {heir.name}")
    with heir.connect(owned.name) as connection:
        admin.clean(owned)
        assert has_rows(connection)
    assert present(postgres, owned.name) == {"database"}


def test_a_renamed_database_survives_and_is_named(admin, owned, postgres):
    postgres.execute(f"ALTER DATABASE {owned.name} RENAME TO {owned.name}_kept")
    error = blocked("RoleInUse", admin.clean, owned)
    assert f'owns something in database "{owned.name}_kept"' in error.message
    assert present(postgres, f"{owned.name}_kept") == {"database"}


@pytest.mark.parametrize("comment", ["NULL", "'a note'", f"'{new_owner()}'"], ids=range(3))
def test_a_role_without_our_mark_keeps_everything(admin, owned, postgres, comment):
    postgres.execute(f"COMMENT ON ROLE {owned.name} IS {comment}")
    with owned.connect() as connection:
        fill(connection)
        admin.clean(owned)
        blocked("Conflict", admin.set_password, owned.name, "another", owned.owner)
        blocked("Conflict", admin.replace_mark, owned.name, owned.owner, new_owner())
        assert has_rows(connection)
    with owned.connect() as connection:
        assert has_rows(connection)


def test_someone_elses_role_is_not_dropped_though_it_owns_nothing(admin, postgres):
    admin.create_role(name := unique(), new_owner())
    admin.clean(OwnedDatabase(name, new_owner()))
    assert present(postgres, name) == {"role"}


def test_what_the_role_owns_in_another_database_survives(admin, owned, sandbox, postgres):
    postgres.execute(f"CREATE DATABASE {(other := unique())} TEMPLATE template0")
    with sandbox.connect(dbname=other) as connection:
        fill(connection)
        connection.execute(f"ALTER TABLE orders OWNER TO {owned.name}")
        connection.execute(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {owned.name}")
        error = blocked("RoleInUse", admin.clean, owned)
        assert f'owns something in database "{other}"' in error.message
        reassign, drop = re.findall(r'[A-Z]+ OWNED BY "\w+"', error.advice)
        connection.execute(f"{reassign} TO postgres; {drop}")
        admin.clean(owned)
        assert has_rows(connection)
    assert present(postgres, owned.name) == set()


@pytest.mark.parametrize("privilege", ["SELECT ON orders", "CONNECT ON DATABASE {}"])
def test_a_neighbours_grant_is_named_and_left_to_them(admin, owned, postgres, privilege):
    neighbour = admin.provision()
    privilege = privilege.format(neighbour.name)
    with neighbour.connect() as connection:
        fill(connection)
        connection.execute(f"GRANT {privilege} TO {owned.name}")
        error = blocked("RoleInUse", admin.clean, owned)
        assert f'has privileges in database "{neighbour.name}"' in error.message
        assert present(postgres, owned.name) == {"role"}
        connection.execute(f"REVOKE {privilege} FROM {owned.name}")
        admin.clean(owned)
        assert has_rows(connection)
    assert present(postgres, owned.name) == set()


def test_a_neighbours_lock_is_named(admin, owned, postgres):
    neighbour = admin.provision()
    with neighbour.connect() as connection, connection.transaction(force_rollback=True):
        connection.execute(f"GRANT CONNECT ON DATABASE {neighbour.name} TO {owned.name}")
        assert neighbour.name in blocked("Locked", admin.clean, owned).message
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


@pytest.mark.parametrize("dbname", [None, "postgres"])
def test_a_prepared_transaction_is_left_for_the_tenant_to_decide(admin, owned, postgres, dbname):
    gid = f"{owned.name}\x1b[2J"
    with owned.connect(dbname) as connection:
        connection.execute(f"BEGIN; PREPARE TRANSACTION '{gid}'")
    error = blocked("PreparedTransaction", admin.clean, owned)
    assert f'"{owned.name}\\u001b[2J" is waiting in database "{dbname or owned.name}"' in (
        error.message
    )
    with owned.connect(dbname) as connection:
        connection.execute(f"COMMIT PREPARED '{gid}'")
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def test_a_subscription_is_named(admin, owned, sandbox, postgres):
    with sandbox.connect(dbname=owned.name) as connection:
        connection.execute(
            f"CREATE SUBSCRIPTION feed CONNECTION 'host=127.0.0.1 port={sandbox.port('postgres')}'"
            " PUBLICATION everything WITH (connect = false, slot_name = NONE)"
        )
        assert '"feed"' in blocked("SubscriptionExists", admin.clean, owned).message
        connection.execute("DROP SUBSCRIPTION feed")
    eventually(lambda: not sessions_in(postgres, owned.name))
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def test_a_superusers_session_is_named_and_lives_on(admin, owned, sandbox, postgres):
    with sandbox.connect(dbname=owned.name) as connection:
        fill(connection)
        assert '"postgres"' in blocked("ForeignSession", admin.clean, owned).message
        assert has_rows(connection)
    eventually(lambda: not sessions_in(postgres, owned.name))
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def test_a_monitor_whose_session_is_closed_cannot_come_back(
    admin, owned, sandbox, postgres, new_login
):
    monitor = new_login("IN ROLE pg_monitor")
    postgres.execute(f"GRANT CONNECT ON DATABASE {owned.name} TO {monitor['username']}")
    login = {"user": monitor["username"], "password": monitor["password"], "dbname": owned.name}
    with sandbox.connect(**login):
        assert monitor["username"] in blocked("ForeignSession", admin.clean, owned).message

    with pytest.raises(psycopg.OperationalError, match="not currently accepting connections"):
        sandbox.connect(**login)
    eventually(lambda: not sessions_in(postgres, owned.name))
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def test_a_closed_database_is_opened_for_a_remedy_inside_it(admin, owned, sandbox, postgres):
    with sandbox.connect(dbname=owned.name) as visitor:
        blocked("ForeignSession", admin.clean, owned)
        visitor.execute(f"SET ROLE {owned.name}")
        visitor.execute(f"BEGIN; PREPARE TRANSACTION '{owned.name}'")
    blocked("PreparedTransaction", admin.clean, owned)

    with as_admin(sandbox, owned.name) as it:
        it.execute(f"SET ROLE {owned.name}")
        it.execute(f"ROLLBACK PREPARED '{owned.name}'")
    eventually(lambda: not sessions_in(postgres, owned.name))
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def test_cleanup_waits_for_a_session_that_does_not_end(admin, owned, postgres, monkeypatch):
    with closing(owned.connect("postgres")) as stuck, monkeypatch.context() as patch:
        patch.setattr("database_operator.backend.terminate.SESSION_END_SECONDS", 0.2)
        os.kill(stuck.info.backend_pid, signal.SIGSTOP)
        try:
            blocked("StillPresent", admin.shut_out, owned.name, owned.owner)
        finally:
            os.kill(stuck.info.backend_pid, signal.SIGCONT)
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def sessions_in(postgres, name):
    return postgres.execute("SELECT 1 FROM pg_stat_activity WHERE datname = %s", [name]).rowcount


def test_a_session_on_template1_does_not_stop_creation(admin, sandbox, postgres):
    with sandbox.connect(dbname="template1"):
        assert present(postgres, admin.provision().name) == BOTH


def test_an_interrupted_drop_is_finished(admin, owned, postgres):
    postgres.execute("UPDATE pg_database SET datconnlimit = -2 WHERE datname = %s", [owned.name])
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def test_another_client_finishes_once_the_database_is_dropped(admin, new_admin, owned, postgres):
    admin.shut_out(owned.name, owned.owner)
    admin.drop_database(owned.name, owned.owner)
    assert present(postgres, owned.name) == {"role"}
    new_admin().clean(owned)
    assert present(postgres, owned.name) == set()


def waiting(postgres, name):
    query = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE %s"
    return postgres.execute(query, [f"%{name}%"]).rowcount


@pytest.mark.parametrize(
    ("method", "obstacle"),
    [("create_role", "CREATE ROLE {}"), ("create_database", "COMMENT ON DATABASE template0 IS ''")],
)
@pytest.mark.parametrize("timed_out", [False, True])
def test_a_statement_left_running_cannot_land_after_cleanup(
    new_admin, sandbox, postgres, monkeypatch, method, obstacle, timed_out
):
    monkeypatch.setattr("database_operator.backend.sessions.LOCK_SECONDS", 60)
    earlier, owned = new_admin(), OwnedDatabase(unique(), new_owner())
    if method == "create_database":
        earlier.create_role(owned.name, owned.owner)
    with sandbox.connect() as other, other.transaction(force_rollback=True):
        other.execute(obstacle.format(owned.name))
        late = earlier.start(method, owned.name, owned.owner)
        eventually(lambda: waiting(postgres, owned.name))
        if timed_out:
            late.cancel()
        new_admin().clean(owned)
        assert not waiting(postgres, owned.name)
    eventually(late.done)
    assert present(postgres, owned.name) == set()


def test_an_active_slot_holds_the_object_until_its_consumer_stops(
    create, cluster, sandbox, postgres
):
    obj = cluster.wait_ready(create())
    name = obj["spec"]["name"]
    program = programs.find("psql").with_name("pg_recvlogical")
    command = [program, "-d", name, "-S", name, "--start", "--no-loop", "-f", "-"]
    slot = "SELECT active FROM pg_replication_slots WHERE slot_name = %s"
    with sandbox.connect(dbname=name) as connection:
        connection.execute("SELECT pg_create_logical_replication_slot(%s, 'test_decoding')", [name])
    with subprocess.Popen(command, env=sandbox.env, stdout=subprocess.DEVNULL) as consumer:
        try:
            eventually(lambda: postgres.execute(slot, [name]).fetchone() == (True,))
            cluster.delete(obj)
            held = cluster.wait(obj, lambda now: now["status"]["cleanup"])["status"]["cleanup"]
            assert held["reason"] == "ReplicationSlotActive"
            assert f'slot "{name}"' in held["message"]
            assert present(postgres, name) == BOTH
            assert consumer.poll() is None
        finally:
            consumer.kill()
    cluster.wait_gone(obj)
    assert present(postgres, name) == set()
    assert postgres.execute(slot, [name]).fetchone() is None


@pytest.mark.slow
def test_a_running_autovacuum_and_a_visitor_do_not_stop_the_drop(admin, owned, postgres):
    friend = admin.provision()
    with owned.connect() as connection:
        connection.execute(f"GRANT CONNECT ON DATABASE {owned.name} TO {friend.name}")
        # The cost settings stand in for a table that is big enough to keep a worker busy.
        connection.execute(
            """CREATE TABLE big WITH (autovacuum_vacuum_cost_delay = 100,
                                      autovacuum_vacuum_cost_limit = 1)
               AS SELECT generate_series(1, 300000) AS id"""
        )
    vacuuming = "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND query LIKE 'autovacuum%%big'"
    try:
        postgres.execute("ALTER SYSTEM SET autovacuum_naptime = 1")
        postgres.execute("SELECT pg_reload_conf()")
        eventually(lambda: postgres.execute(vacuuming, [owned.name]).fetchall())
    finally:
        postgres.execute("ALTER SYSTEM RESET autovacuum_naptime")
        postgres.execute("SELECT pg_reload_conf()")

    with closing(friend.connect(owned.name)):
        admin.clean(owned)

    assert present(postgres, owned.name) == set()
