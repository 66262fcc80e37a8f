"""Public reports of stuck deletions, rebuilt with stand-ins, and solved by the tool's own advice.

Each test names its report. It passes if the deletion finishes, no advice was refused, and the user
was told the cause, who is responsible, and the id of whatever a `release` left behind.
"""

import pytest

from support.doctor import unique
from support.doctor_foreign import mentions, missing

pytestmark = pytest.mark.slow

pytest_plugins = ["support.doctor_fixtures"]

SNAPSHOT = "VolumeSnapshot.snapshot.storage.k8s.io"
CONTENT = "VolumeSnapshotContent.snapshot.storage.k8s.io"
BALANCER = "k8s-shop-1234.eu-west-1.elb.example.invalid"


def name_of(obj):
    return obj["metadata"]["name"]


def ingress(scratch):
    backend = {"service": {"name": "shop", "port": {"number": 80}}}
    meta = {"finalizers": ["ingress.k8s.aws/resources"]}
    made = scratch.make(
        "networking.k8s.io/v1", "Ingress", "shop", meta, spec={"defaultBackend": backend}
    )
    status = {"loadBalancer": {"ingress": [{"hostname": BALANCER}]}}
    return scratch.cluster.patch(made, {"status": status}, "status")


def test_rooks_operator_went_with_the_namespace_of_its_cluster(scratch, foreign):
    """https://github.com/rook/rook/issues/12218"""
    foreign.controller("rook-ceph-operator", namespace=scratch.namespace)
    on_hosts = {"dataDirHostPath": "/var/lib/rook"}
    foreign.make("CephCluster.ceph.rook.io", "ceph", "cephcluster.ceph.rook.io", spec=on_hosts)
    foreign.make("CephBlockPool.ceph.rook.io", "replicas", "cephblockpool.ceph.rook.io")
    scratch.configmap("mon-endpoints", finalizers=["ceph.rook.io/disaster-protection"])

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, "CephBlockPool", "uninstalled", "/var/lib/rook")


def test_a_snapshot_that_never_became_ready_holds_its_claim(scratch, foreign, cluster):
    """https://github.com/kubernetes-csi/external-snapshotter/issues/1305"""
    claim, _ = scratch.bound_claim("data")
    protection = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
    cluster.patch(claim, [{"op": "add", "path": "/metadata/finalizers/-", "value": protection}])
    source = {"source": {"persistentVolumeClaimName": "data"}}
    good = foreign.make(SNAPSHOT, "good", spec=source, status={"readyToUse": True})
    foreign.make(SNAPSHOT, "never-ready", spec=source | {"volumeSnapshotClassName": "typo"})
    foreign.controller("snapshot-controller")

    shown = foreign.follow(scratch.terminate(claim))

    assert mentions(shown, "never-ready", "/snapshot-controller")
    assert cluster.read(good)


def test_a_snapshots_class_was_deleted_before_it(scratch, foreign):
    """https://github.com/kubernetes-csi/external-snapshotter/issues/412"""
    prefix, name = "snapshot.storage.kubernetes.io/volumesnapshot", unique("snapcontent")
    foreign.crd("VolumeSnapshotClass.snapshot.storage.k8s.io", scoped=False)
    of_class = {"volumeSnapshotClassName": "rbd-class"}
    bound = {"boundVolumeSnapshotContentName": name}
    snapshot = foreign.make(
        SNAPSHOT, "nightly", f"{prefix}-bound-protection", spec=of_class, status=bound
    )
    reference = {key: snapshot["metadata"][key] for key in ("name", "namespace", "uid")}
    content = foreign.make(
        CONTENT,
        name,
        f"{prefix}content-bound-protection",
        scoped=False,
        spec={"driver": "rbd.csi.ceph.com", "deletionPolicy": "Delete"}
        | {"volumeSnapshotRef": reference, **of_class},
        status={"snapshotHandle": "snap-0001-ceph"},
    )
    foreign.controller("csi-rbdplugin-provisioner", image="csi-snapshotter")
    scratch.terminate(content)

    shown = foreign.follow(scratch.terminate(snapshot))

    assert mentions(shown, name, "rbd-class", "csi-rbdplugin-provisioner", "snap-0001-ceph")
    assert scratch.cluster.read(content) is None


