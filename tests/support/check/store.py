"""A backend of named buckets, each with an owner.

GET /NAME gives the owner. PUT /NAME?owner=UID creates it or sets its missing owner.
DELETE /NAME removes it. GET /?owner=UID lists that owner's buckets, and GET / all.
POST /?owner=UID refuses every later PUT by that owner.
PUT /.NAME?owner=TEXT stores a note, which GET /.NAME gives and no listing shows.
"""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        name, _, owner = self.path[1:].partition("?owner=")
        with self.server.lock:
            status, text = self.act(self.server.buckets, name, owner)
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def act(self, buckets, name, owner):
        if name.startswith("."):
            if self.command == "PUT":
                self.server.notes[name] = owner
            return 200, self.server.notes.get(name, "")
        if self.command == "POST":
            self.server.retired.add(owner)
        elif self.command == "PUT":
            if owner in self.server.retired or buckets.get(name) not in (None, "", owner):
                return 409, ""
            buckets[name] = owner
        elif not name:
            return 200, "".join(f"{each}\n" for each in buckets if owner in ("", buckets[each]))
        elif name not in buckets:
            return 404, ""
        elif self.command == "DELETE":
            del buckets[name]
        return 200, buckets.get(name, "")

    def log_message(self, *_):
        pass


class Store(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.buckets, self.retired, self.lock = {}, set(), threading.Lock()
        self.notes = {}
        self.address = f"127.0.0.1:{self.server_port}"

    def names(self):
        with self.lock:
            return list(self.buckets)

    def make_unmarked(self, name):
        with self.lock:
            self.buckets[name] = ""

    def handle_error(self, *_):
        """Operators are killed in the middle of requests."""


@contextmanager
def serving():
    with Store() as store:
        threading.Thread(target=store.serve_forever, args=[0.05], daemon=True).start()
        yield store
        store.shutdown()
