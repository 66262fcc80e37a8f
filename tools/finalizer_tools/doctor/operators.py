"""Recognises any operator built on the helper, by the annotations on its CRD or its Lease."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.kinds import is_built_in
from finalizer_tools.doctor.leases import is_authorized, kinds_on, leases
from finalizer_tools.doctor.output import clip
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizers import manifests
from finalizers.kube.client import CRDS, Resource

_FORMS = {
    manifests.FINALIZERS: re.compile(r"[\w.-]+/[\w.-]+(,[^,\s]+)*"),
    manifests.BACKEND: re.compile(r"[^=\s]+=[a-z0-9-]+\.[a-z0-9.-]+"),
}


@dataclass(frozen=True)
class Operator:
    crd: Item | None
    """None for a kind that the operator does not own."""
    resource: Resource
    kind: str
    """As owner marks name it."""
    finalizers: list[str]
    """Its finalizer's name, then any earlier names."""
    backend_field: str
    """The field of an object's spec that names its backend. Empty if the kind has none."""
    backend: Resource | None
    """None if the kind has no backend, or if the backend's CRD is not installed."""

    @property
    def domain(self) -> str:
        return self.kind.partition(".")[2]

    def __str__(self) -> str:
        return f"the {self.resource.kind} operator" + ("" if self.crd else f" of {self.domain}")

    @property
    def crd_problem(self) -> str:
        """What is wrong with the CRD's annotations. If anything is, the fields here may be too."""
        for key, form in _FORMS.items():
            value = self.crd.annotations.get(key) if self.crd else None
            if value is not None and not form.fullmatch(value):
                return (
                    f"{self.crd} has the malformed annotation {key}={clip(value, 100)!r}; "
                    "apply the CRD again as its operator prints it"
                )
        return ""

    def has_finalizer(self, item: Item) -> bool:
        return any(name in self.finalizers for name in item.finalizers)

    def backend_of(self, item: Item) -> str | None:
        name = item.spec.get(self.backend_field)
        return name if isinstance(name, str) else None


async def operators(session: Session) -> list[Operator]:
    return [*await _with_crds(session), *await _of_unowned_kinds(session)]


async def operators_of(session: Session, resource: Resource) -> list[Operator]:
    """A kind has at most one operator that owns it, and any number that do not."""
    owners = [] if is_built_in(resource) else await _with_crds(session)
    every = [*owners, *await _of_unowned_kinds(session)]
    return [each for each in every if each.resource == resource]


async def operator_of(session: Session, resource: Resource, finalizer: str = "") -> Operator | None:
    """The operator whose finalizer that is, or else the one that owns the kind."""
    every = await operators_of(session, resource)
    named = (each for each in every if finalizer in each.finalizers)
    return next(named, next((each for each in every if each.crd), None))


async def operator_named(session: Session, kind: str) -> Operator | None:
    """By `Kind.group`, as marks and records name it."""
    resource = session.kinds.named(kind)
    every = await (operators_of(session, resource) if resource else _of_unowned_kinds(session))
    return next((each for each in every if each.kind == kind), None)


async def _with_crds(session: Session) -> list[Operator]:
    return [
        _operator(session, crd, resource, f"{resource.kind}.{resource.group}", crd.annotations)
        for crd in await session.items(CRDS, metadata_only=True)
        if manifests.FINALIZERS in crd.annotations and (resource := session.kinds.named(crd.name))
    ]


async def _of_unowned_kinds(session: Session) -> list[Operator]:
    """A user who may not read Leases and RBAC finds none, and their finalizers are unknown."""

    async def ask() -> list[Operator]:
        found: dict[str, Operator] = {}
        for lease in await leases(session, metadata_only=True):
            for entry in kinds_on(lease):
                resource, kind = session.kinds.named(entry["resource"]), entry["kind"]
                unowned = resource and resource != session.kinds.named(kind)
                if resource and unowned and await is_authorized(session, kind, lease.namespace):
                    found[kind] = _operator(session, None, resource, kind, entry)
        return list(found.values())

    try:
        return await session.cached("operators of unowned kinds", ask)
    except REQUEST_ERRORS:
        return []


def _operator(
    session: Session, crd: Item | None, resource: Resource, kind: str, told: Mapping[str, str]
) -> Operator:
    field, _, backend = told.get(manifests.BACKEND, "").partition("=")
    names = told[manifests.FINALIZERS].split(",")
    return Operator(crd, resource, kind, names, field, session.kinds.named(backend))
