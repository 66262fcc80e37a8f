"""Generated charts on a real API server. No Pod runs there: tests/cluster has those."""

import shutil
from contextlib import suppress

import pytest
import yaml

from finalizer_tools.charts import write
from finalizer_tools.testing import ClusterError, eventually
from support import shapes
from support.charts import EVERY_OPTION, ROOT, call, only, render, vendor
from support.gadgets import body, new_controller


@pytest.fixture
def helm(sandbox, namespace):
    def run(version, *args):
        return call(version, "--namespace", namespace, *args, sandbox=sandbox)

    return run


@pytest.mark.parametrize("version", [pytest.param("helm3", marks=pytest.mark.slow), "helm4"])
def test_an_upgrade_changes_the_crd_and_an_uninstall_keeps_it(
    cluster, namespace, helm, tmp_path, version
):
    controller, chart = new_controller(with_backend=False), tmp_path / "chart"
    resource = controller.kind.resource
    shutil.copytree(ROOT / "charts/operator-library", tmp_path / "operator-library")
    write(controller, chart, version="1.0.0")
    helm(version, "dependency", "update", "--skip-refresh", chart)
    notes = helm(version, "install", "gadgets", chart, "--set", "uninstallCheck.enabled=false")
    assert f"delete every {resource.kind}." in notes.stdout
    gadget = cluster.create(body(resource, "one", namespace))

    controller.kind.columns = {"Depot": ".spec.depot"}
    write(controller, chart, version="1.1.0")
    helm(version, "upgrade", "gadgets", chart, "--reuse-values")
    helm(version, "uninstall", "gadgets")

    assert cluster.get("ClusterRole", controller.name) is None
    crd = cluster.get("CustomResourceDefinition", resource.name)
    assert crd["spec"]["versions"][0]["additionalPrinterColumns"][0]["name"] == "Depot"
    assert "{{ like these }}" in str(crd["spec"])
    assert "deletionTimestamp" not in crd["metadata"]
    assert cluster.read(gadget)
    cluster.delete(crd)


@pytest.mark.slow
def test_the_admission_policy_adds_the_finalizer_at_creation(cluster, namespace, helm, tmp_path):
    controller, tenant = new_controller(with_backend=False), cluster.new_namespace()
    resource, ours = controller.kind.resource, controller.finalizer
    write(controller, tmp_path, version="1.0.0")
    values = "admissionPolicy.enabled=true,uninstallCheck.enabled=false"
    helm("helm4", "install", "gadgets", vendor(tmp_path), "--set", values)

    def stored(where, **metadata):
        path = f"{resource.path(namespace=where)}?dryRun=All"
        answer = cluster.request("POST", path, body(resource, "one", where, **metadata))
        return answer["metadata"].get("finalizers")

    def in_force():
        with suppress(ClusterError):  # The API server takes a moment to learn of a new kind.
            return stored(tenant) == [ours]

    eventually(in_force)
    assert stored(tenant, finalizers=["example.com/other"]) == ["example.com/other", ours]
    assert stored(tenant, finalizers=[ours]) == [ours]
    assert stored(namespace) is None, "the operator refuses objects in its own namespace"
    helm("helm4", "uninstall", "gadgets")
    cluster.delete(cluster.get("CustomResourceDefinition", resource.name))


def test_one_chart_serves_several_kinds_and_leaves_an_unowned_one_alone(cluster, helm, tmp_path):
    own = [new_controller(with_backend=False) for _ in range(2)]
    write([*own, shapes.namespaces], chart := tmp_path / "several", version="1.0.0")
    objects = render(vendor(chart), "--set", EVERY_OPTION)

    def of_kind(kind):
        return [each for each in objects if each["kind"] == kind]

    names = [each.kind.resource.name for each in own]
    assert [each["metadata"]["name"] for each in of_kind("CustomResourceDefinition")] == names
    assert len(of_kind("Deployment")) == 1
    admitted = [each["spec"]["matchConstraints"] for each in of_kind("MutatingAdmissionPolicy")]
    assert [each["resourceRules"][0]["resources"] for each in admitted] == [
        [each.kind.resource.plural] for each in own
    ]
    assert '|namespace"' in only(objects, "PrometheusRule")["spec"]["groups"][0]["rules"][0]["expr"]
    roles = {each["metadata"]["name"]: each["rules"] for each in of_kind("ClusterRole")}
    for_tenants = [rule["resources"] for rule in roles[f"{own[0].name}-edit"]]
    assert for_tenants == [[each.kind.resource.plural] for each in own]
    core = [rule for rule in roles[own[0].name] if "" in rule["apiGroups"]]
    assert core and not any("namespaces/status" in rule["resources"] for rule in core)

    notes = helm("helm4", "install", "several", chart, "--dry-run=server").stdout
    assert f"delete every {own[1].kind.resource.kind}." in notes
    assert "every Namespace that it serves" in notes


def test_a_namespaces_own_roles_reach_its_objects_but_no_status_or_backend(
    cluster, namespace, charts
):
    rendered = render(charts / "database-operator")
    roles = [each for each in rendered if each["metadata"]["name"].endswith(("-view", "-edit"))]
    roles = [cluster.create(each) for each in roles]
    for role in ("view", "edit", "admin"):
        reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
        binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"}
        binding |= {"roleRef": reference, "subjects": [{"kind": "User", "name": role}]}
        cluster.create(binding | {"metadata": {"name": role, "namespace": namespace}})

    def may(user, verb, resource="databases", **more):
        what = {"group": "database.example.com", "resource": resource, "verb": verb}
        review = {"user": user, "resourceAttributes": {"namespace": namespace} | what | more}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return cluster.request("POST", path, {"spec": review})["status"]["allowed"]

    granted = [("view", "list"), ("edit", "create"), ("edit", "get"), ("admin", "delete")]
    eventually(lambda: all(may(*each) for each in granted))
    assert not may("view", "create")
    assert not may("admin", "patch", subresource="status")
    assert not may("admin", "get", "databaseservers")
    for role in roles:
        cluster.delete(role)


def test_every_pod_meets_the_restricted_standard(cluster, charts):
    namespace = cluster.new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    operator = render(charts / "backup-operator", namespace=namespace)
    others = [
        *render(charts / "demo-backends"),
        *yaml.safe_load_all((ROOT / "gitops/workloads/shop/web.yaml").read_text()),
    ]
    specs = [only(operator, "Pod")["spec"]] + [
        each["spec"]["template"]["spec"]
        for each in operator + others
        if each["kind"] in ("Deployment", "Job")
    ]
    assert len(specs) == 7
    for spec in specs:
        assert all(each["securityContext"]["readOnlyRootFilesystem"] for each in spec["containers"])
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": spec}
        path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict"
        cluster.request("POST", path, pod)
