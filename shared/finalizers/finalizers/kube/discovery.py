"""Which kinds the API server serves, from aggregated discovery (Kubernetes 1.27 and later)."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from finalizers.kube.client import CRDS, ApiError, Body, Client, Resource

PATHS = ("/api", "/apis")
"""The core group, then all the others."""
ACCEPT = (
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,"
    "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,"
    "application/json"
)
_DISCOVERY_LAG_SECONDS = 2


@dataclass(frozen=True)
class ServedKind:
    """One version of one kind."""

    resource: Resource
    verbs: frozenset[str]
    names: frozenset[str]
    """What kubectl accepts for it: the kind in lower case, its plural, singular and short names."""


@dataclass
class Discovery:
    kinds: list[ServedKind] = field(default_factory=list)
    """Every served version of every kind. Within a group, the preferred version comes first."""
    unavailable: list[str] = field(default_factory=list)
    """The APIServices that did not answer, as `version.group`. Their kinds are unknown."""

    @classmethod
    def parse(cls, answers: Sequence[Body]) -> Self:
        """Read the answers to a GET of each of `PATHS`, sent with the header `ACCEPT`."""
        if any(answer.get("kind") != "APIGroupDiscoveryList" for answer in answers):
            message = "the API server has no aggregated discovery (Kubernetes 1.27+)"
            raise ApiError(406, "NotAcceptable", message)
        found = cls()
        for group in (group for answer in answers for group in answer["items"]):
            name = group["metadata"].get("name", "")
            for version in group.get("versions") or ():
                if version.get("freshness") == "Stale":
                    found.unavailable.append(f"{version['version']}.{name}")
                    continue
                api_version = f"{name}/{version['version']}".lstrip("/")
                found.kinds += [
                    _served_kind(api_version, entry)
                    for entry in version.get("resources") or ()
                    # An entry that exists only to carry subresources names no kind.
                    if (entry.get("responseKind") or {}).get("kind")
                ]
        return found


async def discover(client: Client) -> Discovery:
    """Two requests, however many groups there are."""
    return Discovery.parse([await client.request("GET", path, accept=ACCEPT) for path in PATHS])


async def crd_is_being_deleted(client: Client, kind: Resource) -> bool:
    """False for a built-in kind. It lists, because kopf's usual role may not get a CRD."""
    try:
        crds = client.list(CRDS, fields=f"metadata.name={kind.name}", metadata_only=True)
        return any(["deletionTimestamp" in crd["metadata"] async for crd in crds])
    except ApiError as error:
        if error.status != 403:
            raise
    # Anyone may read discovery. There the kind loses this verb, a moment after the CRD's deletion.
    await asyncio.sleep(_DISCOVERY_LAG_SECONDS)
    served = (await client.request("GET", kind.path().rpartition("/")[0]))["resources"]
    return not any(each["name"] == kind.plural and "patch" in each["verbs"] for each in served)


def _served_kind(api_version: str, entry: Body) -> ServedKind:
    kind, plural = entry["responseKind"]["kind"], entry["resource"]
    singular = entry.get("singularResource") or plural
    return ServedKind(
        Resource(api_version, kind, plural, namespaced=entry["scope"] == "Namespaced"),
        verbs=frozenset(entry.get("verbs") or ()),
        names=frozenset([kind.lower(), plural, singular, *(entry.get("shortNames") or ())]),
    )
