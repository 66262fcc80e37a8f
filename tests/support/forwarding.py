"""Brings a cluster's demo backends to loopback, with the variables of `finalizers sandbox env`.

    python tests/support/forwarding.py CONTEXT COMMAND...

Each connection gets a port-forward of its own. `kubectl port-forward` shares one, and exits when
any connection is reset, which is what dropping a database does to its sessions.
"""

import base64
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress

from kubernetes import client, config
from kubernetes.stream import portforward

from finalizer_tools.sandbox import environment, programs

HOST = "127.0.0.1"
SERVERS = {
    "backup-operator": ("demo-s3", 9000),
    "database-operator": ("demo-postgres", 5432),
    "wormhole-operator": ("demo-dns", 5353),
}
"""Each demo server and its port, by the operator in whose namespace it is."""


def _api(context):
    return client.CoreV1Api(config.new_client_from_config(context=context, persist_config=False))


def operators_namespaces(context):
    """The namespace of each operator's Deployment, by its name."""
    apps = client.AppsV1Api(_api(context).api_client)
    found = [each.metadata for each in apps.list_deployment_for_all_namespaces().items]
    return {each.name: each.namespace for each in found if each.name in SERVERS}


@contextmanager
def _forwarded(context, namespace, name, port):
    """Yields a local port that leads to a port of the demo server's Pod."""
    api = _api(context)
    pods = api.list_namespaced_pod(
        namespace,
        label_selector=f"app.kubernetes.io/name={name}",
        field_selector="status.phase=Running",
    ).items
    if not pods:
        raise client.ApiException(reason=f"{name} is not running")

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            # `portforward` patches the client that it is given, so threads cannot share one.
            own = client.CoreV1Api(client.ApiClient(api.api_client.configuration))
            connect = own.connect_get_namespaced_pod_portforward
            forward = portforward(connect, pods[0].metadata.name, namespace, ports=str(port))
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with closing(forward), suppress(ConnectionError):
                _copy(self.request, forward.socket(port))

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _copy(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)


@contextmanager
def demo_backends(context):
    """Yields the variables by which programs find the backends and log in to them."""
    api = _api(context)

    namespaces = operators_namespaces(context)
    if missing := SERVERS.keys() - namespaces.keys():
        raise client.ApiException(reason=f"{min(missing)} is not installed")

    def secret(name, operator):
        data = api.read_namespaced_secret(name, namespaces[operator]).data
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    pool = client.CustomObjectsApi(api.api_client).get_cluster_custom_object(
        "wormhole.example.com", "v1alpha1", "wormholepools", "default"
    )
    superuser = secret("demo-postgres-superuser", "database-operator")
    with ExitStack() as stack:
        s3, postgres, dns = (
            stack.enter_context(_forwarded(context, namespaces[operator], *server))
            for operator, server in SERVERS.items()
        )
        yield {
            **secret("demo-s3", "backup-operator"),
            "AWS_ENDPOINT_URL": f"http://{HOST}:{s3}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "PGHOST": HOST,
            "PGPORT": str(postgres),
            "PGUSER": superuser["username"],
            "PGPASSWORD": superuser["password"],
            "PGDATABASE": "postgres",
            "PGSSLMODE": "disable",
            "DNS_SERVER": HOST,
            "DNS_PORT": str(dns),
            "DNS_ZONE": pool["spec"]["zone"],
            "DNS_TSIG": "{algorithm}:{name}:{secret}".format_map(
                secret("demo-dns", "wormhole-operator")
            ),
        }


def main(context, *command):
    with ExitStack() as stack:
        try:
            variables = stack.enter_context(demo_backends(context))
        except config.ConfigException as error:
            sys.exit(f"error: cannot use the context {context}: {error}")
        except client.ApiException as error:
            sys.exit(f"error: {context} has no demo backends ({error.reason}): run `make deploy`")
        path = f"{programs.find('kubectl').parent}{os.pathsep}{os.environ['PATH']}"
        cache = {"FINALIZERS_CACHE": str(programs.cache())}
        with environment.isolated(variables | {"PATH": path} | cache):
            return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