def test_the_provisioner_left_its_finalizer_on_a_snapshot_that_nothing_uses(scratch, foreign):
    """https://github.com/kubernetes-csi/external-provisioner/issues/1507"""
    protection = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection"
    snapshot = foreign.make(SNAPSHOT, "golden", protection, status={"readyToUse": True})
    foreign.controller("ebs-csi-controller", image="csi-provisioner")

    shown = foreign.follow(scratch.terminate(snapshot))

    assert mentions(shown, "nothing is left to wait for", "ebs-csi-controller")


def test_the_load_balancer_controllers_webhook_is_down(scratch, foreign):
    """https://github.com/kubernetes/kubernetes/issues/95983"""
    stuck, gone = ingress(scratch), missing("aws-load-balancer-webhook-service")
    configuration = foreign.webhook("vingress.elbv2.k8s.aws", "ingresses.networking.k8s.io", gone)
    foreign.wait_refused(scratch.terminate(stuck))

    shown = foreign.follow(stuck)

    assert mentions(shown, name_of(configuration), "uninstalled", BALANCER)


def test_a_webhook_denies_updates_of_an_ingress_whose_class_has_gone(scratch, foreign, webhook):
    """https://github.com/kubernetes-sigs/aws-load-balancer-controller/issues/3696"""
    webhook.denial = "there is no IngressClass internal"
    stuck, hook = ingress(scratch), "vingress.elbv2.k8s.aws"
    configuration = foreign.webhook(hook, "ingresses.networking.k8s.io", webhook.client_config)
    foreign.wait_refused(scratch.terminate(stuck))

    shown = foreign.follow(stuck)

    assert mentions(shown, webhook.denial, name_of(configuration), BALANCER)
    assert scratch.cluster.read(configuration), "a webhook that works must stay"


def test_a_policys_parameters_went_with_the_namespace(scratch, foreign):
    """https://github.com/kubernetes/kubernetes/issues/129883"""
    scratch.configmap("limits")
    wish = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = scratch.make("v1", "PersistentVolumeClaim", "data", spec=wish)
    _, binding = foreign.policy(
        "persistentvolumeclaims",
        "false",
        policy={"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}},
        binding={"paramRef": {"name": "limits", "parameterNotFoundAction": "Deny"}},
    )
    foreign.wait_refused(claim)

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, "no params found", name_of(binding))


def test_crossplanes_credentials_went_with_the_namespace(scratch, foreign):
    """https://github.com/crossplane/crossplane/issues/7801"""
    foreign.controller("provider-aws-s3")
    scratch.make("v1", "Secret", "cloud-login")
    login = {"secretRef": {"namespace": scratch.namespace, "name": "cloud-login", "key": "ini"}}
    config = "ProviderConfig.aws.m.upbound.io"
    foreign.make(config, "team", "in-use.crossplane.io", spec={"credentials": login})
    foreign.make(
        "Bucket.s3.aws.m.upbound.io",
        "photos",
        "finalizer.managedresource.crossplane.io",
        meta={"annotations": {"crossplane.io/external-name": "photos-7f3a"}},
        spec={"providerConfigRef": {"name": "team"}},
    )

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, "cloud-login", "provider-aws-s3", "photos-7f3a")


def test_kafka_topics_outlive_their_operator(scratch, foreign):
    """https://github.com/strimzi/strimzi-kafka-operator/issues/11901"""
    topic = "KafkaTopic.kafka.strimzi.io"
    foreign.make(topic, "bus", "strimzi.io/topic-operator", spec={"topicName": "Events.v1"})

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, "KafkaTopic", "uninstalled", "Events.v1")


def test_an_uninstalled_mesh_left_its_conversion_webhook(scratch, foreign):
    """https://github.com/openservicemesh/osm/issues/4466"""
    kind = "MeshConfig.config.openservicemesh.io"
    foreign.make(kind, "mesh")
    scratch.made.pop()  # It goes with its CRD, and cannot be read until then.
    foreign.lose_conversion_webhook(foreign.crd(kind), "osm-bootstrap")

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, name_of(foreign.crd(kind)), "osm-bootstrap")


def test_a_namespace_was_created_with_a_finalizer_in_its_spec(scratch, foreign):
    """https://github.com/kubernetes/kubernetes/issues/77086"""
    spec = {"finalizers": ["foregroundDeletion"]}
    namespace = scratch.make("v1", "Namespace", scoped=False, spec=spec)

    shown = foreign.follow(scratch.terminate(namespace))

    assert mentions(shown, "spec.finalizers")
    assert "foregroundDeletion: nothing is left to wait for" not in shown


