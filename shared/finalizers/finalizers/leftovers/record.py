"""The record of what outlived its object: one ConfigMap each, in the operator's namespace."""

import enum
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field
from pydantic_core import to_json

from finalizers.api.controller import kind_label
from finalizers.api.models import Cleanup as Cleanup
from finalizers.api.schema import immutable_values, spec_schema
from finalizers.external import Hold
from finalizers.kube.client import CONFIGMAPS, ApiError, Body, Client, Name
from finalizers.kube.models import Model, now, rfc3339
from finalizers.kube.store import Format, Stored
from finalizers.owner import Owner
from finalizers.steps import Blocked

LABEL = "finalizers.example.com/leftover"
KIND_LABEL = "finalizers.example.com/kind"
"""Lets an operator skip the records of other kinds without reading them."""
KEY = "record.json"
MAY_AWAIT_CLEANUP = f"{LABEL} in (Deferred,Retained)"
"""A label selector for the records for which `awaits_cleanup` can be true."""

SPEC_LIMIT = 32 * 1024
"""The most bytes of JSON in a new object's spec. A record sheds what it can of a larger one."""

State = Literal["Deferred", "Retained", "Orphaned"]


class Cause(enum.StrEnum):
    """What gave a record its state. The values are stored, so they never change."""

    POLICY = "deletionPolicy"
    IN_WINDOW = "recoveryWindow"
    CRD_DELETED = "CRD deleted"
    UNFINISHED_ADOPTION = "adoption not finished"
    UNINSTALLED = "operator uninstalled"
    NOT_FOUND = "inherited, and the cleanup found nothing"
    MARK_REMOVED = "mark removed"
    IMPORT = "import approved"
    """The record stands for an unmarked resource, which the object in `adopted_by` may take."""

    TIMED_OUT = "cleanupTimeout"
    RELEASED = "finalizers release"
    OVERTAKEN = "deleted as its finalizer was added"
    WINDOW_ENDED = "recoveryWindow ended"
    REAPED = "reaped when Retained"
    REAPED_ORPHAN = "reaped when Orphaned"
    UNANSWERED_CALL = "unanswered call"
    """The cleanup has succeeded, and is repeated in case a call lands late."""

    FINALIZER_REMOVED = "finalizer removed"
    SWEEP = "sweep"
    FOUND_BY_ADOPTER = "found by an adopter"
    BEING_RECORDED = "being recorded"


class Held(enum.StrEnum):
    """Why a recovery window cannot end. The values are stored."""

    OBJECT_VISIBLE = "ObjectVisible"
    WANTED = "Wanted"
    NAMESPACE_TERMINATING = "NamespaceTerminating"
    CRD_DELETED = "CRDDeleted"
    BACKEND_UNAVAILABLE = "BackendUnavailable"


_HELD_WHILE: dict[str, str] = {
    Held.OBJECT_VISIBLE: "another finalizer keeps the deleted object",
    Held.WANTED: "a new object of that name has not adopted it",
    Held.NAMESPACE_TERMINATING: "its namespace is being deleted",
    Held.CRD_DELETED: "its CRD is deleted",
    Held.BACKEND_UNAVAILABLE: "its backend is down, missing or elsewhere",
}


@dataclass(frozen=True)
class Place:
    """Which service a resource is on. A backend's name alone does not say: it can be recreated.

    `Place()` is for a kind that has no backends, and `Place(name)` for a missing backend.
    """

    backend: str = ""
    location: Body = field(default_factory=dict)
    """The backend's immutable fields."""
    created: datetime | None = None
    normalised: Body = field(default_factory=dict)
    """The backend's spec as its model reads it, which is how some records have the location."""

    @classmethod
    def of(cls, backend: Body, crd: Body, normalised: Body | None = None) -> Self:
        """From a backend object and the CRD of its kind."""
        meta, location = backend["metadata"], immutable_values(backend["spec"], crd)
        created = datetime.fromisoformat(meta["creationTimestamp"])
        return cls(meta["name"], location, created, normalised or {})


