"""The Wormhole operator's whole story."""

from finalizers import Backends, Controller, Group, Permission, command_line
from wormhole_operator.api import Wormhole, WormholePool, WormholeSettings
from wormhole_operator.collapse import close_exits, drain_traffic, release_coordinates, sweep
from wormhole_operator.dns import Zone
from wormhole_operator.exits import SERVICES
from wormhole_operator.leases import LEASES
from wormhole_operator.steps import (
    CONFIGMAPS,
    configmap,
    open_exits,
    prune_exits,
    publish_dns,
    reserve_coordinates,
    service,
)

controller = Controller(
    Wormhole,
    finalizer="wormhole.example.com/collapse",
    steps=[prune_exits, reserve_coordinates, service, configmap, publish_dns, open_exits],
    finalize=Group("collapse", [drain_traffic, close_exits, release_coordinates]),
    backends=Backends(WormholePool, field="pool", connect=Zone),
    sweep=sweep,
    permissions=[
        Permission(LEASES, ("get", "list", "create", "update", "delete"), own_namespace=True),
        Permission(SERVICES, ("get", "list", "create", "update", "delete")),
        Permission(CONFIGMAPS, ("get", "create", "update")),
    ],
    settings=WormholeSettings,
)

cli = command_line(controller)
