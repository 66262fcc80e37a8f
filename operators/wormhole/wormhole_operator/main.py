"""The Wormhole operator: an address, a DNS name and exits, which are removed in a safe order."""

from finalizers import (
    Backends,
    Controller,
    Group,
    Permission,
    Step,
    command_line,
    ensure,
    if_ours,
    remove,
)
from wormhole_operator import extras
from wormhole_operator.api import Wormhole, WormholePool, WormholeSettings
from wormhole_operator.backend.dns import Zone
from wormhole_operator.backend.dns_client import FUDGE
from wormhole_operator.backend.leases import LEASES
from wormhole_operator.exits import SERVICES, Exits
from wormhole_operator.resources import AddressLease, DnsName, remove_service, wait_out_ttl
from wormhole_operator.service import CONFIGMAPS, configmap, confirm_address, service
from wormhole_operator.sweep import sweep

exits = Exits()
dns_name = DnsName(exits)
dns_name = extras.ImportableName(exits)  # The same name, which an import may also take over.
address_lease = AddressLease(dns_name, exits)

controller = Controller(
    Wormhole,
    finalizer="wormhole.example.com/collapse",
    steps=[
        Step(exits.prune, name="prune-exits"),  # First, so that a DNS outage cannot delay it.
        ensure(address_lease, name="reserve-coordinates"),
        service,
        configmap,
        confirm_address,
        ensure(dns_name, name="publish-dns"),
        Step(exits.ensure, name="open-exits"),
    ],
    finalize=Group(
        "collapse",
        [
            # The address is freed last, when no resolver and no Service has it any more.
            remove(dns_name, name="drain-traffic"),
            if_ours(address_lease, wait_out_ttl, name="drain-traffic"),
            Step(exits.remove, name="close-exits"),
            Step(remove_service, name="release-coordinates"),
            remove(address_lease, name="release-coordinates"),
        ],
    ),
    backends=Backends(WormholePool, field="pool", connect=Zone, probe=Zone.probe),
    sweep=sweep,
    late_call_window=FUDGE,
    late_calls_harm_successors=False,
    permissions=[
        Permission(LEASES, ("get", "list", "create", "update", "delete"), own_namespace=True),
        Permission(SERVICES, ("get", "list", "create", "update", "delete")),
        # Some clusters, such as OpenShift, let only those who may delete an object adopt it.
        Permission(CONFIGMAPS, ("get", "create", "update", "delete")),
    ],
    settings=WormholeSettings,
    keeps_data=False,
)

cli = command_line(controller)
