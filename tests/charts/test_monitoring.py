"""The alert rules and the dashboard, in a real Prometheus that scrapes a real operator."""

import json
import socket
import subprocess
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

import pytest
import yaml

from finalizer_tools.testing import eventually
from support.charts import EVERY_OPTION, only, program, render

pytestmark = pytest.mark.slow


@pytest.fixture
def objects(charts):
    at_once = "alerts.terminatingSeconds=0,alerts.leftoverSeconds.Deferred=0"
    return render(charts / "backup-operator", "--set", f"{EVERY_OPTION},{at_once}")


@pytest.fixture
def query(sandbox, objects, tmp_path):
    sandbox.ensure("backup-operator")
    target = urlsplit(sandbox.url("backup-operator")).netloc
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "operator", "static_configs": [{"targets": [target]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(only(objects, "PrometheusRule")["spec"]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(expression):
        try:
            with urlopen(
                f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
            ) as got:
                return [each["metric"] for each in json.load(got)["data"]["result"]]
        except OSError as error:
            raise AssertionError(f"{expression}: {error}") from None

    command = [program("prometheus"), f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path) as prometheus:
        try:
            yield ask
        finally:
            prometheus.kill()


def test_alerts_follow_the_operator_and_every_panel_has_data(
    sandbox, cluster, namespace, objects, query
):
    def alerts():
        return {each["alertname"] for each in query("ALERTS")}

    eventually(lambda: query("finalizers_leader == 1") and alerts() == set())
    backup = cluster.create(
        {
            "apiVersion": "backup.example.com/v1alpha1",
            "kind": "Backup",
            "metadata": {"name": "stuck", "namespace": namespace},
            "spec": {},
        }
    )
    cluster.wait_ready(backup)

    sandbox.kill("s3")
    cluster.delete(backup)
    eventually(lambda: "FinalizerDeletionStuck" in alerts())
    cluster.patch(backup, {"spec": {"cleanupTimeout": "1s"}})
    eventually(lambda: "FinalizerLeftoverOld" in alerts())

    (dashboard,) = only(objects, "ConfigMap")["data"].values()
    for panel in json.loads(dashboard)["panels"]:
        eventually(lambda panel=panel: query(panel["targets"][0]["expr"]))

    sandbox.start("s3")
    eventually(lambda: alerts() == set())

    meta = {"name": "held", "namespace": namespace, "finalizers": ["other.example.com/hold"]}
    windowed = cluster.create(backup | {"metadata": meta, "spec": {"recoveryWindow": "1s"}})
    cluster.delete(cluster.wait_ready(windowed))
    eventually(lambda: alerts() == {"FinalizerWindowHeld"})
    cluster.patch(windowed, {"metadata": {"finalizers": None}})
    eventually(lambda: alerts() == set())

    sandbox.stop("backup-operator")
    eventually(lambda: alerts() == {"FinalizerOperatorDown"})
