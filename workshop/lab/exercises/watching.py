"""Exercise 1: the learner's patch must remove one finalizer, and never another."""

import secrets
from contextlib import suppress

import yaml

from finalizer_tools.testing import ClusterError
from finalizers import Body
from finalizers.kube.kubectl_yaml import Loader
from lab.bench import Bench, Wrong, manifest, require, soon

AUDIT = "workshop.example.com/audit"
CLEANUP = "database.example.com/cleanup"


def set_scene(bench: Bench) -> None:
    bench.database("orders", finalizers=[AUDIT])


def _patch(bench: Bench) -> list[Body]:
    try:
        patch = yaml.load(bench.file("release.yaml").read_bytes(), Loader)
    except yaml.YAMLError as error:
        raise Wrong(f"release.yaml is not YAML: {error}") from None
    require(isinstance(patch, list), "release.yaml must be a list of JSON Patch operations.")
    return list(patch)


def leaves_the_operator_its_turn(bench: Bench) -> None:
    cluster, patch, name = bench.cluster, _patch(bench), f"probe{secrets.token_hex(2)}"
    database = bench.database(name, namespace="checker", finalizers=[AUDIT])
    bench.sandbox.pause("database-operator")
    try:
        cluster.delete(database)
        cluster.patch(database, patch)
        left = cluster.read(database)
    except ClusterError as error:
        raise Wrong(f"The API server refused your patch: {error}") from None
    finally:
        bench.sandbox.resume("database-operator")
    held = left["metadata"]["finalizers"] if left else []
    require(CLEANUP in held, f"Your patch removed {CLEANUP}, so no cleanup was sure to run.")
    require(AUDIT not in held, f"Your patch left {AUDIT}, so the Database stays for ever.")
    cleaned = soon(lambda: not cluster.read(database) and f"database {name}" not in bench.tenants())
    require(cleaned, "The cleanup did not finish: see `finalizers sandbox logs database-operator`.")


def is_safe_when_the_list_has_changed(bench: Bench) -> None:
    theirs = "example.org/backup"
    for before in ([theirs, AUDIT], [AUDIT, theirs]):
        body = manifest("v1", "ConfigMap", "probe", None, namespace="checker", finalizers=before)
        body = bench.cluster.create(body)
        try:
            with suppress(ClusterError):  # A refusal is safe: you would look, and try again.
                body = bench.cluster.patch(body, _patch(bench))
        finally:
            bench.discard(body)
        after = body["metadata"].get("finalizers", [])
        require(
            after in (before, [theirs]),
            f"Had the list changed to {before} since you looked, your patch would leave {after}.",
        )


CHECKS = [leaves_the_operator_its_turn, is_safe_when_the_list_has_changed]
