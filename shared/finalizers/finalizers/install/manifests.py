"""An operator's CRDs and RBAC, made from its models so that they cannot drift from the code."""

import json
from pathlib import Path
from typing import Any

import yaml

from finalizers.api.controller import (
    Controller,
    Controllers,
    Permission,
    as_list,
    qualified_kind,
    served_as,
    watched,
)
from finalizers.api.models import Object
from finalizers.api.schema import generate_crd
from finalizers.api.settings import Settings
from finalizers.install.own_crd import what_it_lacks
from finalizers.kube.client import CONFIGMAPS, CRDS, EVENTS, LEASES, NAMESPACES, SECRETS, Body
from finalizers.kube.kubectl_yaml import Loader

FINALIZERS = "finalizers.example.com/finalizers"
"""On a managed kind's CRD: the finalizer's name, then its earlier ones, with commas between."""
BACKEND = "finalizers.example.com/backend"
"""On a managed kind's CRD: `<spec field>=<the backend's CRD>`."""
CLUSTER_ID = "finalizers.example.com/cluster-id"
"""On the operator's Lease: the cluster id in its marks."""
LATE_CALL_WINDOW = "finalizers.example.com/late-call-window"
"""On the operator's Lease: for how many seconds an unanswered call may still be carried out."""
SWEPT = "finalizers.example.com/swept"
"""On the operator's Lease: those of its kinds that have a sweep, with commas between."""
PROBLEM = "finalizers.example.com/problem"
"""On the operator's Lease, while there is one: what keeps the leader from doing its work."""
KINDS = "finalizers.example.com/kinds"
"""On the Lease of an operator with several kinds, or with an unowned one: see `kinds_on_lease`."""

_RBAC = "rbac.authorization.k8s.io"


def kinds(controller: Controller[Any]) -> list[type[Object]]:
    """The managed kind, then the backend's if there is one."""
    return [controller.kind, *([controller.backends.kind] if controller.backends else [])]


def crds(controller: Controllers) -> list[Body]:
    """The CRDs to install: each managed kind's, then its backend's.

    Raises ValueError if a Controller's `crd` file cannot be used.
    """
    found: dict[str, Body] = {}
    every = as_list(controller)
    offering = {kind for each in every if each.offer_recovery_window for kind in kinds(each)}
    for each in every:
        managed = [] if not each.kind.shape.has_crd else [managed_crd(each)]
        backends = [generate_crd(backend, {}, backend in offering) for backend in kinds(each)[1:]]
        for crd in [*managed, *backends]:
            found.setdefault(crd["metadata"]["name"], crd)
        if each.crd:
            found |= _maintained(each.crd, managed, backends)
    return list(found.values())


def _maintained(file: Path, managed: list[Body], backends: list[Body]) -> dict[str, Body]:
    """The CRDs in an author's file, by name. Each replaces one of these generated ones."""
    try:
        with file.open("rb") as text:
            documents = [each for each in yaml.load_all(text, Loader) if each is not None]
        documents = json.loads(json.dumps(documents))  # As in kubectl, every key becomes text.
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        raise ValueError(f"cannot read the CRDs in {file}: {error}") from None
    names = [crd["metadata"]["name"] for crd in [*managed, *backends]]
    found: dict[str, Body] = {}
    objects = [(n, each) for n, one in enumerate(documents, start=1) for each in _unpacked(one)]
    if not objects:
        raise ValueError(f"{file} has no CRD in it")
    for number, document in objects:
        match document:
            case {"kind": CRDS.kind, "metadata": {"name": name}} if name in names:
                if name in found:
                    raise ValueError(f"{file} has the CRD {name} twice")
                found[name] = document
            case _:
                raise ValueError(f"document {number} of {file} is not the CRD {' or '.join(names)}")
    # Start-up checks the managed kind's installed CRD, but has no right to read a backend's.
    for generated in backends:
        name = generated["metadata"]["name"]
        if name in found and (lacks := what_it_lacks(found[name], generated)):
            raise ValueError(f"the CRD {name} in {file} lacks {'; '.join(lacks)}")
    return found


