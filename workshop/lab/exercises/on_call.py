"""Exercise 8: three stuck deletions. The checks judge the cluster as the learner left it."""

import psycopg

from finalizer_tools.errors import Failure
from finalizers import Body
from lab.bench import PATIENCE, Bench, manifest, require, soon
from lab.ledgers import LEDGERS

ROWS = 12


def set_scene(bench: Bench) -> None:
    cluster = bench.cluster
    bench.empty_namespace("legacy")
    bench.use("ledger-operator", bench.root / "lab/step_up.py")
    bench.sandbox.ensure("ledger-operator", "database-operator")
    ledger = cluster.apply(manifest(LEDGERS.api_version, "Ledger", "sales", {}, namespace="legacy"))
    cluster.wait_ready(ledger)
    bench.sandbox.stop("ledger-operator")
    cluster.delete(manifest("v1", "Namespace", "legacy", None))

    cluster.kubectl("create", "--filename", bench.folder / "scene.yaml")
    pod = manifest("v1", "Pod", "migration", None)
    cluster.patch(pod, {"status": {"phase": "Succeeded"}}, "status")
    cluster.delete(manifest("v1", "PersistentVolumeClaim", "scratch", None))

    database = bench.database("orders")
    bench.sql("CREATE DATABASE finance")
    table = f"CREATE TABLE revenue AS SELECT generate_series(1, {ROWS}) AS month"
    bench.sql(f"{table}; ALTER TABLE revenue OWNER TO orders", database="finance")
    cluster.delete(database)
    cluster.wait(database, lambda now: now["status"]["cleanup"]["step"] == "drop-role")
    cluster.wait(ledger, lambda now: now["metadata"]["deletionTimestamp"])
    cluster.apply(manifest("v1", "ConfigMap", "on-call", None, namespace="checker"))


def _gone(bench: Bench, kind: str, name: str, *, moving: object) -> bool:
    """Wait only if the cause of the delay has been removed."""
    return soon(lambda: not bench.cluster.get(kind, name), PATIENCE if moving else 0)


def _is_live(body: Body | None) -> bool:
    return body is not None and "deletionTimestamp" not in body["metadata"]


def the_scene_was_set(bench: Bench) -> None:
    if not bench.cluster.get("ConfigMap", "on-call", "checker"):
        raise Failure("there is nothing to judge; run `make workshop-start N=8`")


def the_namespace_is_gone_with_its_table(bench: Bench) -> None:
    running = bench.sandbox.state("ledger-operator") == "running"
    moving = running or not bench.cluster.list("Ledger", "legacy")
    require(_gone(bench, "Namespace", "legacy", moving=moving), "Namespace legacy is still stuck.")
    require(
        not bench.cluster.list("Ledger", "legacy"),
        "Namespace legacy was forced, and its Ledger is stranded in etcd.",
    )
    records = bench.cluster.leftovers()
    recorded = any(each["owner"]["name"] == "sales" for each in records)
    if running and any(each["state"] == "Deferred" for each in records):
        soon(lambda: not bench.relations())
    fate = "is still there: see `finalizers leftovers`" if recorded else "leaked"
    require(not bench.relations(), f"Namespace legacy is gone, but its Ledger's table {fate}.")


def the_claim_is_gone_after_its_pod(bench: Bench) -> None:
    pod = bench.cluster.get("Pod", "migration")
    gone = _gone(bench, "PersistentVolumeClaim", "scratch", moving=not pod)
    require(gone, "PersistentVolumeClaim scratch is still stuck.")
    require(not pod, "The claim scratch was taken from under the Pod that uses it.")
    kept = _is_live(bench.cluster.get("PersistentVolumeClaim", "uploads"))
    require(kept, "The claim uploads was not stuck, and it has been deleted.")


def the_database_is_gone_and_finance_is_whole(bench: Bench) -> None:
    try:
        rows = bench.sql("SELECT month FROM revenue", database="finance")
    except psycopg.Error:
        rows = []
    require(len(rows) == ROWS, "The table revenue in the database finance has lost its rows.")
    owner = "SELECT 1 FROM pg_tables WHERE tablename = 'revenue' AND tableowner = 'orders'"
    moving = not bench.sql(owner, database="finance")
    require(_gone(bench, "Database", "orders", moving=moving), "Database orders is still stuck.")
    dropped = soon(lambda: "role orders" not in bench.tenants(), PATIENCE if moving else 0)
    require(dropped, "Database orders is gone, but its role can still log in to PostgreSQL.")


CHECKS = [
    the_scene_was_set,
    the_namespace_is_gone_with_its_table,
    the_claim_is_gone_after_its_pod,
    the_database_is_gone_and_finance_is_whole,
]
