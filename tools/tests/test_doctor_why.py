"""`finalizers why`, on what Kubernetes and other people's controllers do."""

import json
import socket

from doctor_support import (
    HOLD,
    command,
    finding,
    owned_by,
    pod_spec,
    reasons,
    said,
    target,
    unique,
    walk,
)

from finalizer_tools.testing import eventually

pytest_plugins = ["doctor_fixtures"]


def names(node):
    return [each["object"]["name"] for each in node["causes"] if each["object"]]


def test_a_live_object_is_not_being_deleted(scene):
    tree = scene.why(scene.configmap(finalizers=[HOLD]))
    assert reasons(tree) == ["NotTerminating"]
    assert scene.type(command(tree, "finalizers preview")).status == 0


def test_a_namespace_leads_to_what_remains_in_it(scene, cluster):
    held = scene.configmap("settings", finalizers=[HOLD])
    namespace = scene.terminate(scene.whole_namespace())
    cluster.wait(namespace, lambda now: HOLD in json.dumps(now["status"]))

    tree = scene.why(namespace)

    assert "NamespaceFinalizersRemaining" in said(tree)
    assert names(finding(tree, "ContentRemains")) == ["settings"]
    assert scene.finalizers_on(held) == [HOLD], "the dry run must not remove it"
    release = command(finding(tree, "ForeignFinalizer"), "finalizers release")
    assert scene.type(release, answer="y\n").status == 0
    assert cluster.read(held) is None


def test_what_only_waits_for_a_namespaces_pods_is_not_blamed(scene):
    scene.configmap("innocent")
    scene.overdue(scene.pod(scene.node(), "web"))
    content = finding(scene.why(scene.terminate(scene.whole_namespace())), "ContentRemains")
    assert reasons(content) == ["ContentRemains", "Terminating", "NodeSilent", "NotReached"]
    queued = finding(content, "NotReached")
    assert "innocent" in queued["summary"] and queued["next"] == []


def test_an_empty_namespace_leads_to_the_failing_api_service(scene, cluster):
    api = scene.broken_api()
    namespace = scene.terminate(scene.whole_namespace())
    cluster.wait(namespace, lambda now: "DiscoveryFailed" in json.dumps(now["status"]))

    down = finding(scene.why(namespace), "APIServiceDown")

    assert down["object"]["name"] == api["metadata"]["name"] and "ServiceNotFound" in said(down)
    assert api["metadata"]["name"] in scene.run("stuck", "-n", scene.namespace).out
    assert scene.release(namespace, "kubernetes", "--yes").refused("may still be in use")
    scene.type(command(down, "kubectl delete"))
    cluster.wait_gone(namespace)


def test_a_volume_leads_to_its_claim_and_on_to_the_pod(scene, cluster):
    claim, volume = scene.bound_claim("data")
    scene.pod(scene.node(), "web", claim=claim)
    scene.pod(None, "unscheduled", claim=claim)
    scene.pod(scene.node(), "unrelated")
    scene.terminate(volume)
    assert reasons(scene.why(volume)) == ["Terminating", "VolumeBound", "NotDeleted"]

    scene.terminate(claim)
    tree = scene.why(volume)
    assert names(finding(tree, "VolumeBound")) == ["data"]
    assert names(finding(tree, "ClaimInUse")) == ["web"]
    assert cluster.get("Pod", "web", scene.namespace)["metadata"].get("deletionTimestamp") is None
    delete = command(finding(tree, "NotDeleted"), "kubectl delete")
    assert delete == f"kubectl delete pod/web -n {scene.namespace}"


def test_an_ephemeral_claim_leads_to_its_pod(scene):
    wish = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": wish}}}]
    pod = scene.make("v1", "Pod", "web", spec=pod_spec(scene.node()) | {"volumes": volumes})
    owner = [owned_by(pod)[0] | {"controller": True}]
    claim = scene.make(
        "v1", "PersistentVolumeClaim", "web-tmp", {"ownerReferences": owner}, spec=wish
    )
    assert names(finding(scene.why(scene.terminate(claim)), "ClaimInUse")) == ["web"]


def test_foreground_deletion_leads_to_the_blocking_dependents_only(scene):
    owner = scene.configmap()
    scene.held("blocking", ownerReferences=owned_by(owner, blocking=True))
    scene.held("harmless", ownerReferences=owned_by(owner))
    tree = scene.why(scene.terminate(owner, "foreground"))
    assert names(finding(tree, "DependentsRemain")) == ["blocking"]
    assert HOLD in said(finding(tree, "ForeignFinalizer"))


def test_owners_that_wait_for_each_other_are_a_cycle(scene, cluster, sandbox):
    sandbox.pause("controller-manager")
    first = scene.configmap()
    second = scene.configmap(ownerReferences=owned_by(first, blocking=True))
    cluster.patch(first, {"metadata": {"ownerReferences": owned_by(second, blocking=True)}})
    scene.terminate(second, "foreground")
    tree = scene.why(scene.terminate(first, "foreground"))
    assert finding(tree, "Cycle")["object"]["name"] == first["metadata"]["name"]


