"""The charts as Helm renders them, with no cluster."""

import json
import os
import pkgutil
import tomllib
from unittest.mock import patch

import pytest

from finalizer_tools.charts import files
from finalizers import manifests
from support.charts import EVERY_OPTION, ROOT, call, only, render

OPERATORS = ("backup", "database", "wormhole")
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def controller_of(operator):
    return pkgutil.resolve_name(f"{operator}_operator.main:controller")


def settings_in(objects, controller):
    """What the operator in the rendered Pod would make of its environment."""
    (container,) = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    env = {each["name"]: each["value"] for each in container["env"] if "value" in each}
    with patch.dict(os.environ, env, clear=True):
        return controller.settings()


def access(objects):
    return {
        each["kind"]: (
            each["metadata"]["name"],
            each["metadata"].get("namespace"),
            sorted(json.dumps(rule, sort_keys=True) for rule in each.get("rules", ())),
            each.get("roleRef"),
            each.get("subjects"),
        )
        for each in objects
        if "Role" in each["kind"] or each["kind"] == "ServiceAccount"
        if not each["metadata"]["name"].endswith(("-view", "-edit"))  # Those are for tenants.
    }


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_committed_chart_is_what_the_code_generates(operator):
    folder = ROOT / f"charts/{operator}-operator"
    generated = files(controller_of(operator), version=VERSION)
    stale = [name for name, text in generated.items() if (folder / name).read_text() != text]
    assert not stale, "run `make charts`"


def test_the_demo_chart_and_the_example_workload_name_this_versions_image(charts):
    image = f"localhost/demo-backends:{VERSION}"
    assert image in json.dumps(render(charts / "demo-backends"))
    assert image in (ROOT / "gitops/workloads/shop/web.yaml").read_text()
    assert f"\nversion: {VERSION}\n" in (ROOT / "charts/operator-library/Chart.yaml").read_text()


@pytest.mark.parametrize("helm", ["helm3", "helm4"])
def test_every_chart_passes_a_strict_lint(charts, helm):
    flags = ["--strict", "--kube-version", "1.34.3"]
    call(helm, "lint", *flags, "--set", EVERY_OPTION, *charts.glob("*-operator"))
    call(helm, "lint", *flags, charts / "demo-backends")


def test_helm_3_and_4_render_the_same(charts):
    three, four = (
        render(charts / "backup-operator", "--set", EVERY_OPTION, helm=helm)
        for helm in ("helm3", "helm4")
    )
    assert sorted(map(json.dumps, three)) == sorted(map(json.dumps, four))


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_chart_has_the_operators_own_crds_rbac_and_defaults(charts, operator):
    controller = controller_of(operator)
    objects = render(charts / f"{operator}-operator")
    settings = settings_in(objects, controller)

    assert access(objects) == access(manifests.rbac(controller, settings))
    crds = [each for each in objects if each["kind"] == "CustomResourceDefinition"]
    for rendered, source in zip(crds, manifests.crds(controller), strict=True):
        assert rendered["spec"] == source["spec"]
        kept = source["metadata"].get("annotations", {}) | {"helm.sh/resource-policy": "keep"}
        assert rendered["metadata"]["annotations"] == kept
    of_the_pod = {"identity", "http_port"}
    defaults = controller.settings.model_construct()
    assert settings.model_dump(exclude=of_the_pod) == defaults.model_dump(exclude=of_the_pod)
    through_env = [
        {"name": "FINALIZERS_LATE_CALL_WINDOW", "value": "2m"},
        {"name": "FINALIZERS_MAX_LEFTOVERS", "value": "50"},
    ]
    objects = render(
        charts / f"{operator}-operator", "--set-json", f"env={json.dumps(through_env)}"
    )
    (container,) = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert {each["name"] for each in container["env"]} == {
        f"FINALIZERS_{name.upper()}" for name in controller.settings.model_fields
    }


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_chart_keeps_to_the_namespace_that_it_is_installed_in(charts, operator):
    controller = controller_of(operator)
    objects = render(charts / f"{operator}-operator", "--set", EVERY_OPTION, namespace="its-own")
    (container,) = only(objects, "Deployment")["spec"]["template"]["spec"]["containers"]

    of_the_pod = {"fieldRef": {"fieldPath": "metadata.namespace"}}
    assert {"name": "FINALIZERS_NAMESPACE", "valueFrom": of_the_pod} in container["env"]
    expected = manifests.rbac(controller, controller.settings(namespace="its-own"))
    assert access(objects) == access(expected)
    assert {each["metadata"].get("namespace") for each in objects} == {"its-own", None}
    assert "finalizers-system" not in json.dumps(objects)


