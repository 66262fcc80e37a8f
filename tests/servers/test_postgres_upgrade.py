"""Databases outlive a pg_upgrade from 15 to 18. `make test-compat-postgres` runs this."""

import os
import pwd
import shutil
import subprocess
from contextlib import closing

import pytest

from finalizer_tools.sandbox import programs
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.postgres import OPERATOR, SUPERUSER
from finalizer_tools.testing import eventually
from support.database import (
    credentials,
    fill,
    has_rows,
    log_in,
    manifest,
    present,
    secret_of,
    statement_in,
)


@pytest.fixture
def on_15(tmp_path):
    """A sandbox of this test's own, and a function that upgrades its PostgreSQL."""
    with pytest.MonkeyPatch.context() as patch:
        new = programs.find("postgres").parent
        for program in ("initdb", "postgres"):
            patch.setitem(programs.PACKAGES, program, "postgresql=15")
        programs.find.cache_clear()
        old = programs.find("postgres").parent

        def upgrade():
            sandbox.stop("postgres")
            pg_upgrade(old, new, (sandbox.directory / "data/postgres").resolve(), sandbox)
            patch.undo()
            programs.find.cache_clear()
            sandbox.start("postgres")

        with Sandbox.create(tmp_path / "sandbox", "database-operator") as sandbox:
            yield sandbox, upgrade
    programs.find.cache_clear()


def pg_upgrade(old, new, home, sandbox):
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
    identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
    env = {"PGPASSWORD": sandbox.folder.secret(SUPERUSER), "PATH": os.defpath}

    def run(program, *args):
        command = [new / program, "--no-sync", "-U", SUPERUSER, *args]
        subprocess.run(command, cwd=home, env=env, check=True, **identity)

    like_the_old = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-data-checksums"]
    run("initdb", *like_the_old, "--pwfile=password", "upgraded")
    run("pg_upgrade", "-b", old, "-d", "data", "-D", "upgraded")  # It listens on no TCP port.
    for name in ("server.crt", "server.key"):
        (home / "data" / name).rename(home / "upgraded" / name)
    shutil.rmtree(home / "data")
    (home / "upgraded").rename(home / "data")


def test_new_older_and_retained_databases_can_be_repaired_and_deleted_afterwards(on_15):
    sandbox, upgrade = on_15
    cluster, namespace = sandbox.cluster, sandbox.cluster.new_namespace()

    def create(name, **spec):
        return cluster.wait_ready(cluster.create(manifest(namespace, name, name, **spec)))

    def delete(obj):
        cluster.delete(obj)
        cluster.wait_gone(obj)

    def revoke(name):
        postgres.execute(f"REVOKE ADMIN OPTION FOR {name} FROM {OPERATOR}")

    def has_admin_option(name):
        query = "SELECT pg_has_role(%s, %s, 'MEMBER WITH ADMIN OPTION')"
        return postgres.execute(query, [OPERATOR, name]).fetchone() == (True,)

    older, missed = create("older"), create("missed")
    delete(create("retained", deletionPolicy="Retain"))
    with log_in(cluster, older) as connection:
        fill(connection)
    with closing(sandbox.connect()) as postgres:
        assert postgres.info.server_version // 10000 == 15
        sandbox.stop("database-operator")
        for name in ("older", "retained"):  # As the first release made them.
            revoke(name)
        sandbox.start("database-operator")
        eventually(lambda: has_admin_option("older") and has_admin_option("retained"))
        new = create("fresh")
        sandbox.stop("database-operator")
        revoke("missed")

    upgrade()

    cluster.delete(secret_of(cluster, older))
    sandbox.start("database-operator")
    eventually(lambda: credentials(cluster, older))
    with log_in(cluster, older) as connection:
        assert has_rows(connection)
    for each in (older, new, create("retained", adopt=True)):
        delete(each)

    cluster.delete(missed)
    stuck = cluster.wait(missed, lambda now: now["status"]["cleanup"]["advice"])
    with closing(sandbox.connect()) as postgres:
        assert postgres.info.server_version // 10000 == 18
        postgres.execute(statement_in(stuck["status"]["cleanup"]["advice"]))
        cluster.wait_gone(missed)
        assert not any(present(postgres, n) for n in ("older", "fresh", "retained", "missed"))
