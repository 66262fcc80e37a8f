"""Reaching a store: TLS, credentials, refusals, and what the sweep finds."""

import asyncio
import socket
from types import SimpleNamespace

import pytest

from backup_operator.backend.folder import MARK
from backup_operator.main import controller
from finalizers import Unreachable
from support.backup import HERE, blocked, clean_up, on_both_stores, on_minio, owner
from support.backup_proxy import error

WHO = owner()


def check(location):
    asyncio.run(location.check())


def swept(location):
    async def collect():
        return [who async for _, who in location.marks()]

    return asyncio.run(collect())


@on_minio
def test_a_private_ca_is_trusted_only_when_the_location_names_it(store):
    check(store.client())

    why = blocked(check, store.client(caBundle=""))
    assert why.reason == "TLSFailed" and "certificate" in why.message
    assert (
        blocked(check, store.client(caBundle="-----BEGIN CERTIFICATE-----")).reason == "TLSFailed"
    )


@on_minio
@pytest.mark.parametrize("key", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])
def test_rejected_credentials_are_named_not_shown_and_not_taken_for_gone(store, key):
    why = blocked(clean_up, store.client(secret={key: "hunter2hunter2"}), WHO)

    assert why.reason == "CredentialsRejected"
    assert "hunter2" not in why.message + why.advice


@on_minio
def test_without_a_secret_the_ambient_identity_is_used_once_there_is_one(store, monkeypatch):
    location = store.client(secretName=None)
    assert blocked(check, location).reason == "NoCredentials"

    with monkeypatch.context() as patch:
        for name, value in store.secret.items():
            patch.setenv(name, value)
        store.plant(location, WHO)

    assert len(store.contents()) == 2


@on_both_stores
def test_a_missing_bucket_is_not_taken_for_a_missing_archive(store):
    location = store.client(bucket="no-such-bucket")

    assert blocked(clean_up, location, WHO).reason == "BucketNotFound"
    assert blocked(check, location).reason == "BucketNotFound"


def test_the_environment_cannot_redirect_a_location_on_amazon(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", store.spec["endpoint"])
        bucket = store.client(endpoint="").folder(WHO).bucket

        assert bucket._s3.meta.endpoint_url.endswith(".amazonaws.com")  # No call is made.


def test_a_store_that_does_not_answer_is_unreachable(store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        location = store.client(endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}")

        assert isinstance(blocked(clean_up, location, WHO), Unreachable)
        assert not blocked(store.plant, location, WHO).may_land  # Nothing was sent.


@pytest.mark.parametrize(
    ("status", "code", "reason"),
    [
        (403, "AccessDenied", "AccessDenied"),
        (403, "RequestTimeTooSkewed", "ClockSkewed"),
        (400, "ExpiredToken", "CredentialsRejected"),
        (400, "AuthorizationHeaderMalformed", "WrongRegion"),
        (404, "NotFound", "StoreRefused"),
        (501, "NotImplemented", "NotSupported"),
        (503, "SlowDown", "BackendUnreachable"),
        (507, "XMinioStorageFull", "StoreRefused"),
    ],
)
def test_a_refusal_is_named_and_never_taken_for_gone(store, proxy, status, code, reason):
    proxy.intercept = lambda request: error(status, code)

    why = blocked(clean_up, store.client(endpoint=proxy.url), WHO)

    assert why.reason == reason and code in why.message and why.advice


def test_a_web_server_that_is_no_store_is_not_taken_for_an_empty_one(store, proxy):
    proxy.intercept = lambda request: (200, "<html><body>Welcome</body></html>")
    location = store.client(endpoint=proxy.url)

    assert blocked(check, location).reason == "InvalidLocation"
    assert blocked(clean_up, location, WHO).reason == "InvalidLocation"


@on_both_stores
def test_the_sweep_finds_hidden_and_adopted_marks_but_no_copied_or_nested_one(store):
    store.versioning("Enabled")
    location = store.client()
    plain, hidden, adopter = owner(name="a"), owner(name="b"), owner(name="c")
    store.plant(location, plain, layout=1)
    store.delete(store.plant(location, hidden) + MARK)
    store.put(store.plant(location, owner(name="c")) + MARK, str(adopter))
    store.put(location.folder(owner(name="copy")).prefix + MARK, str(plain))
    store.put(f"{location.named(plain).prefix}deeper/{MARK}", str(plain))
    store.put(location.folder(owner(name="junk")).prefix + MARK, "junk")
    store.plant(store.client(prefix=f"{store.spec['prefix']}/inner"), owner())

    assert swept(location) == [plain, hidden, adopter]


def test_a_sweep_fetches_only_the_marks_that_changed(store, proxy):
    location = store.client(endpoint=proxy.url)
    same, successor = owner(name="a"), owner(name="b")
    store.plant(location, same)
    prefix = store.plant(location, owner(name="b"))
    swept(location)
    store.put(prefix + MARK, str(successor))
    proxy.requests.clear()

    assert swept(location) == [same, successor]
    assert len(proxy.requests) == 2


def test_a_mark_that_cannot_be_read_is_reported_and_hides_no_other(store, proxy):
    location, readable = store.client(endpoint=proxy.url), owner(name="b")
    key = store.plant(location, owner(name="a")) + MARK
    store.plant(location, readable)
    proxy.intercept = lambda request: key in request.path and error(403, "InvalidObjectState")
    found = []

    async def sweep():
        async for each in controller.sweep(SimpleNamespace(backend=location, backend_name="x")):
            found.append(each.owner)

    why = blocked(asyncio.run, sweep())

    assert found == [readable]
    assert why.reason == "ColdStorage" and key in why.message


def test_a_listing_that_never_ends_is_refused(store, proxy):
    page = "<ListVersionsResult><IsTruncated>true</IsTruncated></ListVersionsResult>"
    proxy.intercept = lambda request: (200, page)

    assert blocked(clean_up, store.client(endpoint=proxy.url), WHO).reason == "InvalidLocation"


@pytest.mark.parametrize(("sample", "under"), [("v1", "shop/nightly/"), ("v2", "")])
@pytest.mark.not_copied
def test_the_stored_samples_are_swept_and_cleaned(store, sample, under):
    top, root = HERE / "samples" / sample, "sandbox/_backup.example.com/"
    for file in top.rglob("*.*"):
        store.put(f"{root}{under}{file.relative_to(top)}", file.read_bytes())
    location = store.client()

    (found,) = swept(location)
    assert (found.uid, found.provisioned) == ("7d0c6f3e-52a1-4b8e-9c47-0e1f2a3b4c5d", True)
    clean_up(location, found)
    assert store.contents() == []