def test_the_kinds_that_a_backup_may_read_decide_its_rbac(charts):
    controller = controller_of("backup")
    allowed = "settings.allowedResources={secrets,ingresses.networking.k8s.io}"
    objects = render(charts / "backup-operator", "--set", allowed)
    settings = settings_in(objects, controller)

    assert settings.allowed_resources == ("secrets", "ingresses.networking.k8s.io")
    assert access(objects) == access(manifests.rbac(controller, settings))


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("replicaCount=3", "replicaCount"),
        ("settings.cleanupTimout=1h", "cleanupTimout"),
        ("settings.cleanupTimeout=1 hour", "cleanupTimeout"),
        ("settings.allowedResources={*}", "allowedResources"),
        ("settings.allowedResources=null", "allowedResources"),
    ],
)
def test_a_bad_value_is_refused_by_name(charts, value, named):
    chart = charts / "backup-operator"
    done = call("helm4", "template", chart, "--set", value, check=False)
    assert done.returncode != 0
    assert named in done.stderr


def test_the_parts_can_be_switched_off(charts):
    off = "uninstallCheck.enabled=false,crds.install=false,disruptionBudget.enabled=false"
    default, less = (
        {each["kind"] for each in render(charts / "database-operator", *flags)}
        for flags in ([], ["--set", off])
    )
    assert default - less == {"Job", "CustomResourceDefinition", "PodDisruptionBudget"}


