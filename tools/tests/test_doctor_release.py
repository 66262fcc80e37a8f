"""`finalizers release`, on finalizers that are not ours."""

import pytest
from doctor_support import HOLD, owned_by

pytest_plugins = ["doctor_fixtures"]

OTHER = "acme.test/other"


def test_it_shows_what_is_bypassed_and_removes_only_that_finalizer(scene):
    held = scene.held(finalizers=[OTHER, HOLD])
    run = scene.release(held, HOLD, answer=" Yes\r\n")
    assert run.status == 0 and "leaked" in run.err and "[y/N]" in run.err
    assert f"still held by {OTHER}" in run.out
    assert scene.finalizers_on(held) == [OTHER]


@pytest.mark.parametrize("answer", ["", "\n", "n\n", "yes please\n"])
def test_anything_but_yes_changes_nothing(scene, answer):
    held = scene.held()
    assert scene.release(held, HOLD, answer=answer).refused("--yes")
    assert scene.finalizers_on(held) == [HOLD]


def test_an_object_that_is_not_terminating_is_refused(scene):
    live = scene.configmap(finalizers=[HOLD])
    assert scene.release(live, HOLD, "--yes").refused("not being deleted")
    assert scene.finalizers_on(live) == [HOLD]


def test_the_finalizer_must_be_exactly_one_that_it_has(scene):
    held = scene.held(finalizers=[HOLD, OTHER])
    assert scene.release(held, "hold", "--yes").refused("no finalizer 'hold'", HOLD)
    assert scene.release(held, HOLD, "--finalizer", OTHER, "--yes").refused("one --finalizer")
    assert scene.finalizers_on(held) == [HOLD, OTHER]


def test_a_finalizer_that_goes_during_the_write_is_not_brought_back(scene, cluster, before_request):
    held = scene.held(finalizers=[HOLD, OTHER])

    def let_go(method, path, options):
        if method == "PATCH" and not options["params"]:
            cluster.patch(held, {"metadata": {"finalizers": [HOLD]}})

    before_request(let_go)
    assert scene.release(held, HOLD, "--yes").refused("changed meanwhile")
    assert scene.finalizers_on(held) == [HOLD]


def test_a_successor_that_appears_during_the_question_is_left_alone(scene, cluster):
    held = scene.held("settings")

    def replace_it():
        cluster.patch(held, {"metadata": {"finalizers": None}})
        scene.held("settings")

    assert scene.release(held, HOLD, answer="y\n", meanwhile=replace_it).refused("has gone")
    assert scene.finalizers_on(held) == [HOLD]


def test_storage_that_is_in_use_is_refused(scene, cluster):
    claim, volume = scene.bound_claim("data")
    scene.pod(scene.node(), "web", claim=claim)
    scene.terminate(claim)
    scene.terminate(volume)
    assert scene.release(claim, "kubernetes.io/pvc-protection", "-y").refused("in use", "web")
    assert scene.release(volume, "kubernetes.io/pv-protection", "-y").refused("in use", "data")
    assert cluster.read(claim) and cluster.read(volume)


def test_a_claim_whose_pods_may_not_be_listed_is_refused(scene, cluster):
    claim, _ = scene.bound_claim()
    scene.pod(scene.node(), claim=claim)
    user = scene.user(("get patch", "", "persistentvolumeclaims"))
    protection = "kubernetes.io/pvc-protection"
    assert scene.release(scene.terminate(claim), protection, "-y", kubeconfig=user).refused("pods")
    assert cluster.read(claim)


def test_use_is_checked_again_after_the_question(scene, sandbox, cluster):
    claim, _ = scene.bound_claim()
    sandbox.pause("controller-manager")
    scene.terminate(claim)
    protection = "kubernetes.io/pvc-protection"
    use_it = lambda: scene.pod(scene.node(), "late", claim=claim)  # noqa: E731
    assert scene.release(claim, protection, answer="y\n", meanwhile=use_it).refused("late")

    cluster.kubectl("delete", "pod/late", "-n", scene.namespace, "--force")
    assert scene.release(claim, protection, "--yes").status == 0
    assert cluster.read(claim) is None


def test_a_namespace_is_finalized_only_when_it_is_empty(scene, sandbox, cluster):
    held = scene.held("settings")
    cluster.wait(
        {"kind": "ServiceAccount", "metadata": held["metadata"] | {"name": "default"}}, bool
    )
    sandbox.pause("controller-manager")
    namespace = scene.terminate(scene.whole_namespace())
    assert scene.release(namespace, "kubernetes", "--yes").refused("still in use", "settings")

    scene.release(held, HOLD, "--yes")
    cluster.kubectl("delete", "serviceaccount/default", "-n", scene.namespace)
    assert scene.release(namespace, "kubernetes", "--yes").status == 0
    assert cluster.read(namespace) is None


def test_orphan_is_refused_while_removing_it_would_delete_the_dependents(scene, sandbox):
    owner = scene.configmap()
    scene.configmap("child", ownerReferences=owned_by(owner))
    sandbox.pause("controller-manager")
    scene.terminate(owner, "orphan")
    assert scene.release(owner, "orphan", "--yes").refused("child")
    assert scene.finalizers_on(owner) == ["orphan"]


def test_foreground_deletion_may_be_released_and_says_what_it_overtakes(scene, cluster):
    owner = scene.configmap()
    scene.held("child", ownerReferences=owned_by(owner, blocking=True))
    run = scene.release(scene.terminate(owner, "foreground"), "foregroundDeletion", "-y", "-ojson")
    assert "child" in run.json["bypassed"][0] and run.json["remaining"] == []
    assert cluster.read(owner) is None