def test_a_gateway_outlives_its_controller_and_holds_its_class(scratch, foreign):
    """https://github.com/envoyproxy/gateway/issues/1362"""
    group, envoy = "gateway.networking.k8s.io", "gateway.envoyproxy.io/gatewayclass-controller"
    protection = f"gateway-exists-finalizer.{group}"
    stuck = foreign.make(
        f"GatewayClass.{group}", "eg", protection, scoped=False, spec={"controllerName": envoy}
    )
    gateway = foreign.make(f"Gateway.{group}", "front-door", spec={"gatewayClassName": "eg"})

    shown = foreign.follow(scratch.terminate(stuck))

    assert mentions(shown, "front-door", "uninstalled")
    assert scratch.cluster.read(gateway) is None


def test_a_node_class_waits_for_a_node_claim(scratch, foreign):
    """https://github.com/aws/karpenter-provider-aws/issues/6462"""
    foreign.controller("karpenter")
    node_class = foreign.make(
        "EC2NodeClass.karpenter.k8s.aws", "general", "karpenter.k8s.aws/termination", scoped=False
    )
    claim = foreign.make(
        "NodeClaim.karpenter.sh",
        "general-4jf2r",
        "karpenter.sh/termination",
        scoped=False,
        spec={"nodeClassRef": {"name": "general"}},
        status={"providerID": "aws:///eu-west-1a/i-0abc"},
    )
    scratch.terminate(claim)

    shown = foreign.follow(scratch.terminate(node_class))

    assert mentions(shown, "general-4jf2r", "/karpenter", "i-0abc")


def test_rancher_left_a_finalizer_and_two_webhooks_on_a_namespace(scratch, foreign, cluster):
    """https://github.com/rancher/rancher/issues/14715"""
    finalizers = {"finalizers": ["controller.cattle.io/namespace-auth"]}
    namespace = cluster.patch(scratch.whole_namespace(), {"metadata": finalizers})
    hooks = [
        foreign.webhook("namespaces.cattle.io", "namespaces", missing("rancher-webhook"), kind=kind)
        for kind in ("Mutating", "Validating")
    ]
    foreign.wait_refused(namespace)

    shown = foreign.follow(scratch.terminate(namespace))

    assert mentions(shown, *map(name_of, hooks), "uninstalled")


def test_a_pending_challenge_outlives_cert_manager(scratch, foreign):
    """https://github.com/cert-manager/cert-manager/issues/4938"""
    challenge = foreign.make(
        "Challenge.acme.cert-manager.io",
        "web-cert",
        "finalizer.acme.cert-manager.io",
        spec={"dnsName": "shop.example.org"},
    )

    shown = foreign.follow(scratch.terminate(challenge))

    assert mentions(shown, "cert-manager", "uninstalled", "shop.example.org")


def test_a_paused_ruler_is_skipped_by_its_operator(scratch, foreign):
    """https://github.com/prometheus-operator/prometheus-operator/pull/8339"""
    group = "monitoring.coreos.com"
    foreign.controller("prometheus-operator", may_write=f"thanosrulers.{group}")
    ruler = foreign.make(
        f"ThanosRuler.{group}", "a", f"{group}/status-cleanup", spec={"paused": True}
    )

    shown = foreign.follow(scratch.terminate(ruler))

    assert mentions(shown, "spec.paused", "/prometheus-operator")


def test_an_operator_and_its_webhook_went_before_their_objects(scratch, foreign):
    """https://github.com/VictoriaMetrics/helm-charts/issues/2726"""
    group, finalizer = "operator.victoriametrics.com", "apps.victoriametrics.com/finalizer"
    single = foreign.make(f"VMSingle.{group}", "a", finalizer)
    scratch.configmap("rules", finalizers=[finalizer])
    hook = foreign.webhook(f"vmsingle.{group}", f"vmsingles.{group}", missing("vm-operator"))
    foreign.wait_refused(single)

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, name_of(hook), "vm-operator", "uninstalled")


def test_a_search_cluster_shares_its_namespace_with_its_operator(scratch, foreign):
    """https://github.com/opensearch-project/opensearch-k8s-operator/issues/976"""
    group = "opensearch.opster.io"
    foreign.controller(
        "opensearch-operator", namespace=scratch.namespace, may_write=f"opensearchclusters.{group}"
    )
    foreign.controller("opensearch-dashboards", may_write=False)
    foreign.make(f"OpenSearchCluster.{group}", "logs", "Opster")

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, "uninstalled", "another namespace") and "dashboards" not in shown


