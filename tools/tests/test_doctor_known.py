"""What is known about other projects' finalizers, and about storage."""

import codecs
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest

from finalizer_tools.doctor import known
from finalizer_tools.doctor.item import Item
from finalizer_tools.testing import ClusterError, eventually
from finalizers import Resource
from support.doctor import HOLD, finding, owned_by, pod_spec, said, target, unique
from support.doctor_foreign import mentions

pytest_plugins = ["support.doctor_fixtures"]

STORAGE = "storage.k8s.io/v1"
OWN_FILE = """\
version: 1
known:
- finalizers: [acme.test/*, ceph.rook.io/disaster-protection]
  project: Acme
  controller: Acme's archiver
  waitsFor: its readers
  leaks: its archive stays
  ids: [data.archive]
  usedBy:
  - kinds: [configmap]
    fields: ["metadata.annotations[acme.test/reads]"]
    where: {immutable: [true]}
  source: our wiki
"""


def home_with(tmp_path, content):
    (tmp_path / "finalizers").mkdir()
    (tmp_path / "finalizers" / "known.yaml").write_bytes(content)
    return tmp_path


def test_the_shipped_file_names_a_source_for_each_of_many_projects():
    entries = known.read(Path(known.__file__).with_name("known.yaml"))
    assert len({each.project for each in entries if "Kubernetes " not in f"{each.project} "}) >= 25
    open_source = [each for each in entries if each.project != "EKS Auto Mode"]
    assert all(each.source.startswith("https://github.com/") for each in open_source)
    page = (Path(__file__).parents[2] / "docs" / "known-finalizers.md").read_text()
    assert mentions(" ".join(page.split()), *{each.project for each in entries})


def test_each_shipped_protection_says_who_uses_the_object():
    has_rule_in_code = {known.CLAIM_PROTECTION, known.VOLUME_PROTECTION}
    entries = known.read(Path(known.__file__).with_name("known.yaml"))
    # On a Workload, Kueue's resource-in-use stands for a cleanup: stopping its job.
    entries = [each for each in entries if each.kinds != ["Workload.kueue.x-k8s.io"]]
    unguarded = {name for each in entries if not each.used_by for name in each.finalizers}
    assert {name for name in unguarded if re.search("protect|in-use", name)} == has_rule_in_code


def test_a_users_own_file_protects_and_names_what_leaks(scratch, tmp_path):
    home = home_with(tmp_path, codecs.BOM_UTF8 + OWN_FILE.replace("\n", "\r\n").encode())
    meta = {"finalizers": [HOLD]}
    held = scratch.terminate(scratch.make("v1", "ConfigMap", "a", meta, data={"archive": "tape-7"}))
    reads = {"annotations": {"acme.test/reads": "a"}}
    scratch.make("v1", "ConfigMap", "bystander", reads)
    reader = scratch.make("v1", "ConfigMap", "reader", reads, immutable=True)

    assert scratch.release(held, HOLD, "-y", home=home).refused("in use", "/reader; see")
    scratch.cluster.delete(reader)
    assert "data.archive: tape-7" in scratch.release(held, HOLD, "-y", home=home).err


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (OWN_FILE.replace("usedBy", "usedby"), "known.0.usedby"),
        (OWN_FILE.replace("data.archive", "'data archive'"), "known.0.ids.0"),
        (OWN_FILE.replace("version: 1", "version: 2"), "version"),
        ("known: [", "line 1"),
        (OWN_FILE + OWN_FILE.replace("acme.test/*", "other.test/a"), "repeats version"),
        (OWN_FILE.replace("[configmap]", "[Restore]"), "no kind Restore"),
        (OWN_FILE.replace("  project:", "  kinds: [ConfigMap.v1]\n  project:"), "no kind Config"),
        ("#" * 2**20 + "\n", "larger than 1 MiB"),
    ],
    ids=["field", "path", "version", "syntax", "pasted-twice", "user-kind", "own-kind", "size"],
)
def test_a_users_file_with_a_mistake_releases_nothing(scratch, tmp_path, content, problem):
    held, home = scratch.held(), home_with(tmp_path, content.encode())
    assert scratch.release(held, HOLD, "-y", home=home).refused("known.yaml", problem)
    assert scratch.finalizers_on(held) == [HOLD]


