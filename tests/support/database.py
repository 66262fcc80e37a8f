"""What this operator's tests share."""

import asyncio
import secrets
import threading
import uuid
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psycopg
import pytest

from database_operator.api import DatabaseServer
from database_operator.backend.postgres import Postgres
from finalizers import Blocked, Owner


def unique(stem="db"):
    return f"{stem}_{secrets.token_hex(4)}"


def manifest(namespace, name, called="shop", **spec):
    return {
        "apiVersion": "database.example.com/v1alpha1",
        "kind": "Database",
        "metadata": {"name": called, "namespace": namespace},
        "spec": {"name": name, **spec},
    }


def secret_of(cluster, obj):
    return cluster.get("Secret", obj["metadata"]["name"], obj["metadata"]["namespace"])


def credentials(cluster, obj):
    data = (secret_of(cluster, obj) or {}).get("data", {})
    return {key: b64decode(value).decode(errors="replace") for key, value in data.items()}


def log_in(cluster, obj):
    return psycopg.connect(credentials(cluster, obj)["uri"], autocommit=True, gssencmode="disable")


def as_admin(sandbox, dbname):
    """With the operator's own login, which is no superuser."""
    login = sandbox.backend("postgres")[1]
    return sandbox.connect(user=login["username"], password=login["password"], dbname=dbname)


def password_works(sandbox, name, password):
    """`sandbox` may be an `Installation` too."""
    try:
        sandbox.connect(user=name, password=password, dbname=name).close()
    except psycopg.OperationalError:
        return False
    return True


def present(postgres, name):
    """Which of the role and the database the server has."""
    rows = postgres.execute(
        """SELECT 'role' FROM pg_roles WHERE rolname = %(name)s UNION
           SELECT 'database' FROM pg_database WHERE datname = %(name)s""",
        {"name": name},
    )
    return {kind for (kind,) in rows}


def fill(connection):
    connection.execute("CREATE TABLE orders AS SELECT 42 AS id")


def has_rows(connection):
    return connection.execute("SELECT id FROM orders").fetchall() == [(42,)]


def blocked(reason, function, *args):
    with pytest.raises(Blocked) as caught:
        function(*args)
    assert caught.value.reason == reason, caught.value.message
    return caught.value


def statement_in(advice):
    return advice.rpartition(" run ")[2]


def new_owner():
    return Owner(
        cluster="tests",
        kind="Database.database.example.com",
        namespace="shop",
        namespace_uid="1",
        name="shop",
        uid=str(uuid.uuid4()),
    )


class Admin:
    """The operator's client, called from ordinary code. It is much quicker than a cluster."""

    def __init__(self, sandbox, secret=None, **changes):
        spec, default_secret = sandbox.backend("postgres")
        meta = {"name": "direct", "uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
        server = DatabaseServer(metadata=meta, spec=spec | {"secretName": "none"} | changes)
        self._sandbox = sandbox
        self._tenants = []
        self._client = Postgres(server, secret or default_secret)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def start(self, method, *args, **options):
        call = getattr(self._client, method)(*args, **options)
        return asyncio.run_coroutine_threadsafe(call, self._loop)

    def __getattr__(self, method):
        return lambda *args, **options: self.start(method, *args, **options).result(timeout=90)

    def is_busy(self):
        return bool(asyncio.all_tasks(self._loop))

    def stop(self):
        for owned in self._tenants:
            with suppress(Blocked):
                self.clean(owned)
        self.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def provision(self):
        owned = OwnedDatabase(unique(), new_owner(), secrets.token_hex(24), self._sandbox)
        self._tenants.append(owned)
        self.create_role(owned.name, owned.owner)
        self.create_database(owned.name, owned.owner)
        self.open_database(owned.name, owned.owner)
        self.set_password(owned.name, owned.password, owned.owner)
        return owned

    def clean(self, owned):
        """The calls of the finalize steps. The client must refuse what is not the owner's."""
        try:
            self.shut_out(owned.name, owned.owner, to_drop=True)
            for step in (self.drop_database, self.drop_role):
                step(owned.name, owned.owner)
        except Blocked as refusal:
            if refusal.reason != "Conflict":
                raise


@dataclass
class OwnedDatabase:
    name: str
    owner: Owner
    password: str = ""
    sandbox: Any = None

    def connect(self, dbname=None):
        return self.sandbox.connect(
            user=self.name, password=self.password, dbname=dbname or self.name
        )


def nudge(cluster, obj):
    """Ask for a pass now, rather than wait for the resync."""
    timeout = f"{obj['metadata']['generation'] + 100}h"
    return cluster.patch(obj, {"spec": {"cleanupTimeout": timeout}})


def rows_readable(cluster, obj):
    try:
        with log_in(cluster, obj) as connection:
            return has_rows(connection)
    except (KeyError, psycopg.Error):
        return False
