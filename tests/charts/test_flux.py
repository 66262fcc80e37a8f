"""gitops/flux, as Flux's own command builds it and as Flux's CRDs admit it. No controller runs."""

import functools
import re
import subprocess

import pytest
import yaml

from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.operators import EXAMPLES
from support.charts import ROOT, call, documents, render

FLUX = ROOT / "gitops/flux"
FLUX_KINDS = {"GitRepository", "Kustomization", "HelmRelease"}
LAYERS = ["finalizers-operators", "finalizers-backends", "finalizers-workloads"]

pytestmark = pytest.mark.slow
each_overlay = pytest.mark.parametrize("overlay", ["dev", "prod"])


@functools.cache
def applied_by_hand(overlay):
    return documents(call("kubectl", "kustomize", FLUX / overlay).stdout)


def layers(overlay):
    found = [each for each in applied_by_hand(overlay) if each["kind"] == "Kustomization"]
    return {each["metadata"]["name"]: each for each in found}


@pytest.fixture(scope="module")
def applied_by_flux(tmp_path_factory):
    """The objects of an overlay's three layers."""
    file = tmp_path_factory.mktemp("flux") / "layer.yaml"

    @functools.cache
    def build(overlay):
        objects = []
        for name, layer in layers(overlay).items():
            file.write_text(yaml.safe_dump(layer))
            flags = (
                "--dry-run",
                "--kustomization-file",
                file,
                "--path",
                ROOT / layer["spec"]["path"],
            )
            objects += documents(call("flux", "build", "kustomization", name, *flags).stdout)
        return objects

    return build


@pytest.fixture(scope="module")
def with_flux_crds(tmp_path_factory):
    """A sandbox of its own, because the teardown looks at every namespace."""
    with Sandbox.create(tmp_path_factory.mktemp("sandbox")) as sandbox:
        for each in documents(call("flux", "install", "--export").stdout):
            if each.get("spec", {}).get("names", {}).get("kind") in FLUX_KINDS:
                sandbox.cluster.install_crd(each)
        sandbox.cluster.ensure_namespace("flux-system")
        sandbox.install(*EXAMPLES)
        yield sandbox


def is_guarded(obj):
    annotations = obj["metadata"].get("annotations", {})
    return annotations.get("kustomize.toolkit.fluxcd.io/prune") == "disabled"


@each_overlay
def test_each_layer_waits_for_the_one_before_and_only_workloads_are_pruned(overlay):
    specs = [layers(overlay)[name]["spec"] for name in LAYERS]

    assert [each.get("dependsOn") for each in specs] == [None, *([{"name": n}] for n in LAYERS[:2])]
    assert [each["prune"] for each in specs] == [False, False, True]
    assert all(each["wait"] and each["deletionPolicy"] == "WaitForTermination" for each in specs)
    assert all(map(is_guarded, applied_by_hand(overlay)))


@each_overlay
def test_the_operators_namespaces_and_production_data_are_guarded(overlay, applied_by_flux):
    objects = filter(is_guarded, applied_by_flux(overlay))
    expected = {("Namespace", name) for name in EXAMPLES}
    if overlay == "prod":
        expected |= {("Database", "shop"), ("Namespace", "shop"), ("Namespace", "storefront")}

    assert {(each["kind"], each["metadata"]["name"]) for each in objects} == expected


@each_overlay
def test_each_operator_renders_with_its_check_and_keeps_its_crds(
    overlay, applied_by_flux, charts, tmp_path
):
    releases = [each["spec"] for each in applied_by_flux(overlay) if each["kind"] == "HelmRelease"]
    assert {each["releaseName"] for each in releases} - {"demo-backends"} == set(EXAMPLES)
    for release in releases:
        name, chart = release["releaseName"], release["chart"]["spec"]
        (tmp_path / "values.yaml").write_text(yaml.safe_dump(release.get("values", {})))
        files = [*(ROOT / each for each in chart.get("valuesFiles", ())), tmp_path / "values.yaml"]
        flags = [f"--values={each}" for each in files]
        objects = render(
            charts.parent / chart["chart"], *flags, namespace=release["targetNamespace"]
        )
        if name not in EXAMPLES:
            continue
        assert release["targetNamespace"] == release["storageNamespace"] == name
        assert not release.get("uninstall", {}).get("disableHooks")
        marks = [(each["kind"], each["metadata"].get("annotations", {})) for each in objects]
        assert [each.get("helm.sh/hook") for kind, each in marks if kind == "Job"] == ["pre-delete"]
        crds = [each for kind, each in marks if kind == "CustomResourceDefinition"]
        assert [each.get("helm.sh/resource-policy") for each in crds] == ["keep", "keep"]


@each_overlay
def test_flux_knows_every_field(overlay, applied_by_flux, with_flux_crds):
    everything = applied_by_hand(overlay) + applied_by_flux(overlay)
    objects = [each for each in everything if "fluxcd.io" in each["apiVersion"]]
    assert {each["kind"] for each in objects} == FLUX_KINDS

    apply = "apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"
    with_flux_crds.cluster.kubectl(*apply, "-f", "-", input=yaml.safe_dump_all(objects))


def test_the_manuals_teardown_keeps_backends_and_operators_while_an_object_remains(with_flux_crds):
    cluster = with_flux_crds.cluster
    script = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/gitops.md").read_text())[-1]
    assert re.findall(r"kustomization (\S+)", script) == LAYERS[::-1]
    cluster.kubectl("apply", "-k", str(FLUX / "dev"))
    cluster.kubectl("apply", "-f", str(ROOT / "operators/database/examples/database.yaml"))

    def left_by_teardown(patience):
        command = ["sh", "-c", script.replace("--timeout=10m", f"--timeout={patience}")]
        subprocess.run(command, env=with_flux_crds.env)
        return {each["metadata"]["name"] for each in cluster.list("Kustomization", "flux-system")}

    assert left_by_teardown("1s") == set(LAYERS[:2])
    cluster.kubectl("delete", "database", "shop")
    assert left_by_teardown("10m") == set()