@pytest.mark.slow
def test_a_field_that_the_users_cannot_have_releases_nothing(scratch, queues, tmp_path):
    text = OWN_FILE.replace("[configmap]", f"[Queue.{queues.group}]")
    home = home_with(tmp_path, text.replace("immutable: [true]", "spec.brokr: [main]").encode())
    assert scratch.release(scratch.held(), HOLD, "-y", home=home).refused("the field spec.brokr")


def test_a_project_is_not_released_while_another_namespace_uses_it(scratch, foreign):
    finalizer = "resources-finalizer.argocd.argoproj.io"
    project = scratch.terminate(foreign.make("AppProject.argoproj.io", "team", finalizer))
    elsewhere = {"namespace": "default"}
    foreign.make("Application.argoproj.io", "web", meta=elsewhere, spec={"project": "team"})
    assert scratch.release(project, finalizer, "-y").refused("in use by Application default/web")


@pytest.mark.slow
def test_a_record_of_use_leads_to_the_user_who_still_counts_without_it(scratch, foreign, cluster):
    group, finalizer = "aws.m.upbound.io", "in-use.crossplane.io"
    config = scratch.terminate(foreign.make(f"ProviderConfig.{group}", "prod", finalizer))
    uses = {"providerConfigRef": {"kind": "ProviderConfig", "name": "prod"}}
    other = {"providerConfigRef": {"kind": "ClusterProviderConfig", "name": "prod"}}
    bucket = foreign.make(f"Bucket.s3.{group}", "photos", spec=uses)
    foreign.make(f"Bucket.s3.{group}", "unrelated", spec=other)
    meta = {"ownerReferences": [owned_by(bucket)[0] | {"controller": True}]}
    usage = foreign.make(f"ProviderConfigUsage.{group}", "u1", meta=meta, **uses)

    [user] = finding(scratch.why(config), "InUse")["causes"]

    assert user["object"]["name"] == "photos"
    cluster.delete(usage)
    assert scratch.release(config, finalizer, "-y").refused("in use by Bucket", "/photos; see")


@pytest.mark.slow
def test_finished_workloads_do_not_count_and_a_store_chosen_by_label_does(scratch, foreign):
    in_use, group = "kueue.x-k8s.io/resource-in-use", "kueue.x-k8s.io"
    queue = foreign.make(f"ClusterQueue.{group}", "gpus", in_use, scoped=False)
    for name, finished in (("done", "True"), ("running", "False")):
        conditions = [
            {"type": "Admitted", "status": "True"},
            {"type": "Finished", "status": finished},
        ]
        status = {"admission": {"clusterQueue": "gpus"}, "conditions": conditions}
        foreign.make(f"Workload.{group}", name, status=status)
    refusal = scratch.release(scratch.terminate(queue), in_use, "-y")
    assert refusal.refused("/running") and "/done" not in refusal.err

    finalizer = "secretstore.externalsecrets.io/finalizer"
    store = foreign.make("SecretStore.external-secrets.io", "vault", finalizer)
    pushed = {"syncedPushSecrets": {"SecretStore/vault": {}}}
    foreign.make(
        "PushSecret.external-secrets.io", "token", spec={"deletionPolicy": "Delete"}, status=pushed
    )
    assert scratch.release(scratch.terminate(store), finalizer, "-y").refused("/token")


def test_a_users_entry_does_not_switch_off_a_shipped_protection(scratch, foreign, tmp_path):
    protection, home = "ceph.rook.io/disaster-protection", home_with(tmp_path, OWN_FILE.encode())
    foreign.make("CephCluster.ceph.rook.io", "ceph")
    held = scratch.held(finalizers=[protection])
    assert scratch.release(held, protection, "-y", home=home).refused("in use by CephCluster")


def test_a_protection_that_has_no_entry_is_not_released_until_it_has_one(scratch, tmp_path):
    protection = "acme.test/in-group-protection"
    held = scratch.held(finalizers=[protection])
    assert scratch.release(held, protection, "-y").refused("may still be in use", "known.yaml")
    assert "finalizers release" not in str(scratch.why(held))

    entry = {"finalizers": [protection], "project": "Acme", "controller": "the grouper"}
    entry |= {"waitsFor": "its group", "source": "https://wiki.example.org/groups"}
    home = home_with(tmp_path, json.dumps({"version": 1, "known": [entry]}).encode())
    assert scratch.release(held, protection, "-y", home=home).status == 0


