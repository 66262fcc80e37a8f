"""`finalizers why`, on what Kubernetes and other people's controllers do."""

import json
import socket

from finalizer_tools.testing import eventually
from support.doctor import (
    HOLD,
    command,
    finding,
    owned_by,
    pod_spec,
    reasons,
    said,
    target,
    walk,
)

pytest_plugins = ["support.doctor_fixtures"]


def names(node):
    return [each["object"]["name"] for each in node["causes"] if each["object"]]


def test_a_live_object_is_not_being_deleted(scratch):
    tree = scratch.why(scratch.configmap(finalizers=[HOLD]))
    assert reasons(tree) == ["NotTerminating"]
    assert scratch.type(command(tree, "finalizers preview")).status == 0


def test_a_namespace_leads_to_what_remains_in_it(scratch, cluster):
    held = scratch.configmap("settings", finalizers=[HOLD])
    namespace = scratch.terminate(scratch.whole_namespace())
    cluster.wait(namespace, lambda now: HOLD in json.dumps(now["status"]))

    tree = scratch.why(namespace)

    assert "NamespaceFinalizersRemaining" in said(tree)
    assert names(finding(tree, "ContentRemains")) == ["settings"]
    assert scratch.finalizers_on(held) == [HOLD], "the dry run must not remove it"
    release = command(finding(tree, "ForeignFinalizer"), "finalizers release")
    assert scratch.type(release, answer="y\n").status == 0
    assert cluster.read(held) is None


def test_what_only_waits_for_a_namespaces_pods_is_not_blamed(scratch):
    scratch.configmap("innocent")
    scratch.overdue(scratch.pod(scratch.node(), "web"))
    content = finding(scratch.why(scratch.terminate(scratch.whole_namespace())), "ContentRemains")
    assert reasons(content) == ["ContentRemains", "Terminating", "NodeSilent", "NotReached"]
    queued = finding(content, "NotReached")
    assert "innocent" in queued["summary"] and queued["next"] == []


def test_an_empty_namespace_leads_to_the_failing_api_service(scratch, cluster):
    api = scratch.broken_api()
    namespace = scratch.terminate(scratch.whole_namespace())
    cluster.wait(namespace, lambda now: "DiscoveryFailed" in json.dumps(now["status"]))

    down = finding(scratch.why(namespace), "APIServiceDown")

    assert down["object"]["name"] == api["metadata"]["name"] and "ServiceNotFound" in said(down)
    assert api["metadata"]["name"] in scratch.run("stuck", "-n", scratch.namespace).out
    assert scratch.release(namespace, "kubernetes", "--yes").refused("may still be in use")
    scratch.type(command(down, "kubectl delete"))
    cluster.wait_gone(namespace)


def test_a_volume_leads_to_its_claim_and_on_to_the_pod(scratch, cluster):
    claim, volume = scratch.bound_claim("data")
    scratch.pod(scratch.node(), "web", claim=claim)
    scratch.pod(None, "unscheduled", claim=claim)
    scratch.pod(scratch.node(), "unrelated")
    scratch.terminate(volume)
    assert reasons(scratch.why(volume)) == ["Terminating", "VolumeBound", "NotDeleted"]

    scratch.terminate(claim)
    tree = scratch.why(volume)
    assert names(finding(tree, "VolumeBound")) == ["data"]
    assert names(finding(tree, "ClaimInUse")) == ["web"]
    assert cluster.get("Pod", "web", scratch.namespace)["metadata"].get("deletionTimestamp") is None
    delete = command(finding(tree, "NotDeleted"), "kubectl delete")
    assert delete == f"kubectl delete pod/web -n {scratch.namespace}"


def test_an_ephemeral_claim_leads_to_its_pod(scratch):
    wish = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": wish}}}]
    pod = scratch.make("v1", "Pod", "web", spec=pod_spec(scratch.node()) | {"volumes": volumes})
    owner = [owned_by(pod)[0] | {"controller": True}]
    claim = scratch.make(
        "v1", "PersistentVolumeClaim", "web-tmp", {"ownerReferences": owner}, spec=wish
    )
    assert names(finding(scratch.why(scratch.terminate(claim)), "ClaimInUse")) == ["web"]


def test_foreground_deletion_leads_to_the_blocking_dependents_only(scratch):
    owner = scratch.configmap()
    scratch.held("blocking", ownerReferences=owned_by(owner, blocking=True))
    scratch.held("harmless", ownerReferences=owned_by(owner))
    tree = scratch.why(scratch.terminate(owner, "foreground"))
    assert names(finding(tree, "DependentsRemain")) == ["blocking"]
    assert HOLD in said(finding(tree, "ForeignFinalizer"))


def test_owners_that_wait_for_each_other_are_a_cycle(scratch, cluster, sandbox):
    sandbox.pause("controller-manager")
    first = scratch.configmap()
    second = scratch.configmap(ownerReferences=owned_by(first, blocking=True))
    cluster.patch(first, {"metadata": {"ownerReferences": owned_by(second, blocking=True)}})
    scratch.terminate(second, "foreground")
    tree = scratch.why(scratch.terminate(first, "foreground"))
    assert finding(tree, "Cycle")["object"]["name"] == first["metadata"]["name"]


