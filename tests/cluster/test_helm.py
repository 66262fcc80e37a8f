"""One deployment, from `make deploy` to `make undeploy`. The tests run in this order."""

import json
import re

import pytest
import yaml

from finalizer_tools.testing import Cluster, ClusterError, eventually
from finalizers.leftovers.record import RECORD
from finalizers.shapes import companion, named
from support.charts import program
from support.deployed import (
    KINDS,
    OPERATORS,
    ROOT,
    SLOW,
    blocked_deletion,
    connected,
    forget_the_operators,
    helm,
    make,
    managed,
    side_by_side,
)
from support.tenants import ClusterWithTenants, may

pytestmark = pytest.mark.timeout(900)


def as_operator(cluster, name):
    """A client with the identity of that operator's ServiceAccount."""
    return Cluster(
        cluster.kubeconfig, cluster.context, as_user=f"system:serviceaccount:{name}:{name}"
    )


@pytest.fixture(scope="module", autouse=True)
def backends(cluster):
    program("helm3"), program("helm4")
    make(cluster, "deploy")
    with connected(cluster) as backends:
        yield backends
    forget_the_operators(cluster, *OPERATORS)


def test_two_replicas_of_each_operator_run_under_the_restricted_policy(cluster):
    for name in OPERATORS:
        labels = cluster.get("Namespace", name)["metadata"]["labels"]
        assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
        assert cluster.get("Deployment", name, name)["status"]["readyReplicas"] == 2
        budget = cluster.get("PodDisruptionBudget", name, name)
        cluster.wait(budget, lambda now: now["status"]["disruptionsAllowed"] == 1)


@pytest.mark.parametrize(
    ("operator", "library"), list(zip(OPERATORS, ["boto3", "psycopg", "dns"], strict=True))
)
def test_an_image_is_unprivileged_and_has_only_its_own_extra(cluster, operator, library):
    look = """if True:
        import importlib.util, json, os
        names = ["boto3", "psycopg", "dns", "moto", "typer", "hatchling"]
        found = [name for name in names if importlib.util.find_spec(name)]
        print(json.dumps([os.getuid(), bool(os.statvfs("/").f_flag & os.ST_RDONLY), found]))"""
    seen = cluster.kubectl("exec", "-n", operator, f"deploy/{operator}", "--", "python", "-c", look)
    assert json.loads(seen.stdout) == [10001, True, [library]]


def test_helm_test_passes(cluster):
    for done in side_by_side(lambda name: helm(cluster, name, "test", name), OPERATORS):
        assert re.search(r"Phase:\s+Succeeded", done.stdout)


def test_the_e2e_suite_passes_with_a_tenant_who_has_only_edit_and_leaves_nothing(cluster, backends):
    summary = make(cluster, "e2e-cluster").stdout
    print(summary)
    assert re.search(r"\b[1-9]\d+ passed", summary)
    eventually(lambda: not any(cluster.list(kind) for kind in KINDS))


def test_a_request_reaches_a_workload_through_a_wormhole_and_through_its_exit(cluster, backends):
    shop = ROOT / "gitops/workloads/shop"
    cluster.kubectl("apply", "--kustomize", shop)
    address = cluster.wait_ready(cluster.get("Wormhole", "shop", "shop"))["status"]["address"]
    fetch = """if True:
        import sys, time, urllib.request
        for url in sys.argv[1:]:
            for _ in range(120):
                try:
                    print(urllib.request.urlopen(url, timeout=1).read().decode())
                    break
                except OSError:
                    time.sleep(0.5)"""
    _, web = yaml.safe_load_all((shop / "web.yaml").read_text())
    image = web["spec"]["template"]["spec"]["containers"][0]["image"]
    cluster.kubectl("rollout", "status", "-n", "shop", "deployment/web", f"--timeout={SLOW}s")
    cluster.kubectl(
        *("run", "visitor", "-n", "storefront", "--restart=Never", f"--image={image}", "--"),
        *("python", "-c", fetch, f"http://{address}/", "http://shop.storefront.svc/"),
    )
    visitor = cluster.get("Pod", "visitor", "storefront")
    cluster.wait(visitor, lambda now: now["status"]["phase"] == "Succeeded", SLOW)
    answers = cluster.kubectl("logs", "-n", "storefront", "visitor").stdout.splitlines()
    assert answers == ["Welcome to the shop."] * 2

    cluster.kubectl("delete", "--kustomize", shop, "--wait=false")
    eventually(lambda: not backends.holding("shop"))


