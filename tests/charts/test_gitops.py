"""gitops/ as Kustomize builds it and as Argo CD's own command reads it."""

import functools
import shutil

import pytest
import yaml

from support.charts import ROOT, call, documents, only, render

GITOPS = ROOT / "gitops"
OPTIONS = "argocd.argoproj.io/sync-options"
KINDS = {
    "backup": ("Backup", "BackupLocation"),
    "database": ("Database", "DatabaseServer"),
    "wormhole": ("Wormhole", "WormholePool"),
}

each_overlay = pytest.mark.parametrize("overlay", ["dev", "prod"])


@functools.cache
def build(folder):
    return documents(call("kubectl", "kustomize", folder).stdout)


def applications(overlay, gitops=GITOPS):
    objects = build(gitops / "bootstrap" / overlay) + build(gitops / "apps" / overlay)
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == "Application"}


def manifests_of(app, charts, tmp_path):
    source = app["spec"]["source"]
    if not source["path"].startswith("charts/"):
        return build(ROOT / source["path"])
    chart, helm = charts.parent / source["path"], source.get("helm", {})
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(helm.get("valuesObject", {})))
    values = [*(chart / name for name in helm.get("valueFiles", ())), tmp_path / "values.yaml"]
    namespace = app["spec"]["destination"].get("namespace", "default")
    return render(
        chart, "--skip-tests", *(f"--values={each}" for each in values), namespace=namespace
    )


def options(obj):
    return set(obj["metadata"].get("annotations", {}).get(OPTIONS, "").split(","))


@each_overlay
def test_a_fork_changes_its_repository_in_one_place(overlay, tmp_path):
    fork = shutil.copytree(GITOPS, tmp_path / "gitops")
    shutil.copytree(ROOT / "charts/namespaces", tmp_path / "charts/namespaces")
    place = yaml.safe_load((fork / "repository/repository.yaml").read_text())
    place["data"] = {"url": "https://fork.example.com/ours.git", "revision": "v2"}
    (fork / "repository/repository.yaml").write_text(yaml.safe_dump(place))

    sources = [app["spec"]["source"] for app in applications(overlay, fork).values()]
    assert len(sources) == 6
    assert {(each["repoURL"], each["targetRevision"]) for each in sources} == {
        ("https://fork.example.com/ours.git", "v2")
    }
    project = only(build(fork / "bootstrap" / overlay), "AppProject")
    assert project["spec"]["sourceRepos"] == ["https://fork.example.com/ours.git"]


@each_overlay
def test_waves_order_the_applications_and_each_deletes_in_the_background(overlay):
    apps = applications(overlay)
    waves = {
        name: app["metadata"].get("annotations", {}).get("argocd.argoproj.io/sync-wave")
        for name, app in apps.items()
    }
    operators = {f"{name}-operator": "1" for name in KINDS}
    assert waves == {"finalizers": None, **operators, "backends": "2", "workloads": "3"}
    for app in apps.values():
        assert app["metadata"]["finalizers"] == [
            "resources-finalizer.argocd.argoproj.io/background"
        ]
        assert "PrunePropagationPolicy=background" in app["spec"]["syncPolicy"]["syncOptions"]


@each_overlay
def test_everything_renders_within_the_project_with_its_guards(overlay, charts, tmp_path):
    project = only(build(GITOPS / "bootstrap" / overlay), "AppProject")["spec"]
    namespaces = {each["namespace"] for each in project["destinations"]}
    cluster_kinds = {each["kind"] for each in project["clusterResourceWhitelist"]}
    apps = applications(overlay).values()
    objects = [each for app in apps for each in manifests_of(app, charts, tmp_path)]

    assert {kind for pair in KINDS.values() for kind in pair} <= {each["kind"] for each in objects}
    for each in objects:
        kind, meta = each["kind"], each["metadata"]
        assert meta["namespace"] in namespaces if "namespace" in meta else kind in cluster_kinds
        assert "helm.sh/hook" not in meta.get("annotations", {})
        if kind == "CustomResourceDefinition" or (
            kind == "Namespace" and meta["name"].endswith("-operator")
        ):
            assert options(each) == {"Prune=false", "Delete=false"}
        elif kind == "Application" and meta["name"] != "workloads":
            assert options(each) == {"Prune=false"}
        elif kind in ("Database", "Namespace") and overlay == "prod":
            assert options(each) == {"Prune=confirm", "Delete=confirm"}


@each_overlay
def test_each_operator_has_a_namespace_of_its_own(overlay):
    made = {
        each["metadata"]["name"]
        for each in build(GITOPS / "apps" / overlay)
        if each["kind"] == "Namespace"
    }
    for name in (f"{kind}-operator" for kind in KINDS):
        assert applications(overlay)[name]["spec"]["destination"]["namespace"] == name in made


