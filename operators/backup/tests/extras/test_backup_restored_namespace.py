"""A restore gives a namespace that works, beside the original or in its place."""

import pytest
import yaml

from backup_operator.backend.folder import ARCHIVE
from finalizer_tools.testing import eventually
from support import database, wormhole
from support.backup import configmap, delete, pack, run
from support.doctor import finalizers
from support.shelves import events

pytestmark = pytest.mark.slow

# The volume has a class of its own, or a claim that another test left Pending could take it.
APP = """
{apiVersion: v1, kind: Service, metadata: {name: edge},
 spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: NAMESPACE},
 spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none},
        storageClassName: NAMESPACE}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}},
        storageClassName: NAMESPACE}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: urls}, data: {api: web.NAMESPACE.svc}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias},
 spec: {type: ExternalName, externalName: web.NAMESPACE.svc.cluster.local}}
"""


def snapshot(cluster, store, namespace, *kinds):
    """An archive of format 1 holds objects just as the API server lists them."""
    listed = cluster.kubectl("get", ",".join(kinds), "-n", namespace, "-o", "yaml").stdout
    return archive_of(store, yaml.safe_load(listed)["items"])


def archive_of(store, bodies):
    store.put(f"snapshot/{ARCHIVE}", pack(bodies))
    return f"s3://{store.bucket}/snapshot/"


def restore(cluster, store, url, *options):
    done = run(store, "restore", url, *options)
    cluster.kubectl("apply", "-f", "-", input=done.stdout)
    return done.stderr


def lose(cluster, namespace):
    delete(cluster, cluster.get("Namespace", namespace))
    cluster.ensure_namespace(namespace)


@pytest.mark.parametrize("moved", [True, False], ids=["beside the original", "in its place"])
def test_what_the_cluster_assigned_is_left_out(sandbox, cluster, namespace, store, moved):
    sandbox.ensure("controller-manager")
    for command in (
        "job migrate --image=example.invalid/migrate",
        "deployment web --image=example.invalid/web",
        "service nodeport web --tcp=80",
        f"rolebinding reader --clusterrole=view --serviceaccount={namespace}:default",
    ):
        cluster.kubectl("-n", namespace, "create", *command.split())
    cluster.kubectl("-n", namespace, "apply", "-f", "-", input=APP.replace("NAMESPACE", namespace))
    claim = cluster.get("PersistentVolumeClaim", "data", namespace)
    volume = cluster.wait(claim, lambda now: now["status"]["phase"] == "Bound")["spec"][
        "volumeName"
    ]
    kinds = "configmaps", "services", "pvc", "jobs", "deployments", "rolebindings"
    url = snapshot(cluster, store, namespace, *kinds)
    there = cluster.new_namespace() if moved else namespace
    if not moved:
        lose(cluster, namespace)

    said = restore(cluster, store, url, "--namespace", there)

    claim = cluster.get("PersistentVolumeClaim", "data", there)
    eventually(lambda: events(cluster, claim))  # The volume controller has seen it.
    assert cluster.read(claim)["status"]["phase"] == "Pending"
    assert f"the files that were on {volume}" in said and "new node ports" in said
    assert cluster.get("RoleBinding", "reader", there)["subjects"][0]["namespace"] == there
    alias = cluster.get("Service", "alias", there)["spec"]["externalName"]
    assert alias == f"web.{there}.svc.cluster.local"
    assert cluster.get("Job", "migrate", there) and cluster.get("Service", "edge", there)
    assert ("ConfigMap urls: data.api may still refer" in said) == moved


@pytest.mark.parametrize("kept", [True, False], ids=["within a recovery window", "with none"])
@pytest.mark.not_copied
def test_a_database_and_a_wormhole_come_up_with_nothing_deleted_by_hand(
    sandbox, cluster, namespace, store, kept
):
    sandbox.ensure("database-operator", "wormhole-operator", "controller-manager")
    spec = {"recoveryWindow": "1h"} if kept else {}
    orders = cluster.create(database.manifest(namespace, database.unique(), "orders", **spec))
    objects = [orders, cluster.create(wormhole.manifest(namespace, **spec))]
    for each in objects:
        cluster.wait_ready(each)
    with database.log_in(cluster, orders) as connection:
        database.fill(connection)
    kinds = "configmaps", "secrets", "services", "databases", "wormholes"
    url = snapshot(cluster, store, namespace, *kinds)
    lose(cluster, namespace)

    said = restore(cluster, store, url)

    assert "left out: Secret orders" in said and "left out: Service shop" in said
    for name in ("database/orders", "wormhole/shop") if kept else ():
        done = finalizers(cluster.kubeconfig, "leftovers", "approve", name, "-n", namespace)
        assert done.status == 0, done.err
    copies = [cluster.wait_ready(cluster.read(each)) for each in objects]
    with database.log_in(cluster, orders) as connection:
        assert connection.execute("SELECT to_regclass('orders') IS NOT NULL").fetchone() == (kept,)
    for each in copies:
        delete(cluster, cluster.patch(each, {"spec": {"recoveryWindow": None}}))


@pytest.mark.parametrize(
    "body",
    [
        configmap("shop", "record", {"finalizers.example.com/leftover": "Deferred"}),
        configmap("shop", "kube-root-ca.crt"),
        configmap("shop", "done")
        | {"apiVersion": "batch/v1", "kind": "Job"}
        | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}},
    ],
    ids=lambda body: body["metadata"]["name"],
)
def test_what_would_do_harm_is_printed_only_on_request(store, body):
    url, name = archive_of(store, [body]), body["metadata"]["name"]
    usual, everything = run(store, "restore", url), run(store, "restore", url, "--all")
    assert usual.stdout == "" and f"left out: {body['kind']} {name}" in usual.stderr
    assert yaml.safe_load(everything.stdout)["metadata"]["name"] == name


@pytest.mark.not_copied
def test_a_copy_in_another_namespace_adopts_nothing_there(store):
    body = database.manifest("shop", "orders", adopt=True, deletionPolicy="Delete")
    url = archive_of(store, [body | {"status": {"holds": [{"kind": "role", "name": "orders"}]}}])
    assert yaml.safe_load(run(store, "restore", url, "-n", "copy").stdout)["spec"]["adopt"] is False
