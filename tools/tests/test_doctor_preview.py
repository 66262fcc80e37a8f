"""`finalizers preview`."""

import pytest

from finalizer_tools.testing import eventually
from support.doctor import HOLD, owned_by, target
from support.doctor_foreign import missing

pytest_plugins = ["support.doctor_fixtures"]

HEADLESS = {"clusterIP": "None", "ports": [{"port": 443}]}
"""A Service with no address, so that the API server has nothing to connect to."""


def preview(scratch, obj, *flags, **how):
    return scratch.run("preview", *target(obj), "-o", "json", *flags, **how)


def collected(run):
    return {each["name"] for each in run.json["collected"]}


def fates(run):
    return {each["object"]["name"]: each["fate"] for each in run.json["external"]}


def waits(run):
    return {each["name"]: each["waitsFor"] for each in run.json["finalizers"]}


@pytest.mark.parametrize("cascade", ["background", "foreground", "orphan"])
def test_it_changes_nothing(scratch, cluster, queues, cascade):
    namespace, crd = scratch.whole_namespace(), cluster.read(queues.crd)
    objects = [scratch.configmap(), queues.queue(scratch), scratch.pod(None), namespace, crd]
    for obj in objects:
        assert preview(scratch, obj, "--cascade", cascade).json["refusal"] is None
    assert [cluster.read(obj) for obj in objects] == objects


def test_the_children_it_lists_are_those_that_get_collected(scratch, cluster):
    owner, other = scratch.configmap("owner", finalizers=[HOLD]), scratch.configmap("other")
    child = scratch.configmap("child", ownerReferences=owned_by(owner))
    grandchild = scratch.configmap("grandchild", ownerReferences=owned_by(child, owner))
    shared = scratch.configmap("shared", ownerReferences=owned_by(owner, other))

    run = preview(scratch, owner)

    assert collected(run) == {"child", "grandchild"} and list(waits(run)) == [HOLD]
    assert list(waits(preview(scratch, owner, "--cascade=Foreground"))) == [
        HOLD,
        "foregroundDeletion",
    ]
    assert collected(preview(scratch, owner, "--cascade=orphan")) == set()
    cluster.patch(scratch.terminate(owner), {"metadata": {"finalizers": None}})
    cluster.wait_gone(child)
    cluster.wait_gone(grandchild)
    cluster.wait(shared, lambda now: len(now["metadata"]["ownerReferences"]) == 1)


def test_a_namespace_shows_what_is_destroyed_and_what_is_retained(scratch, queues):
    queues.queue(scratch, "doomed")
    queues.queue(scratch, "kept", deletionPolicy="Retain")
    queues.queue(scratch, "unguarded", finalizers=[])
    scratch.bound_claim("scratch", policy="Delete")
    scratch.bound_claim("archive", policy="Retain")

    assert fates(preview(scratch, scratch.whole_namespace())) == {
        "doomed": "destroyed",
        "kept": "retained",
        "unguarded": "left behind",
        "scratch": "destroyed",
        "archive": "retained",
    }
    text = scratch.run("preview", "ns", scratch.namespace).out
    assert f"destroyed: topic orders, of Queue {scratch.namespace}/doomed" in text
    assert f"{queues.finalizer} waits for cleanup by the Queue operator" in text


def test_deleting_a_crd_retains_all_but_deletions_that_have_begun(scratch, queues):
    queues.queue(scratch, "live")
    scratch.terminate(queues.queue(scratch, "going"))
    run = preview(scratch, queues.crd)
    assert fates(run) == {"live": "retained", "going": "destroyed"}
    assert "customresourcecleanup.apiextensions.k8s.io" in waits(run)


def test_it_names_who_would_keep_a_claim_from_going(scratch):
    claim, _ = scratch.bound_claim()
    assert "not in use" in waits(preview(scratch, claim))["kubernetes.io/pvc-protection"]
    scratch.pod(scratch.node(), "web", claim=claim)
    wait = waits(preview(scratch, claim))["kubernetes.io/pvc-protection"]
    assert wait == f"Pod {scratch.namespace}/web, which this delete does not remove"