def test_every_production_backend_has_a_recovery_window():
    windows = [each["spec"]["recoveryWindow"] for each in build(GITOPS / "backends/prod")]
    assert windows == ["24h"] * 3


@pytest.mark.slow
def test_the_production_objects_pass_their_crds(sandbox, cluster):
    sandbox.ensure(*(f"{name}-operator" for name in KINDS))
    objects = build(GITOPS / "backends/prod") + build(GITOPS / "workloads/prod")
    ours = [each for each in objects if "example.com" in each["apiVersion"]]
    assert len(ours) == 6
    renamed = [each | {"metadata": {"name": "production-example"}} for each in ours]
    cluster.kubectl("create", "--dry-run=server", "-f", "-", input=yaml.safe_dump_all(renamed))


def health(tmp_path, api_version, kind, status):
    configmap = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}
    obj = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 2}}
    patch = yaml.safe_load((GITOPS / "health.yaml").read_text())
    (tmp_path / "cm.yaml").write_text(yaml.safe_dump(configmap | patch))
    (tmp_path / "object.yaml").write_text(
        yaml.safe_dump(obj | ({"status": status} if status else {}))
    )
    command = ["admin", "settings", "resource-overrides", "health", tmp_path / "object.yaml"]
    output = call("argocd", *command, "--argocd-cm-path", tmp_path / "cm.yaml").stdout
    lines = dict(line.partition(": ")[::2] for line in output.splitlines())
    return lines["STATUS"], lines["MESSAGE"]


def conditions(generation=2, **statuses):
    found = [
        {"type": name, "status": status, "reason": "Why", "message": "in words"}
        for name, status in statuses.items()
    ]
    return {"observedGeneration": generation, "conditions": found}


@pytest.mark.slow
@pytest.mark.parametrize(("group", "kind"), [(g, kind) for g in KINDS for kind in KINDS[g]])
def test_each_kind_has_a_health_script(tmp_path, group, kind):
    status = conditions(Ready="False", Stalled="True")
    found = health(tmp_path, f"{group}.example.com/v1alpha1", kind, status)
    assert found == ("Degraded", "Why: in words")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (None, "Progressing"),
        ({"observedGeneration": -1}, "Progressing"),
        (conditions(Ready="False", Reconciling="True"), "Progressing"),
        (conditions(generation=1, Ready="True"), "Progressing"),
        (conditions(Ready="False", Paused="True"), "Suspended"),
        (conditions(Ready="True"), "Healthy"),
    ],
)
def test_an_object_is_healthy_only_when_ready_for_its_current_spec(tmp_path, status, expected):
    assert health(tmp_path, "database.example.com/v1alpha1", "Database", status)[0] == expected


SYNCED, MISSING = {"status": "Synced"}, {"status": "OutOfSync"}
SPARED = MISSING | {"requiresPruning": True}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "sync", "resources", "phase", "expected"),
    [
        ("Healthy", "OutOfSync", [MISSING], None, "Progressing"),
        ("Healthy", "Synced", [SYNCED], "Running", "Progressing"),
        ("Healthy", "OutOfSync", [MISSING], "Failed", "Degraded"),
        ("Progressing", "Synced", [SYNCED], "Succeeded", "Progressing"),
        ("Healthy", "Synced", [SYNCED], None, "Healthy"),
        ("Healthy", "OutOfSync", [SYNCED, SPARED], "Succeeded", "Healthy"),
        # The sync is over, but the health is still that of the comparison before it.
        ("Healthy", "OutOfSync", [MISSING, SYNCED], "Succeeded", "Progressing"),
        ("Healthy", "Unknown", [], None, "Progressing"),
    ],
)
def test_a_wave_waits_for_its_applications(tmp_path, own, sync, resources, phase, expected):
    status = {"health": {"status": own}, "sync": {"status": sync}, "resources": resources}
    status |= {"operationState": {"phase": phase}} if phase else {}
    assert health(tmp_path, "argoproj.io/v1alpha1", "Application", status)[0] == expected


@pytest.mark.slow
@each_overlay
def test_argo_cd_knows_every_field(overlay, tmp_path):
    """Its command drops the fields that its types do not have."""
    project = only(build(GITOPS / "bootstrap" / overlay), "AppProject")
    for obj in [project, *applications(overlay).values()]:
        (tmp_path / "object.yaml").write_text(yaml.safe_dump(obj))
        noun = "proj" if obj is project else "app"
        done = call("argocd", "admin", noun, "generate-spec", "--file", tmp_path / "object.yaml")
        assert documents(done.stdout)[0]["spec"] == obj["spec"]
