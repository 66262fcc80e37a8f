"""A store that answers a byte at a time, and one that is merely slow."""

import asyncio
import random
import threading
import time

import pytest

from backup_operator.backend import deadline
from finalizer_tools.testing import eventually
from finalizers import Unreachable
from support.backup import blocked, create, delete, owner, run
from support.backup_proxy import HANG_UP, Proxy, error

WHO = owner()
STARTS = {
    "status": b"HTTP/1.1 200",
    "headers": b"HTTP/1.1 200 OK\r\nX-Slow:",
    "body": b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n",
    "body to the end": b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n",
}


@pytest.fixture
def dripping(monkeypatch):
    """Makes an intercept. The deadline becomes short only once the request has arrived."""

    def dripping(*start):
        def intercept(request):
            monkeypatch.setattr(deadline, "SECONDS", 0.5)
            return request.drip(*start)

        return intercept

    return dripping


@pytest.mark.parametrize("part", STARTS)
def test_a_dripping_answer_is_unreachable_and_never_taken_for_empty(store, proxy, dripping, part):
    location = store.client(endpoint=proxy.url)
    proxy.intercept = dripping(STARTS[part])

    why = blocked(asyncio.run, location.folder(WHO).uploads())

    assert isinstance(why, Unreachable) and "too slowly" in why.message and not why.may_land
    assert len(proxy.requests) == 1


def test_a_dripping_answer_to_a_write_is_cut_off_over_tls_too(sandbox, store, dripping):
    pki = sandbox.component("s3").pki
    with Proxy(store.spec["endpoint"], sandbox.ca_bundle, pki) as proxy:
        location = store.client(endpoint=proxy.url, caBundle=sandbox.ca_bundle)
        proxy.intercept = dripping()

        why = blocked(store.plant, location, WHO)

    assert "too slowly" in why.message and why.may_land


def test_a_command_gives_up_on_a_dripping_store(store, proxy, dripping):
    proxy.intercept = dripping()

    url = f"s3://{store.bucket}/a/"
    result = run(store, "purge", url, "--uid", WHO.uid, "--endpoint-url", proxy.url)

    assert (result.exit_code, result.stdout) == (1, "") and "too slowly" in result.stderr


def test_a_cancelled_call_ends_long_before_its_deadline(store, proxy, monkeypatch):
    monkeypatch.setattr(deadline, "SECONDS", 1e9)
    location, asked = store.client(endpoint=proxy.url), threading.Event()
    proxy.intercept = lambda request: asked.set() or request.drip()

    async def cancel():
        check = asyncio.create_task(location.check())
        await asyncio.to_thread(asked.wait, 60)
        check.cancel()
        ended, _ = await asyncio.wait([check], timeout=20)
        proxy.intercept = lambda request: None
        return bool(ended) and check.cancelled()

    assert asyncio.run(cancel())
    assert len(proxy.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("slow", ["store", "reader"])
def test_a_download_may_outlast_the_deadline_while_it_moves(store, proxy, monkeypatch, slow):
    mebibyte, count = random.randbytes(1 << 20), 12 if slow == "store" else 1

    def send(request):
        monkeypatch.setattr(deadline, "SECONDS", 2)  # Not sooner: making a client takes time too.
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (count << 20))
        for _ in range(count):
            request.wfile.write(mebibyte)
            time.sleep(0.25)
        return HANG_UP

    def read(body):
        first = body.read(1)
        time.sleep(3 if slow == "reader" else 0)
        return first + b"".join(iter(lambda: body.read(65536), b""))

    proxy.intercept = send
    bucket = store.client(endpoint=proxy.url).folder(WHO).bucket

    assert asyncio.run(bucket.read("key", read))[0] == mebibyte * count


@pytest.mark.parametrize("answer", [HANG_UP, error(500, "InternalError"), error(504, "Timeout")])
def test_a_write_with_no_clear_answer_is_sent_once_and_may_land(store, proxy, answer):
    proxy.intercept = lambda request: answer

    why = blocked(store.plant, store.client(endpoint=proxy.url), WHO)

    assert isinstance(why, Unreachable) and why.may_land
    assert len(proxy.requests) == 1


@pytest.mark.slow
def test_retain_and_the_cleanup_timeout_work_while_a_cleanup_drips(
    sandbox, cluster, namespace, store, proxy, replace_operator
):
    location = store.location(endpoint=proxy.url)
    replace_operator(STEP_TIMEOUT="3s")
    deferred = create(cluster, namespace, location, name="deferred", cleanupTimeout="1s")
    retained = create(cluster, namespace, location, name="retained")
    proxy.intercept = lambda request: "versions" in request.path and request.drip()

    delete(cluster, deferred)
    cluster.delete(retained)
    cluster.wait(retained, lambda now: now["status"].get("cleanup"))
    cluster.patch(retained, {"spec": {"deletionPolicy": "Retain"}})
    cluster.wait_gone(retained)

    assert store.records(namespace) == {"deferred": "Deferred", "retained": "Retained"}


@pytest.mark.slow
def test_a_dripping_location_does_not_keep_the_operator_from_leading_again(
    sandbox, cluster, namespace, store, proxy
):
    healthy, asked = create(cluster, namespace, store.location()), threading.Event()
    proxy.intercept = lambda request: asked.set() or request.drip()
    store.add_location(endpoint=proxy.url)
    assert asked.wait(60)
    losses = sandbox.logs("backup-operator").count("lost the Lease")

    lease = cluster.get("Lease", "backups.backup.example.com", sandbox.namespace)
    cluster.patch(lease, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 1}})
    eventually(lambda: sandbox.logs("backup-operator").count("lost the Lease") > losses)

    delete(cluster, healthy)
    assert store.contents() == []
