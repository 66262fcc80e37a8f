"""BIND with inline signing serves each update a little late. `make test-compat-dns` runs this."""

import asyncio

from finalizers import Owner
from support.servers import client_for
from wormhole_operator.api import WormholePool
from wormhole_operator.backend.dns import Zone

OWNER = Owner(cluster="c", kind="k", namespace="n", namespace_uid="1", name="w", uid="2")


def test_the_lag_is_never_taken_for_a_hidden_mark_or_an_ignored_update(request, sandbox):
    zone = client_for(request, "bind-signing")
    spec, secret = sandbox.backend("bind-signing")
    meta = {"name": "pool", "uid": "0", "creationTimestamp": "2026-01-01T00:00:00Z"}
    client = Zone(WormholePool(metadata=meta, spec=spec | {"secretName": "tsig"}), secret)

    async def live(number):
        name, address = client.fqdn(f"host-{number}"), f"192.0.2.{number}"
        await client.claim(name, address, OWNER)
        await client.point(name, await client.read(name), address, OWNER)
        await client.withdraw(name, await client.read(name))
        assert await client.read(name) is None

    async def many_lives():
        for first in range(0, 128, 8):
            await asyncio.gather(*map(live, range(first, first + 8)))
        await client.close()

    asyncio.run(many_lives())
    assert zone.lookup("@", "DNSKEY") and zone.records() == []
