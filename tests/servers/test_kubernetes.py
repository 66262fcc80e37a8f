"""What differs between versions of Kubernetes. $FINALIZERS_KUBERNETES chooses the version."""

import json
import os
import shutil

import pytest

from finalizer_tools.sandbox import programs
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.kubernetes import Kubernetes
from finalizer_tools.sandbox.operators import EXAMPLES
from support import ROOT
from support.charts import call, render, vendor
from support.sandbox import finalizers

OLDEST = next(iter(programs.KUBERNETES))


@pytest.fixture(scope="module")
def chosen():
    return Kubernetes.choose(None)


def served(sandbox):
    answer = sandbox.cluster.request("GET", "/version")
    return int(answer["major"]), int(answer["minor"])


def chart(name, tmp_path):
    copy = shutil.copytree(ROOT / "charts" / name, tmp_path / name)
    return vendor(copy) if name in EXAMPLES else copy


def test_the_fixture_runs_the_version_in_the_environment(sandbox, chosen):
    assert served(sandbox) == chosen.version


def test_the_flag_wins_over_the_environment_and_lasts_through_a_restart(tmp_path, chosen):
    env = os.environ | {"FINALIZERS_SANDBOX": str(tmp_path), "FINALIZERS_KUBERNETES": "1.0"}
    try:
        finalizers(env, "sandbox", "up", "--no-operators", "--kubernetes", chosen.source)
        finalizers(env, "sandbox", "kill", "apiserver")
        finalizers(env, "sandbox", "start", "apiserver")
        assert served(Sandbox(tmp_path)) == chosen.version
    finally:
        finalizers(env, "sandbox", "down")


@pytest.mark.parametrize("name", [*EXAMPLES, "demo-backends"])
def test_every_object_of_a_chart_is_accepted(sandbox, cluster, tmp_path, name):
    sandbox.install(*EXAMPLES)
    folder = chart(name, tmp_path)
    assert f">={OLDEST}.0-0" in (folder / "Chart.yaml").read_text()
    here = [f"--set=namespaces.{each}={sandbox.namespace}" for each in ("s3", "postgres", "dns")]
    for body in render(folder, *(here if name == "demo-backends" else [])):
        # A new name, because an update of a CRD is not checked for the cost of unchanged rules.
        if body["kind"] == "CustomResourceDefinition":
            body["spec"]["group"] = f"copy.{body['spec']['group']}"
            body["metadata"]["name"] = f"{body['spec']['names']['plural']}.{body['spec']['group']}"
        else:
            body["metadata"]["name"] += "-copy"
        create = "create", "--dry-run=server", "--validate=strict", "-n", sandbox.namespace
        cluster.kubectl(*create, "-f", "-", input=json.dumps(body))


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_admission_policy_is_accepted_or_refused_by_name(sandbox, cluster, tmp_path, name):
    folder, policy = chart(name, tmp_path), ("--set", "admissionPolicy.enabled=true")
    if (version := served(sandbox)) >= (1, 34):
        objects = render(folder, *policy, "--kube-version", "{}.{}.0".format(*version))
        bodies = [each for each in objects if "MutatingAdmissionPolicy" in each["kind"]]
        assert len(bodies) == 2
        for body in bodies:
            cluster.kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(body))
    else:
        done = call("helm4", "install", name, folder, *policy, sandbox=sandbox, check=False)
        assert done.returncode and 'no matches for kind "MutatingAdmissionPolicy"' in done.stderr
        assert cluster.get("Deployment", name) is None
