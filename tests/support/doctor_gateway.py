"""A load balancer in front of the real API server, which fails the requests that a test picks."""

import ssl
import threading
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import yaml


class Gateway:
    """Answers an empty 502 where `fails(method, path)`, and keeps that request in `withheld`.

    With `retry_after`, that answer is a 429. `status` can be set to any other.
    """

    def __init__(self, sandbox, folder):
        self.fails = lambda method, path: False
        self.withheld = []
        self.retry_after, self.status = None, 502
        config = yaml.safe_load(sandbox.kubeconfig.read_text())
        self._upstream = urlsplit(config["clusters"][0]["cluster"]["server"]).netloc
        self._tls = ssl.create_default_context(cafile=sandbox.directory / "pki" / "ca.crt")
        # Like kubectl, the commands send no credentials to a server without TLS.
        self._login = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
        gateway = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = self.command, self.path, body, dict(self.headers)
                if gateway.fails(self.command, self.path):
                    gateway.withheld.append(request)
                    status, answer = 429 if gateway.retry_after else gateway.status, b""
                else:
                    status, answer = gateway.deliver(request)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                if status == 429:
                    self.send_header("Retry-After", gateway.retry_after)
                self.end_headers()
                self.wfile.write(answer)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request

            def log_message(self, *_): ...

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        config["clusters"][0]["cluster"] = {
            "server": f"http://127.0.0.1:{self._server.server_port}"
        }
        self.kubeconfig = folder / "gateway.kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(config))

    def deliver(self, request):
        method, path, body, headers = request
        connection = HTTPSConnection(self._upstream, context=self._tls)
        try:
            headers = headers | self._login | {"Accept-Encoding": "identity"}
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read()
        finally:
            connection.close()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
