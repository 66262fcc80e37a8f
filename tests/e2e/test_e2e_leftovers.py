"""What outlives its object is listed, and can be adopted or reaped."""

import base64
import json

import pytest
from e2e_tenant import abandon

from finalizer_tools.testing import eventually


def test_retain_keeps_everything_and_lists_it(kind, tenant):
    obj = tenant.ready(kind, deletionPolicy="Retain")
    before = kind.found(obj)

    tenant.delete(obj)

    assert kind.found(obj) == before
    record = tenant.record(obj)
    assert (record["state"], record["holds"]) == ("Retained", obj["status"]["holds"])


def test_a_namesake_without_adopt_neither_takes_nor_destroys_it(kind, cluster, tenant):
    first = tenant.ready(kind, deletionPolicy="Retain")
    before = kind.found(first)
    tenant.delete(first)

    second = tenant.again(kind, first, deletionPolicy="Delete")
    tenant.delete(cluster.wait_reason(second, "Conflict"))

    assert kind.found(first) == before
    assert tenant.records() == [tenant.record(first)]


def test_adopting_keeps_the_data_and_takes_over_the_cleanup(kind, tenant):
    first = tenant.ready(kind, deletionPolicy="Retain")
    before = kind.data(first)
    tenant.delete(first)

    second = tenant.ready(kind, tenant.again(kind, first, adopt=True, deletionPolicy="Delete"))

    assert kind.data(second) == before != []
    assert tenant.records() == []
    tenant.delete(second)
    assert kind.found(second) == {}


@pytest.mark.parametrize("kind", ["Database"], indirect=True)
def test_an_adopted_database_opens_with_its_new_secret(kind, site, cluster, tenant):
    def log_in(obj):
        data = cluster.get("Secret", obj["metadata"]["name"], tenant.namespace)["data"]
        secret = {key: base64.b64decode(value).decode() for key, value in data.items()}
        return site.connect(
            user=secret["username"], password=secret["password"], dbname=secret["database"]
        )

    first = tenant.ready(kind, deletionPolicy="Retain")
    with log_in(first) as session:
        session.execute("CREATE TABLE orders AS SELECT 42 AS id")
    tenant.delete(first)

    second = tenant.ready(kind, tenant.again(kind, first, adopt=True, deletionPolicy="Delete"))

    with log_in(second) as session:
        assert session.execute("SELECT id FROM orders").fetchall() == [(42,)]


def test_a_recreated_namespace_adopts_only_once_approved(kinds, site, cluster, tenant):
    firsts = tenant.all_ready(kinds, deletionPolicy="Retain")
    before = {kind: kind.data(obj) for kind, obj in firsts.items()}
    tenant.delete(cluster.get("Namespace", tenant.namespace))
    cluster.ensure_namespace(tenant.namespace)

    for kind, first in firsts.items():
        second = tenant.again(kind, first, adopt=True, deletionPolicy="Delete")
        cluster.wait_reason(second, "Conflict")
        site.finalizers("leftovers", "approve", first["metadata"]["uid"])
        assert kind.data(tenant.ready(kind, second)) == before[kind]
    assert tenant.records() == []


def test_the_sweep_lists_an_orphan_and_only_reaping_destroys_it(kinds, site, cluster, tenant):
    orphans, neighbours = tenant.all_ready(kinds), tenant.all_ready(kinds)
    everyone = [*orphans.items(), *neighbours.items()]
    before = [kind.found(obj) for kind, obj in everyone]

    for obj in orphans.values():
        abandon(cluster, obj)

    eventually(lambda: all(map(tenant.record, orphans.values())))
    listed = json.loads(site.finalizers("leftovers", "-n", tenant.namespace, "-o", "json"))
    assert {each["owner"]["uid"]: each["state"] for each in listed["items"]} == {
        obj["metadata"]["uid"]: "Orphaned" for obj in orphans.values()
    }
    assert [kind.found(obj) for kind, obj in everyone] == before

    for obj in orphans.values():
        site.finalizers("leftovers", "reap", obj["metadata"]["uid"], "--yes")

    eventually(lambda: tenant.records() == [])
    assert [kind.found(obj) for kind, obj in everyone] == [{}, {}, {}, *before[3:]]