def test_a_crd_leads_to_its_instances_and_explains_one_of_those_that_are_alike(scratch, cluster):
    crd = scratch.crd()
    kind = f"{crd['spec']['group']}/v1", "Widget"
    widgets = [
        scratch.make(*kind, f"w-{n:02}", {"finalizers": [HOLD]}, spec="odd", status=["odd"])
        for n in range(12)
    ]
    scratch.terminate(crd)
    cluster.wait(widgets[-1], lambda now: now["metadata"]["deletionTimestamp"])

    instances = finding(scratch.why(crd), "InstancesRemain")

    assert "12 Widget" in instances["summary"]
    assert names(instances) == ["w-00"]
    assert "11 more Widget" in finding(instances, "MoreAlike")["summary"]
    cleanup = "customresourcecleanup.apiextensions.k8s.io"
    assert scratch.release(crd, cleanup, "--yes").refused("still in use", "w-00")
    assert "waits for 12 instances" in scratch.run("stuck", "-A").out


def test_it_counts_the_objects_that_it_has_no_room_to_explain(scratch):
    owner = scratch.configmap()
    for n in range(12):
        scratch.held(f"c-{n:02}", [f"{HOLD}-{n}"], ownerReferences=owned_by(owner, blocking=True))
    dependents = finding(scratch.why(scratch.terminate(owner, "foreground")), "DependentsRemain")
    assert names(dependents) == [f"c-{n:02}" for n in range(10)]
    assert "2 more objects" in finding(dependents, "More")["summary"]


def test_a_webhook_that_is_down_is_found_and_its_removal_unblocks(scratch):
    held = scratch.held()
    configuration = scratch.dead_webhook()

    down = eventually(lambda: finding(scratch.why(held), "WebhookDown"))

    assert configuration["webhooks"][0]["name"] in down["summary"]
    assert f"its Service {scratch.namespace}/guard has 0 ready endpoints" in down["evidence"]
    assert scratch.release(held, HOLD, "--yes").refused("failed calling webhook", "finalizers why")
    scratch.type(command(down, "kubectl delete"))
    eventually(lambda: scratch.release(held, HOLD, "--yes").status == 0)


def test_a_webhook_that_blocks_deletes_holds_a_namespace(scratch, cluster):
    kept = scratch.configmap()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scratch.dead_webhook("DELETE", url=f"https://127.0.0.1:{closed.getsockname()[1]}")
        eventually(lambda: scratch.run("preview", *target(kept)).status == 1)
        namespace = scratch.terminate(scratch.whole_namespace())
        down = eventually(lambda: finding(scratch.why(namespace), "WebhookDown"))
    assert "blocks deleting it" in down["summary"] and "connection refused" in said(down)


def test_a_foreign_finalizer_names_who_set_it_and_a_guess_drives_no_advice(scratch, foreign):
    foreign.controller("zebra-exporter", replicas=0, may_write=False)
    foreign.controller("painter", image="stripe-painter", replicas=0)
    obj = scratch.configmap(finalizers=[HOLD])
    add = [{"op": "add", "path": "/metadata/finalizers/-", "value": "zebra.io/guard"}]
    patch = "--type=json", "-p", json.dumps(add), "--field-manager=stripe-painter"
    scratch.cluster.kubectl("patch", *target(obj), *patch)
    involved = {"kind": "ConfigMap"} | {k: obj["metadata"][k] for k in ("name", "namespace", "uid")}
    event = {"type": "Normal", "reason": "Denied", "message": "the token expired"}
    scratch.make("v1", "Event", involvedObject=involved, **event)

    tree = scratch.why(scratch.terminate(obj))

    unclaimed, guarded = tree["causes"]
    assert "set by stripe-painter (from managedFields)" in guarded["evidence"]
    [guess] = [line for line in guarded["evidence"] if "/painter" in line]
    assert guess.startswith("guess") and guarded["advice"].startswith("if that is")
    assert "kubectl scale" not in str(tree) and "zebra-exporter" not in str(tree)
    assert "painter" not in said(unclaimed) and "if it was uninstalled" in unclaimed["advice"]
    assert "the token expired" in said(tree)


def test_a_well_known_finalizer_is_no_guess(scratch, foreign):
    finalizer = "resources-finalizer.argocd.argoproj.io/background"
    held = scratch.terminate(foreign.make("Application.argoproj.io", "shop", finalizer))
    text = said(finding(scratch.why(held), "ForeignFinalizer"))
    assert "Argo CD" in text and "guess" not in text


def test_protection_with_nothing_to_protect_points_at_the_controller_manager(scratch, sandbox):
    claim, _ = scratch.bound_claim()
    sandbox.pause("controller-manager")
    needless = finding(scratch.why(scratch.terminate(claim)), "NothingToWaitFor")
    assert "kube-controller-manager" in needless["advice"]


def test_what_the_user_may_not_see_is_said_to_be_unchecked(scratch):
    claim, _ = scratch.bound_claim()
    scratch.pod(scratch.node(), claim=claim)
    scratch.terminate(claim)
    tree = scratch.why(claim, kubeconfig=scratch.user(("get", "", "persistentvolumeclaims")))
    assert reasons(tree) == ["Terminating", "Incomplete", "Incomplete"]
    text = "\n".join(map(said, walk(tree)))
    assert "webhooks were not checked" in text and 'cannot list resource "pods"' in text


def test_the_text_is_a_tree_that_ends_in_a_command(scratch):
    owner = scratch.configmap("owner")
    scratch.held("child", ownerReferences=owned_by(owner, blocking=True))
    lines = scratch.run("why", *target(scratch.terminate(owner, "foreground"))).out.splitlines()
    assert lines[0].startswith(f"ConfigMap {scratch.namespace}/owner has been terminating for ")
    assert lines[1] == "└─ foregroundDeletion: waits for 1 ConfigMap"
    assert lines[2].startswith(f"   └─ ConfigMap {scratch.namespace}/child ")
    assert lines[3] == f"      └─ {HOLD}: waits for its controller"
    assert lines[-1].split()[:3] == ["finalizers", "release", "configmap/child"]
