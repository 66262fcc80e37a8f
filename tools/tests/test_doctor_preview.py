"""`finalizers preview`."""

import pytest
from doctor_support import HOLD, owned_by, target

from finalizer_tools.testing import eventually

pytest_plugins = ["doctor_fixtures"]


def preview(scene, obj, *flags, **how):
    return scene.run("preview", *target(obj), "-o", "json", *flags, **how)


def collected(run):
    return {each["name"] for each in run.json["collected"]}


def fates(run):
    return {each["object"]["name"]: each["fate"] for each in run.json["external"]}


def waits(run):
    return {each["name"]: each["waitsFor"] for each in run.json["finalizers"]}


@pytest.mark.parametrize("cascade", ["background", "foreground", "orphan"])
def test_it_changes_nothing(scene, cluster, queues, cascade):
    namespace, crd = scene.whole_namespace(), cluster.read(queues.crd)
    objects = [scene.configmap(), queues.queue(scene), scene.pod(None), namespace, crd]
    for obj in objects:
        assert preview(scene, obj, "--cascade", cascade).json["refusal"] is None
    assert [cluster.read(obj) for obj in objects] == objects


def test_the_children_it_lists_are_those_that_get_collected(scene, cluster):
    owner, other = scene.configmap("owner", finalizers=[HOLD]), scene.configmap("other")
    child = scene.configmap("child", ownerReferences=owned_by(owner))
    grandchild = scene.configmap("grandchild", ownerReferences=owned_by(child, owner))
    shared = scene.configmap("shared", ownerReferences=owned_by(owner, other))

    run = preview(scene, owner)

    assert collected(run) == {"child", "grandchild"} and list(waits(run)) == [HOLD]
    assert list(waits(preview(scene, owner, "--cascade=Foreground"))) == [
        HOLD,
        "foregroundDeletion",
    ]
    assert collected(preview(scene, owner, "--cascade=orphan")) == set()
    cluster.patch(scene.terminate(owner), {"metadata": {"finalizers": None}})
    cluster.wait_gone(child)
    cluster.wait_gone(grandchild)
    cluster.wait(shared, lambda now: len(now["metadata"]["ownerReferences"]) == 1)


def test_a_namespace_shows_what_is_destroyed_and_what_is_retained(scene, queues):
    queues.queue(scene, "doomed")
    queues.queue(scene, "kept", deletionPolicy="Retain")
    queues.queue(scene, "unguarded", finalizers=[])
    scene.bound_claim("scratch", policy="Delete")
    scene.bound_claim("archive", policy="Retain")

    assert fates(preview(scene, scene.whole_namespace())) == {
        "doomed": "destroyed",
        "kept": "retained",
        "unguarded": "left behind",
        "scratch": "destroyed",
        "archive": "retained",
    }
    text = scene.run("preview", "ns", scene.namespace).out
    assert f"destroyed: topic orders, of Queue {scene.namespace}/doomed" in text
    assert f"{queues.finalizer} waits for cleanup by the Queue operator" in text


def test_deleting_a_crd_retains_all_but_deletions_that_have_begun(scene, queues):
    queues.queue(scene, "live")
    scene.terminate(queues.queue(scene, "going"))
    run = preview(scene, queues.crd)
    assert fates(run) == {"live": "retained", "going": "destroyed"}
    assert "customresourcecleanup.apiextensions.k8s.io" in waits(run)


def test_it_names_who_would_keep_a_claim_from_going(scene):
    claim, _ = scene.bound_claim()
    assert "not in use" in waits(preview(scene, claim))["kubernetes.io/pvc-protection"]
    scene.pod(scene.node(), "web", claim=claim)
    wait = waits(preview(scene, claim))["kubernetes.io/pvc-protection"]
    assert wait == f"Pod {scene.namespace}/web, which this delete does not remove"


def test_it_reports_the_servers_refusal(scene):
    obj = scene.configmap()
    scene.dead_webhook("DELETE")
    eventually(lambda: preview(scene, obj).status == 1)
    assert "failed calling webhook" in preview(scene, obj).json["refusal"]


def test_kinds_that_cannot_be_listed_make_it_incomplete(scene, queues):
    user = scene.user(("get list delete", queues.group, "queues"))
    run = preview(scene, queues.queue(scene), kubeconfig=user)
    assert run.status == 3
    assert {"secrets", f"queues.{queues.group}"} <= {i["name"] for i in run.json["incomplete"]}
    assert waits(run) == {queues.finalizer: "unknown"}
