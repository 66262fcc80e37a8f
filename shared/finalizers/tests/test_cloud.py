"""Ids that the backend assigns, listings that lag, and resources with no room for a mark."""

import re

import pytest

from finalizer_tools.testing import eventually
from support.recipes import bookkeeping, records_in
from support.shelves import conditions, remove

pytestmark = pytest.mark.slow

OPERATOR = "disk-operator"


@pytest.fixture(scope="module")
def folder(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    (folder / "disks").mkdir()
    env = {"CLOUD": str(folder), "FINALIZERS_RESYNC": "1s"}
    sandbox.add_operator("support.clouds:controller", env=env)
    yield folder
    sandbox.remove(OPERATOR)


class Cloud:
    def __init__(self, cluster, folder, namespace):
        self.cluster, self.folder, self.namespace = cluster, folder, namespace

    def behave(self, *habits):
        for habit in habits:
            (self.folder / habit).touch()
        for file in self.folder.iterdir():
            if file.is_file() and file.name not in habits:
                file.unlink()

    def create(self, **spec):
        meta = {"name": "data", "namespace": self.namespace}
        header = {"apiVersion": "clouds.test/v1", "kind": "Disk", "metadata": meta}
        return self.cluster.create(header | {"spec": spec})

    def disks(self):
        return sorted(file.name for file in (self.folder / "disks").iterdir())

    def receipts(self):
        return bookkeeping(self.cluster, "receipt", self.namespace)

    def held_when_ready(self, body):
        return [each["name"] for each in self.cluster.wait_ready(body)["status"]["holds"]]


@pytest.fixture
def cloud(sandbox, cluster, folder, namespace):
    cloud = Cloud(cluster, folder, namespace)
    yield cloud
    sandbox.ensure(OPERATOR)
    cloud.behave()
    for body in cluster.list("Disk", namespace):
        cluster.patch(body, {"spec": {"deletionPolicy": "Retain"}})
        remove(cluster, body)
    for file in (folder / "disks").iterdir():
        file.unlink()


def test_a_disk_that_is_not_listed_yet_is_neither_made_again_nor_taken_for_gone(cluster, cloud):
    cloud.behave("lagging")
    body = cluster.wait_reason(cloud.create(), "Settling")
    [disk] = cloud.disks()
    assert re.fullmatch("[a-z0-9-]{1,63}", (cloud.folder / "disks" / disk).read_text())
    cluster.delete(body)
    waiting = cluster.wait(body, lambda now: now["status"]["cleanup"]["reason"] == "Settling")
    assert [each["name"] for each in waiting["status"]["holds"]] == cloud.disks() == [disk]

    cloud.behave()
    cluster.wait_gone(body)
    assert (cloud.disks(), cloud.receipts()) == ([], [])


def test_a_deletion_waits_until_the_cloud_has_carried_it_out(cluster, cloud):
    body = cluster.wait_ready(cloud.create())
    cloud.behave("slow")
    cluster.delete(body)
    cluster.wait_reason(body, "Deleting")
    cloud.behave()
    cluster.wait_gone(body)
    assert cloud.disks() == []


def crash_in_the_create(sandbox, cloud, *habits):
    cloud.behave("hanging", *habits)
    body = cloud.create()
    [disk] = eventually(cloud.disks)
    eventually((cloud.folder / "disks" / disk).read_text)  # Its tag.
    sandbox.kill(OPERATOR)
    cloud.behave(*habits)
    sandbox.start(OPERATOR)
    return body, disk


def test_after_a_crash_before_the_id_is_stored_the_disk_is_found_by_its_tag(sandbox, cloud):
    body, disk = crash_in_the_create(sandbox, cloud, "lagging")
    cloud.cluster.wait_reason(body, "Settling")
    cloud.behave()
    assert cloud.held_when_ready(body) == cloud.disks() == [disk]


def test_with_no_tags_that_crash_is_reported_and_an_administrator_gives_the_id(sandbox, cloud):
    body, disk = crash_in_the_create(sandbox, cloud, "no-tags")
    stalled = cloud.cluster.wait_reason(body, "CreateUnconfirmed")
    [receipt] = cloud.receipts()
    assert receipt["metadata"]["name"] in conditions(stalled)["Ready"]["message"]

    cloud.cluster.patch(receipt, {"data": {"id": f"{disk}\n"}})
    assert cloud.held_when_ready(body) == cloud.disks() == [disk]
    remove(cloud.cluster, body)
    assert cloud.disks() == []


def test_with_no_tags_an_unconfirmed_create_is_listed_when_its_object_goes(cluster, cloud):
    cloud.behave("mute", "no-tags")
    body = cluster.wait_reason(cloud.create(cleanupTimeout="1s"), "CreateUnconfirmed")
    remove(cluster, body)
    [record], [receipt] = records_in(cluster, cloud.namespace), cloud.receipts()
    assert record["state"] == "Deferred"
    assert receipt["metadata"]["name"] in record["holds"][0]["command"]

    cluster.patch(receipt, {"data": {"id": cloud.disks()[0]}})
    eventually(lambda: not records_in(cluster, cloud.namespace))
    assert cloud.disks() == []


@pytest.mark.parametrize(
    ("habit", "reason"), [("deaf", "BackendUnreachable"), ("refusing", "OverQuota")]
)
def test_a_create_that_made_nothing_is_sent_again(cluster, cloud, habit, reason):
    cloud.behave(habit)
    body = cloud.create()
    cluster.wait(body, lambda now: conditions(now)["Ready"]["reason"] in (reason, "Settling"))
    cloud.behave()
    assert cloud.held_when_ready(body) == cloud.disks() != []


@pytest.mark.parametrize("habits", [["twice"], ["twice", "mute"]])
def test_a_create_that_was_sent_twice_leaves_nothing(cluster, cloud, habits):
    (cloud.folder / "disks/foreign").write_text("someone-elses")
    cloud.behave(*habits)
    body = cluster.wait_ready(cloud.create())
    cluster.delete(body)
    cluster.wait(body, lambda now: now["status"]["cleanup"]["reason"] == "Settling")
    cloud.behave()
    cluster.wait_gone(body)
    assert (cloud.disks(), cloud.receipts()) == (["foreign"], [])


def test_the_empty_twin_of_a_lost_disk_is_not_used_but_is_cleaned_up(cluster, cloud):
    cloud.behave("twice")
    [disk] = cloud.held_when_ready(body := cloud.create())
    cloud.behave()
    (cloud.folder / "disks" / disk).unlink()
    remove(cluster, cluster.wait_reason(body, "Lost"))
    assert cloud.disks() == []


def test_a_lost_receipt_is_replaced_only_on_the_evidence_of_a_tag(cluster, cloud):
    body = cluster.wait_ready(cloud.create())
    cloud.behave("no-tags")
    cluster.delete(*cloud.receipts())
    cluster.wait_reason(body, "ReceiptLost")
    cloud.behave()
    assert cloud.held_when_ready(body) == cloud.disks()
    remove(cluster, body)
    assert cloud.disks() == []


def test_an_id_that_a_tenant_writes_into_status_destroys_nothing(cluster, cloud):
    (cloud.folder / "disks/foreign").write_text("someone-elses")
    cloud.behave("refusing")
    body = cluster.wait_reason(cloud.create(), "OverQuota")
    holds = [{"kind": "disk", "name": "foreign", "command": "rm foreign"}]
    cluster.patch(body, {"status": {"holds": holds}}, "status")
    cluster.delete(body)
    cluster.wait(body, lambda now: now["status"]["cleanup"]["reason"] == "ReceiptLost")
    assert cloud.disks() == ["foreign"]


def test_a_disk_that_an_earlier_operator_made_is_never_made_again(sandbox, cluster, cloud):
    sandbox.stop(OPERATOR)
    (cloud.folder / "disks/old").touch()
    body = cluster.patch(cloud.create(), {"metadata": {"finalizers": ["old.test/cleanup"]}})
    cluster.patch(body, {"status": {"oldId": "old"}}, "status")
    cloud.behave("no-rule")
    sandbox.start(OPERATOR)
    cluster.wait_reason(body, "InheritedIdUnknown")
    cloud.behave()
    assert cloud.held_when_ready(body) == cloud.disks() == ["old"]
    remove(cluster, body)
    assert (cloud.disks(), records_in(cluster, cloud.namespace)) == ([], [])


def test_a_receipt_of_a_later_version_stops_the_cleanup(cluster, cloud):
    body = cluster.wait_ready(cloud.create())
    [receipt] = cloud.receipts()
    later = receipt["data"]["receipt.json"].replace('"version": 1', '"version": 2', 1)
    cluster.patch(receipt, {"data": {"receipt.json": later}})
    cluster.delete(body)
    cluster.wait(body, lambda now: now["status"]["cleanup"]["reason"] == "BadReceipt")
    cluster.patch(receipt, {"data": receipt["data"]})
    cluster.wait_gone(body)
    assert cloud.disks() == []
