"""Each way in which the API server can refuse a finalizer's removal, and the way out of it."""

import json

import pytest

from finalizer_tools.testing import eventually
from support.doctor import HOLD, command, finding, reasons, said, walk
from support.doctor_foreign import mentions, missing

pytestmark = pytest.mark.slow

pytest_plugins = ["support.doctor_fixtures"]

HOOK = "guard.acme.test"


def refusal(scratch, obj, reason):
    """The finding, once admission has taken up the rule. No `release` is offered beside it."""
    tree = eventually(lambda: finding(found := scratch.why(obj), reason) and found)
    offered = [each["command"] for node in walk(tree) for each in node["next"]]
    assert not [line for line in offered if line.startswith("finalizers release")]
    return finding(tree, reason)


def name_of(obj):
    return obj["metadata"]["name"]


def test_a_webhook_that_denies_is_made_to_skip_only_terminating_objects(scratch, foreign, webhook):
    webhook.denial = "its Secret has gone"
    held, live = scratch.held(), scratch.configmap(finalizers=[HOLD])
    configuration = foreign.webhook(HOOK, "configmaps", webhook.client_config)

    denied = refusal(scratch, held, "WebhookDenies")

    assert denied["object"]["name"] == name_of(configuration) and webhook.denial in said(denied)
    assert scratch.release(held, HOLD, "-y").refused(f"{HOOK} denies", "for the way out")
    foreign.follow(held)
    foreign.wait_refused(live)
    scratch.type(denied["next"][-1]["command"])
    assert not scratch.cluster.read(configuration)["webhooks"][0].get("matchConditions")


def test_a_sidecar_injector_that_spoils_a_pods_update_is_named(scratch, foreign, webhook):
    sidecar = [{"name": "agent", "image": "agent"}]
    webhook.patch = [{"op": "add", "path": "/spec/initContainers", "value": sidecar}]
    pod = scratch.terminate(scratch.pod(None, finalizers=[HOLD]))
    innocent = foreign.webhook(HOOK, "secrets", webhook.client_config, kind="Mutating")
    injector = foreign.webhook(HOOK, "pods", webhook.client_config, kind="Mutating")

    text = said(refusal(scratch, pod, "UpdateMutated"))

    assert name_of(injector) in text and name_of(innocent) not in text
    foreign.follow(pod)


def test_a_finalizer_that_a_webhook_puts_back_is_not_reported_as_removed(scratch, foreign, webhook):
    webhook.patch = [{"op": "add", "path": "/metadata/finalizers", "value": [HOLD]}]
    held = scratch.held()
    foreign.webhook(HOOK, "configmaps", webhook.client_config, kind="Mutating")
    refusal(scratch, held, "UpdateMutated")
    assert scratch.release(held, HOLD, "-y").refused("is put back")
    foreign.follow(held)


def test_a_policy_that_denies_is_named(scratch, foreign):
    held = scratch.held()
    policy, binding = foreign.policy("configmaps", "has(object.data)")
    denied = refusal(scratch, held, "PolicyDenies")
    assert denied["object"]["name"] == name_of(policy) and name_of(binding) in said(denied)
    foreign.follow(held)


def test_an_object_that_its_crd_no_longer_accepts_is_named(scratch, foreign, cluster):
    widget = scratch.terminate(foreign.make("Widget.strict.acme.test", "old", HOLD))
    rules = [{"rule": "self.metadata.name != oldSelf.metadata.name"}]
    path = "/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-validations"
    crd = cluster.patch(
        foreign.crd("Widget.strict.acme.test"), [{"op": "add", "path": path, "value": rules}]
    )
    assert refusal(scratch, widget, "ObjectInvalid")["object"]["name"] == name_of(crd)
    cluster.patch(crd, [{"op": "remove", "path": path}])


