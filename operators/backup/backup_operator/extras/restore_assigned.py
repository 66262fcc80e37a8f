"""Removing what the cluster assigned to an object, so that it assigns the copy its own."""

from backup_operator.extras.restore_item import Item, drop, mapping, mappings

_JOB_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BINDING_ANNOTATIONS = (
    _BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",  # With this, a claim that has no volume becomes Lost.
    "pv.kubernetes.io/migrated-to",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-resizer",
)


def remove(item: Item) -> list[str]:
    """Returns warnings about what the copy will lack."""
    match item.kind:
        case "Service":
            return _addresses(item) + _node_ports(item)
        case "PersistentVolumeClaim":
            return _binding(item)
        case "Secret" if item.body.get("type") == "kubernetes.io/service-account-token":
            return _token(item)
        case "Job.batch":
            _job_selector(item)
        case "Pod":
            _scheduling(item)
        case "Deployment.apps":
            drop(item.annotations, "deployment.kubernetes.io/revision")
        case "DaemonSet.apps":
            drop(item.annotations, "deprecated.daemonset.template.generation")
    return []


def _addresses(service: Item) -> list[str]:
    spec = service.spec
    if spec.get("clusterIP") != "None":  # "None" is no address: it means headless.
        drop(spec, "clusterIP", "clusterIPs")
    shared = [key for key in ("externalIPs", "loadBalancerIP") if service.moved and spec.get(key)]
    drop(spec, *shared)
    return [f"spec.{key} is left out, or it would take the original's traffic" for key in shared]


def _node_ports(service: Item) -> list[str]:
    """A port that its author chose stays, unless the original may still have it."""
    applied = {} if service.moved else service.applied_spec()
    chosen = [each.get("nodePort") for each in mappings(applied, "ports")]
    dropped = [
        port.pop("nodePort")
        for port in mappings(service.spec, "ports")
        if "nodePort" in port and port["nodePort"] not in chosen
    ]
    if not applied.get("healthCheckNodePort"):
        drop(service.spec, "healthCheckNodePort")
    if dropped and service.spec.get("type") == "NodePort":  # A load balancer follows by itself.
        return [f"it gets new node ports in place of {', '.join(map(str, dropped))}"]
    return []


def _binding(claim: Item) -> list[str]:
    volume = claim.spec.get("volumeName")
    chosen = _BOUND_BY_CONTROLLER not in claim.annotations
    drop(claim.annotations, *_BINDING_ANNOTATIONS)
    if not volume:
        return []
    # A claim in another namespace must not get the original's volume: deleting it could erase that.
    if chosen and not claim.moved:
        return [f"it asks for the volume {volume}; if that is Released, remove its claimRef.uid"]
    drop(claim.spec, "volumeName")
    return [f"it gets a new volume; the archive does not hold the files that were on {volume}"]


def _token(secret: Item) -> list[str]:
    """The token names the uid of the earlier ServiceAccount, so it is no longer valid."""
    drop(secret.annotations, "kubernetes.io/service-account.uid")
    drop(mapping(secret.body, "data"), "token", "ca.crt", "namespace")
    drop(
        secret.labels,
        "kubernetes.io/legacy-token-last-used",
        "kubernetes.io/legacy-token-invalid-since",
    )
    return ["it gets a new token; give that to whatever used the old one"]


def _job_selector(job: Item) -> None:
    """The API server makes the selector from the Job's uid, and refuses any other."""
    if not job.spec.get("manualSelector"):
        drop(job.spec, "selector")
        drop(job.labels, *_JOB_UID_LABELS)
        drop(mapping(job.spec, "template", "metadata", "labels"), *_JOB_UID_LABELS)


def _scheduling(pod: Item) -> None:
    if not pod.applied_spec().get("nodeName"):
        drop(pod.spec, "nodeName")
    # Admission works these out from the Pod's classes, and refuses values that differ.
    drop(pod.spec, "priority", "preemptionPolicy", "overhead")
    drop(pod.spec, "ephemeralContainers")  # `kubectl debug` adds them, and no new Pod may have any.
