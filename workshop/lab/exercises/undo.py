"""Exercise 12: a namespace deleted by mistake. The checks judge the cluster as it was left."""

import psycopg

from finalizer_tools.errors import Failure
from finalizers import Body
from lab.bench import PATIENCE, Bench, manifest, require, soon

ROWS = 3


def set_scene(bench: Bench) -> None:
    cluster, sandbox = bench.cluster, bench.sandbox
    bench.empty_namespace("shop")
    sandbox.ensure("database-operator", "backup-operator")
    cluster.kubectl("create", "--filename", bench.folder / "scene.yaml")
    cluster.wait_ready(_existing(bench, "Database", "orders", "shop"))
    backup = cluster.wait_ready(_existing(bench, "Backup", "nightly", "shop"))
    table = f"CREATE TABLE sales AS SELECT generate_series(1, {ROWS}) AS id"
    bench.sql(f"SET ROLE orders; {table}", database="orders")
    uid = _existing(bench, "Namespace", "shop")["metadata"]["uid"]
    data = {"namespace": uid, "archive": backup["status"]["url"]}
    cluster.apply(manifest("v1", "ConfigMap", "undo", None, namespace="checker") | {"data": data})


def _existing(bench: Bench, kind: str, name: str, namespace: str | None = None) -> Body:
    found = bench.cluster.get(kind, name, namespace)
    require(found, f"{kind} {name} is gone.")
    assert found
    return found


def _original(bench: Bench, key: str) -> str:
    if not (scene := bench.cluster.get("ConfigMap", "undo", "checker")):
        raise Failure("there is nothing to judge; run `make workshop-start N=12`")
    return str(scene["data"][key])


def _ready(bench: Bench, kind: str, name: str) -> Body:
    def has(condition: str) -> bool:
        conditions = _existing(bench, kind, name, "shop").get("status", {}).get("conditions", [])
        return any((each["type"], each["status"]) == (condition, "True") for each in conditions)

    soon(lambda: has("Ready") or has("Stalled"), PATIENCE)
    require(soon(lambda: has("Ready"), 5), f"{kind} {name} is not Ready: `kubectl describe` it.")
    return _existing(bench, kind, name, "shop")


def the_namespace_was_deleted_and_is_back(bench: Bench) -> None:
    uid = _original(bench, "namespace")
    now = _existing(bench, "Namespace", "shop")["metadata"]["uid"]
    require(now != uid, "Namespace shop has not been deleted yet.")


def the_database_has_its_rows(bench: Bench) -> None:
    _ready(bench, "Database", "orders")
    try:
        rows = bench.sql("SELECT id FROM sales", database="orders")
    except psycopg.Error:
        rows = []
    require(len(rows) == ROWS, "Database orders is back, but its rows are lost.")


def the_backup_has_its_archive(bench: Bench) -> None:
    url = _ready(bench, "Backup", "nightly")["status"]["url"]
    require(url == _original(bench, "archive"), "Backup nightly is back, but with a new snapshot.")


def the_configmap_is_back(bench: Bench) -> None:
    data = _existing(bench, "ConfigMap", "settings", "shop").get("data")
    require(data == {"currency": "EUR"}, "ConfigMap settings is back, but with other data.")


CHECKS = [
    the_namespace_was_deleted_and_is_back,
    the_database_has_its_rows,
    the_backup_has_its_archive,
    the_configmap_is_back,
]