def test_an_object_that_cannot_be_converted_leads_to_its_crd(scratch, foreign):
    widget = scratch.terminate(foreign.make("Widget.converted.acme.test", "old", HOLD))
    crd = foreign.crd("Widget.converted.acme.test")
    foreign.lose_conversion_webhook(crd, "converter")

    down = refusal(scratch, widget, "ConversionWebhookDown")

    assert down["object"]["name"] == name_of(crd) and "default/converter" in said(down)
    assert scratch.release(widget, HOLD, "-y").refused("conversion webhook", "for the way out")
    cleanup = "customresourcecleanup.apiextensions.k8s.io"
    assert scratch.release(scratch.terminate(crd), cleanup, "-y").refused("for the way out")
    scratch.type(command(down, "kubectl patch"))
    foreign.follow(widget)


def test_a_namespace_that_was_forced_away_is_created_again(scratch, foreign, cluster):
    held = scratch.held("settings")
    namespace = scratch.terminate(scratch.whole_namespace())
    finalize = f"/api/v1/namespaces/{scratch.namespace}/finalize"
    del namespace["metadata"]["resourceVersion"]  # The namespace controller writes its status.
    cluster.request("PUT", finalize, namespace | {"spec": {}})
    cluster.wait_gone(namespace)

    refusal(scratch, held, "NamespaceGone")

    assert "use another namespace" not in json.dumps(scratch.why(held))
    assert "/settings" in said(finding(scratch.why(namespace), "NamespaceGone"))
    for scope in (["-A"], ["-n", scratch.namespace]):
        assert "its namespace has gone" in scratch.run("stuck", *scope).out
    assert scratch.release(held, HOLD, "-y").refused("removed before its contents")
    foreign.follow(held)


def test_a_webhook_that_denies_the_kubelets_delete_is_named(scratch, foreign, webhook):
    webhook.denial, node = "Pods are for ever", scratch.node()
    pod = scratch.overdue(scratch.pod(node))
    scratch.cluster.delete(node)
    foreign.webhook(HOOK, "pods", webhook.client_config, operation="DELETE")

    denied = refusal(scratch, pod, "WebhookDenies")

    assert "force-delete" not in json.dumps(scratch.why(pod))
    scratch.type(denied["next"][1]["command"])
    gone = lambda: finding(scratch.why(pod), "NodeGone")  # noqa: E731
    scratch.type(eventually(lambda: gone()["next"])[0]["command"])
    assert scratch.cluster.read(pod) is None


def test_a_user_who_may_not_patch_is_offered_no_release(scratch):
    held, user = scratch.held(), scratch.user(("get", "", "configmaps"))
    tree = scratch.why(held, kubeconfig=user)
    assert "someone who may patch configmaps" in said(finding(tree, "Incomplete"))
    assert "finalizers release" not in json.dumps(tree)
    assert scratch.release(held, HOLD, "-y", kubeconfig=user).refused("someone who may patch")


def test_a_controller_that_lost_its_rights_or_its_replicas_is_named(scratch, foreign):
    held = scratch.held(finalizers=["workflows.argoproj.io/artifact-gc"])
    operator = foreign.controller("workflow-controller", may_write=False)

    forbidden = finding(scratch.why(held), "ForeignFinalizer")

    assert mentions(said(forbidden), "-controller may neither update nor patch configmaps")
    scratch.type(command(forbidden, "kubectl auth can-i"))
    assert forbidden["advice"].startswith("if that is its controller")
    scratch.cluster.delete(operator)
    operator = foreign.controller("workflow-controller", replicas=0)
    scratch.type(command(finding(scratch.why(held), "ForeignFinalizer"), "kubectl scale"))
    assert scratch.cluster.read(operator)["spec"]["replicas"] == 1


def test_nothing_is_to_be_brought_back_into_a_terminating_namespace(scratch, foreign):
    held = scratch.held(finalizers=["workflows.argoproj.io/artifact-gc"])
    scratch.held(finalizers=[HOLD])
    foreign.webhook(HOOK, "configmaps", missing("guard", scratch.namespace))
    foreign.wait_refused(held)

    tree = scratch.why(scratch.terminate(scratch.whole_namespace()))

    text = "\n".join(map(said, walk(tree)))
    assert mentions(text, "use another namespace", "cannot come back there")
    assert reasons(tree).count("WebhookDown") == 2 and text.count("it is registered in") == 1
