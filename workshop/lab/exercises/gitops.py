"""Exercise 10: a replay of the order in which Argo CD deletes. Argo CD itself does not run."""

import re
from collections import defaultdict
from functools import partial

import yaml

from finalizer_tools.testing import ClusterError
from finalizers import Body
from finalizers.kube.kubectl_yaml import Loader
from lab.bench import Bench, Wrong, require, soon

WAVE = "argocd.argoproj.io/sync-wave"
KINDS = ["Deployment", "DatabaseServer", "Database"]
"""Argo CD promises no order within a wave, so the replay takes this one, the worst."""


def _read(bench: Bench) -> list[Body]:
    try:
        documents = filter(None, yaml.load_all(bench.file("app.yaml").read_bytes(), Loader))
        app = sorted(documents, key=lambda body: KINDS.index(body["kind"]))
    except yaml.YAMLError as error:
        raise Wrong(f"app.yaml is not YAML: {error}") from None
    except (LookupError, TypeError, ValueError):
        app = []
    whole = [body["kind"] for body in app] == KINDS
    require(whole, f"app.yaml must hold one each of {', '.join(KINDS)}, and nothing else.")
    return app


def _name(body: Body) -> str:
    return f"{body['kind']}/{body['metadata']['name']}"


def _wave(body: Body) -> int:
    wave = (body["metadata"].get("annotations") or {}).get(WAVE, "0")
    valid = isinstance(wave, str) and re.fullmatch(r"[-+]?[0-9]+", wave)
    require(valid, f'The wave of {_name(body)} must be a whole number in quotes, such as "1".')
    return int(wave)


def _create(bench: Bench, app: list[Body]) -> None:
    _, server, database = app
    uses_it = database.get("spec", {}).get("server") == server["metadata"]["name"] != "default"
    require(uses_it, "The Database must use the app's own DatabaseServer.")
    bench.wipe()
    bench.sandbox.ensure("database-operator")
    server["spec"] = bench.sandbox.backend("postgres")[0] | {"secretName": "databaseserver-default"}
    for body in app:
        try:
            bench.cluster.apply(body)
        except ClusterError as error:
            raise Wrong(f"The API server refused {_name(body)}: {error}") from None
    bench.cluster.wait_ready(database)


def _hang(bench: Bench, body: Body) -> str | None:
    """Why this deletion can never finish, if that is certain."""
    if (now := bench.cluster.read(body)) is None:
        return None
    held = set(now["metadata"].get("finalizers", ())) - {"foregroundDeletion"}
    if held and bench.sandbox.state("database-operator") == "stopped":
        return f"{_name(body)} waits for an operator that has been deleted"
    users = [
        each
        for each in bench.cluster.list("Database")
        if "deletionTimestamp" not in each["metadata"]
    ]
    if users and now["status"].get("cleanup", {}).get("reason") == "InUse":
        return f"{_name(body)} is in use by {_name(users[0])}, whose wave has not come"
    return None


def _is_decided(bench: Bench, body: Body) -> bool:
    return bool(not bench.cluster.read(body) or _hang(bench, body))


def the_teardown_finishes(bench: Bench) -> None:
    app, waves = _read(bench), defaultdict(list)
    for body in app:
        waves[_wave(body)].append(body)
    _create(bench, app)
    for wave, members in sorted(waves.items(), reverse=True):
        print(f"Deleting wave {wave}: {', '.join(map(_name, members))}", flush=True)
        for body in members:
            if body["kind"] == "Deployment":  # The sandbox runs no Pods: this process stands in.
                bench.sandbox.stop("database-operator")
            bench.cluster.delete(body, "foreground")
        for body in members:
            soon(partial(_is_decided, bench, body))
            cause = _hang(bench, body) or f"{_name(body)} is still there"
            require(not bench.cluster.read(body), f"Wave {wave} hangs: {cause}.")
    require(not bench.tenants(), f"The app is gone, but PostgreSQL still has {bench.tenants()}.")


CHECKS = [the_teardown_finishes]
