"""moto's S3 alone, on the loopback port given as the argument."""

import io
import sys
import threading
from collections.abc import Iterable
from typing import Any
from unittest.mock import patch
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import S3Backend
from werkzeug.serving import run_simple
from werkzeug.wsgi import get_input_stream

from finalizer_tools.sandbox.folder import HOST

s3 = create_backend_app("s3")
lock = threading.Lock()
list_object_versions = S3Backend.list_object_versions


def one_at_a_time(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    """moto does not lock its data. The body is read first, so a frozen client holds up nobody."""
    request["wsgi.input"] = io.BytesIO(get_input_stream(request).read())
    with lock:
        return s3(request, respond)


def list_within_prefix(self: S3Backend, bucket_name: str, **options: Any) -> Any:
    """moto copies every object in the bucket before it looks at the prefix. Show it fewer."""
    keys: Any = self.get_bucket(bucket_name).keys
    prefix = options.get("prefix", "")
    within = [(key, keys.getlist(key)) for key in keys if key.startswith(prefix)]
    with patch.object(keys, "iterlists", lambda: within):
        return list_object_versions(self, bucket_name, **options)


if __name__ == "__main__":
    with patch.object(S3Backend, "list_object_versions", list_within_prefix):
        run_simple(HOST, int(sys.argv[1]), one_at_a_time, threaded=True)
