"""Keyless access, with a loopback stand-in for STS and for the Pod Identity agent, and denials."""

import asyncio
import json
import re
import socket
from contextlib import suppress

import pytest

from backup_operator.backend import refusals
from finalizer_tools.testing import eventually
from finalizers import Blocked
from support.backup import HERE, blocked, clean_up, on_minio, owner
from support.backup_proxy import Proxy, error

WHO = owner()
EXPIRY = "2100-01-01T00:00:00Z"


@pytest.fixture
def issuer(store):
    """It passes nothing on: each test says what it answers."""
    with Proxy(store.spec["endpoint"], store.sandbox.ca_bundle) as server:
        server.intercept = lambda request: (400, "")
        yield server


@pytest.fixture
def identity(store, tmp_path):
    """Gives this process the environment that EKS gives a Pod, and returns a keyless client."""
    (token := tmp_path / "token").write_text("a-service-account-token")
    with pytest.MonkeyPatch.context() as patch:

        def use(how, url):
            if how == "IRSA":
                patch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/backups")
                patch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
                patch.setenv("AWS_ENDPOINT_URL_STS", url)
            else:
                patch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)
                patch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(token))
            return store.client(secretName=None)

        yield use


def keys(how, secret):
    key, password = secret["AWS_ACCESS_KEY_ID"], secret["AWS_SECRET_ACCESS_KEY"]
    issued = {"AccessKeyId": key, "SecretAccessKey": password, "Expiration": EXPIRY}
    if how == "Pod Identity":
        return 200, json.dumps(issued | {"Token": ""})
    fields = "".join(f"<{k}>{v}</{k}>" for k, v in (issued | {"SessionToken": ""}).items())
    result = "AssumeRoleWithWebIdentityResult"
    return 200, f"<Response><{result}><Credentials>{fields}</Credentials></{result}></Response>"


@on_minio
@pytest.mark.parametrize("how", ["IRSA", "Pod Identity"])
def test_a_refused_identity_is_named_and_works_once_it_is_allowed(store, issuer, identity, how):
    location = identity(how, issuer.url)
    denial = "<ErrorResponse>{}</ErrorResponse>".format(error(403, "AccessDenied")[1])
    issuer.intercept = lambda request: (403, denial)

    why = blocked(clean_up, location, WHO)

    assert why.reason == "IdentityFailed" and "AccessDenied" in why.message
    assert store.bucket not in why.message and "trust policy" in why.advice
    issuer.intercept = lambda request: keys(how, store.secret)

    def works():  # botocore remembers a refusal for a few seconds.
        with suppress(Blocked):
            return store.plant(location, WHO)

    eventually(works)
    assert len(store.contents()) == 2


def test_an_sts_that_is_down_is_not_blamed_on_the_store(store, identity):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"

        why = blocked(asyncio.run, identity("IRSA", url).check())

    assert why.reason == "IdentityFailed" and url in why.message


def test_a_denial_has_the_stores_own_words_and_actions_that_exist(store, proxy):
    said = "User: backups is not authorized to perform: kms:GenerateDataKey"
    body = f"<Error><Code>AccessDenied</Code><Message>{said}\nforged</Message></Error>"
    proxy.intercept = lambda request: (403, body)

    why = blocked(store.plant, store.client(endpoint=proxy.url), WHO)

    assert why.message.endswith(f"{said} forged")
    assert "s3:PutObject" in why.advice and "kms:GenerateDataKey" in why.advice


@pytest.mark.not_copied
def test_every_call_of_a_whole_life_is_advised_actions_that_the_readme_lists(store, proxy):
    location, called = store.client(endpoint=proxy.url), set()
    events = location.folder(WHO).bucket._s3.meta.events
    events.register("before-call.s3", lambda model, **_: called.add(model.name))
    asyncio.run(location.probe())
    store.plant(location, WHO)
    clean_up(location, WHO)

    assert "PutObject" in called and called <= refusals._ACTIONS.keys()
    readme = (HERE.parent / "README.md").read_text()
    for action in re.findall(r"\w+:\w+", " ".join(refusals._ACTIONS.values())):
        assert f"`{action}`" in readme
