"""Two authoritative DNS servers for one zone: our small one, which is the default, and BIND."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING, Any

from finalizer_tools.sandbox import environment, programs
from finalizer_tools.sandbox.component import Backend
from finalizer_tools.sandbox.folder import HOST
from finalizer_tools.sandbox.processes import Command

if TYPE_CHECKING:
    from finalizer_tools.sandbox.dns_client import Zone

ZONE = "sandbox.test"
TTL = 2
ALGORITHM = "hmac-sha256"
UPDATE_KEY = "wormhole"  # may update the zone
ADMIN_KEY = "admin"  # may also transfer it
EMPTY_ZONE = f"""\
@ {TTL} IN SOA ns.invalid. hostmaster.invalid. 1 3600 600 86400 {TTL}
@ {TTL} IN NS ns.invalid.
"""
NAMED_CONF = """\
options {{
    listen-on port {port} {{ {host}; }};
    listen-on-v6 {{ none; }};
    pid-file none;
    session-keyfile none;
    directory "{directory}";
    recursion no;
    notify no;
    dnssec-validation no;
    trust-anchor-telemetry no;
    max-cache-size 2m;
}};
controls {{ }};
key "{update}" {{ algorithm {algorithm}; secret "{update_secret}"; }};
key "{admin}" {{ algorithm {algorithm}; secret "{admin_secret}"; }};
zone "{zone}" {{
    type primary;
    file "zone";
    allow-update {{ key "{update}"; key "{admin}"; }};
    allow-transfer {{ key "{admin}"; }};
}};
"""


class NameServer(Backend):
    scheme = "dns"
    addresses: str  # from the range set aside for benchmarks, which is never routed

    def secret(self, key: str) -> str:
        return base64.b64encode(self.folder.secret(f"tsig-{key}").encode()).decode()

    def zone_file(self) -> Path:
        path = self.folder.data(self.name) / "zone"
        if not path.exists():
            path.write_text(EMPTY_ZONE)
        return path

    def describe(self) -> tuple[dict[str, Any], dict[str, str]]:
        spec = {
            "ranges": [self.addresses],
            "zone": ZONE,
            "server": HOST,
            "port": self.port,
            "ttl": TTL,
        }
        return spec, {"name": UPDATE_KEY, "algorithm": ALGORITHM, "secret": self.secret(UPDATE_KEY)}

    def env(self) -> dict[str, str]:
        return {
            "DNS_SERVER": HOST,
            "DNS_PORT": str(self.port),
            "DNS_ZONE": ZONE,
            "DNS_TSIG": f"{ALGORITHM}:{UPDATE_KEY}:{self.secret(UPDATE_KEY)}",
        }

    def client(self) -> "Zone":
        from finalizer_tools.sandbox.dns_client import Zone

        return Zone(ZONE, self.port, ADMIN_KEY, self.secret(ADMIN_KEY))

    def is_ready(self) -> bool:
        return super().is_ready() and self.client().is_served()


class Dns(NameServer):
    name = "dns"
    addresses = "198.18.0.0/16"

    def command(self) -> Command:
        server = "finalizer_tools.sandbox.dns_server"
        return Command(
            [*environment.PYTHON, server, self.port, self.zone_file()],
            env={"UPDATE_SECRET": self.secret(UPDATE_KEY), "ADMIN_SECRET": self.secret(ADMIN_KEY)},
        )


class Bind(NameServer):
    name = "bind"
    addresses = "198.19.0.0/16"

    def command(self) -> Command:
        config = self.zone_file().with_name("named.conf")
        config.write_text(
            NAMED_CONF.format(
                host=HOST,
                port=self.port,
                directory=config.parent,
                zone=ZONE,
                algorithm=ALGORITHM,
                update=UPDATE_KEY,
                update_secret=self.secret(UPDATE_KEY),
                admin=ADMIN_KEY,
                admin_secret=self.secret(ADMIN_KEY),
            )
        )
        return Command([programs.find("named"), "-g", "-4", "-n", 1, "-c", config])
