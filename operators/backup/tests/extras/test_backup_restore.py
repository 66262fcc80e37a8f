"""What a snapshot holds, and what applying it gives back."""

import base64
import gzip
import json

import pytest

from support.backup import HERE, backup, configmap, on_both_stores, ready_message

SHOP = {"matchLabels": {"app": "shop"}}
WIDE = "ConfigMaps, secrets,services,deployments.apps,nodes,widgets.example.org,pods"
WIDE += ",controllerrevisions.apps"
AWKWARD = ["y", "N", "on", "null", "~", "1e3", "0o17", "0x1F", "1_000", "12:30", "2024-01-01", ""]
AWKWARD += [" a ", "a\r\nb\n", "\n---\n", "\x1b[31m\x00\x7f\x85\u2028", "😀 é", "<<", "x " * 5000]


def snapshotted(store, ready):
    lines = gzip.decompress(store.archive(ready)).splitlines()[1:-1]
    return [f"{each['kind']}/{each['metadata']['name']}" for each in map(json.loads, lines)]


def restore(cluster, store, ready, options=""):
    printed = store.shell(f"backup-operator restore {ready['status']['url']} {options}")
    assert printed.returncode == 0, printed.stderr
    cluster.kubectl("apply", "-f", "-", input=printed.stdout)


@on_both_stores
def test_restoring_gives_back_equal_objects(cluster, namespace, store):
    location = store.location()
    parent = cluster.create(configmap(namespace, "parent", {"app": "other"}))
    body = configmap(
        namespace,
        "007",
        {"app": "shop", "y": "1e3"},
        data={f"{n}e1": text for n, text in enumerate(AWKWARD)},
        binaryData={"all": base64.b64encode(bytes(range(256))).decode()},
        immutable=True,
    )
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent"}
    body["metadata"]["ownerReferences"] = [reference | {"uid": parent["metadata"]["uid"]}]
    body["metadata"]["annotations"] = {"note": "no"}
    original = cluster.create(body)
    ready = cluster.wait_ready(cluster.create(backup(namespace, location=location, selector=SHOP)))
    for each in (original, parent):
        cluster.delete(each)

    restore(cluster, store, ready)

    restored = cluster.get("ConfigMap", "007", namespace)
    assert restored | {"metadata": None} == original | {"metadata": None}
    assert restored["metadata"]["labels"] == original["metadata"]["labels"]
    assert restored["metadata"]["annotations"]["note"] == "no"
    assert "ownerReferences" not in restored["metadata"]


def test_only_the_selected_objects_of_its_own_namespace_are_read(cluster, namespace, store):
    location = store.location()
    good = {"app": "shop", "tier": "web", "kept": ""}
    wanted = [f"n{n:02}" for n in range(20)]  # More than one page.
    for name in wanted:
        cluster.create(configmap(namespace, name, good))
    cluster.create(configmap(cluster.new_namespace(), "elsewhere", good))
    for n, change in enumerate([{"app": "x"}, {"tier": "db"}, {"env": "dev"}, {"skip": "1"}]):
        cluster.create(configmap(namespace, f"unwanted{n}", good | change))
    cluster.create(configmap(namespace, "unkept", {"app": "shop", "tier": "web"}))
    expressions = [
        {"key": "tier", "operator": "In", "values": ["web", "api"]},
        {"key": "env", "operator": "NotIn", "values": ["dev"]},
        {"key": "kept", "operator": "Exists"},
        {"key": "skip", "operator": "DoesNotExist"},
    ]
    spec = {"selector": SHOP | {"matchExpressions": expressions}, "resources": ["configmaps"] * 2}

    ready = cluster.wait_ready(cluster.create(backup(namespace, location=location, **spec)))

    assert snapshotted(store, ready) == [f"ConfigMap/{name}" for name in wanted]
    assert ready["status"]["objects"] == 20


def test_secrets_are_off_by_default_in_the_operator_and_in_its_rbac(
    sandbox, cluster, namespace, store
):
    spec = {"location": store.location(), "resources": ["configmaps", "secrets"]}
    created = cluster.create(backup(namespace, **spec))

    assert "secrets" in ready_message(cluster.wait_reason(created, "ResourceNotAllowed"))
    account = f"--as=system:serviceaccount:{sandbox.namespace}:backup-operator"
    asked = cluster.kubectl(
        "auth", "can-i", "list", "secrets", "-n", namespace, account, check=False
    )
    assert asked.stdout.strip() == "no"
    cluster.patch(created, {"spec": {"resources": ["configmaps"]}})
    cluster.wait_ready(created)


