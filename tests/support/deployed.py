"""What the tests see of a deployment: its commands, and the demo backends themselves."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import boto3
import psycopg

from finalizer_tools.sandbox import environment
from finalizer_tools.sandbox.dns_client import Zone
from finalizers.leftovers.record import KEY, LABEL
from support import ROOT
from support.charts import program
from support.forwarding import demo_backends

KINDS = ("Backup", "Database", "Wormhole")
OPERATORS = tuple(f"{kind.lower()}-operator" for kind in KINDS)
SLOW = 240
"""Seconds for anything that starts Pods."""


def run(*command, check=True, cwd=ROOT):
    """Returns the finished process, with both of its streams in `stdout`."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={name: value for name, value in os.environ.items() if not name.startswith("MAKE")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not (check and done.returncode), f"{command} failed:\n{done.stdout}"
    return done


def make(cluster, target, check=True):
    # With INSTALLED empty, make leaves alone the environment that these tests are running in.
    return run("make", target, f"CONTEXT={cluster.context}", "INSTALLED=", check=check)


def helm(cluster, namespace, *args, version=4, check=True):
    flags = ["--kube-context", cluster.context, "--namespace", namespace]
    return run(program(f"helm{version}"), *flags, *args, check=check)


def side_by_side(function, items):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


def records(cluster):
    """The leftover records, in whichever namespace."""
    return [json.loads(each["data"][KEY]) for each in cluster.list("ConfigMap", labels=LABEL)]


def credentials(cluster):
    """The data of the demo backends' Secrets."""
    found = cluster.list("Secret", labels="!owner")
    return [each["data"] for each in found if each["metadata"]["name"].startswith("demo-")]


def forget_the_operators(cluster, *namespaces):
    """Remove what an uninstall keeps, so that the next test starts from a new cluster."""
    cluster.kubectl("delete", "crd", "--selector=app.kubernetes.io/managed-by=Helm")
    cluster.kubectl("delete", "namespace", "--ignore-not-found", *namespaces)


def managed(kind, namespace, name, **more):
    """A Backup, Database or Wormhole whose resources all have `name` in theirs."""
    spec = {
        "Backup": {},
        "Database": {"name": name},
        "Wormhole": {"hostname": name, "selector": {"app": name}, "ports": [{"port": 80}]},
    }[kind]
    return {
        "apiVersion": f"{kind.lower()}.example.com/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec | more,
    }


class Backends:
    def __init__(self, cluster, variables):
        self._cluster = cluster
        self._s3 = boto3.Session().client("s3")
        _, key, secret = variables["DNS_TSIG"].split(":")
        self._zone = Zone(variables["DNS_ZONE"], int(variables["DNS_PORT"]), key, secret)

    def sql(self, statement, **login):
        with psycopg.connect(autocommit=True, **login) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def contents(self):
        """All that the operators can have made, as (where, name)."""
        keys = self._s3.list_objects_v2(Bucket="backups").get("Contents", [])
        uploads = self._s3.list_multipart_uploads(Bucket="backups").get("Uploads", [])
        leases = self._cluster.list("Lease", labels="wormhole.example.com/name")
        exits = self._cluster.list("Service", labels="wormhole.example.com/name")
        return {
            *(("s3", each["Key"]) for each in keys + uploads),
            *self.sql(
                "SELECT 'database', datname FROM pg_database WHERE oid >= 16384 UNION ALL"
                " SELECT 'role', rolname FROM pg_roles WHERE oid >= 16384 AND NOT rolcreaterole"
            ),
            *(("dns", record.name) for record in self._zone.records()),
            *(("lease", _label(each)) for each in leases),
            *(("exit", _label(each)) for each in exits if "externalName" in each["spec"]),
        }

    def holding(self, name):
        """The places that hold something with `name` in its name."""
        return {where for where, what in self.contents() if name in what}


def _label(obj):
    return obj["metadata"]["labels"]["wormhole.example.com/name"]


@contextmanager
def connected(cluster):
    with demo_backends(cluster.context) as variables, environment.isolated(variables):
        yield Backends(cluster, variables)


@contextmanager
def blocked_deletion(cluster, backends, namespace, **spec):
    """A deleted Database whose cleanup cannot finish until the block ends."""
    database = cluster.wait_ready(cluster.create(managed("Database", namespace, "held", **spec)))
    ((role,),) = backends.sql("SELECT datdba::regrole::text FROM pg_database WHERE datname='held'")
    backends.sql(f"CREATE SCHEMA elsewhere AUTHORIZATION {role}")
    try:
        cluster.delete(database)
        yield database
    finally:
        backends.sql("DROP SCHEMA elsewhere")
