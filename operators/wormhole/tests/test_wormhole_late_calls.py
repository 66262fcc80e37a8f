"""Every write that the operator sends, lost at the first try and delivered late."""

from contextlib import ExitStack, contextmanager
from ipaddress import ip_network

import pytest

from finalizer_tools.testing import eventually
from support.wormhole import GROUP, WormholeUser, fresh_range, uid_of
from support.wormhole_relays import lossy_api, lossy_dns

pytestmark = pytest.mark.slow


@pytest.fixture
def lossy(sandbox, cluster, namespace, server):
    """Starts an operator with that late-call window. Gives a user, a pool and both relays."""
    sandbox.ensure("wormhole-operator")
    sandbox.stop("wormhole-operator")
    user = WormholeUser(sandbox, namespace)
    with ExitStack() as stack:
        stack.callback(sandbox.start, "wormhole-operator")

        def start(window):
            env = {
                "FINALIZERS_LATE_CALL_WINDOW": window,
                "FINALIZERS_RESYNC": "1s",
                "FINALIZERS_SWEEP_INTERVAL": "1s",
            }
            target = "wormhole_operator.main:controller"
            name = sandbox.add_operator(target, "wormhole-lossy", env, start=False)
            api = stack.enter_context(lossy_api(sandbox, name))
            dns = stack.enter_context(lossy_dns(sandbox, server))
            stack.callback(sandbox.remove, name)
            stack.callback(finish, api, dns)
            dns.losing = False  # Until the pool's probe has passed.
            sandbox.start(name)
            pool = user.pool(server, port=dns.port, ranges=[fresh_range(30)])
            dns.losing = True
            return user, pool, api, dns

        def finish(api, dns):
            api.losing = dns.losing = False
            for each in reversed(user.made):
                user.delete(each)
                user.forget(each)

        yield start


def parts(user, wormhole, zone, there):
    """All that a Wormhole is made of, with uids and resourceVersions."""
    meta = wormhole["metadata"]
    host = wormhole["spec"]["hostname"]
    leases = user.cluster.list("Lease", user.sandbox.namespace, f"{GROUP}/name")
    return [
        [each for each in zone.records() if host in each.name + each.value],
        [each for each in leases if uid_of(each) == meta["uid"]],
        user.service(meta["namespace"]),
        user.cluster.get("ConfigMap", "shop", meta["namespace"]),
        user.service(there),
    ]


def make_it_repair_everything(user, wormhole, there):
    cluster = user.cluster
    configmap = cluster.get("ConfigMap", "shop", user.namespace)
    cluster.patch(configmap, {"data": {"address": "wrong"}})
    cluster.patch(user.service(there), {"spec": {"externalName": "wrong.invalid"}})
    return cluster.wait_ready(user.edit(wormhole, ports=[{"port": 81}]))


@contextmanager
def retry_at_another_address(cluster, api, pool):
    """Hold the address of a lost creation. After a new listing, the retry would take the same."""
    address = next(ip_network(pool["spec"]["ranges"][0]).hosts())
    meta = {"name": f"address-{address}", "namespace": cluster.namespace}
    placeholder = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": meta}
    api.on_loss = lambda sort: sort[:2] == ("POST", "leases") and cluster.apply(placeholder)
    yield
    api.on_loss = lambda sort: None
    cluster.delete(placeholder)


@pytest.mark.not_copied
def test_late_writes_are_refused_or_removed_and_harm_no_successor(lossy, cluster, zone):
    user, pool, api, dns = lossy(window="1h")
    there = user.consenting("*")
    first = make_it_repair_everything(user, user.open(pool=pool, exits=[there]), there)
    hostname = first["spec"]["hostname"]

    # After the retries. Only the Lease's creation can land, and that spare is removed.
    before = parts(user, first, zone, there)
    api.deliver()
    dns.deliver()
    eventually(lambda: parts(user, first, zone, there) == before)

    # After the cleanup, with the exit's namespace gone from the spec as well.
    user.delete(cluster.wait_ready(user.edit(first, exits=None)))
    api.losing = dns.losing = False
    places = {"leases": user.sandbox.namespace, "services": user.namespace}
    assert api.sorts == {
        *((verb, *each) for verb in ("POST", "PUT", "DELETE") for each in places.items()),
        *((verb, "services", there) for verb in ("POST", "PUT", "DELETE")),
        *((verb, "configmaps", user.namespace) for verb in ("POST", "PUT")),
    }
    eventually(lambda: not cluster.get("ConfigMap", "shop", user.namespace))
    user.sandbox.pause("wormhole-lossy")
    user.sandbox.pause("controller-manager")
    api.deliver()
    addresses = dns.deliver(lambda: zone.lookup(hostname, "A"))
    service, exit = user.service(), user.service(there)
    user.sandbox.resume("controller-manager")
    user.sandbox.resume("wormhole-lossy")
    assert addresses == []
    assert "externalIPs" not in service["spec"]
    assert exit
    assert len(dns.sorts) >= 3  # The claim, the address, the withdrawal, and any of the sweep's.
    assert user.leftover(first)["state"] == "Deferred"
    eventually(lambda: not any(parts(user, first, zone, there)))

    # After a namesake is Ready, and then another tenant. Each has the name, and a used address.
    for namespace in (user.namespace, cluster.new_namespace()):
        successor = user.open(pool=pool, namespace=namespace, hostname=hostname, exits=[there])
        before = parts(user, successor, zone, there)
        api.deliver()
        dns.deliver()
        eventually(lambda: not parts(user, first, zone, there)[1])
        assert parts(user, successor, zone, there) == before
        user.delete(successor)


def test_late_writes_leave_an_adopter_alone_and_what_they_make_is_listed(lossy, cluster, zone):
    user, pool, api, dns = lossy(window="1s")
    there = user.consenting()
    with retry_at_another_address(cluster, api, pool):
        first = user.open(pool=pool, exits=[there], deletionPolicy="Retain")
    user.delete(make_it_repair_everything(user, first, there), propagation="Orphan")
    hostname = first["spec"]["hostname"]
    heir = user.open(pool=pool, hostname=hostname, exits=[there], adopt=True)
    api.losing = dns.losing = False
    eventually(lambda: not user.leftover(first))

    before = parts(user, heir, zone, there)
    api.deliver()
    dns.deliver()
    record = eventually(lambda: user.leftover(first))
    assert [each["kind"] for each in record["holds"]] == ["AddressLease"]
    user.reap(first)
    assert parts(user, heir, zone, there) == before

    # Long after the window, a claim lands on the name that has become free.
    user.delete(heir)
    assert dns.deliver(lambda: zone.lookup(hostname, "A")) == []
    record = eventually(lambda: user.leftover(first))
    assert [each["kind"] for each in record["holds"]] == ["DNSRecord"]
    user.reap(first)
    assert user.remains(first, zone) == []