@pytest.mark.not_copied
def test_the_examples_work(sandbox, cluster, namespace, s3):
    sandbox.ensure("backup-operator")
    examples = HERE.parent / "examples"
    cluster.kubectl("apply", "--dry-run=server", "-f", str(examples))

    for name in ("configmap.yaml", "backup.yaml"):
        cluster.kubectl("apply", "-n", namespace, "-f", str(examples / name))

    ready = cluster.wait_ready(cluster.get("Backup", "shop", namespace))
    assert ready["status"]["objects"] == 1
    cluster.delete(ready)
    cluster.wait_gone(ready)


class TestWithMoreKindsAllowed:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def wide(sandbox):
        """A replica with a longer list takes the lead; the usual one comes back as its standby."""
        sandbox.ensure("backup-operator")
        sandbox.stop("backup-operator")
        env = {"FINALIZERS_ALLOWED_RESOURCES": WIDE}
        sandbox.add_operator("backup_operator.main:controller", "backup-wide", env)
        meta = {"name": "backups.backup.example.com", "namespace": sandbox.namespace}
        lease = {"kind": "Lease", "metadata": meta}
        sandbox.cluster.wait(lease, lambda now: now["spec"]["holderIdentity"] == "backup-wide")
        yield
        sandbox.stop("backup-wide")
        sandbox.remove("backup-wide")

    def test_several_kinds_restore_into_another_namespace(self, cluster, namespace, store):
        location, elsewhere = store.location(), cluster.new_namespace()
        for command in (
            "secret generic shop --from-literal=key=value",
            "service clusterip shop --tcp=80",
            "service clusterip headless --clusterip=None",
            "deployment shop --image=shop --replicas=0",
        ):
            cluster.kubectl("-n", namespace, "create", *command.split())
        kinds = ["secrets", "services", "deployments.apps"]
        created = cluster.create(backup(namespace, location=location, resources=kinds))

        restore(cluster, store, cluster.wait_ready(created), f"--namespace {elsewhere}")

        for kind, field in (("Secret", "data"), ("Deployment", "spec")):
            original, copy = (cluster.get(kind, "shop", each) for each in (namespace, elsewhere))
            assert copy[field] == original[field]
        assert cluster.get("Service", "shop", elsewhere)["spec"]["ports"][0]["port"] == 80
        assert cluster.get("Service", "headless", elsewhere)["spec"]["clusterIP"] == "None"

    @pytest.mark.parametrize("kind", ["nodes", "widgets.example.org"])
    def test_a_cluster_scoped_or_missing_kind_is_refused(self, cluster, namespace, store, kind):
        created = cluster.create(backup(namespace, location=store.location(), resources=[kind]))

        assert kind in ready_message(cluster.wait_reason(created, "ResourceUnknown"))

    def test_a_deep_object_is_restored_or_refused_by_name(self, cluster, namespace, store):
        for name, depth in (("deep", 190), ("deeper", 210)):
            metadata = {"name": name, "namespace": namespace, "labels": {"app": name}}
            data = json.loads('{"a":' * depth + "1" + "}" * depth)
            kind = {"apiVersion": "apps/v1", "kind": "ControllerRevision"}
            cluster.create(kind | {"metadata": metadata, "data": data, "revision": 1})
        kinds, elsewhere = ["controllerrevisions.apps"], cluster.new_namespace()
        created = cluster.create(backup(namespace, location=store.location(), resources=kinds))
        cluster.wait_reason(created, "ObjectTooLarge")

        cluster.patch(created, {"spec": {"selector": {"matchLabels": {"app": "deep"}}}})
        restore(cluster, store, cluster.wait_ready(created), f"--namespace {elsewhere}")

        original, copy = (cluster.get(kind["kind"], "deep", ns) for ns in (namespace, elsewhere))
        assert copy["data"] == original["data"]

    def test_rbac_that_lags_behind_the_setting_is_named(self, cluster, namespace, store):
        role = cluster.get("ClusterRole", "backup-wide")
        rules = [rule for rule in role["rules"] if rule["resources"] != ["pods"]]
        cluster.patch(role, {"rules": rules})

        created = cluster.create(backup(namespace, location=store.location(), resources=["pods"]))

        assert "pods" in ready_message(cluster.wait_reason(created, "ResourceForbidden"))