def test_it_reports_the_servers_refusal(scratch):
    obj = scratch.configmap()
    scratch.dead_webhook("DELETE")
    eventually(lambda: preview(scratch, obj).status == 1)
    assert "failed calling webhook" in preview(scratch, obj).json["refusal"]


def test_kinds_that_cannot_be_listed_make_it_incomplete(scratch, queues):
    user = scratch.user(("get list delete", queues.group, "queues"))
    run = preview(scratch, queues.queue(scratch), kubeconfig=user)
    assert run.status == 3
    assert {"secrets", f"queues.{queues.group}"} <= {i["name"] for i in run.json["incomplete"]}
    assert waits(run) == {queues.finalizer: "unknown"}


def warned(run):
    about_objects = [each for each in run.json["warnings"] if each["reason"] != "Incomplete"]
    return {(each["reason"], each["object"]["kind"]) for each in about_objects}


def test_it_warns_when_a_controller_or_its_rights_go_before_its_objects(scratch, foreign, cluster):
    operator = foreign.controller("keda-operator", replicas=0)
    binding = scratch.made[-1]
    home = cluster.get("Namespace", operator["metadata"]["namespace"])
    assert warned(preview(scratch, home)) == set()

    foreign.make("ScaledObject.keda.sh", "scaler", "finalizer.keda.sh")

    assert warned(preview(scratch, home)) == {("RemovesController", "Deployment")}
    assert warned(preview(scratch, binding)) == {("RemovesCredentials", "ClusterRoleBinding")}
    assert f"{scratch.namespace}/scaler" in scratch.run("preview", *target(operator)).out


def test_it_warns_when_a_namespace_takes_credentials_and_webhooks_with_it(scratch, foreign):
    scratch.make("v1", "Secret", "login")
    scratch.make("v1", "Secret", "unrelated")
    writer = foreign.make("Widget.warned.acme.test", "b", HOLD, spec={"secretName": "output"})
    scratch.make("v1", "Secret", "output", {"ownerReferences": owned_by(writer)})
    foreign.make("Widget.warned.acme.test", "a", HOLD, spec={"secretRef": {"name": "login"}})
    server = foreign.controller("guard", namespace=scratch.namespace, replicas=0, may_write=False)
    scratch.make("v1", "Service", "guard", spec=HEADLESS | {"selector": {"app": "guard"}})
    scratch.make("v1", "Service", "unrelated", spec=HEADLESS)
    foreign.webhook(
        "guard.acme.test", "widgets.warned.acme.test", missing("guard", scratch.namespace)
    )

    run = preview(scratch, scratch.whole_namespace())

    lost = {each["object"]["name"]: each["reason"] for each in run.json["warnings"]}
    assert lost == {"login": "RemovesCredentials", "guard": "RemovesWebhook"} and run.status == 0
    assert warned(preview(scratch, server)) == {("RemovesWebhook", "Deployment")}


@pytest.mark.slow
def test_it_warns_when_a_conversion_webhook_or_an_aggregated_api_loses_its_service(
    scratch, foreign
):
    foreign.make("Widget.served.acme.test", "a")
    crd, api = foreign.crd("Widget.served.acme.test"), scratch.broken_api()
    name = api["spec"]["service"]["name"]
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": missing(name)}
    scratch.cluster.patch(
        crd, {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
    )
    service = scratch.make("v1", "Service", name, {"namespace": "default"}, spec=HEADLESS)
    found = warned(preview(scratch, service))
    assert {("RemovesWebhook", "Service"), ("RemovesAPIServer", "Service")} <= found


def test_a_snapshot_shows_what_becomes_of_it_at_the_provider(scratch, foreign):
    group = "snapshot.storage.k8s.io"
    snapshot = foreign.make(f"VolumeSnapshot.{group}", "nightly")
    spec = {"deletionPolicy": "Delete", "volumeSnapshotRef": {"uid": snapshot["metadata"]["uid"]}}
    status = {"snapshotHandle": "snap-1"}
    foreign.make(f"VolumeSnapshotContent.{group}", "a", scoped=False, spec=spec, status=status)
    [fate] = preview(scratch, snapshot).json["external"]
    assert (fate["name"], fate["fate"]) == ("snap-1", "destroyed")
