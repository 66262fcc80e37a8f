"""The record of what outlived its object: one ConfigMap each, in the operator's namespace."""

from collections.abc import Sequence, Set
from datetime import datetime
from typing import Literal, Self

from pydantic import AwareDatetime, Field
from pydantic_core import to_json

from finalizers.api.controller import kind_label
from finalizers.api.models import Cleanup
from finalizers.api.schema import immutable_values, spec_schema
from finalizers.backends.place import Place
from finalizers.external import Hold
from finalizers.kube.client import CONFIGMAPS, ApiError, Body, Client, Name
from finalizers.kube.models import Model, now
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

UNANSWERED_CALL = "unanswered call"
"""The cause of a record whose cleanup has succeeded, and is repeated in case a call lands late."""
UNFINISHED_ADOPTION = "adoption not finished"
NOT_FOUND = "inherited, and the cleanup found nothing"
UNINSTALLED = "operator uninstalled"
IN_WINDOW = "recoveryWindow"
WINDOW_ENDED = "recoveryWindow ended"
IMPORT = "import approved"
"""Such a record stands for an unmarked resource, which the object in `adopted_by` may take."""

State = Literal["Deferred", "Retained", "Orphaned"]


class Leftover(Model):
    """Everything that the finalize steps need once the object is gone. Make one with `new`."""

    version: Literal[1] = 1
    state: State
    cause: str
    """What made it a leftover, in a few words."""
    since: AwareDatetime = Field(default_factory=now)
    owner: Owner
    spec: Body
    backend: str | None = None
    backend_location: Body = Field(default_factory=dict)
    """The backend's immutable fields. One recreated under its name may point elsewhere."""
    holds: list[Hold] = Field(default_factory=list)
    cleanup: Cleanup | None = None
    """Why a Deferred cleanup has not finished."""
    expires_at: AwareDatetime | None = None
    """When the recovery window of a Retained record ends. Unset: it is kept for ever."""
    approved_namespace_uid: str | None = None
    """The recreated namespace that an administrator has allowed to adopt it."""
    adopted_by: str | None = None
    """The uid of an object that has begun to adopt it."""
    unanswered_at: AwareDatetime | None = None
    """When a call to the backend last went unanswered, if the backend may still carry it out."""
    inherited_status: Body | None = None
    """The status that an earlier program wrote, which may be all that says what it made."""

    @classmethod
    def new(
        cls,
        state: State,
        cause: str,
        *,
        owner: Owner,
        spec: Body,
        crd: Body,
        place: Place,
        holds: Sequence[Hold],
        expires_at: datetime | None = None,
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
            expires_at=expires_at,
            unanswered_at=unanswered_at,
            inherited_status=inherited_status and _without_largest(inherited_status),
        )

    @classmethod
    def parse(cls, configmap: Body) -> Self:
        """Raises ValueError if it holds no record that this release can read."""
        return cls.model_validate_json((configmap.get("data") or {}).get(KEY, ""))

    @property
    def name(self) -> Name:
        return Name(self.owner.namespace, self.owner.name)

    @property
    def place(self) -> Place:
        return Place(self.backend or "", self.backend_location)

    @property
    def awaits_cleanup(self) -> bool:
        """Whether the operator will clean it up unasked, and so still needs its backend."""
        return self.state == "Deferred" or self.expires_at is not None

    @property
    def follows_policy(self) -> bool:
        """Whether its object's `deletionPolicy` still has a say.

        It has none once the cleanup has been done, or after an uninstall has left the resources.
        """
        return self.cause not in (UNANSWERED_CALL, NOT_FOUND, UNINSTALLED)

    def changes_to_reap(self, cause: str) -> Body:
        """The fields to change so that the operator cleans it up now."""
        # For a record with no location, the operator trusts only a backend that is older than
        # `since`. A new time would let it take one that was recreated elsewhere for the original.
        since = self.since if self.backend and not self.backend_location else now()
        return {"state": "Deferred", "cause": cause, "since": since, "expires_at": None}

    def to_configmap(self, namespace: str, replacing: Body | None = None) -> Body:
        """With `replacing`, a write fails unless the stored record is still that one."""
        meta: Body = replacing["metadata"] if replacing else {"name": record_name(self.owner.uid)}
        labels = {LABEL: self.state, KIND_LABEL: kind_label(self.owner.kind)}
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": meta | {"namespace": namespace, "labels": meta.get("labels", {}) | labels},
            "data": {KEY: self.model_dump_json(by_alias=True, exclude_none=True, indent=2)},
        }


def record_name(uid: str) -> str:
    return f"leftover-{uid}"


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


async def store(client: Client, namespace: str, record: Leftover) -> Body:
    """Store a record, over any earlier one for the same object.

    A create cannot be made conditional, so one that arrives late could bring back a record that
    has since been adopted or forgotten. So we create only a harmless `Orphaned` one, which the
    sweep drops if it finds no mark, and then replace exactly that.
    """
    harmless: Body = {
        "state": "Orphaned",
        "cause": "being recorded",
        "holds": [],
        "expires_at": None,
        "adopted_by": None,
        "unanswered_at": None,
    }
    earlier: Body | None
    try:
        first = record.model_copy(update=harmless).to_configmap(namespace)
        earlier = await client.create(CONFIGMAPS, first)
    except ApiError as error:
        if error.status != 409:
            raise
        if (earlier := await client.get(CONFIGMAPS, first["metadata"]["name"], namespace)) is None:
            raise
    return await client.replace(CONFIGMAPS, record.to_configmap(namespace, earlier))