def test_extra_variables_and_volumes_reach_the_replicas(charts):
    extra = {
        "env": [{"name": "ROOT", "value": "/data"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    flags = [f"--set-json={key}={json.dumps(value)}" for key, value in extra.items()]
    deployment = only(render(charts / "database-operator", *flags), "Deployment")
    pod = deployment["spec"]["template"]["spec"]
    assert {key: (pod | pod["containers"][0])[key][-1:] for key in extra} == extra


def test_the_values_that_a_platform_team_expects(charts):
    digest, spread = "sha256:" + "a" * 64, {"topologyKey": "zone", "maxSkew": 2}
    values = {
        "global": {"imageRegistry": "mirror.example.com/"},
        "image": {"digest": digest},
        "commonLabels": {"team": "data", "app.kubernetes.io/name": "not-ours"},
        "envFrom": [{"secretRef": {"name": "proxy"}}],
        "topologySpreadConstraints": [spread],
        "serviceAccount": {"name": "chosen"},
        "networkPolicy": {"enabled": True, "ingress": [{"ports": [{"port": 8080}]}]},
        "settings": {"watchSecrets": True},
    }
    flags = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
    objects = render(charts / "database-operator", *flags)
    deployment = only(objects, "Deployment")["spec"]
    pod, job = deployment["template"]["spec"], only(objects, "Job")["spec"]["template"]["spec"]

    labels = [each["metadata"]["labels"] for each in objects]
    named = {(each["team"], each["app.kubernetes.io/name"]) for each in labels}
    assert named == {("data", "database-operator")}
    for spec in (pod, job):
        [container] = spec["containers"]
        assert container["image"] == f"mirror.example.com/database-operator@{digest}"
        assert (container["envFrom"], spec["serviceAccountName"]) == (values["envFrom"], "chosen")
    assert pod["topologySpreadConstraints"] == [spread | {"labelSelector": deployment["selector"]}]
    subjects = [subject["name"] for each in objects for subject in each.get("subjects", ())]
    assert [*subjects, only(objects, "ServiceAccount")["metadata"]["name"]] == ["chosen"] * 4
    policy = only(objects, "NetworkPolicy")["spec"]
    assert (policy["podSelector"], len(policy["ingress"])) == (deployment["selector"], 2)

    own = ["--set", "rbac.create=false,serviceAccount.create=false"]
    kinds = {each["kind"] for each in render(charts / "database-operator", *flags, *own)}
    assert not [kind for kind in kinds if "Role" in kind or kind == "ServiceAccount"]


@pytest.mark.parametrize(("kubernetes", "api"), [("1.35.2", "v1beta1"), ("1.36.0-eks.1", "v1")])
def test_the_admission_policy_has_the_api_version_of_its_cluster(charts, kubernetes, api):
    flags = ["--set", "admissionPolicy.enabled=true", "--kube-version", kubernetes]
    policy = only(render(charts / "backup-operator", *flags), "MutatingAdmissionPolicy")
    assert policy["apiVersion"] == f"admissionregistration.k8s.io/{api}"


def test_the_service_and_the_budget_select_the_replicas_and_not_the_hooks(charts):
    objects = render(charts / "database-operator", "--set", EVERY_OPTION)
    service = only(objects, "Service")
    pods = {
        kind: only(objects, kind)["spec"]["template"]["metadata"]["labels"]
        for kind in ("Deployment", "Job")
    } | {"Pod": only(objects, "Pod")["metadata"]["labels"]}
    budget = only(objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"]

    for selector in (service["spec"]["selector"], budget):
        assert [kind for kind in pods if selector.items() <= pods[kind].items()] == ["Deployment"]
    monitor = only(objects, "ServiceMonitor")["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_the_demo_credentials_are_new_each_time(charts):
    first, second = (
        {
            (each["metadata"]["name"], key, value)
            for each in render(charts / "demo-backends")
            if each["kind"] == "Secret"
            for key, value in each["data"].items()
        }
        for _ in range(2)
    )
    assert {key for _, key, _ in first & second} == {"username", "name", "algorithm"}
    assert len(first - second) == 5


@pytest.mark.parametrize("watch", [False, True])
def test_the_right_to_list_every_secret_comes_only_with_watch_secrets(charts, watch):
    flags = ["--set", "settings.watchSecrets=true"] if watch else []
    objects = render(charts / "database-operator", *flags)
    roles = [each for each in objects if each["kind"] == "ClusterRole"]
    rules = [rule for role in roles for rule in role.get("rules", ())]
    verbs = {verb for rule in rules if "secrets" in rule["resources"] for verb in rule["verbs"]}
    assert verbs & {"list", "watch"} == ({"list", "watch"} if watch else set())
    assert settings_in(objects, controller_of("database")).watch_secrets is watch


def test_a_confined_operator_has_no_right_to_secrets_in_its_cluster_role(charts):
    confine = ["--set", "rbac.secretNamespaces={shop},settings.allowedResources={secrets,services}"]
    objects = render(charts / "backup-operator", *confine, namespace="its-own")

    def named(name, kind):
        return [
            each for each in objects if (each["metadata"]["name"], each["kind"]) == (name, kind)
        ]

    everywhere = json.dumps(named("backup-operator", "ClusterRole"))
    assert "services" in everywhere and "secrets" not in everywhere
    assert not named("backup-operator-secrets", "ClusterRoleBinding")
    bindings = named("backup-operator-secrets", "RoleBinding")
    assert {each["metadata"]["namespace"] for each in bindings} == {"shop", "its-own"}

    both = "rbac.secretNamespaces={shop},settings.watchSecrets=true"
    with pytest.raises(AssertionError, match="watchSecrets reads every Secret"):
        render(charts / "database-operator", "--set", both)
