"""Reading an object's leftover record, and making time pass for it."""

import json

from finalizer_tools.testing import eventually


def _configmap(cluster, obj):
    return cluster.get("ConfigMap", f"leftover-{obj['metadata']['uid']}", cluster.namespace)


def record_of(cluster, obj):
    configmap = _configmap(cluster, obj)
    return configmap and json.loads(configmap["data"]["record.json"])


def wait_record(cluster, obj, **fields):
    """The record, once it has these values."""

    def matching():
        record = record_of(cluster, obj) or {}
        return record.items() >= fields.items() and record

    return eventually(matching)


def run_out(cluster, obj):
    """Put the end of its recovery window in the past, and wait until the operator has reacted."""
    past = {"expiresAt": "2020-01-01T00:00:00Z", "held": None}
    edited = record_of(cluster, obj) | past
    cluster.patch(_configmap(cluster, obj), {"data": {"record.json": json.dumps(edited)}})
    eventually(lambda: not (record_of(cluster, obj) or {}).items() >= past.items())


def forget(cluster, obj):
    if configmap := _configmap(cluster, obj):
        cluster.delete(configmap)
