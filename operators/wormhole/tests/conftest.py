import asyncio
import os
import socket
import subprocess
from contextlib import closing

import pytest

from finalizer_tools.sandbox import programs
from finalizer_tools.testing import eventually
from finalizers import Blocked
from support.relay import DNS, Relay
from support.servers import client_for
from support.wormhole import WormholeUser
from wormhole_operator.api import WormholePool
from wormhole_operator.backend.dns import Zone


@pytest.fixture(params=os.environ.get("TEST_DNS", "dns bind").split())
def server(request):
    """The name of each DNS server in turn. `make test-compat-dns` names others."""
    client_for(request, request.param)
    return request.param


@pytest.fixture
def zone(request, server):
    """An administrator's view of that server."""
    return client_for(request, server)


@pytest.fixture(scope="module")
def deleted(cluster):
    """Deletions wait out a TTL, so a file's tests share one wait at the end."""
    objects = []
    yield objects
    for each in objects:
        cluster.wait_gone(each)


@pytest.fixture
def user(sandbox, cluster, namespace, deleted):
    sandbox.ensure("wormhole-operator")
    user = WormholeUser(sandbox, namespace)
    yield user
    for each in reversed(user.made):
        cluster.delete(each)
    deleted += user.made


@pytest.fixture
def no_resync(sandbox, user):
    """An operator that acts on events alone, in place of the usual one. Gives its name."""
    sandbox.stop("wormhole-operator")
    env = {"FINALIZERS_RESYNC": "1h", "FINALIZERS_SWEEP_INTERVAL": "1h"}
    name = sandbox.add_operator("wormhole_operator.main:controller", "wormhole-quiet", env)
    yield name
    sandbox.remove(name)
    sandbox.start("wormhole-operator")


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def connect(sandbox, run):
    clients = []

    def connect(server, key=(), uid="0", **changes):
        spec, secret = sandbox.backend(server)
        meta = {"name": "pool", "uid": uid, "creationTimestamp": "2026-01-01T00:00:00Z"}
        pool = WormholePool(metadata=meta, spec=spec | {"secretName": "tsig"} | changes)
        clients.append(Zone(pool, secret | dict(key)))
        return clients[-1]

    yield connect
    for each in clients:
        run(each.close())


@pytest.fixture
def client(connect, server):
    return connect(server)


@pytest.fixture
def watched(sandbox, connect, server):
    """A client, and the changes that it sends. The zone's serial would count other clients' too."""
    with closing(Relay(DNS, sandbox.port(server))) as relay:
        changes = []
        relay.on_write = changes.append
        yield connect(server, port=relay.port), changes


@pytest.fixture
def refusal(run):
    def refusal(call):
        with pytest.raises(Blocked) as caught:
            run(call)
        return caught.value

    return refusal


@pytest.fixture
def strict_bind(sandbox, bind, tmp_path):
    """The port of a BIND with a zone for each way of saying no, and one with the README's grant."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for file in ("static", "granted", "narrow", "unwritable"):
        (tmp_path / file).write_text(
            "@ 1 SOA ns.invalid. a.invalid. 1 1 1 1 1\n@ 1 NS ns.invalid.\n"
        )
    key = sandbox.backend("bind")[1]
    name = key["name"]
    (tmp_path / "named.conf").write_text(f"""
        options {{
            listen-on port {port} {{ 127.0.0.1; }}; listen-on-v6 {{ none; }};
            directory "{tmp_path}"; pid-file none; session-keyfile none;
            recursion no; notify no; dnssec-validation no; allow-transfer {{ none; }};
        }};
        controls {{ }};
        key {name} {{ algorithm hmac-sha256; secret "{key["secret"]}"; }};
        zone static.test {{ type primary; file "static"; }};
        zone broken.test {{ type primary; file "missing"; }};
        zone narrow.test {{
            type primary; file "narrow"; update-policy {{ grant {name} zonesub A TXT; }};
        }};
        zone unwritable.test {{
            type primary; file "unwritable"; journal "missing/journal";
            allow-update {{ key {name}; }};
        }};
        zone granted.test {{
            type primary; file "granted"; update-policy {{ grant {name} zonesub A AAAA TXT; }};
        }};
    """)
    log = tmp_path / "log"
    command = [programs.find("named"), "-g", "-4", "-n", "1", "-c", tmp_path / "named.conf"]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            eventually(lambda: " running\n" in log.read_text())
            yield port
        finally:
            process.kill()
