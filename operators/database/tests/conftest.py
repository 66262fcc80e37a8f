import os

import pytest

from finalizer_tools.sandbox import programs
from support.database import Admin, fill, log_in, manifest, unique

if version := os.environ.get("TEST_POSTGRES_VERSION"):
    for program in ("initdb", "postgres"):
        programs.PACKAGES[program] = f"postgresql={version}"


@pytest.fixture
def new_admin(sandbox, postgres):
    made = []

    def make(secret=None, **changes):
        made.append(Admin(sandbox, secret, **changes))
        return made[-1]

    yield make
    for each in made:
        each.stop()


@pytest.fixture
def admin(new_admin):
    return new_admin()


@pytest.fixture
def owned(admin):
    return admin.provision()


@pytest.fixture
def new_login(postgres):
    """Makes a login with these rights, and returns the content of its Secret."""

    def make(rights="CREATEDB CREATEROLE"):
        secret = {"username": unique("login"), "password": unique("secret")}
        postgres.execute(
            f"CREATE ROLE {secret['username']} LOGIN {rights} PASSWORD '{secret['password']}'"
        )
        return secret

    return make


@pytest.fixture
def create(sandbox, cluster, namespace):
    """Creates a Database for the running operator. It is deleted when the test ends."""
    sandbox.ensure("database-operator")
    made = []

    def make(name=None, called="shop", **spec):
        made.append(cluster.create(manifest(namespace, name or unique(), called, **spec)))
        return made[-1]

    yield make
    for each in made:
        cluster.delete(each)


@pytest.fixture
def shop(create, cluster):
    """A Ready object whose database has rows."""
    obj = cluster.wait_ready(create())
    with log_in(cluster, obj) as connection:
        fill(connection)
    return obj
