"""Where the tests run: a cluster with the three operators, and an administrator's way into each
of their backends."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from finalizer_tools.testing import Cluster

VARIABLES = (
    *("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    *("PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"),
    *("DNS_PORT", "DNS_ZONE", "DNS_TSIG"),
)


@dataclass
class Installation:
    cluster: Cluster
    s3: Any
    connect: Callable[..., psycopg.Connection]
    """Opens a connection to PostgreSQL: the superuser's, unless the options say otherwise."""
    dns: Any

    @classmethod
    def of(cls, sandbox):
        s3, dns = (sandbox.component(name).client() for name in ("s3", "dns"))
        return cls(sandbox.cluster, s3, sandbox.connect, dns)

    @classmethod
    def deployed(cls, context):
        """The backends are found by the variables that `finalizers sandbox env` would print."""
        # Imported here, because a copy of Database takes this file along and lacks these.
        import boto3
        from botocore.config import Config

        from finalizer_tools.sandbox.dns_client import Zone

        env = os.environ
        if missing := [name for name in VARIABLES if not env.get(name)]:
            raise LookupError(f"--context needs {', '.join(missing)}; `make e2e-cluster` sets them")
        kubeconfig = env.get("KUBECONFIG") or Path.home() / ".kube/config"
        s3 = boto3.Session().client("s3", config=Config(s3={"addressing_style": "path"}))
        _, key, secret = env["DNS_TSIG"].split(":")
        return cls(
            Cluster(kubeconfig, context),
            s3,
            partial(psycopg.connect, autocommit=True, connect_timeout=30),
            Zone(env["DNS_ZONE"], int(env["DNS_PORT"]), key, secret),
        )

    def finalizers(self, *arguments):
        """Run the `finalizers` command on this cluster, and return what it prints."""
        context = ["--context", self.cluster.context] if self.cluster.context else []
        done = subprocess.run(
            [Path(sys.executable).with_name("finalizers"), *arguments, *context],
            env=self.cluster.kubectl_env | {"KUBECONFIG": str(self.cluster.kubeconfig)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
