"""Events: a Warning when an object becomes blocked, and a Normal one for a rare action."""

import contextlib
import time

from finalizers.api.conditions import Fact
from finalizers.api.failures import Unfinished
from finalizers.api.models import Managed, ready_condition
from finalizers.kube.client import EVENTS, ApiError, Client, Resource
from finalizers.kube.models import Metadata, now

_BURST, _PER_SECOND = 100, 1
_WORTH_AN_EVENT = ("Conflict", "Lost", Fact.TOO_LATE)
"""What a person may want to find after a live object's status has moved on."""


def is_news(why: Unfinished, before: Managed, *, has_status: bool) -> bool:
    """Whether to send a Warning. `before` has the status that the pass began with."""
    if why.outcome == "wait":
        return False
    if before.metadata.deletion_timestamp:
        said = before.status.cleanup
        return said is None or (said.reason, said.advice) != (why.reason, why.advice)
    ready = ready_condition(before.status)
    notable = why.reason in _WORTH_AN_EVENT or not has_status
    return notable and (ready is None or ready.reason != why.reason)


class Events:
    """Rate-limited, so that an outage under thousands of objects does not double the writes."""

    def __init__(self, client: Client, resource: Resource, source: str) -> None:
        self._client, self._resource, self._source = client, resource, source
        self._tokens, self._counted_at = float(_BURST), time.monotonic()

    async def blocked(self, meta: Metadata, uid: str, why: Unfinished) -> None:
        work = "cleanup" if meta.deletion_timestamp else "provisioning"
        message = f"{work} is blocked at {why.step}: {why.message}; {why.advice}"
        await self.send(meta, uid, why.reason, message, type="Warning")

    async def send(
        self, meta: Metadata, uid: str, reason: str, message: str, type: str = "Normal"
    ) -> None:
        """`uid` is the one by which the API server knows the object."""
        earlier, self._counted_at = self._counted_at, time.monotonic()
        self._tokens = min(_BURST, self._tokens + (self._counted_at - earlier) * _PER_SECOND)
        if self._tokens < 1:
            return
        self._tokens -= 1
        resource, at = self._resource, now()
        event = {
            "metadata": {"generateName": f"{uid}-", "namespace": meta.namespace or "default"},
            "involvedObject": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "namespace": meta.namespace,
                "name": meta.name,
                "uid": uid,
            },
            "type": type,
            "reason": reason,
            "message": message,
            "source": {"component": self._source},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        }
        # A terminating namespace refuses every create. `finalizers why` says the same.
        with contextlib.suppress(ApiError):
            await self._client.create(EVENTS, event)
