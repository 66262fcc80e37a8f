"""A real admission webhook that holds a DELETE, so that it can overtake a finalizer."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from finalizer_tools.testing import ClusterError, eventually


@contextmanager
def slow_delete(sandbox, body):
    """The DELETE has found no finalizer when the block begins, and goes ahead when it ends."""
    cluster, name, namespace = (
        sandbox.cluster,
        body["metadata"]["name"],
        body["metadata"]["namespace"],
    )
    group, plural = body["apiVersion"].partition("/")[0], f"{body['kind'].lower()}s"
    arrived, go = threading.Event(), threading.Event()

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            if not request["dryRun"]:
                arrived.set()
                go.wait(30)
            review["response"] = {"uid": request["uid"], "allowed": not request["dryRun"]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sandbox.directory / "pki/server.crt", sandbox.directory / "pki/server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rule = {"apiGroups": [group], "apiVersions": ["v1"], "resources": [plural]}
        webhook = {
            "name": f"slow.{group}",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "rules": [rule | {"operations": ["DELETE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(sandbox.ca_bundle.encode()).decode(),
            },
        }
        configuration = cluster.create(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": namespace},
                "webhooks": [webhook],
            }
        )

        def webhook_is_called():
            path = f"/apis/{group}/v1/namespaces/{namespace}/{plural}/{name}"
            try:
                cluster.request("DELETE", path, {"dryRun": ["All"]})
            except ClusterError:
                return True
            return False

        try:
            eventually(webhook_is_called)
            deleting = threading.Thread(target=cluster.delete, args=[body])
            deleting.start()
            assert arrived.wait(30)
            yield
            go.set()
            deleting.join()
        finally:
            go.set()
            cluster.delete(configuration)
            server.shutdown()
