"""Importing a database that was made by hand."""

import re

import pytest

from support.database import credentials, fill, has_rows, log_in, password_works, present, unique
from support.doctor import finalizers, target
from support.shelves import conditions, events, remove

pytestmark = pytest.mark.slow

PASSWORD = "p@ss word/é"


@pytest.fixture
def name(sandbox, postgres):
    """Of a role and its database, which has rows."""
    name, admin = unique(), sandbox.backend("postgres")[1]["username"]
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    postgres.execute(f"CREATE DATABASE {name} OWNER {name}")
    postgres.execute(f"GRANT {name} TO {admin} WITH ADMIN OPTION")
    with sandbox.connect(user=name, password=PASSWORD, dbname=name) as connection:
        fill(connection)
    yield name
    if "role" in present(postgres, name):  # Or the admin would keep the rights that it inherits.
        postgres.execute(f"REVOKE {name} FROM {admin} CASCADE")


@pytest.fixture
def approve(cluster):
    def approve(obj):
        cluster.wait_reason(obj, "Conflict")
        done = finalizers(cluster.kubeconfig, "import", *target(obj), "--yes")
        assert done.status == 0, done.err
        return done

    return approve


@pytest.fixture
def supply(cluster, namespace):
    meta = {"name": "shop-import", "namespace": namespace}
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": meta}
    return lambda **data: cluster.create(body | {"stringData": data})


def wait_message(cluster, obj, text):
    cluster.wait(obj, lambda now: text in conditions(now)["Ready"]["message"])


@pytest.mark.parametrize("ending", ["", "\r\n"])
def test_a_supplied_password_keeps_working(
    name, create, supply, approve, cluster, sandbox, postgres, ending
):
    secret = supply(password=PASSWORD + ending)
    approve(obj := create(name))
    cluster.wait_ready(obj)
    cluster.wait_ready(cluster.patch(obj, {"spec": {"cleanupTimeout": "1h"}}))  # One more pass.

    assert credentials(cluster, obj)["password"] == PASSWORD
    with log_in(cluster, obj) as connection:
        assert has_rows(connection)
    assert events(cluster, obj) == ["Conflict", "Imported"]
    assert PASSWORD not in sandbox.logs("database-operator")
    remove(cluster, obj)
    assert present(postgres, name) == set()
    assert cluster.read(secret) == secret


def test_with_no_password_the_command_warns_and_the_rows_stay(
    name, create, approve, cluster, sandbox
):
    obj = create(name)
    assert "password will change" in approve(obj).err
    with log_in(cluster, cluster.wait_ready(obj)) as connection:
        assert has_rows(connection)
    assert not password_works(sandbox, name, PASSWORD)
    remove(cluster, obj)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"password": "a typo"}, "cannot log in"),
        ({"pass": PASSWORD}, "no text under"),
    ],
)
def test_a_secret_that_does_not_fit_changes_nothing(
    name, create, supply, approve, cluster, sandbox, data, said
):
    secret = supply(**data)
    approve(obj := create(name))
    wait_message(cluster, obj, said)
    remove(cluster, obj)
    assert cluster.read(secret) == secret
    assert password_works(sandbox, name, PASSWORD)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("ALTER ROLE {0} CREATEROLE", "has CREATEROLE"),
        ("GRANT pg_read_all_data TO {0}", "is a member of"),
        ("COMMENT ON ROLE {0} IS 'managed by Terraform'", "has a comment"),
        ("ALTER DATABASE {0} OWNER TO postgres", "does not own"),
        ("CREATE DATABASE {0}_too OWNER {0}", "owns something"),
    ],
)
def test_a_role_that_is_more_than_a_tenant_is_refused(
    name, create, approve, cluster, sandbox, postgres, statement, said
):
    postgres.execute(statement.format(name))
    approve(obj := create(name))
    wait_message(cluster, obj, said)
    remove(cluster, obj)
    assert password_works(sandbox, name, PASSWORD)
    assert present(postgres, name) == {"role", "database"}


def test_a_hosted_servers_usual_role_is_told_all_that_it_must_give_up(
    create, approve, cluster, sandbox, postgres, new_login
):
    """As on Cloud SQL, a user has two attributes and a group, and that group owns its database."""
    first, name, group = new_login(), unique(), unique("provider")
    with sandbox.connect(user=first["username"], password=first["password"]) as customer:
        customer.execute(f"CREATE ROLE {group}; GRANT {group} TO CURRENT_USER")
        customer.execute(f"CREATE ROLE {name} LOGIN CREATEDB CREATEROLE IN ROLE {group}")
        customer.execute(f"CREATE DATABASE {name} OWNER {group}")
        approve(obj := create(name))
        wait_message(cluster, obj, "cannot be imported")
        said = conditions(cluster.read(obj))["Ready"]["message"]
        assert all(each in said for each in ("has CREATEROLE, CREATEDB", group, "does not own"))

        for statement in re.findall(r" run ([^;]+)", said):
            customer.execute(statement)

    with log_in(cluster, cluster.wait_ready(obj)) as connection:
        fill(connection)
    remove(cluster, obj)
