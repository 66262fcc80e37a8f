"""moto's S3 alone, on the loopback port given as the argument."""

import io
import sys
import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wsgi import get_input_stream

from finalizer_tools.sandbox.folder import HOST

if __name__ == "__main__":
    s3 = create_backend_app("s3")
    lock = threading.Lock()

    def one_at_a_time(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        """moto does not lock its data. The body is read first: a frozen client holds up nobody."""
        body = get_input_stream(request).read()
        request |= {"wsgi.input": io.BytesIO(body)}
        with lock:
            return s3(request, respond)

    run_simple(HOST, int(sys.argv[1]), one_at_a_time, threaded=True)
