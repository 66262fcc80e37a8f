"""A small server with accounts, to stand in for yours: `python tests/server.py PORT TOKEN`."""

import hashlib
import json
import sys
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


class AccountServer(ThreadingHTTPServer):
    """Listens on loopback. In a `with` block it serves from a thread."""

    def __init__(self, port: int = 0, token: str = "admin-token") -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.token = token
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.accounts: dict[str, dict[str, Any]] = {}
        self.lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def add(self, name: str, **fields: Any) -> None:
        self.accounts[name] = {"enabled": True, "quota": 100} | _stored(fields)

    def answer(self, method: str, path: str, login: str, body: Any) -> tuple[int, Any]:
        if path == "/login" and login.startswith("Basic "):
            name, _, password = b64decode(login.removeprefix("Basic ")).decode().partition(":")
            needed = _stored({"password": password, "enabled": True})
            return (200 if needed.items() <= self.accounts.get(name, {}).items() else 401), {}
        if login != f"Bearer {self.token}":
            return 401, {"error": "BadToken"}
        match method, path.split("/")[1:]:
            case "GET", ["health"]:
                return 200, {}
            case "POST", ["accounts"] if body["name"] in self.accounts:
                return 409, {"error": "AccountExists"}
            case "POST", ["accounts"]:
                self.add(**body)
                return 200, {}
            case _, ["accounts", name] if name not in self.accounts:
                return 404, {"error": "NoSuchAccount"}
            case "GET", ["accounts", name]:
                return 200, self.accounts[name]
            case "PATCH", ["accounts", name]:
                self.accounts[name] |= _stored(body)
                return 200, {}
            case "DELETE", ["accounts", name]:
                return 200, self.accounts.pop(name)
        return 404, {"error": "NoSuchPath"}


class Handler(BaseHTTPRequestHandler):
    server: AccountServer

    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with self.server.lock:
            login = self.headers.get("Authorization", "")
            status, answer = self.server.answer(self.command, self.path, login, body)
            content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *arguments: Any) -> None:
        """Print no line for each request."""


def _stored(fields: dict[str, Any]) -> dict[str, Any]:
    stored = dict(fields)
    if "password" in stored:
        stored["passwordSha256"] = hashlib.sha256(stored.pop("password").encode()).hexdigest()
    return stored


if __name__ == "__main__":
    AccountServer(int(sys.argv[1]), sys.argv[2]).serve_forever()
