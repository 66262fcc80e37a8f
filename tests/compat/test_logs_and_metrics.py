"""Users' dashboards and log queries go by these names."""

import re
import shlex

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from finalizer_tools.testing import eventually


def test_log_fields_and_metrics_keep_their_names(sandbox, cluster, namespace):
    sandbox.ensure("database-operator")

    def create(name, **spec):
        header = {"apiVersion": "database.example.com/v1alpha1", "kind": "Database"}
        metadata = {"name": name, "namespace": namespace}
        return cluster.apply(header | {"metadata": metadata, "spec": {"name": namespace} | spec})

    def delete(obj):
        cluster.delete(obj)
        cluster.wait_gone(obj)

    def logged(name, result):
        wanted = f" namespace={namespace} name={name} result={result} "
        log = sandbox.logs("database-operator").splitlines
        line = eventually(lambda: next((each for each in log() if wanted in each), None))
        return dict(field.split("=", 1) for field in shlex.split(line))

    first = cluster.wait_ready(create("orders", deletionPolicy="Retain"))
    delete(cluster.wait_reason(create("duplicate"), "Conflict"))
    delete(first)
    eventually(lambda: _assert_released_metrics(sandbox.url("database-operator")))
    delete(last := cluster.wait_ready(create("orders", adopt=True)))

    success = logged("orders", "success")
    assert re.match(r"\d{4}-\d\d-\d\dT", success["time"])
    assert success.items() >= {
        ("level", "info"),
        ("event", "pass"),
        ("controller", "database"),
        ("create-role.outcome", "continue"),
    }
    assert logged("duplicate", "blocked").items() >= {
        ("level", "warning"),
        ("step", "create-role"),
        ("reason", "Conflict"),
        ("create-role.outcome", "blocked"),
    }
    assert "orders" in logged("duplicate", "blocked")["create-role.error"]
    assert logged("orders", "retained")["policy"] == "Retain"
    assert logged("orders", "released").items() >= {
        ("uid", last["metadata"]["uid"]),
        ("policy", "Delete"),
        ("cleanup.drop-database.outcome", "continue"),
        ("removed", f"database {namespace}, role {namespace}"),
    }


def _assert_released_metrics(url):
    text = urllib3.request("GET", f"{url}/metrics").data.decode()
    served = {
        (family.type, sample.name, *sorted(sample.labels))
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert served >= {
        ("gauge", "finalizers_leader", "controller"),
        ("gauge", "finalizers_queue_depth", "controller"),
        ("gauge", "finalizers_terminating_objects", "controller"),
        ("gauge", "finalizers_oldest_terminating_seconds", "controller"),
        ("gauge", "finalizers_leftovers", "controller", "state"),
        ("gauge", "finalizers_oldest_leftover_seconds", "controller", "state"),
        ("histogram", "finalizers_step_duration_seconds_bucket", "controller", "le", "step"),
        ("counter", "finalizers_step_errors_total", "controller", "reason", "step"),
    }
    return True
