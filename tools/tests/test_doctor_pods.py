"""Terminating Pods: `finalizers why` and `finalizers force-delete`."""

import pytest
from doctor_support import HOLD, Scene, command, finding, pod_spec, reasons, said, target

from finalizer_tools.testing import eventually

pytest_plugins = ["doctor_fixtures"]

OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}


@pytest.fixture(scope="module")
def silent(sandbox):
    scene = Scene(sandbox, "default")
    yield scene.silent(scene.node())
    scene.clear()


def force(scene, pod, *flags, **how):
    return scene.run("force-delete", *target(pod), *flags, **how)


def ready_node(scene, sandbox, cluster):
    sandbox.pause("controller-manager")  # Or it would soon miss the heartbeat.
    status = {"conditions": [{"type": "Ready", "status": "True", "message": "all is well"}]}
    return cluster.patch(scene.node(), {"status": status}, "status")


def test_a_stateful_pod_on_a_silent_node_is_replaced_only_after_the_node_is_confirmed_dead(
    scene, cluster, silent
):
    labels = {"app": "db"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(silent)}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    owner = scene.make("apps/v1", "StatefulSet", "db", spec=spec)
    pod = scene.overdue(eventually(lambda: cluster.get("Pod", "db-0", scene.namespace)))
    scene.made.insert(0, pod)

    node = finding(scene.why(pod), "NodeSilent")

    text = said(node)
    assert "Ready=Unknown" in text and "has not acknowledged" in text
    assert "may still be running" in text and "StatefulSet db will not replace it" in text
    assert "wait out a partition" in text
    assert all("confirmed dead" in each["purpose"] for each in node["next"][1:])
    assert command(node, "kubectl delete") == f"kubectl delete node/{silent['metadata']['name']}"
    assert force(scene, pod).refused("may still be running", "--node-confirmed-dead")
    assert cluster.read(pod)["metadata"]["uid"] == pod["metadata"]["uid"]

    assert scene.type(command(node, "finalizers force-delete")).status == 0
    cluster.wait(pod, lambda now: now["metadata"]["uid"] != pod["metadata"]["uid"])
    cluster.delete(owner)


def test_the_printed_taint_allows_a_force_delete(scene, cluster):
    pod = scene.overdue(scene.pod(scene.node()))
    scene.type(command(finding(scene.why(pod), "NodeSilent"), "kubectl taint"))
    tainted = finding(scene.why(pod), "NodeOutOfService")
    assert "out-of-service" in scene.type(command(tainted, "finalizers force-delete")).out
    assert cluster.read(pod) is None


def test_a_pod_whose_node_is_gone_may_be_force_deleted(scene, cluster):
    node = scene.node()
    pod = scene.overdue(scene.pod(node))
    cluster.delete(node)
    assert reasons(scene.why(pod)) == ["Terminating", "NodeGone"]
    assert "is gone" in force(scene, pod, "-o", "json").json["grounds"]
    assert cluster.read(pod) is None


def test_confirming_another_node_dead_is_refused(scene, cluster, silent):
    pod = scene.terminate(scene.pod(silent))
    run = force(scene, pod, "--node-confirmed-dead", "another")
    assert run.refused(silent["metadata"]["name"], "another")
    assert cluster.read(pod)


def test_a_node_that_may_not_be_read_is_not_taken_for_gone(scene, cluster, silent):
    pod = scene.terminate(scene.pod(silent))
    assert force(scene, pod, kubeconfig=scene.user(("get delete", "", "pods"))).refused("nodes")
    assert cluster.read(pod)


def test_force_does_not_help_a_pod_with_a_finalizer(scene, cluster, silent):
    pod = scene.overdue(scene.pod(silent, finalizers=[HOLD]))
    tree = scene.why(pod)
    assert "force does not help" in said(tree)
    assert reasons(tree) == ["Terminating", "NodeSilent", "ForeignFinalizer"]
    assert "force-delete" not in str(tree)
    run = force(scene, pod, "--node-confirmed-dead", silent["metadata"]["name"])
    assert run.refused("force does not help", HOLD)
    assert cluster.read(pod)["metadata"]["deletionGracePeriodSeconds"] == 1


def test_a_pod_within_its_grace_period_is_not_stuck(scene, silent):
    tree = scene.why(scene.terminate(scene.pod(silent, grace=3600)))
    assert reasons(tree) == ["WithinGracePeriod"] and "not stuck" in tree["summary"]


def test_a_pod_on_a_ready_node_is_the_kubelets_to_finish(scene, sandbox, cluster):
    node = ready_node(scene, sandbox, cluster)
    pod = scene.overdue(scene.pod(node))
    assert "do not force it" in finding(scene.why(pod), "KubeletBusy")["advice"]
    assert force(scene, pod).refused("may still be running")
    confirmed = force(scene, pod, "--node-confirmed-dead", node["metadata"]["name"].upper())
    assert confirmed.status == 0 and "still shows Ready" in confirmed.err


def test_a_successor_of_the_same_name_is_never_force_deleted(scene, cluster, before_request):
    pod = scene.terminate(scene.pod(scene.node(taints=[OUT_OF_SERVICE]), "db-0"))

    def replace_it(method, path, options):
        if method == "DELETE":
            cluster.request("DELETE", path, {"gracePeriodSeconds": 0})
            scene.pod(scene.node(), "db-0")

    before_request(replace_it)
    assert force(scene, pod).refused("went by itself")
    assert "deletionTimestamp" not in cluster.read(pod)["metadata"]


def test_only_a_scheduled_pod_can_be_force_deleted(scene):
    assert force(scene, scene.held()).refused("only ever helps a Pod")
    assert force(scene, scene.pod(None)).refused("on no Node")
