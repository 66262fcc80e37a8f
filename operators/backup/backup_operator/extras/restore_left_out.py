"""Which archived objects a restore leaves out, because applying them would do harm."""

from dataclasses import dataclass

from backup_operator.api import Backup
from backup_operator.extras.restore_item import Item, mappings, qualified_kind
from finalizers import Owner

_DISPOSABLE_KINDS = (
    "Pod",
    "ReplicaSet.apps",
    "ControllerRevision.apps",
    "EndpointSlice.discovery.k8s.io",
)
"""Without its controller, one of these would run or route with nothing to look after it."""

_RECORD_LABELS = {f"finalizers.example.com/{name}" for name in ("leftover", "companion", "receipt")}


@dataclass(frozen=True)
class Reference:
    kind: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.kind.partition('.')[0]} {self.name}"


def controller_of(item: Item) -> Reference | None:
    for each in mappings(item.body["metadata"], "ownerReferences"):
        if each.get("controller"):
            return Reference(qualified_kind(each), str(each.get("name")), str(each.get("uid")))
    return None


def why_left_out(item: Item, uids: set[str]) -> str | None:
    """`uids` are those of all the objects in the archive."""
    if "deletionTimestamp" in item.body["metadata"]:
        return "it was being deleted"
    return _why_anothers_to_make(item, uids) or _why_by_kind(item)


def _why_anothers_to_make(item: Item, uids: set[str]) -> str | None:
    if owner := controller_of(item):
        if owner.uid in uids:
            return f"{owner} makes it"
        if _is_of_our_suite(owner) or item.kind in _DISPOSABLE_KINDS:
            return f"{owner} makes it, and is not in the archive"
    # An operator takes whatever carries its owner mark for its own, and may delete it.
    for key, value in item.annotations.items():
        if key.endswith("/owner") and (mark := Owner.parse(str(value))):
            return f"{mark.kind.partition('.')[0]} {mark.namespace}/{mark.name} makes it"
    if _RECORD_LABELS & item.labels.keys():
        return "it is an operator's record, and a stale one could start a cleanup"
    return None


def _is_of_our_suite(owner: Reference) -> bool:
    """Whether its API group is beside ours, as a.acme.io is beside b.acme.io.

    Such an owner can come back by adoption, and would be in Conflict with a copy of its own child.
    """
    domain = Backup.resource.group.partition(".")[2]
    return "." in domain and owner.kind.split(".", 2)[2:] == [domain]


def _why_by_kind(item: Item) -> str | None:
    if item.kind == f"{Backup.resource.kind}.{Backup.resource.group}":
        return "it would take a new snapshot; `finalizers leftovers manifest` adopts a kept one"
    match item.kind:
        case "Event" | "Event.events.k8s.io":
            return "it is about the past"
        case "ConfigMap" if item.name == "kube-root-ca.crt":
            return "the cluster makes it"
        case "Endpoints" if not _is_written_by_hand(item):
            return "the cluster makes it"
        case "Job.batch" | "Pod" if _has_finished(item):
            return "it had finished, and would run again"
        case "Secret" if item.moved and item.body.get("type") == "helm.sh/release.v1":
            return f"with it, Helm could change or delete the objects in {item.old_namespace}"
    return None


def _is_written_by_hand(endpoints: Item) -> bool:
    """The cluster's own Endpoints have no owner reference, but each address names its Pod."""
    addresses = [
        address
        for subset in mappings(endpoints.body, "subsets")
        for address in mappings(subset, "addresses") + mappings(subset, "notReadyAddresses")
    ]
    return any("targetRef" not in each for each in addresses)


def _has_finished(item: Item) -> bool:
    return item.status.get("phase") in ("Succeeded", "Failed") or any(
        each.get("type") in ("Complete", "Failed") and each.get("status") == "True"
        for each in mappings(item.status, "conditions")
    )
