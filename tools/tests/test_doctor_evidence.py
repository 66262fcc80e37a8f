"""`why` goes by what the cluster shows, and finds a controller by its rights."""

import json

import pytest

from finalizer_tools.testing import eventually
from support.doctor import HOLD, command, finding, moment, owned_by, reasons, said, unique
from support.doctor_foreign import mentions

pytestmark = pytest.mark.slow

pytest_plugins = ["support.doctor_fixtures"]

KOPF = "kopf.zalando.org/KopfFinalizerMarker"


def waiting(scratch, obj):
    return finding(scratch.why(obj), "ForeignFinalizer")


def test_kopfs_progress_is_shown_and_tells_a_live_operator_from_a_stopped_one(scratch, foreign):
    note = {"retries": 3, "success": False, "message": "db-7 refused", "delayed": moment(-600)}
    tenant = foreign.make("Tenant.acme.test", "a", KOPF, status={"kopf": {"progress": {"x": note}}})

    tree = scratch.why(scratch.terminate(tenant))

    assert "db-7 refused (status.kopf.progress)" in said(tree) and "install" not in str(tree)
    late = {"kopf.zalando.org/x": json.dumps(note | {"delayed": moment(600)})}
    scratch.cluster.patch(tenant, {"status": None, "metadata": {"annotations": late}})
    assert "stopped retrying" in waiting(scratch, tenant)["advice"]


def test_the_controller_is_the_workload_that_may_update_the_kind(scratch, foreign):
    group = f"{unique('postgres')}.acme.test"
    held = scratch.terminate(foreign.make(f"Login.{group}", "a", f"{group}/cleanup"))
    foreign.controller("postgres-exporter", replicas=0, may_write=False)
    foreign.controller("deployer", replicas=0)
    foreign.controller("core", replicas=0, may_write=f"*.{group}")
    guessed = waiting(scratch, held)
    assert mentions(said(guessed), "guess: its controller is", "/core") and "scale" not in str(
        guessed
    )

    operator = foreign.controller("dbaas", replicas=0, may_write=f"logins.{group}")
    found = waiting(scratch, held)

    assert "/dbaas" in said(found) and "guess" not in said(found) and "/core" not in said(found)
    scratch.type(command(found, "kubectl scale"))
    assert scratch.cluster.read(operator)["spec"]["replicas"] == 1


def test_a_lease_shows_a_controller_that_runs_out_of_sight(scratch, foreign):
    domain = f"{unique('d')}.test"
    held = scratch.terminate(foreign.make(f"Login.db.{domain}", "a", HOLD))
    assert "if it was uninstalled" in waiting(scratch, held)["advice"]
    spec = {"holderIdentity": "laptop_1", "renewTime": moment(), "leaseDurationSeconds": 600}
    scratch.make("coordination.k8s.io/v1", "Lease", f"1a2b.{domain}", spec=spec)
    text = said(waiting(scratch, held))
    assert "is held: laptop_1" in text and "uninstalled" not in text


def test_a_webhook_with_the_controllers_image_is_not_the_controller(scratch, foreign):
    foreign.controller("external-secrets-webhook", image="external-secrets", replicas=0)
    held = scratch.held(finalizers=["pushsecret.externalsecrets.io/finalizer"])
    assert "-webhook" not in str(scratch.why(held))


@pytest.mark.parametrize(
    ("kind", "advice"), [("LoadBalancer", "managed"), ("ClusterIP", "manifest")]
)
def test_nobody_is_told_to_install_the_clouds_controller(scratch, kind, advice):
    meta = {"finalizers": ["service.kubernetes.io/load-balancer-cleanup"]}
    service = scratch.make(
        "v1", "Service", "web", meta, spec={"type": kind, "ports": [{"port": 80}]}
    )
    found = waiting(scratch, scratch.terminate(service))
    assert advice in found["advice"] and "install" not in said(found)


def test_a_paused_child_and_a_missing_reference_are_named(scratch, foreign, cluster):
    foreign.crd("Network.infra.acme.test")
    parent = foreign.make(
        "Site.infra.acme.test", "edge", HOLD, spec={"networkRef": {"name": "lan"}}
    )
    meta = {"ownerReferences": owned_by(parent), "annotations": {"acme.test/paused": ""}}
    child = scratch.terminate(foreign.make("Rack.infra.acme.test", "r1", HOLD, meta=meta))

    tree = scratch.why(scratch.terminate(parent))

    assert f"Network {scratch.namespace}/lan, which does not exist" in said(tree)
    paused = finding(finding(tree, "ChildrenTerminating"), "Paused")
    assert "acme.test/paused" in paused["summary"]
    scratch.type(command(paused, "kubectl patch"))
    assert "Paused" not in reasons(scratch.why(child))


def test_a_dependent_that_was_made_after_a_foreground_delete_is_pointed_out(scratch, cluster):
    owner = scratch.configmap("owner")
    blocking = {"ownerReferences": owned_by(owner, blocking=True)}
    scratch.held("first", **blocking)
    deleted = scratch.terminate(owner, "foreground")["metadata"]["deletionTimestamp"]
    assert not finding(scratch.why(owner), "DependentsRemain")["next"]
    eventually(lambda: moment()[:19] > deleted[:19])
    scratch.held("again", **blocking)

    found = finding(scratch.why(owner), "DependentsRemain")

    assert f"made after the delete: ConfigMap {scratch.namespace}/again" in said(found)
    scratch.type(command(found, "finalizers release"), answer="y\n")
    assert cluster.read(owner) is None
