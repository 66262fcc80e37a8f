"""Finds the workload behind someone else's finalizer.

Kubernetes does not record which controller removes a finalizer. So this goes by who may update the
kind, by Leases and by images, and says whether the result is more than a guess.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from finalizer_tools.doctor.evidence import setters
from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.kinds import is_built_in
from finalizer_tools.doctor.known import Known, known, matches
from finalizer_tools.doctor.leases import leases
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizers.kube.client import Name, Resource

WORKLOADS = [Resource("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
_RBAC = "rbac.authorization.k8s.io/v1"
ROLES = [Resource(_RBAC, "Role"), Resource(_RBAC, "ClusterRole", namespaced=False)]
BINDINGS = [Resource(_RBAC, "RoleBinding"), Resource(_RBAC, "ClusterRoleBinding", namespaced=False)]
# The parts of a driver's name or an API group that tell no controller from another.
_COMMON = re.compile(r"com|org|net|dev|io|sh|k8s|csi|driver|storage|gateway|controller|v\d\w*|.")


@dataclass(frozen=True)
class Candidate:
    workload: Item
    strong: list[str] = field(default_factory=list)
    """Reasons of which one is enough, if no other workload has as many."""
    weak: list[str] = field(default_factory=list)
    shared_words: list[str] = field(default_factory=list)
    """The words of the object's `chosenBy` fields that are in its names. They break a tie."""
    is_guess: bool = True

    @property
    def rank(self) -> tuple[int, int, int]:
        return len(self.strong), len(self.weak), len(self.shared_words)


def in_control_plane(entry: Known | None) -> bool:
    """Then there is no workload to look for."""
    return bool(entry and not entry.workloads)


def _has_any_name(entry: Known | None) -> bool:
    """As with a framework's default finalizer, which many operators share."""
    return bool(entry and entry.workloads == ["*"] and not entry.chosen_by)


async def candidates(session: Session, item: Item, finalizer: str) -> list[Candidate]:
    """The workloads with the best claim to remove this finalizer from this object."""
    entry = known(finalizer, item)
    rights = await writers(session, item)
    holders = [
        (lease, str(lease.spec.get("holderIdentity")))
        for lease in await leases_for(session, item, entry)
    ]
    found = []
    for workload in [each for kind in WORKLOADS for each in await session.items(kind)]:
        one = Candidate(workload)
        is_usual = _add_usual_name(one, entry, item) if entry else False
        if (by_name := rights.get(Name(workload.namespace, service_account(workload)))) is not None:
            # A project's UI or core may have the same right as the controller that we know of.
            is_enough = by_name and (is_usual or not entry or _has_any_name(entry))
            what = item.resource.name if by_name else f"all of {item.resource.group}"
            (one.strong if is_enough else one.weak).append(f"RBAC lets it update {what}")
        for lease, holder in holders:
            if lease.namespace == workload.namespace and holder.startswith(f"{workload.name}-"):
                one.weak.append(f"it took {lease}")
        if {name.rpartition("/")[2] for name in _names(workload)} & set(setters(item, finalizer)):
            one.weak.append("it is named as the client that set the finalizer")
        if _has_any_name(entry) and workload.name in {k.split(".")[0] for k in item.annotations}:
            one.weak.append("the key of an annotation begins with its name")
        found.append(one)
    best = max((each.rank for each in found), default=(0, 0, 0))
    found = [each for each in found if each.rank == best and any(best)]
    return [replace(each, is_guess=len(found) > 1 or not each.strong) for each in found]


def _add_usual_name(one: Candidate, entry: Known, item: Item) -> bool:
    """Compare the workload with what known.yaml says. True if that leaves no doubt."""
    names = _names(one.workload)
    excluded = [each[1:] for each in entry.workloads if each.startswith("!")]
    if _has_any_name(entry) or not matches(names, entry.workloads) or matches(names, excluded):
        return False
    chosen = " ".join(value for path in entry.chosen_by for value in item.values(path)).lower()
    words = [word for word in re.findall(r"[a-z0-9]+", chosen) if not _COMMON.fullmatch(word)]
    shared = [word for word in words if word in " ".join([one.workload.namespace, *names])]
    if words and not shared:
        return False
    # The first word is the particular one: `ebs` in ebs.csi.aws.com, where `aws` fits EFS too.
    is_sure = words[0] in shared if words else not entry.chosen_by
    one.shared_words.extend(shared)
    (one.strong if is_sure else one.weak).append("it has that controller's usual name or image")
    return is_sure


def _names(workload: Item) -> list[str]:
    """Its own name, and its images without their tags."""
    images = workload.values("spec.template.spec.containers.image")
    return [workload.name, *(re.sub(r"(:[^/@]*)?(@.*)?$", "", image) for image in images)]


def service_account(workload: Item) -> str:
    return next(iter(workload.values("spec.template.spec.serviceAccountName")), "default")


async def writers(session: Session, item: Item) -> dict[Name, bool]:
    """The ServiceAccounts whose roles name the object's API group, and let them update it.

    The value says whether a role names the very kind. A right to every group singles nobody out,
    and nor does one to a built-in kind. Empty for a user who may not read RBAC.
    """
    if is_built_in(item.resource):
        return {}
    found: dict[Name, bool] = defaultdict(bool)
    with suppress(*REQUEST_ERRORS):
        granted = {}
        for role in [each for kind in ROLES for each in await session.items(kind)]:
            granted[role.resource.kind, role.namespace, role.name] = {
                resource
                for rule in role.body.get("rules") or ()
                if item.resource.group in rule.get("apiGroups", ())
                and {"update", "patch", "*"} & set(rule["verbs"])
                for resource in rule.get("resources", ())
            }
        for binding in [each for kind in BINDINGS for each in await session.items(kind)]:
            kind, name = binding.body["roleRef"]["kind"], binding.body["roleRef"]["name"]
            resources = granted.get((kind, binding.namespace if kind == "Role" else "", name), ())
            by_name = item.resource.plural in resources
            if binding.namespace in ("", item.namespace) and (by_name or "*" in resources):
                for each in binding.body.get("subjects") or ():
                    if each["kind"] == "ServiceAccount":
                        account = Name(each.get("namespace", binding.namespace), each["name"])
                        found[account] |= by_name
    return dict(found)


async def leases_for(session: Session, item: Item, entry: Known | None) -> list[Item]:
    """The Leases named after the kind's domain, as Kubebuilder's are, or after its controller."""

    def is_related(lease: Item) -> bool:
        domain = lease.name.partition(".")[2]
        if (
            entry
            and entry.hosted
            and not entry.chosen_by
            and matches([lease.name], entry.workloads)
        ):
            return True
        is_ours = "." in domain and f".{item.resource.group}".endswith(f".{domain}")
        return is_ours and not is_built_in(item.resource)

    with suppress(*REQUEST_ERRORS):
        return list(filter(is_related, await leases(session, metadata_only=False)))
    return []
