"""Ready means that it works: a server's probe, and a tenant's first table."""

from contextlib import ExitStack, closing

import pytest

from finalizer_tools.testing import eventually
from finalizers import Owner
from support.database import (
    blocked,
    credentials,
    fill,
    has_rows,
    log_in,
    password_works,
    present,
    secret_of,
    unique,
)
from support.relay import POSTGRES, LostAnswer, Relay
from support.shelves import events


def everything(postgres):
    """Every role and database but the marked ones, which the running operator may be dropping."""
    query = """
        SELECT name, description
        FROM (SELECT rolname FROM pg_roles UNION SELECT datname FROM pg_database) AS names (name)
        LEFT JOIN pg_roles ON rolname = name
        LEFT JOIN pg_shdescription ON objoid = pg_roles.oid AND classoid = 'pg_authid'::regclass"""
    return {name for name, comment in postgres.execute(query) if not Owner.parse(comment)}


@pytest.fixture
def change(postgres):
    """Runs a statement as the superuser, and another that undoes it when the test ends."""
    with ExitStack() as undo:

        def change(statement, undoing):
            postgres.execute(statement)
            undo.callback(postgres.execute, undoing)

        yield change


def test_a_probe_changes_nothing_even_if_it_is_cut_off(sandbox, new_admin, postgres):
    before = everything(postgres)
    with closing(Relay(POSTGRES, sandbox.port("postgres"))) as relay:
        admin = new_admin(port=relay.port, sslMode="disable")
        admin.probe()
        assert everything(postgres) == before

        relay.on_write = lambda request: LostAnswer()
        blocked("BackendUnreachable", admin.probe)
        assert everything(postgres) == before


@pytest.mark.parametrize(
    ("statement", "undoing", "named"),
    [
        (
            "REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC",
            "GRANT EXECUTE ON FUNCTION pg_terminate_backend TO PUBLIC",
            "pg_terminate_backend",
        ),
        (
            "REVOKE SELECT ON pg_prepared_xacts FROM PUBLIC",
            "GRANT SELECT ON pg_prepared_xacts TO PUBLIC",
            "pg_prepared_xacts",
        ),
        (
            "ALTER DATABASE template0 IS_TEMPLATE false",
            "ALTER DATABASE template0 IS_TEMPLATE true",
            "template0",
        ),
    ],
    ids=["ending sessions", "finding blockers", "copying template0"],
)
def test_a_probe_names_what_a_hardened_server_forbids(
    admin, postgres, change, statement, undoing, named
):
    before = everything(postgres)
    change(statement, undoing)
    admin.check()

    assert named in blocked("PermissionDenied", admin.probe).message
    assert everything(postgres) == before


def test_a_server_that_fails_its_probe_is_not_ready_and_still_cleans_up(
    create, cluster, sandbox, postgres, change
):
    server = cluster.add_backend("DatabaseServer", *sandbox.backend("postgres"))
    obj = cluster.wait_ready(create(server=server["metadata"]["name"]))
    cluster.wait_ready(server)
    change(*(f"ALTER DATABASE template0 IS_TEMPLATE {value}" for value in ("false", "true")))

    cluster.patch(server, {"metadata": {"annotations": None}})
    cluster.wait_reason(server, "PermissionDenied")
    for each in (obj, server):
        cluster.delete(each)
        cluster.wait_gone(each)
    assert present(postgres, obj["spec"]["name"]) == set()


@pytest.fixture
def provider(sandbox, postgres):
    """A role that owns `public` in every new database, as azure_pg_admin does."""

    def give_public_to(role):
        postgres.execute("ALTER DATABASE template0 ALLOW_CONNECTIONS true")
        with sandbox.connect(dbname="template0") as template:
            template.execute(f"ALTER SCHEMA public OWNER TO {role}")
        postgres.execute("ALTER DATABASE template0 ALLOW_CONNECTIONS false")

    postgres.execute(f"CREATE ROLE {(role := unique('provider'))}")
    give_public_to(role)
    yield role
    give_public_to("pg_database_owner")


@pytest.mark.parametrize("admin_is_a_member", [True, False])
def test_a_tenant_can_create_a_table_though_another_role_owns_public(
    create, cluster, sandbox, postgres, provider, admin_is_a_member
):
    if admin_is_a_member:
        postgres.execute(f"GRANT {provider} TO {sandbox.backend('postgres')[1]['username']}")
    obj = cluster.wait_ready(create())

    with log_in(cluster, obj) as connection:
        fill(connection)
        assert has_rows(connection)
        (schema,) = connection.execute("SELECT current_schema").fetchone()
    assert schema == ("public" if admin_is_a_member else obj["spec"]["name"])
    cluster.delete(obj)
    cluster.wait_gone(obj)
    assert present(postgres, obj["spec"]["name"]) == set()


@pytest.mark.parametrize(
    "statement", ["DROP SCHEMA public", "REVOKE CREATE ON SCHEMA public FROM pg_database_owner"]
)
def test_a_tenants_own_choice_about_public_stands(admin, owned, statement):
    schemas = "SELECT nspname, nspacl FROM pg_namespace ORDER BY 1"
    with owned.connect() as connection:
        connection.execute(statement)
        before = connection.execute(schemas).fetchall()
        admin.allow_tables(owned.name, owned.password, owned.owner)
        assert connection.execute(schemas).fetchall() == before


@pytest.mark.slow
@pytest.mark.parametrize("watch", [True, False])
def test_only_watch_secrets_lets_the_operator_list_secrets(sandbox, cluster, create, watch):
    sandbox.stop("database-operator")
    env = {"FINALIZERS_RESYNC": "1h", "FINALIZERS_WATCH_SECRETS": str(watch)}
    name = sandbox.add_operator("database_operator.main:controller", "database-watching", env)
    try:
        account = f"--as=system:serviceaccount:{sandbox.namespace}:{name}"
        asked = cluster.kubectl("auth", "can-i", "list", "secrets", "-A", account, check=False)
        assert asked.stdout.strip() == ("yes" if watch else "no")
        if watch:  # With no resync, only the watch can bring it back.
            obj = cluster.wait_ready(create())
            cluster.delete(secret_of(cluster, obj))
            password = eventually(lambda: credentials(cluster, obj).get("password"))
            assert password_works(sandbox, obj["spec"]["name"], password)
            eventually(lambda: events(cluster, obj) == ["Repaired"])
    finally:
        sandbox.remove(name)
        sandbox.start("database-operator")
