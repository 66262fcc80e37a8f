"""The workshop's own sandbox, and the learner's folder for one exercise."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from psycopg.sql import SQL, Identifier

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.folder import Folder
from finalizer_tools.sandbox.s3 import S3
from finalizer_tools.testing import ClusterError, eventually
from finalizers import Body
from finalizers.leftovers.record import LABEL
from lab.ledgers import LEDGERS

OPERATORS = ("ledger-operator", "audit-operator")
NAMESPACES = ("default", "reports", "checker")
PATIENCE = 60
"""Seconds to wait for something that should happen at once."""


class Wrong(Exception):
    """What a checker found: one argument for each problem."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Wrong(otherwise)


def soon(condition: Callable[[], object], timeout: float = PATIENCE) -> bool:
    try:
        return bool(eventually(condition, timeout))
    except AssertionError:
        return False


def manifest(api_version: str, kind: str, name: str, spec: Body | None, **metadata: Any) -> Body:
    body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}
    return body if spec is None else body | {"spec": spec}


def sandbox_path(root: Path) -> Path:
    return root / "mine/.sandbox"


def file_of(operator: str) -> str:
    return f"{operator.replace('-', '_')}.py"


def prepare(sandbox: Sandbox, root: Path) -> None:
    """Install what the exercises need, and write the file that points a shell at it."""
    sandbox.ensure("postgres", "controller-manager")
    sandbox.install("database-operator", "backup-operator")
    sandbox.link("kubectl", "psql")
    for name in set(OPERATORS) - set(sandbox.folder.read()["operators"]):
        env = {key: value for key, value in sandbox.env.items() if key.startswith("PG")} | {
            "PYTHONPATH": str(root),
            "KUBECONFIG": str(sandbox.kubeconfig),  # An answer may need any right.
            "WORKSHOP_OPERATOR": str(sandbox.directory / "home" / file_of(name)),
        }
        sandbox.add_operator("lab.in_sandbox:controller", name, env, start=False)
    env = sandbox.env | {"PSQL_PAGER": "cat"}
    env["PATH"] = os.pathsep.join([str(root / "bin"), env["PATH"]])
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    (root / "mine/env").touch(mode=0o600)
    (root / "mine/env").write_text("".join(exports))


