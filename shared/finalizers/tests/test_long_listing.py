"""A new leader finishes deletions, with every guard, before kopf has listed the objects."""

import threading
from contextlib import contextmanager

import pytest

from finalizer_tools.testing import eventually
from support.shelves import OPERATOR

pytest_plugins = ["support.doctor_fixtures"]

SETTINGS = {"lease_duration": "1h"}
SUCCESSOR = "widget-successor"


@pytest.fixture
def successor(sandbox, cluster, gateway):
    """Runs a leader whose kopf gets a first page of one Widget, and then no page and no event."""
    over, deliver = threading.Event(), gateway.deliver

    def stall(request):
        method, path, body, headers = request
        kopf_lists = "/widgets?limit=" in path or "/widgets?continue=" in path
        if "watch=true" in path or (kopf_lists and "continue=" in path):
            over.wait()
            return 502, b""
        path = path.replace("limit=500", "limit=1") if kopf_lists else path
        return deliver((method, path, body, headers))

    @contextmanager
    def leading():
        gateway.deliver = stall
        env = {"KUBECONFIG": gateway.kubeconfig, "FINALIZERS_LEASE_DURATION": "1h"}
        sandbox.add_operator("support.widgets:controller", SUCCESSOR, env, start=False)
        try:
            sandbox.start(SUCCESSOR, wait=False)  # It is never ready, as no watch opens.
            yield
        finally:
            sandbox.remove(SUCCESSOR)
            over.set()
            lease = cluster.get("Lease", "widgets.widgets.test", cluster.namespace)
            cluster.patch(lease, {"spec": {"holderIdentity": ""}})

    return leading


def test_a_deletion_needs_no_listing_and_still_stops_for_retain(
    sandbox, cluster, new_shelf, successor
):
    quick, slow = new_shelf(), new_shelf()
    live, plain = quick.ready("a-live"), quick.ready("plain")
    retained, forced = slow.ready("retained"), slow.ready("forced")
    sandbox.stop(OPERATOR)
    slow.fault("unpack", "hang")
    for widget in (plain, retained, forced):
        cluster.delete(widget)

    with successor():
        cluster.wait_gone(plain)
        assert quick.files() == ["a-live"]
        assert cluster.read(live)

        eventually(lambda: set(slow.calls("unpack-hangs")) == {"retained", "forced"})
        retain = {"spec": {"deletionPolicy": "Retain"}}
        cluster.patch(retained, retain)
        cluster.patch(forced, retain)
        cluster.patch(forced, {"metadata": {"finalizers": None}})
        slow.mend()
        cluster.wait_gone(retained)
        eventually(lambda: "name=forced" in sandbox.logs(SUCCESSOR))
        assert slow.files() == ["forced", "retained"]
