"""Two kinds in one process, with ids that the backend assigns, judged at moto's EC2."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import ec2_volumes
import pytest
import urllib3

from finalizer_tools.testing import crash_test, eventually
from support.recipes import KEYS, bookkeeping, moto_ec2, records_in, tool
from support.shelves import conditions, fetch, remove

pytestmark = pytest.mark.slow

OPERATOR = "ec2-volumes"
LEASES = {"volumes.ec2.example.com", "snapshots.ec2.example.com"}


@pytest.fixture(scope="module")
def moto(sandbox, tmp_path_factory):
    with moto_ec2(tmp_path_factory.mktemp("ec2")) as started:
        # No resync, so whatever happens is caused by an event.
        sandbox.add_operator("ec2_volumes:controllers", env={"FINALIZERS_RESYNC": "1h"})
        yield started
        sandbox.remove(OPERATOR)


class Account:
    def __init__(self, cluster, namespace, endpoint, ec2):
        self.cluster, self.namespace, self.ec2 = cluster, namespace, ec2
        spec = {"region": "us-east-1", "endpoint": endpoint, "settlingTime": "1s"}
        self.region = cluster.add_backend("Region", spec, KEYS, namespace)
        self.before = self.everything()

    def manifest(self, kind, **spec):
        usual = {"zone": "us-east-1a", "gibibytes": 1} if kind == "Volume" else {"volume": "data"}
        return {
            "apiVersion": "ec2.example.com/v1",
            "kind": kind,
            "metadata": {"name": "data", "namespace": self.namespace},
            "spec": usual | {"region": self.namespace} | spec,
        }

    def ready(self, kind, **spec):
        return self.cluster.wait_ready(self.cluster.create(self.manifest(kind, **spec)))

    def everything(self):
        volumes = {each["VolumeId"] for each in self.ec2.describe_volumes()["Volumes"]}
        return volumes | {each["SnapshotId"] for each in self.ec2.describe_snapshots()["Snapshots"]}

    def ids(self):
        return self.everything() - self.before


@pytest.fixture
def account(moto, sandbox, cluster, namespace):
    account = Account(cluster, namespace, *moto)
    yield account
    sandbox.ensure(OPERATOR)
    for kind in ("Snapshot", "Volume"):
        for body in cluster.list(f"{kind}.ec2.example.com", namespace):
            remove(cluster, body)
    remove(cluster, account.region)


def held(body):
    return body["status"]["holds"][0]["name"]


def test_a_snapshot_starts_when_its_volume_is_ready_and_both_go(sandbox, cluster, account):
    snapshot = cluster.wait_reason(cluster.create(account.manifest("Snapshot")), "VolumeNotReady")
    volume = account.ready("Volume")
    snapshot = cluster.wait_ready(snapshot)
    assert account.ids() == {held(volume), held(snapshot)}
    leases = [each["metadata"]["name"] for each in cluster.list("Lease", cluster.namespace)]
    assert {name for name in leases if "ec2" in name} == LEASES
    assert (
        'finalizers_queue_depth{controller="snapshot"}' in fetch(sandbox, "/metrics", OPERATOR)[1]
    )

    remove(cluster, volume)
    assert account.ids() == {held(snapshot)}
    remove(cluster, snapshot)
    assert account.ids() == set()
    assert bookkeeping(cluster, "receipt", account.namespace) == []


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_region_waits_for_the_objects_of_both_kinds(sandbox, cluster, account, upgraded):
    volume, snapshot = account.ready("Volume"), account.ready("Snapshot")
    remove(cluster, volume)
    secret = cluster.get("Secret", account.region["spec"]["secretName"], cluster.namespace)
    if upgraded:  # The first release left only the finalizer on both.
        sandbox.stop(OPERATOR)
        for body in (account.region, secret):
            cluster.patch(body, {"metadata": {"annotations": None}})
    cluster.delete(account.region)
    cluster.delete(secret)
    sandbox.ensure(OPERATOR)

    user = f"{account.namespace}/data"
    cluster.wait(account.region, lambda now: user in conditions(now)["Ready"]["message"])
    assert f"Snapshot {user}" in tool(cluster, "why", f"region/{account.namespace}")
    remove(cluster, snapshot)
    assert account.ids() == set()
    cluster.wait_gone(account.region)
    cluster.wait_gone(secret)


def test_a_retained_volume_is_adopted_by_its_id(cluster, account):
    first = account.ready("Volume", deletionPolicy="Retain")
    remove(cluster, first)
    remove(cluster, cluster.wait_reason(cluster.create(account.manifest("Volume")), "Conflict"))
    assert account.ids() == {held(first)}

    second = account.ready("Volume", adopt=True)
    assert held(second) == held(first)
    remove(cluster, second)
    assert (account.ids(), records_in(cluster, account.namespace)) == (set(), [])


def test_a_snapshot_is_adopted_though_its_volume_has_gone(cluster, account):
    volume, first = account.ready("Volume"), account.ready("Snapshot", recoveryWindow="1h")
    remove(cluster, volume)
    remove(cluster, first)
    assert held(account.ready("Snapshot", adopt=True)) == held(first)


class LikeAws(BaseHTTPRequestHandler):
    """In front of moto. It throttles the first create, and a first page is always empty."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        query, creates = dict(parse_qsl(body.decode())), self.server.creates
        if query["Action"] == "CreateVolume":
            creates.append((query["ClientToken"], self.headers["X-Amz-Security-Token"]))
        if query["Action"] == "CreateVolume" and len(creates) == 1:
            error = "<Code>RequestLimitExceeded</Code><Message>Slow down.</Message>"
            status, text = 503, f"<Response><Errors><Error>{error}</Error></Errors></Response>"
        elif query["Action"] == "DescribeVolumes" and "NextToken" not in query:
            status, text = 200, "<Response><volumeSet/><nextToken>2</nextToken></Response>"
        else:
            answer = urllib3.request(
                "POST", self.server.moto, body=body, headers=dict(self.headers)
            )
            status, text = answer.status, answer.data.decode()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_): ...


