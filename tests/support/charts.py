"""The programs that the chart tests run, and charts that are ready for them."""

import os
import shutil
import subprocess

import pytest
import yaml

from finalizer_tools.sandbox import programs
from support import ROOT

PINNED = {
    "helm3": ("helm", "kubernetes-helm=3.19.0"),
    "helm4": ("helm",),
    "kubectl": ("kubectl",),
    "argocd": ("argocd", "argocd-cli=3.4.3"),
    "flux": ("flux", "flux=2.8.8"),
    "actionlint": ("actionlint", "actionlint=1.7.12"),
    "prometheus": ("prometheus", "prometheus=2.34.0"),
}
EVERY_OPTION = ",".join(
    f"{name}.enabled=true" for name in ("admissionPolicy", "serviceMonitor", "alerts", "dashboard")
)


def program(name):
    """Its path. Where it cannot be had the test is skipped, except in CI."""
    try:
        return programs.find(*PINNED[name])
    except programs.MissingProgram as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))


def call(name, *args, sandbox=None, check=True):
    """Run a program that knows of no cluster but the sandbox, if given one."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(("HELM", "ARGO"))}
    env["KUBECONFIG"] = str(sandbox.kubeconfig) if sandbox else os.devnull
    if sandbox:
        env["KUBECACHEDIR"] = str(sandbox.directory / "helm-discovery")
    done = subprocess.run(
        [program(name), *map(str, args)],
        env=env,
        capture_output=True,
        text=True,
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def documents(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def vendor(chart):
    """Put the library where `helm dependency update` would."""
    shutil.rmtree(chart / "charts", ignore_errors=True)
    shutil.copytree(ROOT / "charts/operator-library", chart / "charts/operator-library")
    return chart


def render(chart, *args, helm="helm4", namespace="finalizers-system"):
    flags = ["--namespace", namespace, "--kube-version", "1.34.3"]
    return documents(call(helm, "template", chart.name, chart, *flags, *args).stdout)


def only(objects, kind):
    (found,) = [each for each in objects if each["kind"] == kind]
    return found