def test_a_crd_leads_to_its_instances_and_counts_those_it_does_not_show(scene, cluster):
    crd = scene.crd()
    kind = f"{crd['spec']['group']}/v1", "Widget"
    widgets = [
        scene.make(*kind, f"w-{n:02}", {"finalizers": [HOLD]}, spec="odd", status=["odd"])
        for n in range(12)
    ]
    scene.terminate(crd)
    cluster.wait(widgets[-1], lambda now: now["metadata"]["deletionTimestamp"])

    instances = finding(scene.why(crd), "InstancesRemain")

    assert "12 Widget" in instances["summary"]
    assert names(instances) == [f"w-{n:02}" for n in range(10)]
    assert "2 more objects" in finding(instances, "More")["summary"]
    cleanup = "customresourcecleanup.apiextensions.k8s.io"
    assert scene.release(crd, cleanup, "--yes").refused("still in use", "w-00")
    assert "waits for 12 instances" in scene.run("stuck", "-A").out


def test_a_webhook_that_is_down_is_found_and_its_removal_unblocks(scene):
    held = scene.held()
    configuration = scene.dead_webhook()

    down = eventually(lambda: finding(scene.why(held), "WebhookDown"))

    assert configuration["webhooks"][0]["name"] in down["summary"]
    assert f"its Service {scene.namespace}/guard has 0 ready endpoints" in down["evidence"]
    assert scene.release(held, HOLD, "--yes").refused("failed calling webhook", "finalizers why")
    scene.type(command(down, "kubectl delete"))
    eventually(lambda: scene.release(held, HOLD, "--yes").status == 0)


def test_a_webhook_that_blocks_deletes_holds_a_namespace(scene, cluster):
    kept = scene.configmap()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scene.dead_webhook("DELETE", url=f"https://127.0.0.1:{closed.getsockname()[1]}")
        eventually(lambda: scene.run("preview", *target(kept)).status == 1)
        namespace = scene.terminate(scene.whole_namespace())
        down = eventually(lambda: finding(scene.why(namespace), "WebhookDown"))
    assert "blocks deleting it" in down["summary"] and "connection refused" in said(down)


def test_a_foreign_finalizer_names_who_set_it_and_guesses_its_controller(scene, cluster):
    brand = unique("zebra").replace("-", "")
    labels = {"app": "x"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(None)}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
    scene.make("apps/v1", "Deployment", f"{brand}-controller", spec=spec)
    obj = scene.configmap(finalizers=[HOLD])
    add = [{"op": "add", "path": "/metadata/finalizers/-", "value": f"{brand}.io/guard"}]
    patch = "--type=json", "-p", json.dumps(add), "--field-manager=stripe-painter"
    cluster.kubectl("patch", *target(obj), *patch)
    involved = {"kind": "ConfigMap"} | {k: obj["metadata"][k] for k in ("name", "namespace", "uid")}
    warning = {"type": "Warning", "reason": "Denied", "message": "the token expired"}
    scene.make("v1", "Event", involvedObject=involved, **warning)

    unclaimed, guarded = scene.why(scene.terminate(obj))["causes"]

    assert "set by stripe-painter (from managedFields)" in guarded["evidence"]
    assert "stripe-painter" not in said(unclaimed)
    [guess] = [line for line in guarded["evidence"] if f"{brand}-controller" in line]
    assert guess.startswith("guess") and "0 of 0 replicas ready" in guess
    assert "guess: its controller was uninstalled" in said(unclaimed)
    assert "Event Denied: the token expired" in guarded["evidence"]


def test_a_well_known_finalizer_is_no_guess(scene):
    held = scene.held(finalizers=["resources-finalizer.argocd.argoproj.io/background"])
    text = said(finding(scene.why(held), "ForeignFinalizer"))
    assert "Argo CD" in text and "guess" not in text


def test_protection_with_nothing_to_protect_points_at_the_controller_manager(scene, sandbox):
    claim, _ = scene.bound_claim()
    sandbox.pause("controller-manager")
    needless = finding(scene.why(scene.terminate(claim)), "NothingToWaitFor")
    assert "kube-controller-manager" in needless["advice"]


def test_what_the_user_may_not_see_is_said_to_be_unchecked(scene):
    claim, _ = scene.bound_claim()
    scene.pod(scene.node(), claim=claim)
    scene.terminate(claim)
    tree = scene.why(claim, kubeconfig=scene.user(("get", "", "persistentvolumeclaims")))
    assert reasons(tree) == ["Terminating", "Incomplete", "Incomplete"]
    text = "\n".join(map(said, walk(tree)))
    assert "webhooks were not checked" in text and 'cannot list resource "pods"' in text


def test_the_text_is_a_tree_that_ends_in_a_command(scene):
    owner = scene.configmap("owner")
    scene.held("child", ownerReferences=owned_by(owner, blocking=True))
    lines = scene.run("why", *target(scene.terminate(owner, "foreground"))).out.splitlines()
    assert lines[0].startswith(f"ConfigMap {scene.namespace}/owner has been terminating for ")
    assert lines[1] == "└─ foregroundDeletion: waits for 1 ConfigMap"
    assert lines[2].startswith(f"   └─ ConfigMap {scene.namespace}/child ")
    assert lines[3] == f"      └─ {HOLD}: waits for its controller"
    assert lines[-1].split()[:3] == ["finalizers", "release", "configmap/child"]
