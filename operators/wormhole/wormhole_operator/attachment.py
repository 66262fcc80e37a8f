"""How a Service gets its address: in `externalIPs`, or from a load balancer."""

import asyncio
import socket
from ipaddress import ip_address

from finalizers import Blocked, Body, Wait
from wormhole_operator.api import Attach

POLL_SECONDS = 2
"""Services are not watched, so one that waits for its load balancer is read again this often."""


def request(attach: Attach, address: str) -> Body:
    """What to put in the Service."""
    if attach.mode == "ExternalIPs":
        return {"spec": {"type": "ClusterIP", "externalIPs": [address]}}
    annotations = dict(attach.annotations or {})
    spec: Body = {"type": "LoadBalancer", "externalIPs": None}
    if attach.annotation:
        annotations[attach.annotation] = address
    else:
        spec["loadBalancerIP"] = address
    if attach.load_balancer_class:
        spec["loadBalancerClass"] = attach.load_balancer_class
    return {"metadata": {"annotations": annotations, "labels": attach.labels or {}}, "spec": spec}


async def confirm(attach: Attach, address: str, service: Body) -> Wait | None:
    """Compare the address with what the load balancer reports. It may have ignored the request."""
    ingress = service.get("status", {}).get("loadBalancer", {}).get("ingress", ())
    given = {each["ip"] for each in ingress if each.get("ip")}
    waits = attach.wait_for_address is not False
    if waits and not given:  # Amazon's report only a name.
        for hostname in filter(None, (each.get("hostname") for each in ingress)):
            given |= await _resolve(hostname)
    if ip_address(address) in map(ip_address, given):
        return None
    named = f'the Service "{service["metadata"]["name"]}"'
    if given:
        raise Blocked(
            "WrongAddress",
            f"the load balancer gave {named} {', '.join(sorted(given))}, and not {address}",
            "see the Service's Events, and let the load balancer give out the pool's ranges; if it "
            "does not read the pool's annotation, create this object again in a pool that fits",
        )
    if not waits:
        return None
    message = (
        f"no load balancer has given {named} the address {address} yet; its Events may say why"
    )
    return Wait(POLL_SECONDS, "AddressPending", message)


async def _resolve(hostname: str) -> set[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(hostname, None)
    except socket.gaierror:  # A new load balancer's name takes minutes to appear.
        return set()
    return {str(where[0]) for *_, where in found}
