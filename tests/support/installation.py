"""Where the tests run: a cluster with the three operators, and an administrator's way into each
of their backends."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psycopg

from finalizer_tools.testing import Cluster


@dataclass
class Installation:
    cluster: Cluster
    s3: Any
    connect: Callable[..., psycopg.Connection]
    """Opens a connection to PostgreSQL: the superuser's, unless the options say otherwise."""
    dns: Any
    namespaces: dict[str, str] = field(default_factory=dict)
    """Each operator's, by its name, unless that is `cluster.namespace`."""

    @classmethod
    def of(cls, sandbox):
        s3, dns = (sandbox.component(name).client() for name in ("s3", "dns"))
        return cls(sandbox.cluster, s3, sandbox.connect, dns)

    def home_of(self, operator):
        """A client whose `namespace` is that operator's."""
        if operator not in self.namespaces:
            return self.cluster
        return Cluster(self.cluster.kubeconfig, self.cluster.context, self.namespaces[operator])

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
