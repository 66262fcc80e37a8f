"""Each operator in a namespace of its own, as docs/deploy.md describes."""

import json
from dataclasses import replace

import pytest

from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.operators import EXAMPLES
from finalizer_tools.testing import Cluster, eventually
from support.installation import Installation
from support.kinds import KINDS
from support.user import ClusterUser

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def separate(request, tmp_path_factory):
    """A sandbox in which each operator's namespace is named after it."""
    if request.config.getoption("context"):
        pytest.skip("installs the operators itself")
    servers = [kind.server for kind in KINDS]
    with Sandbox.create(tmp_path_factory.mktemp("separate"), *servers) as sandbox:
        for name, (target, server, backend_kind) in EXAMPLES.items():
            sandbox.add_operator(target, namespace=name, start=False)
            cluster = Cluster(sandbox.kubeconfig, namespace=name)
            cluster.add_backend(backend_kind, *sandbox.backend(server), name="default")
        sandbox.ensure(*EXAMPLES)
        yield sandbox


def test_the_operators_and_the_commands_work_with_no_namespace_flag(separate):
    cluster = separate.cluster
    installation = replace(Installation.of(separate), namespaces={name: name for name in EXAMPLES})
    user, finalizers = ClusterUser(cluster), installation.finalizers
    kinds = [kind(installation) for kind in KINDS]
    retained, released = user.all_ready(kinds, deletionPolicy="Retain"), user.all_ready(kinds)
    user.delete(*retained.values())

    for kind, obj in released.items():
        target = (kind.kind, obj["metadata"]["name"], "-n", user.namespace)
        separate.kill(kind.server)
        cluster.delete(obj)
        cluster.wait_reason(obj, "BackendUnreachable")
        explanation = finalizers("why", *target, "-o", "json")
        assert "BackendUnreachable" in explanation
        assert "OperatorAlive" in explanation
        finalizers("release", *target, "--finalizer", kind.finalizer, "--yes")
        states = sorted(record["state"] for record in cluster.leftovers(kind.operator))
        assert states == ["Deferred", "Retained"]

    listed = json.loads(finalizers("leftovers", "-o", "json"))
    everything = [*retained.items(), *released.items()]
    assert {each["owner"]["uid"] for each in listed["items"]} == {
        obj["metadata"]["uid"] for _, obj in everything
    }

    separate.ensure(*(kind.server for kind in kinds))
    for obj in retained.values():
        finalizers("leftovers", "reap", obj["metadata"]["uid"], "--yes")
    eventually(lambda: not any(map(cluster.leftovers, EXAMPLES)))
    assert not any(kind.found(obj) for kind, obj in everything)
