"""`why` and `release` on anyone's kind that is built on the helper, while its operator is down."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from doctor_copy import HOLD
from doctor_support import command, finding, moment, reasons, said

from finalizer_tools.testing import eventually
from finalizers import Owner

pytestmark = pytest.mark.slow

pytest_plugins = ["doctor_fixtures"]

RETAIN = {"spec": {"deletionPolicy": "Retain"}}


def test_why_says_that_the_operator_is_down_and_what_the_object_holds(scene, queues):
    tree = scene.why(scene.terminate(queues.queue(scene)))
    assert reasons(tree) == ["Terminating", "CleanupNotRunning", "OperatorDown", "Holds"]
    assert "has expired: queue-operator-0 renewed it 10m" in said(finding(tree, "OperatorDown"))
    assert finding(tree, "Holds")["next"] == [{"purpose": "topic orders", "command": HOLD.command}]


def test_why_does_not_guess_between_two_leases(scene, queues, cluster):
    queue = scene.terminate(queues.queue(scene))
    planted = queues.lease(scene, scene.namespace)
    cluster.patch(planted, {"spec": {"renewTime": moment(), "leaseDurationSeconds": 3600}})
    assert "--operator-namespace" in said(finding(scene.why(queue), "OperatorUnknown"))
    tree = scene.why(queue, "--operator-namespace", queues.home)
    assert scene.type(command(tree["causes"][0], "finalizers release"), answer="y\n").status == 0
    assert "OperatorDown" in reasons(tree) and queues.stored(queue)


def test_release_stores_all_that_the_operator_needs(scene, queues, cluster):
    queue = scene.terminate(queues.queue(scene, "orders", broker="east"))
    run = scene.release(queue, queues.finalizer, answer="y\n")

    assert "destroyed when the Queue operator can" in run.err and "topic orders" in run.err
    assert cluster.read(queue) is None
    record = queues.stored(queue)
    assert (record.state, record.backend, record.holds) == ("Deferred", "east", [HOLD])
    assert record.spec == queue["spec"]
    assert record.owner == Owner(
        cluster="blue",
        kind=f"Queue.{queues.group}",
        namespace=scene.namespace,
        namespace_uid=scene.whole_namespace()["metadata"]["uid"],
        name="orders",
        uid=queue["metadata"]["uid"],
    )


def test_an_earlier_name_is_ours_too_and_another_finalizer_is_not(scene, queues):
    queue = scene.terminate(queues.queue(scene, finalizers=["acme.test/old-name", "acme.test/x"]))
    assert scene.release(queue, "acme.test/x", "--yes").status == 0
    assert queues.stored(queue) is None
    assert scene.release(queue, "acme.test/old-name", "--yes").status == 0
    assert queues.stored(queue).state == "Deferred"


def test_retain_is_recorded_as_retained(scene, queues):
    queue = scene.terminate(queues.queue(scene, deletionPolicy="Retain"))
    assert "kept, because" in scene.release(queue, queues.finalizer, "--yes").err
    assert queues.stored(queue).state == "Retained"


def test_a_crds_deletion_retains_unless_the_objects_began_earlier(scene, own_queues, cluster):
    queues = own_queues
    earlier, later = scene.terminate(queues.queue(scene)), queues.queue(scene)
    began = datetime.fromisoformat(earlier["metadata"]["deletionTimestamp"])
    eventually(lambda: datetime.now(UTC) > began + timedelta(seconds=1))
    scene.terminate(queues.crd)
    cluster.wait(later, lambda now: now["metadata"]["deletionTimestamp"])

    for queue in (earlier, later):
        assert scene.release(queue, queues.finalizer, "--yes").status == 0
    assert (queues.stored(earlier).state, queues.stored(later).state) == ("Deferred", "Retained")


def test_a_switch_to_retain_during_the_question_stops_the_release(scene, queues, cluster):
    queue = scene.terminate(queues.queue(scene))
    switch = lambda: cluster.patch(queue, RETAIN)  # noqa: E731
    assert scene.release(queue, queues.finalizer, answer="y\n", meanwhile=switch).refused("changed")
    assert cluster.read(queue) and queues.stored(queue) is None


def test_a_switch_to_retain_just_before_the_write_leaves_no_deferred_record(
    scene, queues, cluster, before_request
):
    queue = scene.terminate(queues.queue(scene))
    before_request(lambda method, *_: method == "POST" and cluster.patch(queue, RETAIN))
    assert scene.release(queue, queues.finalizer, "--yes").refused("changed meanwhile")
    assert cluster.read(queue) and queues.stored(queue) is None


def test_a_record_that_the_operator_stores_meanwhile_is_not_replaced(scene, queues, before_request):
    queue = scene.terminate(queues.queue(scene))
    uid = queue["metadata"]["uid"]
    before_request(lambda method, *_: method == "POST" and queues.record(scene, uid=uid))
    assert scene.release(queue, queues.finalizer, "--yes").refused("cannot store")
    assert queues.stored(queue).state == "Retained"


def test_the_finalizer_stays_if_the_record_cannot_be_stored(scene, queues):
    queue = scene.terminate(queues.queue(scene))
    user = scene.user(("get list", "*", "*"), ("patch", queues.group, "queues"))
    assert scene.release(queue, queues.finalizer, "-y", kubeconfig=user).refused("cannot store")
    assert scene.finalizers_on(queue) == [queues.finalizer]


def test_the_finalizer_stays_if_there_is_no_telling_whose_kind_it_is(scene, queues):
    queue = scene.terminate(queues.queue(scene))
    user = scene.user(("get patch", queues.group, "queues"))
    run = scene.release(queue, queues.finalizer, "--yes", kubeconfig=user)
    assert run.refused("customresourcedefinitions")
    assert scene.finalizers_on(queue) == [queues.finalizer]
    assert "could not read its CRD" in json.dumps(scene.why(queue, kubeconfig=user))


def test_release_does_not_guess_the_operators_namespace(scene, own_queues, cluster):
    queues = own_queues
    first, second = (scene.terminate(queues.queue(scene)) for _ in range(2))

    def release(queue, *flags):
        return scene.release(queue, queues.finalizer, "--yes", *flags)

    assert release(first, "--operator-namespace", "default").refused("not in default")
    assert release(first, "--cluster-id", "green").refused("blue, not green")
    planted = queues.lease(scene, scene.namespace)
    assert release(first).refused(queues.home, scene.namespace, "--operator-namespace")
    cluster.delete(planted)
    cluster.delete(queues.own_lease)
    assert release(first).refused("no Lease", "--operator-namespace")
    assert "no Lease" in said(finding(scene.why(first), "OperatorDown"))

    release(first, "--operator-namespace", queues.home, "--cluster-id", "green")
    assert "the default" in release(second, "--operator-namespace", queues.home).err
    default = cluster.get("Namespace", "kube-system")["metadata"]["uid"]
    assert [queues.stored(each).owner.cluster for each in (first, second)] == ["green", default]


def test_a_backend_and_its_secret_are_held_by_users_and_deferred_records(scene, queues, cluster):
    meta = {"namespace": queues.home, "finalizers": [queues.in_use]}
    secret = scene.terminate(scene.make("v1", "Secret", None, meta))
    broker = scene.terminate(queues.broker(scene, secretName=secret["metadata"]["name"]))
    name = broker["metadata"]["name"]
    user = queues.queue(scene, "user", broker=name)
    queues.queue(scene, "turned-away", broker=name, status={"admitted": False})
    queues.queue(scene, "never-seen", broker=name, finalizers=[])
    queues.queue(scene, "elsewhere", broker="another")
    queues.record(scene, "Retained", backend=name)
    queues.record(scene, "Deferred", backend=name, place=scene.namespace)

    for held in (broker, secret):
        [only] = finding(scene.why(held), "BackendInUse")["causes"]
        assert only["object"]["name"] == "user"
        assert scene.release(held, queues.in_use, "--yes").refused("still in use", "user")

    scene.release(scene.terminate(user), queues.finalizer, "--yes")
    uid = user["metadata"]["uid"]
    for held in (broker, secret):
        assert uid in finding(scene.why(held), "DeferredCleanup")["summary"]
        assert scene.release(held, queues.in_use, "--yes").refused("still in use", uid)

    cluster.delete(queues.configmap(uid))
    assert reasons(scene.why(broker)) == ["Terminating", "NothingToWaitFor", "OperatorDown"]
    for held in (secret, broker):
        assert scene.release(held, queues.in_use, "--yes").status == 0
        assert cluster.read(held) is None


def test_a_deferred_record_holds_its_backend_after_the_crd_has_gone(scene, own_queues, cluster):
    queues = own_queues
    broker = scene.terminate(queues.broker(scene))
    uid = queues.record(scene, "Deferred", backend=broker["metadata"]["name"])
    cluster.delete(queues.crd)
    cluster.wait_gone(queues.crd)
    assert scene.release(broker, queues.in_use, "--yes").refused("still in use", uid)
