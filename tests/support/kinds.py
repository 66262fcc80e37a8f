"""The three kinds, and how to see what their backends hold without asking their operators.

Nothing here imports an operator or reads an object's status. What an object makes has that
object's name in its own, so tests give each object a name that nothing else has.
"""

import base64
import json
from functools import cached_property

from psycopg.sql import SQL, Identifier

CONSENT = "wormhole.example.com/accept-from"


class Kind:
    kind: str
    finalizer: str
    backend_kind: str
    backend_field: str
    server: str
    """The sandbox's name for the backend."""
    count: int
    """How many things a Ready object has there."""
    precious: str
    """The start of the name of the one that must outlive an adoption unchanged."""
    children: tuple[str, ...] = ()
    names_are_shared = True
    """Whether objects in two namespaces can ask for the same resource."""

    def __init__(self, installation):
        self.operator = f"{self.kind.lower()}-operator"
        self.installation, self.cluster = installation, installation.home_of(self.operator)
        self.group = f"{self.kind.lower()}.example.com"

    def __repr__(self):
        return self.kind

    @cached_property
    def default(self):
        return self.cluster.get(self.backend_kind, "default")["spec"]

    def manifest(self, namespace, name, *, guest, **spec):
        """`guest` is a namespace that accepts exits."""
        return {
            "apiVersion": f"{self.group}/v1alpha1",
            "kind": self.kind,
            "metadata": {"namespace": namespace, "name": name},
            "spec": self.spec(name, guest) | spec,
        }

    def found(self, obj):
        """The part of `things` that is named after this object."""
        name = obj["metadata"]["name"]
        return {thing: state for thing, state in self.things().items() if name in thing}

    def data(self, obj):
        found = self.found(obj)
        return [state for thing, state in found.items() if thing.startswith(self.precious)]

    def spec(self, name, guest):
        raise NotImplementedError

    def things(self):
        """All that is in the backend: each thing's name, and a state that changes if it does."""
        raise NotImplementedError

    def plant(self, obj):
        """Put something with no mark where this object would put its own."""
        raise NotImplementedError

    def plant_for_import(self, obj):
        """The same, in such a way that the operator has the rights to take it over."""
        self.plant(obj)

    def remove_by_hand(self, obj):
        raise NotImplementedError


class Backups(Kind):
    kind, finalizer = "Backup", "backup.example.com/cleanup"
    backend_kind, backend_field, server = "BackupLocation", "location", "s3"
    count, precious, names_are_shared = 2, "archive ", False

    def spec(self, name, guest):
        return {"resources": ["configmaps"], "selector": {"matchLabels": {"app": "shop"}}}

    def things(self):
        things = {}
        for version in self._versions():
            what = "archive" if version["Key"].endswith(".gz") else "key"
            state = (version["VersionId"], version.get("ETag"))
            things.setdefault(f"{what} {version['Key']}", []).append(state)
        for page in self._pages("list_multipart_uploads"):
            things |= {f"upload {each['Key']}": None for each in page.get("Uploads", ())}
        return things

    def plant(self, obj, content="not the operator's"):
        self.installation.s3.put_object(
            Bucket=self.default["bucket"], Key=self._folder(obj) + "notes.txt", Body=content
        )

    def remove_by_hand(self, obj):
        # The mark sorts last, so the operator never sees an archive without one.
        for each in sorted(self._versions(Prefix=self._folder(obj)), key=lambda one: one["Key"]):
            self.installation.s3.delete_object(
                Bucket=self.default["bucket"], Key=each["Key"], VersionId=each["VersionId"]
            )

    def _folder(self, obj):
        meta, prefix = obj["metadata"], self.default["prefix"].rstrip("/")
        return f"{prefix}/_{self.group}/{meta['namespace']}/{meta['name']}/".lstrip("/")

    def _versions(self, **options):
        for page in self._pages("list_object_versions", **options):
            yield from (*page.get("Versions", ()), *page.get("DeleteMarkers", ()))

    def _pages(self, call, **options):
        return self.installation.s3.get_paginator(call).paginate(
            Bucket=self.default["bucket"], **options
        )


