"""`why` and `release` on anyone's kind that is built on the helper, while its operator is down."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from finalizer_tools.testing import eventually
from finalizers import Owner
from support.doctor import command, finding, moment, reasons, said
from support.doctor_copy import HOLD

pytestmark = pytest.mark.slow

pytest_plugins = ["support.doctor_fixtures"]

RETAIN = {"spec": {"deletionPolicy": "Retain"}}


def test_why_says_that_the_operator_is_down_and_what_the_object_holds(scratch, queues):
    tree = scratch.why(scratch.terminate(queues.queue(scratch)))
    assert reasons(tree) == ["Terminating", "CleanupNotRunning", "OperatorDown", "Holds"]
    assert "has expired: queue-operator-0 renewed it 10m" in said(finding(tree, "OperatorDown"))
    assert finding(tree, "Holds")["next"] == [{"purpose": "topic orders", "command": HOLD.command}]


def test_why_does_not_guess_between_two_leases(scratch, queues, cluster):
    queue = scratch.terminate(queues.queue(scratch))
    planted = queues.lease(scratch, scratch.namespace)
    cluster.patch(planted, {"spec": {"renewTime": moment(), "leaseDurationSeconds": 3600}})
    assert "--operator-namespace" in said(finding(scratch.why(queue), "OperatorUnknown"))
    tree = scratch.why(queue, "--operator-namespace", queues.home)
    assert scratch.type(command(tree["causes"][0], "finalizers release"), answer="y\n").status == 0
    assert "OperatorDown" in reasons(tree) and queues.stored(queue)


def test_release_stores_all_that_the_operator_needs(scratch, queues, cluster):
    queue = scratch.terminate(queues.queue(scratch, "orders", broker="east"))
    run = scratch.release(queue, queues.finalizer, answer="y\n")

    assert "destroyed when the Queue operator can" in run.err and "topic orders" in run.err
    assert cluster.read(queue) is None
    record = queues.stored(queue)
    assert (record.state, record.backend, record.holds) == ("Deferred", "east", [HOLD])
    assert record.spec == queue["spec"]
    assert record.owner == Owner(
        cluster="blue",
        kind=f"Queue.{queues.group}",
        namespace=scratch.namespace,
        namespace_uid=scratch.whole_namespace()["metadata"]["uid"],
        name="orders",
        uid=queue["metadata"]["uid"],
    )


def test_an_earlier_name_is_ours_too_and_another_finalizer_is_not(scratch, queues):
    queue = scratch.terminate(
        queues.queue(scratch, finalizers=["acme.test/old-name", "acme.test/x"])
    )
    assert scratch.release(queue, "acme.test/x", "--yes").status == 0
    assert queues.stored(queue) is None
    assert scratch.release(queue, "acme.test/old-name", "--yes").status == 0
    assert queues.stored(queue).state == "Deferred"


def test_retain_is_recorded_as_retained(scratch, queues):
    queue = scratch.terminate(queues.queue(scratch, deletionPolicy="Retain"))
    assert "kept, because" in scratch.release(queue, queues.finalizer, "--yes").err
    assert queues.stored(queue).state == "Retained"


def test_a_crds_deletion_retains_unless_the_objects_began_earlier(scratch, own_queues, cluster):
    queues = own_queues
    earlier, later = scratch.terminate(queues.queue(scratch)), queues.queue(scratch)
    began = datetime.fromisoformat(earlier["metadata"]["deletionTimestamp"])
    eventually(lambda: datetime.now(UTC) > began + timedelta(seconds=1))
    scratch.terminate(queues.crd)
    cluster.wait(later, lambda now: now["metadata"]["deletionTimestamp"])

    for queue in (earlier, later):
        assert scratch.release(queue, queues.finalizer, "--yes").status == 0
    assert (queues.stored(earlier).state, queues.stored(later).state) == ("Deferred", "Retained")


def test_a_switch_to_retain_during_the_question_stops_the_release(scratch, queues, cluster):
    queue = scratch.terminate(queues.queue(scratch))
    switch = lambda: cluster.patch(queue, RETAIN)  # noqa: E731
    assert scratch.release(queue, queues.finalizer, answer="y\n", meanwhile=switch).refused(
        "changed"
    )
    assert cluster.read(queue) and queues.stored(queue) is None


def test_a_switch_to_retain_just_before_the_write_leaves_no_deferred_record(
    scratch, queues, cluster, before_request
):
    queue = scratch.terminate(queues.queue(scratch))
    before_request(lambda method, *_: method == "POST" and cluster.patch(queue, RETAIN))
    assert scratch.release(queue, queues.finalizer, "--yes").refused("changed meanwhile")
    assert cluster.read(queue) and queues.stored(queue) is None


def test_a_record_that_the_operator_stores_meanwhile_is_not_replaced(
    scratch, queues, before_request
):
    queue = scratch.terminate(queues.queue(scratch))
    uid = queue["metadata"]["uid"]
    before_request(lambda method, *_: method == "POST" and queues.record(scratch, uid=uid))
    assert scratch.release(queue, queues.finalizer, "--yes").refused("cannot store")
    assert queues.stored(queue).state == "Retained"


def test_the_finalizer_stays_if_the_record_cannot_be_stored(scratch, queues):
    queue = scratch.terminate(queues.queue(scratch))
    user = scratch.user(("get list", "*", "*"), ("patch", queues.group, "queues"))
    assert scratch.release(queue, queues.finalizer, "-y", kubeconfig=user).refused("cannot store")
    assert scratch.finalizers_on(queue) == [queues.finalizer]


def test_the_finalizer_stays_if_there_is_no_telling_whose_kind_it_is(scratch, queues):
    queue = scratch.terminate(queues.queue(scratch))
    user = scratch.user(("get patch", queues.group, "queues"))
    run = scratch.release(queue, queues.finalizer, "--yes", kubeconfig=user)
    assert run.refused("customresourcedefinitions")
    assert scratch.finalizers_on(queue) == [queues.finalizer]
    assert "could not read its CRD" in json.dumps(scratch.why(queue, kubeconfig=user))


def test_release_does_not_guess_the_operators_namespace(scratch, own_queues, cluster):
    queues = own_queues
    first, second = (scratch.terminate(queues.queue(scratch)) for _ in range(2))

    def release(queue, *flags):
        return scratch.release(queue, queues.finalizer, "--yes", *flags)

    assert release(first, "--operator-namespace", "default").refused("not in default")
    assert release(first, "--cluster-id", "green").refused("blue, not green")
    planted = queues.lease(scratch, scratch.namespace)
    assert release(first).refused(queues.home, scratch.namespace, "--operator-namespace")
    cluster.delete(planted)
    cluster.delete(queues.own_lease)
    assert release(first).refused("no Lease", "--operator-namespace")
    assert "no Lease" in said(finding(scratch.why(first), "OperatorDown"))

    release(first, "--operator-namespace", queues.home, "--cluster-id", "green")
    assert "the default" in release(second, "--operator-namespace", queues.home).err
    default = cluster.get("Namespace", "kube-system")["metadata"]["uid"]
    assert [queues.stored(each).owner.cluster for each in (first, second)] == ["green", default]


def test_a_record_gets_a_place_when_the_operators_namespace_goes(scratch, own_queues, cluster):
    queues, queue = own_queues, scratch.terminate(own_queues.queue(scratch))
    queues.authorize(scratch)
    scratch.configmap(namespace=queues.home, finalizers=["acme.test/hold"])
    cluster.delete(cluster.get("Namespace", queues.home))
    cluster.wait_gone(queues.own_lease)

    down = finding(scratch.why(queue), "CleanupNotRunning")

    assert queues.home in said(down) and "in another" in said(finding(down, "OperatorDown"))
    scratch.type(command(down, "kubectl create"))
    rescue = cluster.get("Namespace", "finalizers-rescue")
    try:
        assert scratch.type(command(down, "finalizers release"), answer="y\n").status == 0
        [left] = scratch.run("leftovers", "-n", scratch.namespace, "-o", "json").json["items"]
        assert (left["state"], left["owner"]["uid"]) == ("Deferred", queue["metadata"]["uid"])
    finally:
        cluster.delete(rescue)


def test_a_backend_and_its_secret_are_held_by_users_and_deferred_records(scratch, queues, cluster):
    meta = {"namespace": queues.home, "finalizers": [queues.in_use]}
    secret = scratch.terminate(scratch.make("v1", "Secret", None, meta))
    broker = scratch.terminate(queues.broker(scratch, secretName=secret["metadata"]["name"]))
    name = broker["metadata"]["name"]
    user = queues.queue(scratch, "user", broker=name)
    queues.queue(scratch, "turned-away", broker=name, status={"admitted": False, "holds": []})
    queues.queue(scratch, "never-seen", broker=name, finalizers=[])
    queues.queue(scratch, "elsewhere", broker="another")
    queues.record(scratch, "Retained", backend=name)
    queues.record(scratch, "Deferred", backend=name, place=scratch.namespace)

    for held in (broker, secret):
        [only] = finding(scratch.why(held), "BackendInUse")["causes"]
        assert only["object"]["name"] == "user"
        assert scratch.release(held, queues.in_use, "--yes").refused("still in use", "user")

    scratch.release(scratch.terminate(user), queues.finalizer, "--yes")
    uid = user["metadata"]["uid"]
    for held in (broker, secret):
        assert uid in finding(scratch.why(held), "DeferredCleanup")["summary"]
        assert scratch.release(held, queues.in_use, "--yes").refused("still in use", uid)

    cluster.delete(queues.configmap(uid))
    assert reasons(scratch.why(broker)) == ["Terminating", "NothingToWaitFor", "OperatorDown"]
    for held in (secret, broker):
        assert scratch.release(held, queues.in_use, "--yes").status == 0
        assert cluster.read(held) is None


def test_a_deferred_record_holds_its_backend_after_the_crd_has_gone(scratch, own_queues, cluster):
    queues = own_queues
    broker = scratch.terminate(queues.broker(scratch))
    uid = queues.record(scratch, "Deferred", backend=broker["metadata"]["name"])
    cluster.delete(queues.crd)
    cluster.wait_gone(queues.crd)
    assert scratch.release(broker, queues.in_use, "--yes").refused("still in use", uid)
