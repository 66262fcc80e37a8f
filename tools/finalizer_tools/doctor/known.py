"""Finalizers whose controllers are well known."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"
FOREGROUND = "foregroundDeletion"
ORPHAN = "orphan"
CRD_CLEANUP = "customresourcecleanup.apiextensions.k8s.io"
NAMESPACE_CONTENT = "kubernetes"


@dataclass(frozen=True)
class Known:
    controller: str
    waits_for: str
    if_skipped: str


_MANAGER = "kube-controller-manager"
_KNOWN = {
    CLAIM_PROTECTION: Known(_MANAGER, "the Pods that use it", "a Pod could lose its storage"),
    VOLUME_PROTECTION: Known(_MANAGER, "its claim", "a claim could lose its volume"),
    FOREGROUND: Known(_MANAGER, "its dependents", "its dependents go after it, not before"),
    ORPHAN: Known(_MANAGER, "its dependents to be set free", "any dependents are deleted"),
    CRD_CLEANUP: Known("kube-apiserver", "its instances", "any instances stay hidden in etcd"),
    NAMESPACE_CONTENT: Known(_MANAGER, "its contents", "any contents stay hidden in etcd"),
    "batch.kubernetes.io/job-tracking": Known(
        _MANAGER, "its Job to count it", "its Job may miscount, and run the work again"
    ),
    "kubernetes.io/pv-controller": Known(
        _MANAGER, "the disk to be deleted", "the disk stays at the storage provider"
    ),
    "external-provisioner.volume.kubernetes.io/finalizer": Known(
        "the CSI driver's provisioner",
        "the disk to be deleted",
        "the disk stays at the storage provider",
    ),
    "external-attacher/*": Known(
        "the CSI driver's attacher", "the disk to be detached", "the disk may stay on its Node"
    ),
    "service.kubernetes.io/load-balancer-cleanup": Known(
        "the cloud controller manager",
        "the load balancer to be deleted",
        "the load balancer stays at the cloud provider",
    ),
    "resources-finalizer.argocd.argoproj.io*": Known(
        "Argo CD's application controller",
        "the Application's resources",
        "the Application's resources stay in the cluster",
    ),
    "finalizers.fluxcd.io": Known(
        "a Flux controller", "Flux to remove what it made", "what Flux made for it stays"
    ),
    "kopf.zalando.org/KopfFinalizerMarker": Known(
        "an operator built on kopf", "its delete handlers", "its delete handlers never run"
    ),
}


def known(finalizer: str) -> Known | None:
    return next((v for pattern, v in _KNOWN.items() if fnmatchcase(finalizer, pattern)), None)
