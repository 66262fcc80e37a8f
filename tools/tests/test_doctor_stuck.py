"""`finalizers stuck`."""

import pytest
import yaml
from doctor_support import HOLD, owned_by

from finalizer_tools.testing import eventually

pytest_plugins = ["doctor_fixtures"]


def stuck(scene, *flags, **how):
    return scene.run("stuck", "-n", scene.namespace, *flags, **how)


def causes(run):
    return {each["name"]: each["cause"] for each in run.json["items"]}


def test_a_clean_namespace_passes(scene):
    scene.configmap(finalizers=[HOLD])
    run = stuck(scene)
    assert (run.status, run.err) == (0, "")
    assert "Nothing is stuck" in run.out


def test_a_terminating_object_is_listed_with_age_finalizers_and_cause(scene):
    scene.held("settings")
    run = stuck(scene)
    heading, row = run.out.splitlines()
    assert run.status == 1
    assert heading.split() == ["NAMESPACE", "NAME", "AGE", "FINALIZERS", "CAUSE"]
    namespace, name, age, finalizers, cause = row.split(maxsplit=4)
    assert (namespace, name, finalizers) == (scene.namespace, "configmap/settings", HOLD)
    assert age.endswith("s") and cause == f"waits for the controller behind {HOLD}"
    assert "has been terminating" in scene.type(run.err.partition(": ")[2]).out


def test_each_sort_of_wait_has_its_own_cause(scene, queues):
    node = scene.node()
    claim, _ = scene.bound_claim("data")
    scene.pod(node, claim=claim)
    scene.terminate(claim)
    scene.overdue(scene.pod(node, "web"))
    owner = scene.configmap("owner")
    scene.held("child", ownerReferences=owned_by(owner, blocking=True))
    scene.terminate(owner, "foreground")
    scene.terminate(queues.queue(scene, "orders"))
    assert causes(stuck(scene, "-o", "json")) == {
        "data": "waits for the Pods that use it",
        "web": "waits for the kubelet to confirm that it stopped",
        "owner": "waits for 1 blocking dependent",
        "child": f"waits for the controller behind {HOLD}",
        "orders": "waits for cleanup by the Queue operator",
    }


def test_all_namespaces_adds_other_namespaces_and_cluster_scoped_kinds(scene, cluster):
    elsewhere = scene.held(namespace=cluster.new_namespace())
    node = scene.terminate(scene.make("v1", "Node", None, {"finalizers": [HOLD]}, scoped=False))
    assert stuck(scene).status == 0
    listed = yaml.safe_load(scene.run("stuck", "-A", "-o", "yaml").out)["items"]
    assert {each["metadata"]["uid"] for each in (elsewhere, node)} <= {i["uid"] for i in listed}


def test_a_terminating_namespace_lists_itself(scene):
    scene.held()
    scene.terminate(scene.whole_namespace())
    wanted = "waits for 1 object in it"
    eventually(lambda: causes(stuck(scene, "-o", "json"))[scene.namespace] == wanted)


def test_older_than_leaves_out_recent_deletions(scene):
    scene.held()
    assert stuck(scene, "--older-than", "5M").status == 0
    eventually(lambda: stuck(scene, "--older-than", "1s").status == 1)


def test_a_pod_within_its_grace_period_is_not_stuck(scene):
    scene.terminate(scene.pod(scene.node(), grace=3600))
    assert stuck(scene).status == 0


@pytest.mark.slow
def test_it_pages_and_reads_only_metadata(scene, queues, before_request, cluster):
    crd = scene.crd()
    kind = {"apiVersion": f"{crd['spec']['group']}/v1", "kind": "Widget"}
    for number in range(500):
        cluster.create(kind | {"metadata": {"name": f"a-{number}", "namespace": "default"}})
    last = scene.make(*kind.values(), "last", {"finalizers": [HOLD]})
    scene.terminate(last)
    scene.terminate(queues.queue(scene))
    seen = []
    before_request(lambda *request: seen.append(request))

    assert "last" in causes(scene.run("stuck", "-A", "-o", "json"))

    reads = [(method, path, how) for method, path, how in seen if path not in ("/api", "/apis")]
    assert {method for method, _, _ in reads} == {"GET"}
    assert all("PartialObjectMetadata" in how["accept"] for _, _, how in reads)
    assert sum(path.endswith(f"{kind['apiVersion']}/widgets") for _, path, _ in reads) == 2


def test_forbidden_kinds_are_named_and_do_not_pass_for_clean(scene):
    user = scene.user(("list get", "", "configmaps namespaces"))
    run = stuck(scene, kubeconfig=user)
    assert (run.status, run.out) == (3, "")
    assert "incomplete" in run.err and "secrets" in run.err and "deployments.apps" in run.err

    scene.held("settings")
    run = stuck(scene, "-o", "json", kubeconfig=user)
    assert (run.status, list(causes(run))) == (1, ["settings"])
    assert {"name": "secrets", "reason": "listing is forbidden"} in run.json["incomplete"]


def test_a_broken_api_service_is_named_and_does_not_pass_for_clean(scene):
    api = scene.broken_api()
    run = stuck(scene, "-o", "json")
    assert run.status == 3
    assert [each["name"] for each in run.json["incomplete"]] == [api["metadata"]["name"]]
    scene.held("settings")
    assert list(causes(stuck(scene, "-o", "json"))) == ["settings"]


def test_an_error_is_not_taken_for_a_finding_or_for_clean(scene):
    mistyped = scene.run("stuck", "-n", "no-such-namespace")
    assert mistyped.refused("no namespace") and mistyped.status == 2
    bad_duration = stuck(scene, "--older-than", "five")
    assert bad_duration.refused("--older-than", "90s") and bad_duration.status == 2
