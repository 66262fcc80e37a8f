"""Exits: ExternalName Services in namespaces that consent. No owner reference can reach there."""

import functools
import re

from finalizers import Body, Client, Hold, Owner, Resource
from wormhole_operator.api import GROUP
from wormhole_operator.marks import NAME_LABEL, Index, hold_of, marked

SERVICES = Resource("v1", "Service")
CONSENT = f"{GROUP}/accept-from"


@functools.lru_cache(maxsize=4)
def index(client: Client) -> Index:
    return Index(client, SERVICES, labels=NAME_LABEL)


def accepts(consent: str, namespace: str) -> bool:
    """Whether the text of the annotation names `namespace`, or is `*`. There are no patterns."""
    words = re.split(r"""[\s,;"'\[\]]+""", re.sub("#.*", "", consent).lower())
    return namespace in words or "*" in words


async def ensure(
    client: Client, owner: Owner, namespace: str, cluster_domain: str, current: Body | None
) -> Body:
    """Create the exit, or repair `current`, which the caller has found to be ours."""
    # Cluster DNS answers with this as a CNAME, so it must be a full name that it can resolve.
    target = f"{owner.name}.{owner.namespace}.svc.{cluster_domain}"
    spec = {"type": "ExternalName", "externalName": target}
    if current is None:
        meta = marked({"namespace": namespace, "name": owner.name}, owner)
        return await index(client).create({"metadata": meta, "spec": spec})
    meta = marked(current["metadata"], owner)
    if meta == current["metadata"] and spec.items() <= current["spec"].items():
        return current
    return await client.replace(SERVICES, {"metadata": meta, "spec": spec})


def hold(body: Body) -> Hold:
    return hold_of("Exit", SERVICES, body)
