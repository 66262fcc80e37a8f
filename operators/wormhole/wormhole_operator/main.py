"""The Wormhole operator's whole story."""

from finalizers import Backends, Controller, Group, Permission, Step, command_line, ensure
from wormhole_operator.api import Wormhole, WormholePool, WormholeSettings
from wormhole_operator.coordinates import address_lease, dns_name
from wormhole_operator.dns import Zone
from wormhole_operator.dns_client import FUDGE
from wormhole_operator.exits import SERVICES, exits
from wormhole_operator.leases import LEASES
from wormhole_operator.steps import (
    CONFIGMAPS,
    configmap,
    confirm_address,
    drain_traffic,
    release_coordinates,
    service,
)
from wormhole_operator.sweep import sweep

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
        "collapse", [drain_traffic, Step(exits.remove, name="close-exits"), release_coordinates]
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
)

cli = command_line(controller)