def test_a_crd_waits_for_an_object_whose_operator_was_deleted_with_it(scratch, foreign):
    """https://github.com/operator-framework/operator-sdk/issues/3967"""
    kind = "ExternalLoadBalancer.lb.lbconfig.io"
    foreign.make(kind, "masters", "lb.lbconfig.io/finalizer")

    shown = foreign.follow(scratch.terminate(foreign.crd(kind)))

    assert mentions(shown, "masters", "uninstalled")


def test_a_dependency_has_gone_but_its_finalizer_has_not(scratch, foreign):
    """https://github.com/flux-iac/tofu-controller/issues/1293"""
    group, blocked = "infra.contrib.fluxcd.io", "blocked until rds-1 is deleted"
    foreign.controller("tofu-controller", may_write=f"terraforms.{group}")
    foreign.controller("source-controller", image="fluxcd/source-controller", may_write=False)
    status = {"conditions": [{"type": "Ready", "status": "False", "message": blocked}]}
    finalizers = "finalizers.tf.contrib.fluxcd.io", "tf.dependency.of.rds-1"
    network = foreign.make(f"Terraform.{group}", "vpc", *finalizers, status=status)

    shown = foreign.follow(scratch.terminate(network))

    assert mentions(shown, blocked, "/tofu-controller") and "uninstalled" not in shown


def test_vault_refuses_to_delete_what_it_refused_to_create(scratch, foreign):
    """https://github.com/redhat-cop/vault-config-operator/issues/23"""
    group, denied = "redhatcop.redhat.io", "403: permission denied"
    foreign.controller("vault-config-operator", may_write=f"secretenginemounts.{group}")
    status = {"conditions": [{"type": "ReconcileError", "status": "True", "message": denied}]}
    mount = foreign.make(f"SecretEngineMount.{group}", "kv", "controller-mount", status=status)

    shown = foreign.follow(scratch.terminate(mount))

    assert mentions(shown, denied, "/vault-config-operator") and "uninstalled" not in shown


def test_an_object_refers_to_a_secret_that_went_first(scratch, foreign):
    """https://github.com/crossplane-contrib/provider-kubernetes/pull/76"""
    group = "kubernetes.crossplane.io"
    foreign.controller("provider-kubernetes", may_write=f"objects.{group}")
    source = {"apiVersion": "v1", "kind": "Secret", "name": "db-conn", "namespace": "default"}
    spec = {"references": [{"patchesFrom": source}]}
    stuck = foreign.make(
        f"Object.{group}", "a", "finalizer.managedresource.crossplane.io", spec=spec
    )

    shown = foreign.follow(scratch.terminate(stuck))

    assert mentions(shown, "db-conn", "/provider-kubernetes")


def test_a_kopf_operator_that_marks_namespaces_is_not_running(scratch, foreign, cluster):
    """https://github.com/rgeraskin/remove-empty-ns-operator/issues/5"""
    foreign.controller("remove-empty-ns-operator", replicas=0)
    meta = {"finalizers": ["kopf.zalando.org/KopfFinalizerMarker"]}
    meta["annotations"] = {"remove-empty-ns-operator.kopf.dev/will-remove": "True"}
    namespace = cluster.patch(scratch.whole_namespace(), {"metadata": meta})

    shown = foreign.follow(scratch.terminate(namespace))

    assert mentions(shown, "kopf", "/remove-empty-ns-operator")


def test_the_lifecycle_manager_went_with_the_chart_that_it_served(scratch, foreign):
    """https://github.com/pixie-io/pixie/issues/1917"""
    group = "operators.coreos.com"
    foreign.make(f"ClusterServiceVersion.{group}", "pixie-operator", f"{group}/csv-cleanup")

    shown = foreign.follow(foreign.delete_namespace())

    assert mentions(shown, "csv-cleanup", "uninstalled")


def test_a_running_operator_says_why_it_gives_up_only_in_its_log(scratch, foreign):
    """https://github.com/netbirdio/kubernetes-operator/issues/191"""
    foreign.controller("kubernetes-operator", may_write="nbresources.netbird.io")
    stuck = foreign.make("NBResource.netbird.io", "web", "netbird.io/cleanup")

    shown = foreign.follow(scratch.terminate(stuck))

    assert mentions(shown, "kubectl logs deployment/kubernetes-operator")
    assert "uninstalled" not in shown
