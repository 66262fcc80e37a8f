"""Fixtures for the tests of the doctor's and the leftovers' commands."""

import pytest
from doctor_copy import Copy
from doctor_support import Scene

from finalizers import Client


@pytest.fixture
def scene(sandbox, namespace):
    made = Scene(sandbox, namespace)
    yield made
    made.clear()


@pytest.fixture(scope="module")
def queues(sandbox):
    scene = Scene(sandbox, "default")
    copy = Copy(scene)
    yield copy
    copy.clear()
    scene.clear()


@pytest.fixture
def own_queues(scene):
    """For a test that deletes the CRD or the Lease."""
    copy = Copy(scene)
    yield copy
    copy.clear()


@pytest.fixture
def before_request(monkeypatch):
    """Calls `hook(method, path, options)` before each request. They all still reach the server."""

    def install(hook):
        send = Client.request

        async def request(self, method, path, body=None, **options):
            hook(method, path, options)
            return await send(self, method, path, body, **options)

        monkeypatch.setattr(Client, "request", request)

    return install