def test_an_attributes_class_is_not_released_while_a_claim_has_it(scratch):
    if "volumeattributesclasses" not in str(scratch.cluster.request("GET", f"/apis/{STORAGE}")):
        pytest.skip("VolumeAttributesClass is served from Kubernetes 1.34")
    settings = {"driverName": "disk.acme.test", "parameters": {"iops": "1"}}
    fast = scratch.make(STORAGE, "VolumeAttributesClass", scoped=False, **settings)
    wish = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    wish["volumeAttributesClassName"] = fast["metadata"]["name"]
    scratch.make("v1", "PersistentVolumeClaim", "data", spec=wish)

    tree = scratch.why(scratch.terminate(fast))

    assert "/data uses it" in said(finding(tree, "NotDeleted")) and "uninstalled" not in str(tree)
    assert scratch.release(fast, "kubernetes.io/vac-protection", "-y").refused("in use", "/data")


def test_a_resource_claim_is_not_released_while_a_pod_has_it(scratch):
    if "resource.k8s.io/v1'" not in str(scratch.cluster.request("GET", "/apis")):
        pytest.skip("ResourceClaim is served from Kubernetes 1.34")
    protection = "resource.kubernetes.io/delete-protection"
    meta = {"finalizers": [protection]}
    claim = scratch.make("resource.k8s.io/v1", "ResourceClaim", "gpu", meta, spec={})
    uses = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
    pod = scratch.make("v1", "Pod", "trainer", spec=pod_spec(scratch.node()) | uses)
    assert scratch.release(scratch.terminate(claim), protection, "-y").refused("/trainer")
    scratch.cluster.patch(pod, {"status": {"phase": "Succeeded"}}, "status")
    assert scratch.release(claim, protection, "-y").status == 0


@pytest.mark.slow
def test_a_service_cidr_is_not_released_while_a_service_has_an_address_in_it(scratch):
    network, protection = "networking.k8s.io/v1", "networking.k8s.io/service-cidr-finalizer"
    if "servicecidrs" not in str(scratch.cluster.request("GET", f"/apis/{network}")):
        pytest.skip("ServiceCIDR is served from Kubernetes 1.33")
    meta, spec = {"finalizers": [protection]}, {"cidrs": ["10.200.0.0/28"]}
    cidr = scratch.make(network, "ServiceCIDR", None, meta, scoped=False, spec=spec)
    service = {"clusterIP": "10.200.0.5", "ports": [{"port": 80}]}

    def allocate():  # The API server's allocator learns of a new range a moment later.
        with suppress(ClusterError):
            return scratch.make("v1", "Service", "web", spec=service)

    eventually(allocate)
    assert scratch.release(scratch.terminate(cidr), protection, "-y").refused("in use", "/web; see")


@pytest.mark.slow
def test_a_volume_leads_to_its_attachment_its_node_and_its_driver(scratch, foreign, cluster):
    attacher, driver = "external-attacher/ebs-csi-aws-com", "ebs.csi.aws.com"
    foreign.controller("ebs-csi-controller", replicas=0)
    foreign.controller("efs-csi-controller", replicas=0)
    disk = {"csi": {"driver": driver, "volumeHandle": "vol-0abc"}, "capacity": {"storage": "1Gi"}}
    disk |= {"accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Delete"}
    meta, name = {"finalizers": [attacher, known.CSI_VOLUME_DELETION]}, unique("pv")
    volume = scratch.make("v1", "PersistentVolume", name, meta, scoped=False, spec=disk)
    spec = {"attacher": driver, "nodeName": "node-9", "source": {"persistentVolumeName": name}}
    meta = {"finalizers": [attacher]}
    attachment = scratch.make(STORAGE, "VolumeAttachment", None, meta, scoped=False, spec=spec)
    failure = {"attached": True, "detachError": {"message": "no such instance"}}
    cluster.patch(scratch.terminate(attachment), {"status": failure}, "status")
    [fate] = scratch.run("preview", *target(volume), "-o", "json").json["external"]

    text = json.dumps(scratch.why(scratch.terminate(volume)))

    assert "vol-0abc" in fate["why"]
    assert mentions(text, "its Node node-9 does not exist", "no such instance", "vol-0abc")
    assert "/ebs-csi-controller" in text and "efs-csi" not in text
    assert scratch.release(volume, attacher, "-y").refused("in use by VolumeAttachment")
    assert "spec.csi.volumeHandle: vol-0abc" in foreign.follow(volume)