class Bench:
    def __init__(self, root: Path, number: int) -> None:
        if not Folder(sandbox_path(root)).is_sandbox():
            raise Failure("the workshop's sandbox is not up; run `make workshop-up`")
        self.sandbox = Sandbox(sandbox_path(root))
        self.cluster = self.sandbox.cluster
        self.root, self.number = root, number
        self.folder = next(root.glob(f"{number:02}-*"))
        self.mine = root / "mine" / str(number)
        self.operators = [
            name for name in OPERATORS if (self.folder / "starter" / file_of(name)).exists()
        ]

    def end_outages(self) -> None:
        self.sandbox.ensure("postgres", "s3", "controller-manager")

    def file(self, name: str) -> Path:
        if not (path := self.mine / name).is_file():
            raise Failure(f"there is no {path}; run `make workshop-start N={self.number}`")
        return path

    def copy_starter(self) -> None:
        """Files that the learner already has are kept."""
        for file in self.folder.glob("starter/*.*"):
            self.mine.mkdir(exist_ok=True)
            if not (self.mine / file.name).exists():
                shutil.copyfile(file, self.mine / file.name)

    def run_operators(self) -> None:
        """Restart the learner's operators from their files, and wait until they are up."""
        self.kill_operators()
        for name in self.operators:
            self.use(name, self.file(file_of(name)))
            self.sandbox.component(name).process.log.unlink(missing_ok=True)
        self.sandbox.ensure(*self.operators)

    def use(self, operator: str, file: Path | None) -> None:
        """Choose the file that the sandbox runs under this name."""
        link = self.sandbox.directory / "home" / file_of(operator)
        link.unlink(missing_ok=True)
        if file:
            link.symlink_to(file)

    @contextmanager
    def without_operators(self) -> Iterator[None]:
        """They would work on the checker's Ledgers too."""
        running = [name for name in OPERATORS if self.sandbox.state(name) != "stopped"]
        self.kill_operators()
        try:
            yield
        finally:
            for name in running:
                self.sandbox.start(name, wait=False)

    def kill_operators(self) -> None:
        for name in OPERATORS:
            self.sandbox.kill(name)

    def sql(self, statement: str, *names: str, database: str = "postgres") -> list[Any]:
        """Run a statement as the superuser, and return the first column of any result."""
        with self.sandbox.connect(dbname=database) as connection:
            cursor = connection.execute(SQL(statement).format(*map(Identifier, names)))
            return [row[0] for row in cursor] if cursor.description else []

    def relations(self, kinds: str = "rS") -> list[str]:
        """The tables (r) and sequences (S) that Ledgers have made."""
        return self.sql(
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
            f" AND relkind::text ~ '[{kinds}]' ORDER BY 1"
        )

    def tenants(self) -> list[str]:
        """The databases and roles that were not there when PostgreSQL started."""
        return self.sql(
            "SELECT 'database ' || datname FROM pg_database"
            " WHERE datname !~ '^(postgres|template.)$'"
            " UNION SELECT 'role ' || rolname FROM pg_roles"
            " WHERE NOT rolsuper AND rolname !~ '^(pg_|finalizers_admin$)' ORDER BY 1"
        )

    def database(self, name: str, **metadata: Any) -> Body:
        """A Ready Database, from the real operator."""
        self.sandbox.ensure("database-operator")
        spec = {"server": "default", "name": name}
        body = manifest("database.example.com/v1alpha1", "Database", name, spec, **metadata)
        return self.cluster.wait_ready(self.cluster.apply(body))

    def discard(self, body: Body) -> None:
        """The shortcut that the workshop warns of. Whoever takes it must clean the backend."""
        meta = body["metadata"]
        if "namespace" in meta and not self.cluster.get("Namespace", meta["namespace"]):
            self.cluster.ensure_namespace(meta["namespace"])  # A forced one strands its objects.
        with suppress(ClusterError):  # It may go by itself at any point.
            self.cluster.delete(body)
            self.cluster.patch(body, {"metadata": {"finalizers": None}})
        if body["kind"] == "Pod":
            flags = ["--force", "--ignore-not-found", "--wait=false"]
            self.cluster.kubectl("delete", "pod", meta["name"], "-n", meta["namespace"], *flags)
        self.cluster.wait_gone(body)

    def drop(self, containing: str = "") -> None:
        for kind, word in (("r", "TABLE"), ("S", "SEQUENCE")):
            if names := [name for name in self.relations(kind) if containing in name]:
                self.sql(f"DROP {word} IF EXISTS {', '.join(['{}'] * len(names))} CASCADE", *names)

    def empty_bucket(self) -> None:
        bucket = self.sandbox.backend("s3")[0]["bucket"]
        with closing(S3(self.sandbox.folder).client()) as s3:
            for each in s3.list_object_versions(Bucket=bucket).get("Versions", []):
                s3.delete_object(Bucket=bucket, Key=each["Key"], VersionId=each["VersionId"])

    def empty_namespace(self, name: str) -> None:
        """Make it if need be. Deleting and making it again would take the cluster five seconds."""
        cluster = self.cluster
        found = cluster.get("Namespace", name)
        if found and found["metadata"].get("deletionTimestamp"):
            cluster.wait_gone(found)
        cluster.ensure_namespace(name)
        if name != "checker":  # The pages wait for Events, and must not find old ones.
            cluster.request("DELETE", f"/api/v1/namespaces/{name}/events")
        for body in [*cluster.list("ConfigMap", name), *cluster.list("Secret", name)]:
            self.discard(body)

    def wipe(self) -> None:
        """Remove all that any exercise, or any attempt at one, has left."""
        cluster = self.cluster
        self.kill_operators()
        for name in OPERATORS:
            self.use(name, None)
        self.end_outages()
        servers = [
            each for each in cluster.list("DatabaseServer") if each["metadata"]["name"] != "default"
        ]
        if databases := [*cluster.list("Database"), *servers]:
            self.sandbox.kill("database-operator")
        kinds = ("Ledger", "Deployment", "StatefulSet", "Pod", "PersistentVolumeClaim", "Node")
        self.sandbox.kill("backup-operator")
        for body in [*databases, *cluster.list("Backup")]:
            self.discard(body)
        self.empty_bucket()
        for kind in kinds:
            for body in cluster.list(kind):
                self.discard(body)
        self.drop()
        for what, _, name in (each.partition(" ") for each in self.tenants()):
            force = "WITH (FORCE)" if what == "database" else ""
            self.sql(f"DROP {what} IF EXISTS {{}} {force}", name)
        for namespace in NAMESPACES:
            self.empty_namespace(namespace)
        for body in cluster.list("ConfigMap", self.sandbox.namespace, LABEL):
            self.discard(body)
        self.install_plain_crd()

    def install_plain_crd(self) -> None:
        """A Controller replaces it with its own, which has other fields."""
        self.cluster.install_crd(yaml.safe_load((self.root / "crd.yaml").read_bytes()))
        sample = manifest(LEDGERS.api_version, "Ledger", "dry-run", {"table": "table"})
        path = f"{LEDGERS.path('dry-run', 'default')}?dryRun=All&fieldManager=sandbox"

        def is_in_force() -> bool:
            with suppress(ClusterError):
                self.cluster.request("PATCH", path, sample, "application/apply-patch+yaml")
                return True
            return False

        eventually(is_in_force)