class Leftover(Model):
    """Everything that the finalize steps need once the object is gone. Make one with `new`."""

    version: Literal[1] = 1
    state: State
    cause: Cause | str = Field(union_mode="left_to_right")
    """Any other text, as from a later release, is shown and has no meaning."""
    since: AwareDatetime = Field(default_factory=now)
    owner: Owner
    spec: Body
    backend: str | None = None
    backend_location: Body = Field(default_factory=dict)
    holds: list[Hold] = Field(default_factory=list)
    cleanup: Cleanup | None = None
    """Why a Deferred cleanup, or a suspension, has not finished."""
    window_seconds: float | None = None
    """The length of a Retained record's recovery window."""
    expires_at: AwareDatetime | None = None
    """When that window ends. Unset while it does not count."""
    held: Held | str | None = Field(default=None, union_mode="left_to_right")
    suspended: bool | None = None
    """Whether its resources have been closed to their users."""
    approved_namespace_uid: str | None = None
    """The recreated namespace that an administrator has allowed to adopt it."""
    adopted_by: str | None = None
    """The uid of an object that has begun to adopt it."""
    passed_over_by: str | None = None
    """The uid of a later object of its name that became Ready without it, and so does not wait."""
    unanswered_at: AwareDatetime | None = None
    """When a call to the backend last went unanswered, if the backend may still carry it out."""
    inherited_status: Body | None = None
    """The status that an earlier program wrote, which may be all that says what it made."""

    @classmethod
    def new(
        cls,
        state: State,
        cause: Cause,
        *,
        owner: Owner,
        spec: Body,
        crd: Body,
        place: Place,
        holds: Sequence[Hold],
        unanswered_at: datetime | None = None,
        inherited_status: Body | None = None,
    ) -> Self:
        """The only way to make a record, for the operator and for the tools alike."""
        return cls(
            state=state,
            cause=cause,
            owner=owner,
            spec=_within_limit(spec, crd),
            backend=place.backend or None,
            backend_location=place.location,
            holds=list(holds),
            unanswered_at=unanswered_at,
            inherited_status=inherited_status and _without_largest(inherited_status),
        )

    @classmethod
    def parse(cls, configmap: Body) -> Self:
        """Raises ValueError if it holds no record that this release can read."""
        return cls.model_validate_json((configmap.get("data") or {}).get(KEY, ""))

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    @property
    def name(self) -> Name:
        return Name(self.owner.namespace, self.owner.name)

    @property
    def in_window(self) -> bool:
        """Whether it has a recovery window, counting or held. An adopter's claim stops one."""
        has_window = bool(self.window_seconds or self.expires_at)
        return self.state == "Retained" and has_window and not self.adopted_by

    @property
    def awaits_cleanup(self) -> bool:
        """Whether the operator will clean it up unasked, and so still needs its backend."""
        return self.state == "Deferred" or self.in_window

    @property
    def how_long(self) -> str:
        """For messages: how long the resources of a record that is not Deferred stay."""
        if self.in_window and self.held:
            why = _HELD_WHILE.get(self.held, self.held)
            return f"kept, and the recovery window is held while {why}"
        return f"kept until {rfc3339(self.expires_at)}" if self.expires_at else "kept"

    def to_configmap(self, namespace: str, replacing: Body | None = None) -> Body:
        """With `replacing`, a write fails unless the stored record is still that one."""
        labels = {LABEL: self.state, KIND_LABEL: kind_label(self.owner.kind)}
        name = Name(namespace, record_name(self.owner.uid))
        return RECORD.configmap(name, self, labels, replacing)

    def is_on(self, place: Place) -> bool:
        """Whether that is the service with its resources. On any other a cleanup finds nothing."""
        if (self.backend or "") != place.backend or (place.backend and place.created is None):
            return False
        if place.created and place.location and not self.backend_location:
            # The record does not say where. Only the very object that it named can be trusted.
            return place.created < self.since
        return all(
            value in (place.location.get(key), place.normalised.get(key))
            for key, value in self.backend_location.items()
        )


RECORD = Format(Leftover, KEY)


def record_name(uid: str) -> str:
    return f"leftover-{uid}"


async def write(
    client: Client, namespace: str, record: Leftover, replacing: Body | None = None
) -> Stored[Leftover]:
    """Create it, or replace exactly that ConfigMap. Raises `ApiError` (409) if it cannot."""
    send = client.replace if replacing else client.create
    return Stored(record, await send(CONFIGMAPS, record.to_configmap(namespace, replacing)))


async def reserve(client: Client, namespace: str, record: Leftover) -> Body:
    """The object's ConfigMap, for `write` to replace. It is created if there is none.

    A create cannot be made conditional, so one that arrives late could bring back a record that
    has since been adopted or forgotten. So we create only a harmless `Orphaned` one, which the
    sweep drops if it finds no mark.
    """
    harmless = Leftover(
        state="Orphaned",
        cause=Cause.BEING_RECORDED,
        owner=record.owner,
        spec=record.spec,
        backend=record.backend,
        backend_location=record.backend_location,
    )
    try:
        return (await write(client, namespace, harmless)).configmap
    except ApiError as error:
        name = record_name(record.owner.uid)
        if error.status != 409 or not (earlier := await client.get(CONFIGMAPS, name, namespace)):
            raise
        return earlier


def is_too_large(spec: Body) -> bool:
    return len(to_json(spec)) > SPEC_LIMIT


def _without_largest(fields: Body, needed: Set[str] = frozenset()) -> Body:
    spare = sorted(fields.keys() - needed, key=lambda key: len(to_json(fields[key])))
    kept = dict(fields)
    while is_too_large(kept) and spare and len(to_json(fields[spare[-1]])) > 100:
        del kept[spare.pop()]
    return kept


def _within_limit(spec: Body, crd: Body) -> Body:
    """Leave out the largest optional, mutable fields: cleanup goes by the immutable ones."""
    needed = {*immutable_values(spec, crd), *spec_schema(crd).get("required", ())}
    kept = _without_largest(spec, needed)
    mutable = {key: kept[key] for key in kept.keys() - immutable_values(spec, crd).keys()}
    if is_too_large(mutable):
        message = f"the spec is over {SPEC_LIMIT} bytes, which is too large for a leftover record"
        raise Blocked("SpecTooLarge", message, "edit the spec to make it smaller")
    return kept