def test_throttling_paging_tokens_and_a_create_that_made_two(sandbox, cluster, account):
    with ThreadingHTTPServer(("127.0.0.1", 0), LikeAws) as front:
        front.moto, front.creates = account.region["spec"]["endpoint"], []
        threading.Thread(target=front.serve_forever, args=[0.05], daemon=True).start()
        spec = account.region["spec"] | {"endpoint": f"http://127.0.0.1:{front.server_port}"}
        del spec["secretName"]
        region = cluster.add_backend("Region", spec, KEYS | {"AWS_SESSION_TOKEN": "session"})
        volume = account.ready("Volume", region=region["metadata"]["name"])
        assert "reason=Throttled" in sandbox.logs(OPERATOR)
        assert "CallUnanswered" not in conditions(volume)
        [made] = account.ec2.describe_volumes(VolumeIds=[held(volume)])["Volumes"]
        assert front.creates == [(made["Tags"][0]["Value"], "session")] * 2

        tags = [{"ResourceType": "volume", "Tags": made["Tags"]}]
        account.ec2.create_volume(AvailabilityZone="us-east-1a", Size=1, TagSpecifications=tags)
        remove(cluster, volume)
        assert account.ids() == set()
        remove(cluster, region)
        front.shutdown()


def test_a_release_with_the_controllers_in_another_order_stands_by(sandbox, cluster, account):
    def holders():
        leases = (cluster.get("Lease", name, cluster.namespace) for name in LEASES)
        return {each["spec"]["holderIdentity"] for each in leases}

    other = sandbox.add_operator("support.recipes_reordered:controllers", "reordered")
    try:
        account.ready("Volume"), account.ready("Snapshot")
        assert holders() == {OPERATOR} and "event=leading" not in sandbox.logs(other)
        sandbox.stop(OPERATOR)
        eventually(lambda: holders() == {other})
    finally:
        sandbox.remove(other)


def test_a_namesake_in_another_region_leaves_a_retained_volumes_receipt_alone(cluster, account):
    first = account.ready("Volume", deletionPolicy="Retain")
    remove(cluster, first)
    [receipt] = bookkeeping(cluster, "receipt", account.namespace)
    spec = {"region": "eu-west-1", "endpoint": account.region["spec"]["endpoint"]}
    other = cluster.add_backend("Region", spec | {"settlingTime": "1s"}, KEYS)
    second = account.manifest("Volume", region=other["metadata"]["name"], zone="eu-west-1a")
    unwanted = first["metadata"]["uid"]
    second["metadata"]["annotations"] = {"finalizers.example.com/start-empty": unwanted}
    remove(cluster, cluster.wait_ready(cluster.create(second)))
    remove(cluster, other)
    assert bookkeeping(cluster, "receipt", account.namespace) == [receipt]


def test_the_tools_work_on_the_second_kind(sandbox, cluster, account):
    volume, snapshot = account.ready("Volume"), account.ready("Snapshot")
    target = ["snapshot/data", "-n", account.namespace]
    assert f"destroyed: snapshot {held(snapshot)}" in tool(cluster, "preview", *target)
    sandbox.stop(OPERATOR)
    cluster.delete(snapshot)
    shown = tool(cluster, "why", *target)
    assert "ec2.example.com has no holder" in shown and "aws ec2 delete-snapshot" in shown

    tool(cluster, "release", *target, "--finalizer=ec2.example.com/cleanup", "--yes")
    assert "Deferred" in tool(cluster, "leftovers", "-n", account.namespace)
    sandbox.start(OPERATOR)
    eventually(lambda: account.ids() == {held(volume)})


def test_the_sweep_lists_a_volume_whose_finalizer_was_removed_by_force(sandbox, cluster, account):
    volume = account.ready("Volume")
    sandbox.stop(OPERATOR)
    cluster.patch(volume, {"metadata": {"finalizers": None}})
    remove(cluster, volume)
    sandbox.start(OPERATOR)
    [record] = eventually(lambda: records_in(cluster, account.namespace))
    assert (record["state"], record["holds"][0]["name"]) == ("Orphaned", held(volume))

    tool(cluster, "leftovers", "reap", record["owner"]["uid"], "--yes")
    eventually(lambda: not account.ids())


@pytest.mark.parametrize("kind", ["Volume", "Snapshot"])
def test_it_passes_the_crash_test(sandbox, account, kind):
    if kind == "Snapshot":
        account.ready("Volume")
    controller = ec2_volumes.snapshots if kind == "Snapshot" else ec2_volumes.volumes
    tried = crash_test(sandbox, controller, lambda _: account.manifest(kind), account.everything)
    assert any("before the write PUT configmaps" in each for each in tried)