def test_what_a_status_says_about_the_deletion_is_shown_whatever_its_type(scratch, foreign):
    conditions = [
        {"type": "DeletionError", "message": "the AppProject team was not found"},
        {"type": "Blocked", "status": "True", "reason": "HasDependents"},
        {"type": "Degraded", "status": "False", "message": "fine"},
        {"type": "Healthy", "status": "True", "message": "fine"},
    ]
    status = {"conditions": conditions, "operationState": {"message": "a hook hangs"}}
    finalizer = "resources-finalizer.argocd.argoproj.io"
    application = foreign.make("Application.argoproj.io", "shop", finalizer, status=status)
    foreign.controller("argocd-server", replicas=0)
    foreign.controller("argocd-application-controller", replicas=0)

    tree = scratch.why(scratch.terminate(application))

    assert mentions(said(tree), "AppProject team", "HasDependents", "a hook hangs")
    assert "fine" not in said(tree) and "argocd-server" not in str(tree)
    assert "/argocd-application-controller" in said(finding(tree, "ForeignFinalizer"))


def shipped_users(kind, finalizer):
    name, _, group = kind.partition(".")
    protected = Item(Resource(f"{group}/v1", name), {"metadata": {"name": "used", "uid": "1"}})
    entries = [each for each in known.read(known.SHIPPED) if finalizer in each.finalizers]
    entries = [each for each in entries if known.is_of_kind(protected.resource, each.kinds)]
    return protected, [rule for each in entries for rule in each.used_by]


@pytest.mark.parametrize(
    ("kind", "finalizer", "user", "body"),
    [
        (
            "AdmissionCheck.kueue.x-k8s.io",
            "kueue.x-k8s.io/resource-in-use",
            "ClusterQueue.kueue.x-k8s.io",
            {"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "used"}]}}},
        ),
        (
            "Topology.kueue.x-k8s.io",
            "kueue.x-k8s.io/resource-in-use",
            "ResourceFlavor.kueue.x-k8s.io",
            {"spec": {"topologyName": "used"}},
        ),
        (
            "CephObjectZone.ceph.rook.io",
            "cephobjectzone.ceph.rook.io",
            "CephObjectStore.ceph.rook.io",
            {"spec": {"zone": {"name": "used"}}},
        ),
        (
            "ResourceClaim.resource.k8s.io",
            "resource.kubernetes.io/delete-protection",
            "Pod",
            {
                "spec": {"nodeName": "a"},
                "status": {"extendedResourceClaimStatus": {"resourceClaimName": "used"}},
            },
        ),
        (
            "VolumeSnapshot.snapshot.storage.k8s.io",
            "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection",
            "PersistentVolumeClaim",
            {
                "spec": {
                    "dataSourceRef": {"kind": "VolumeSnapshot", "namespace": "a", "name": "used"}
                },
                "status": {"phase": "Pending"},
            },
        ),
    ],
)
def test_a_shipped_rule_counts_the_user_that_its_project_counts(kind, finalizer, user, body):
    protected, rules = shipped_users(kind, finalizer)
    found = Item(Resource("v1", user.partition(".")[0]), body)
    assert any(user in rule.kinds and rule.counts(found, protected) for rule in rules)


@pytest.mark.slow
def test_a_driver_is_chosen_by_its_particular_words(scratch, foreign):
    foreign.controller("ebs-csi-controller", image="aws-ebs-csi-driver")
    for name in ("longhorn-csi-attacher", "rook-rbd-csi-attacher", "rook-cephfs-csi-attacher"):
        foreign.controller(name)
    meta, source = {"finalizers": ["external-attacher/a"]}, {"persistentVolumeName": "a"}
    for driver, word in (
        ("driver.longhorn.io", "longhorn"),
        ("rook.rbd.csi.acme.test", "rook-rbd"),
    ):
        spec = {"attacher": driver, "nodeName": "a", "source": source}
        attachment = scratch.make(STORAGE, "VolumeAttachment", None, meta, scoped=False, spec=spec)
        tree = json.dumps(scratch.why(scratch.terminate(attachment)))
        assert re.findall(r'"its controller is \w+ \S+/(\S+)', tree) == [f"{word}-csi-attacher"]


@pytest.mark.slow
def test_nobody_is_told_to_resume_what_flux_would_then_prune(scratch, foreign):
    kind = "Kustomization.kustomize.toolkit.fluxcd.io"
    kept = foreign.make(kind, "shop", "finalizers.fluxcd.io", spec={"suspend": True})
    tree = scratch.why(scratch.terminate(kept))
    assert "kustomize controller" in str(tree) and "kubectl patch" not in str(tree)
