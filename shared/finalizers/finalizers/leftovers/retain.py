"""The retain rule: when deleting an object must leave its resources alone, and for how long."""

import asyncio
import math
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from finalizers.api.durations import seconds
from finalizers.api.models import Managed
from finalizers.kube.client import CRDS, Body, Client
from finalizers.kube.models import now
from finalizers.leftovers.record import IN_WINDOW, UNFINISHED_ADOPTION, Leftover
from finalizers.patches import is_terminating

BUILT_IN: Body = {"metadata": {}}
"""Stands for the CRD of a kind that has none, and so can never be deleted."""


class Retention(NamedTuple):
    """The cause for a Retained record, and when its recovery window ends if it has one."""

    cause: str
    until: datetime | None = None


def recovery_window(*durations: str | None) -> Retention | None:
    """The longest of an object's and its backend's windows, counted from now.

    Not from the deletion: nothing can adopt until the object has gone, however long that takes.
    """
    length = max((seconds(each) for each in durations if each), default=0)
    # `now` is cut to whole seconds, which must not shorten the window.
    until = now() + timedelta(seconds=math.ceil(length) + 1)
    return Retention(IN_WINDOW, until) if length else None


def why_retain(parsed: Managed, records: Iterable[Leftover], crd: Body | None) -> str | None:
    """The cause for keeping the resources for ever, or None if they are to be cleaned up.

    `records` are those of the same namespace and name. `crd` was read after the deletion was
    seen, and is None if it has gone.
    """
    if cause := why_object_retains(parsed, records):
        return cause
    # Deleting a CRD deletes every object of it, and nobody means that for their data.
    if crd is None:
        return "CRD deleted"
    if not is_terminating(crd):
        return None
    deleted = parsed.metadata.deletion_timestamp
    crd_deleted = datetime.fromisoformat(crd["metadata"]["deletionTimestamp"])
    # Timestamps have whole seconds, and a tie retains.
    return None if deleted and deleted < crd_deleted else "CRD deleted"


def why_object_retains(parsed: Managed, records: Iterable[Leftover]) -> str | None:
    """The part of the rule that needs no CRD, and so works even if that cannot be read."""
    if parsed.spec.deletion_policy == "Retain":
        return "deletionPolicy"
    # The data belongs to the earlier object until all of it has been taken over.
    if any(record.adopted_by == parsed.metadata.uid for record in records):
        return UNFINISHED_ADOPTION
    return None


class CrdReader:
    """Reads the CRD for `why_retain`, and lets a backlog of deletions share one read."""

    def __init__(self, client: Client, name: str, *, may_be_built_in: bool) -> None:
        self._client, self._name = client, name
        self._if_absent: Body | None = BUILT_IN if may_be_built_in else None
        self._reading = asyncio.Lock()
        self._crd: Body | None = None
        self._read_at = 0.0

    async def read_after(self, moment: float) -> Body | None:
        """The CRD's metadata, from a read that began after this `time.monotonic()`."""
        async with self._reading:
            if self._read_at <= moment:
                began = time.monotonic()
                self._crd = await self._client.get(CRDS, self._name, metadata_only=True)
                self._read_at = began
            return self._crd or self._if_absent
