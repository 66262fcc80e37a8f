"""Importing a folder that has no owner mark."""

import pytest

from backup_operator.backend.folder import ARCHIVE, MARK
from support.backup import backup, configmap, delete, on_both_stores, owner, pack, ready_message
from support.doctor import finalizers, target

pytestmark = [pytest.mark.slow, on_both_stores]


@pytest.fixture
def prefix(store, namespace):
    """Of a folder with an archive, as if copied in by hand."""
    prefix = store.client().named(owner(namespace)).prefix
    store.put(prefix + ARCHIVE, pack([configmap(namespace, name) for name in "abc"]))
    return prefix


def approved(cluster, namespace, store):
    created = cluster.create(backup(namespace, location=store.location()))
    cluster.wait_reason(created, "Conflict")
    assert finalizers(cluster.kubeconfig, "import", *target(created), "--yes").status == 0
    return created


def test_an_imported_archive_is_kept_until_the_object_goes(cluster, namespace, store, prefix):
    before = store.get(prefix + ARCHIVE)
    ready = cluster.wait_ready(approved(cluster, namespace, store))
    assert (store.archive(ready), ready["status"]["objects"]) == (before, 3)
    delete(cluster, ready)
    assert store.contents() == []


def test_a_mark_that_cannot_be_read_is_not_taken(cluster, namespace, store, prefix):
    store.put(prefix + MARK, b'{"version": 99}')
    created = approved(cluster, namespace, store)
    cluster.wait(created, lambda now: "cannot be imported" in ready_message(now))
    delete(cluster, created)
    assert store.contents() == [prefix + ARCHIVE, prefix + MARK]