def _unpacked(document: object) -> list[Any]:
    """`kubectl get -o yaml` puts several objects in a List."""
    match document:
        case {"items": list(items)}:
            return items
    return [document]


def managed_crd(controller: Controller[Any]) -> Body:
    """The CRD that the model describes, even if another is installed or none is."""
    return generate_crd(controller.kind, _for_tools(controller), controller.offer_recovery_window)


def _for_tools(controller: Controller[Any]) -> dict[str, str]:
    annotations = {FINALIZERS: ",".join(controller.finalizers)}
    if backends := controller.backends:
        annotations[BACKEND] = f"{controller.backend_field}={backends.kind.resource.name}"
    return annotations


def lease_names(controllers: Controllers) -> list[str]:
    return [served_as(each).name for each in as_list(controllers)]


def kinds_on_lease(controllers: Controllers) -> str | None:
    """What the tools cannot learn from the Lease's name and a CRD, as JSON. Usually nothing."""
    every = as_list(controllers)
    if len(every) == 1 and every[0].kind.shape.has_crd:
        return None
    kinds = [
        {"resource": each.kind.resource.name, "kind": qualified_kind(each)} | _for_tools(each)
        for each in every
    ]
    return json.dumps({"version": 1, "kinds": kinds})


def permissions(controller: Controllers, settings: Settings) -> list[Permission]:
    """All that the operator asks of the API server: the helper's needs, then the steps'."""
    needed: list[Permission] = []
    for each in as_list(controller):
        own = _permissions(each, settings)
        needed += [permission for permission in own if permission not in needed]
    return needed


def _permissions(controller: Controller[Any], settings: Settings) -> list[Permission]:
    kind = controller.kind.resource
    watch = ("get", "list", "watch")
    needed = [
        Permission(kind, (*watch, "patch")),
        # For an unowned kind no such API exists. The tools still need the rule: a tenant can forge
        # a Lease, so they believe only one in a namespace whose ServiceAccount has this right.
        Permission(served_as(controller), ("patch",), subresource="status"),
        Permission(CRDS, ("get",), names=(kind.name,)),
        Permission(NAMESPACES, watch),
        Permission(EVENTS, ("create",)),
        Permission(CONFIGMAPS, (*watch, "create", "update", "delete"), own_namespace=True),
        Permission(LEASES, ("create",), own_namespace=True),
        Permission(LEASES, ("get", "update"), own_namespace=True, names=lease_names(controller)),
    ]
    for backend in (each.resource for each in kinds(controller)[1:]):
        needed += [
            Permission(backend, (*watch, "patch")),
            Permission(backend, ("patch",), subresource="status"),
            Permission(SECRETS, (*watch, "patch"), own_namespace=True),
        ]
    needed += [Permission(each, watch) for each in watched(controller, settings)]
    own = controller.permissions
    return [*needed, *(own(settings) if callable(own) else own)]


def rbac(controller: Controllers, settings: Settings) -> list[Body]:
    """A ServiceAccount with exactly `permissions`."""
    name, needed = as_list(controller)[0].name, permissions(controller, settings)
    account = {"name": name, "namespace": settings.namespace}
    manifests: list[Body] = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}]
    for kind, meta in (("ClusterRole", {"name": name}), ("Role", account)):
        rules = [_rule(each) for each in needed if each.own_namespace == (kind == "Role")]
        manifests += [
            {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": dict(meta), "rules": rules},
            {
                "apiVersion": f"{_RBAC}/v1",
                "kind": f"{kind}Binding",
                "metadata": dict(meta),
                "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", **account}],
            },
        ]
    return manifests


def _rule(permission: Permission) -> Body:
    rule = {
        "apiGroups": [permission.resource.group],
        "resources": [f"{permission.resource.plural}/{permission.subresource}".rstrip("/")],
        "verbs": list(permission.verbs),
    }
    return rule | ({"resourceNames": list(permission.names)} if permission.names else {})