class Databases(Kind):
    kind, finalizer = "Database", "database.example.com/cleanup"
    backend_kind, backend_field, server = "DatabaseServer", "server", "postgres"
    count, precious, children = 2, "database ", ("Secret",)

    def spec(self, name, guest):
        return {"name": name}

    def things(self):
        query = """
            SELECT 'role ' || rolname, concat_ws(' ', oid, rolcanlogin, md5(rolpassword),
                                                 shobj_description(oid, 'pg_authid'))
            FROM pg_authid
            UNION SELECT 'database ' || datname, concat_ws(' ', oid, datdba, datallowconn, datacl)
            FROM pg_database"""
        with self.installation.connect() as postgres:
            return dict(postgres.execute(query).fetchall())

    def plant(self, obj):
        self.run(obj, "CREATE ROLE {0} LOGIN", "CREATE DATABASE {0} OWNER {0} TEMPLATE template0")

    def plant_for_import(self, obj):
        self.plant(obj)
        secret = self.cluster.get("Secret", self.default["secretName"], self.cluster.namespace)
        admin = Identifier(base64.b64decode(secret["data"]["username"]).decode().strip())
        self.run(obj, f"GRANT {{0}} TO {admin.as_string()} WITH ADMIN OPTION")

    def remove_by_hand(self, obj):
        self.run(obj, "DROP DATABASE IF EXISTS {0} WITH (FORCE)", "DROP ROLE IF EXISTS {0}")

    def run(self, obj, *statements):
        with self.installation.connect() as postgres:
            for statement in statements:
                postgres.execute(SQL(statement).format(Identifier(obj["spec"]["name"])))


class Wormholes(Kind):
    kind, finalizer = "Wormhole", "wormhole.example.com/collapse"
    backend_kind, backend_field, server = "WormholePool", "pool", "dns"
    count, precious, children = 4, "A ", ("Service", "ConfigMap")

    def spec(self, name, guest):
        ports = [{"port": 80}]
        return {"hostname": name, "selector": {"app": "shop"}, "ports": ports, "exits": [guest]}

    def things(self):
        things = self._states()
        for record in self.installation.dns.records():
            # The index's names are shared, so each of its records is a thing of its own.
            where = record.value if "._addresses." in record.name else record.name
            things.setdefault(f"{record.type} {where}", []).append(record.value)
        return things

    def found(self, obj):
        """By lookups, because a deployed zone may deny transfers."""
        name, hostname = obj["metadata"]["name"], obj["spec"]["hostname"]
        found = {thing: state for thing, state in self._states().items() if name in thing}
        for type, where in [("A", hostname), ("TXT", f"_owner.{hostname}")]:
            if values := self.installation.dns.lookup(where, type):
                found[f"{type} {where}"] = values
        return found

    def plant(self, obj):
        self.installation.dns.add(obj["spec"]["hostname"], "A", "192.0.2.1")

    def remove_by_hand(self, obj):
        hostname = obj["spec"]["hostname"]
        # The mark goes first, or an address that the operator repairs in between would lose it.
        self.installation.dns.remove(f"_owner.{hostname}")
        self.installation.dns.remove(hostname)
        for thing, body in self._objects().items():
            if obj["metadata"]["name"] in thing:
                self.cluster.delete(body)

    def _states(self):
        return {
            thing: (body["metadata"]["uid"], self._annotations(body), body["spec"])
            for thing, body in self._objects().items()
        }

    def _annotations(self, body):
        """Without the terms that only one version of a Lease has: an upgrade rewrites those."""
        annotations = dict(body["metadata"].get("annotations", {}))
        if text := annotations.get(key := f"{self.group}/terms"):
            annotations[key] = json.loads(text) | dict.fromkeys(
                ["version", "exits", "inheritedFrom"]
            )
        return annotations

    def _objects(self):
        """Address Leases and exits: in the cluster, but out of the garbage collector's reach."""
        leases = {
            f"lease {each['metadata']['name']} of {each['spec'].get('holderIdentity')}": each
            for each in self.cluster.list("Lease", self.cluster.namespace)
            if each["metadata"]["name"].startswith("address-")
        }
        return leases | {
            "exit {namespace}/{name}".format_map(each["metadata"]): each
            for each in self.cluster.list("Service")
            if each["spec"]["type"] == "ExternalName"
        }


KINDS = (Backups, Databases, Wormholes)