def test_a_tenant_reaches_no_status_no_backend_and_no_other_namespace(cluster, namespace):
    tenants = ClusterWithTenants(cluster.kubeconfig, cluster.context)
    own = tenants.new_namespace()

    for kind, backend in zip(
        KINDS, ["backuplocations", "databaseservers", "wormholepools"], strict=True
    ):
        group = f"{kind.lower()}.example.com"
        assert may(tenants.tenant, "create", f"{kind.lower()}s.{group}", own)
        assert not may(tenants.tenant, "patch", f"{kind.lower()}s.{group}/status", own)
        assert not may(tenants.tenant, "get", f"{backend}.{group}", "")
        with pytest.raises(ClusterError, match='"e2e-tenant" cannot create'):
            tenants.create(managed(kind, namespace, "elsewhere"))


def test_an_operator_has_in_the_others_namespaces_only_the_rights_that_the_manual_lists(cluster):
    def rights(operator, namespace):
        review = {"spec": {"namespace": namespace}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
        answer = as_operator(cluster, operator).request("POST", path, review)
        return {
            f"{verb} {resource}"
            for rule in answer["status"]["resourceRules"]
            for resource in {"secrets", "configmaps", "leases", "*"} & set(rule["resources"])
            for verb in rule["verbs"]
        }

    manual = {
        "backup-operator": {"list configmaps"},
        "database-operator": {"get secrets", "create secrets", "update secrets"},
        "wormhole-operator": {
            f"{verb} configmaps" for verb in ("get", "create", "update", "delete")
        },
    }
    for operator, expected in manual.items():
        assert rights(operator, operator) > {"list secrets", "delete configmaps"}
        for other in manual.keys() - {operator}:
            assert rights(operator, other) == expected


@pytest.mark.parametrize(
    ("owner", "kind"), [("Database", "Secret"), ("Wormhole", "ConfigMap"), ("Wormhole", "Service")]
)
def test_an_operator_writes_only_its_own_children_outside_its_namespace(
    cluster, namespace, owner, kind
):
    home = f"{owner.lower()}-operator"
    operator = as_operator(cluster, home)
    reference = {"apiVersion": f"{owner.lower()}.example.com/v1alpha1", "kind": owner}
    as_child = {"ownerReferences": [reference | {"name": "any", "uid": "any"}]}

    def body(where, name="new", metadata=None, **content):
        meta = {"namespace": where, "name": name} | (metadata or {})
        if kind == "Service":
            content["spec"] = {"type": "ExternalName", "externalName": "example.test"}
        return {"apiVersion": "v1", "kind": kind, "metadata": meta} | content

    def refusal(method, body):
        meta = body["metadata"]
        path = f"/api/v1/namespaces/{meta['namespace']}/{kind.lower()}s"
        path += "" if method == "POST" else f"/{meta['name']}"
        try:
            operator.request(method, f"{path}?dryRun=All", None if method == "DELETE" else body)
        except ClusterError as error:
            return error.message
        return ""

    assert not refusal("POST", body(home))
    assert not refusal("POST", body(namespace, metadata=as_child))
    for where in (namespace, "backup-operator"):
        foreign = cluster.create(body(where, "foreign"))
        assert "not a child" in refusal("POST", body(where))
        assert "not a child" in refusal("PUT", foreign)
        assert "not a child" in refusal("PUT", body(where, "foreign", as_child))
        assert kind == "Secret" or "not a child" in refusal("DELETE", foreign)
        cluster.delete(foreign)

    if kind == "Secret":
        of_account = as_child | {"annotations": {"kubernetes.io/service-account.name": "default"}}
        token = body("kube-system", metadata=of_account, type="kubernetes.io/service-account-token")
        assert "cannot be a token" in refusal("POST", token)
    elif kind == "ConfigMap":
        for stored in (RECORD, companion.COMPANION, named.FORMAT):
            forged = body("database-operator", metadata=as_child, data={stored.key: "{}"})
            assert "records belong in its own namespace" in refusal("POST", forged)


def test_an_operator_that_is_confined_has_secrets_only_where_it_was_given_them(cluster, backends):
    name, (chosen, other) = "database-operator", (cluster.new_namespace() for _ in range(2))
    operator = as_operator(cluster, name)
    confine = ["--reuse-values", "--set", f"rbac.secretNamespaces={{{chosen}}}"]
    # With the new setting the replicas start again, and check their rights.
    helm(
        cluster, name, "upgrade", name, f"charts/{name}", *confine, "--set=settings.logFormat=json"
    )
    cluster.kubectl("rollout", "status", "-n", name, f"deploy/{name}", f"--timeout={SLOW}s")

    for where in (other, "backup-operator", "wormhole-operator", "kube-system"):
        with pytest.raises(ClusterError, match='cannot get resource "secrets"'):
            operator.get("Secret", "demo-s3", where)
    allowed = cluster.create(managed("Database", chosen, "allowed"))
    refused = cluster.create(managed("Database", other, "refused"))
    cluster.wait_ready(allowed, SLOW)
    assert cluster.get("Secret", "allowed", chosen)
    assert 'the Secret in \\"' + other in json.dumps(cluster.wait_reason(refused, "ObjectRefused"))

    for obj in (allowed, refused):
        cluster.delete(obj)
        cluster.wait_gone(obj)
    assert not backends.holding("allowed") and not backends.holding("refused")
    cluster.kubectl(
        *("create", "rolebinding", "late", "-n", other, f"--clusterrole={name}-secrets"),
        f"--serviceaccount={name}:{name}",
    )
    eventually(lambda: may(operator, "create", "secrets", other))
    helm(
        cluster,
        name,
        "upgrade",
        name,
        f"charts/{name}",
        "--reuse-values",
        "--set=rbac.secretNamespaces={*}",
    )


def test_uninstall_refuses_and_lists_what_needs_the_operator(cluster, backends, namespace):
    backup = cluster.wait_ready(cluster.create(managed("Backup", namespace, "live")))
    with blocked_deletion(cluster, backends, namespace, cleanupTimeout="1s") as database:
        cluster.wait_gone(database)
        record = f"leftover-{database['metadata']['uid']}"

        undeploy = make(cluster, "undeploy", check=False)
        assert undeploy.returncode != 0
        assert "live" in undeploy.stdout
        assert database["metadata"]["uid"] in undeploy.stdout

        def refused(case):
            name, version, listed = case
            done = helm(cluster, name, "uninstall", name, version=version, check=False)
            assert done.returncode != 0
            assert listed in done.stdout
            # The advice that it prints makes the release upgradable again.
            advice = re.search(r"helm (rollback --namespace \S+ \S+ \d+)", done.stdout)[1]
            helm(cluster, name, *advice.split())
            status = json.loads(helm(cluster, name, "status", name, "--output=json").stdout)
            assert status["info"]["status"] == "deployed"

        side_by_side(
            refused,
            [
                ("backup-operator", 4, f"Backup {namespace}/live"),
                ("database-operator", 3, f"{record}, for Database {namespace}/held"),
            ],
        )

    # The operators are still there, and finish both.
    cluster.delete(backup)
    cluster.wait_gone(backup)
    eventually(lambda: not backends.holding("held") and not backends.holding("live"), SLOW)
    eventually(lambda: not cluster.get("ConfigMap", record, "database-operator"))


def test_uninstall_then_succeeds_and_keeps_the_crds(cluster):
    make(cluster, "undeploy")

    for name in OPERATORS:
        assert not cluster.list("Deployment", name)
        assert not cluster.list("Secret", name)
    assert not cluster.list("ValidatingAdmissionPolicy")
    assert not any(cluster.get("ClusterRole", name) for name in OPERATORS)
    for kind in (*KINDS, "BackupLocation", "DatabaseServer", "WormholePool"):
        assert cluster.list(kind) == []
