"""A deleted Backup's archive is kept, or listed, until someone decides about it."""

from finalizer_tools.testing import eventually
from support.backup import backup, create, delete
from support.records import record_of, run_out, wait_record


def test_a_reverted_prune_keeps_its_snapshot_past_the_window(cluster, namespace, store):
    location = store.location()
    first = create(cluster, namespace, location, recoveryWindow="1h")
    before = store.contents()
    delete(cluster, first)
    again = cluster.wait_reason(cluster.create(backup(namespace, location=location)), "Conflict")

    run_out(cluster, first)

    assert record_of(cluster, first)["held"] == "Wanted" and store.contents() == before
    adopted = cluster.wait_ready(cluster.patch(again, {"spec": {"adopt": True}}))
    assert adopted["status"]["url"] == first["status"]["url"]
    eventually(lambda: not record_of(cluster, first))


def test_a_stripped_finalizer_is_listed_though_the_location_goes_next(cluster, namespace, store):
    location = store.location()
    ready = create(cluster, namespace, location)
    before = store.contents()
    # Paused, or the operator would clean up before the finalizer could be stripped.
    paused = {"metadata": {"annotations": {"finalizers.example.com/paused": "true"}}}
    cluster.delete(cluster.patch(ready, paused))

    cluster.patch(ready, {"metadata": {"finalizers": None}})
    delete(cluster, cluster.get("BackupLocation", location))

    record = wait_record(cluster, ready, state="Orphaned", cause="finalizer removed")
    assert record["holds"] == ready["status"]["holds"] and store.contents() == before
