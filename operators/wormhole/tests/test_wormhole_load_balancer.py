"""The mode LoadBalancer. The tests play the load balancer, by writing the Service's status."""

import asyncio

import pytest

from finalizer_tools.testing import eventually
from finalizers import Blocked
from support.wormhole import ready_condition
from wormhole_operator import attachment
from wormhole_operator.api import Attach

ASKING = {"mode": "LoadBalancer", "annotation": "example.com/address"}


def report(cluster, service, *ingress):
    path = "/api/v1/namespaces/{namespace}/services/{name}/status".format_map(service["metadata"])
    status = {"status": {"loadBalancer": {"ingress": ingress}}}
    cluster.request("PATCH", path, status, "application/merge-patch+json")


def test_a_name_is_published_only_once_the_load_balancer_has_its_address(user, cluster, dns):
    more = {"annotations": {"example.com/internal": "true"}, "labels": {"pool": "blue"}}
    attach = ASKING | more | {"loadBalancerClass": "example.com/l2"}
    wormhole = cluster.wait_reason(user.create(pool=user.pool(attach=attach)), "AddressPending")
    service, address = user.service(), wormhole["status"]["address"]
    wanted = more["annotations"] | {"example.com/address": address}
    assert service["metadata"]["annotations"].items() >= wanted.items()
    assert service["metadata"]["labels"] == more["labels"]
    assert service["spec"]["loadBalancerClass"] == "example.com/l2"
    assert not service["spec"].keys() & {"externalIPs", "loadBalancerIP"}

    report(cluster, service, {"ip": "203.0.113.9"})
    wrong = cluster.wait_reason(user.nudge(wormhole), "WrongAddress")
    assert f"203.0.113.9, and not {address}" in ready_condition(wrong)["message"]
    assert dns.lookup(wormhole["spec"]["hostname"]) == []

    report(cluster, service, {"ip": "2001:db8::9"}, {"ip": address})
    cluster.wait_ready(wormhole)
    assert dns.lookup(wormhole["spec"]["hostname"]) == [address]


def test_without_an_annotation_the_address_goes_in_the_spec_and_a_waiting_object_can_go(
    user, cluster, dns
):
    pool = user.pool(attach={"mode": "LoadBalancer"})
    wormhole = cluster.wait_reason(user.create(pool=pool), "AddressPending")
    assert user.service()["spec"]["loadBalancerIP"] == wormhole["status"]["address"]

    cluster.delete(wormhole)
    eventually(lambda: not (user.remains(wormhole, dns) or user.service()))


def test_a_pool_that_does_not_wait_is_ready_until_another_address_is_reported(user, cluster):
    wormhole = user.open(pool=user.pool(attach=ASKING | {"waitForAddress": False}))

    report(cluster, user.service(), {"ip": "203.0.113.9"})

    cluster.wait_reason(user.nudge(wormhole), "WrongAddress")


@pytest.mark.parametrize("address", ["127.0.0.1", "192.0.2.1"])
def test_a_load_balancer_that_reports_a_name_is_judged_by_what_that_resolves_to(address):
    status = {"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}
    service = {"metadata": {"name": "shop"}, "status": status}
    confirming = attachment.confirm(Attach(**ASKING), address, service)

    if address == "127.0.0.1":
        assert asyncio.run(confirming) is None
    else:
        with pytest.raises(Blocked, match=r"127\.0\.0\.1.*, and not 192\.0\.2\.1"):
            asyncio.run(confirming)
