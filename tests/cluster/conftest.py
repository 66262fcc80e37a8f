"""Real Pods, on a cluster that has the images and nothing to lose. See docs/deploy.md."""

import os
from pathlib import Path

import pytest

from finalizer_tools.sandbox.cluster import Cluster
from support.deployed import OPERATORS


@pytest.fixture(scope="session")
def cluster():
    """The cluster that CLUSTER_CONTEXT names, and never the current context."""
    if not (context := os.environ.get("CLUSTER_CONTEXT")):
        pytest.skip("set CLUSTER_CONTEXT to a throw-away cluster's context")
    return Cluster(os.environ.get("KUBECONFIG") or Path.home() / ".kube/config", context)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The cluster goes when the run ends, so a failure must bring its evidence along."""
    report = yield
    if report.failed and (cluster := getattr(item, "funcargs", {}).get("cluster")):
        for command in (
            "get --all-namespaces pods,backups,databases,wormholes",
            "get --all-namespaces applications --output custom-columns=NAME:.metadata.name,"
            "CONDITIONS:.status.conditions,SYNC:.status.operationState.message",
            "get --all-namespaces events --field-selector type=Warning",
            *(
                f"logs --namespace {namespace} --prefix --tail 15"
                " --selector app.kubernetes.io/component=operator"
                for namespace in ("finalizers-system", *OPERATORS)
            ),
        ):
            done = cluster.kubectl(*command.split(), check=False)
            report.sections.append((f"kubectl {command}", (done.stdout + done.stderr)[-8000:]))
    return report
