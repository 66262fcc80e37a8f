"""A `NamedResource` keeps the promises, in the operator of `finalizers new --from service`.

The tests that such a project gets, which test_scaffold_projects.py runs, have crashes and the rest.
"""

import json
import re
from base64 import b64decode
from hashlib import sha256

import pytest

from finalizer_tools.scaffold.service.resources import ServerAccount
from finalizer_tools.scaffold.service_server import AccountServer
from finalizer_tools.testing import eventually
from finalizers.shapes.named import LABEL
from support.doctor import finalizers
from support.shelves import remove

SERVER = "PlaceholderServer.placeholder.example.com"


class Faulty(AccountServer):
    """Answers 503 to creates of the names in `failing`, and keeps each for the test to deliver."""

    def __init__(self):
        super().__init__()
        self.failing, self.undelivered = set(), {}

    def answer(self, method, path, login, body):
        if method == "POST" and body["name"] in self.failing:
            self.undelivered.setdefault(body["name"], body)
            return 503, {}
        return super().answer(method, path, login, body)


@pytest.fixture(scope="module")
def server(sandbox, cluster):
    env = {"FINALIZERS_RESYNC": "1s", "FINALIZERS_SWEEP_INTERVAL": "1s"}
    env["FINALIZERS_LATE_CALL_WINDOW"] = "30s"
    name = sandbox.add_operator("finalizer_tools.scaffold.service.main:controller", env=env)
    with Faulty() as running:
        cluster.add_backend(SERVER, {"url": running.url}, {"token": running.token}, "default")
        yield running
        sandbox.remove(name)
    for record in cluster.leftovers():
        if record["owner"]["kind"].startswith("Placeholder."):
            uid = record["owner"]["uid"]
            cluster.delete(cluster.get("ConfigMap", f"leftover-{uid}", sandbox.namespace))


@pytest.fixture
def create(cluster, namespace, server):
    """Objects that all want the account that is named after the namespace."""

    def create(name="first", **spec):
        header = {"apiVersion": "placeholder.example.com/v1alpha1", "kind": "Placeholder"}
        metadata = {"name": name, "namespace": namespace}
        return cluster.apply(header | {"metadata": metadata, "spec": {"account": namespace} | spec})

    return create


@pytest.fixture
def receipts(cluster, namespace):
    def receipts():
        every = cluster.list("ConfigMap", cluster.namespace, LABEL)
        parsed = (json.loads(each["data"]["receipt.json"]) for each in every)
        return [each for each in parsed if each["name"] == namespace]

    return receipts


def test_deleting_a_duplicate_leaves_the_original(cluster, server, namespace, create, receipts):
    first = cluster.wait_ready(create())
    remove(cluster, cluster.wait_reason(create("second"), "Conflict"))
    assert namespace in server.accounts
    remove(cluster, first)
    assert namespace not in server.accounts
    assert receipts() == []


def test_what_was_there_is_a_conflict_until_it_is_imported(cluster, server, namespace, create):
    server.add(namespace, password="theirs")
    theirs = dict(server.accounts[namespace])
    remove(cluster, cluster.wait_reason(create(adopt=True), "Conflict"))
    body = cluster.wait_reason(create(), "Conflict")
    assert server.accounts[namespace] == theirs

    done = finalizers(cluster.kubeconfig, "import", "placeholder/first", "-n", namespace, "--yes")
    assert "a new password" in done.err
    cluster.wait_ready(body)
    remove(cluster, body)
    assert namespace not in server.accounts


def test_a_name_that_is_taken_while_our_create_is_unanswered_is_a_conflict(
    cluster, server, namespace, create, receipts
):
    server.failing.add(namespace)
    body = create()
    eventually(lambda: namespace in server.undelivered)
    server.add(namespace, password="theirs")
    theirs = dict(server.accounts[namespace])
    remove(cluster, cluster.wait_reason(body, "Conflict"))
    assert server.accounts[namespace] == theirs
    assert receipts() == []


@pytest.mark.slow
def test_a_create_that_lands_after_its_retry_was_cleaned_up_is_removed_too(
    cluster, server, namespace, create, receipts
):
    server.failing.add(namespace)
    body = create()
    late = eventually(lambda: server.undelivered.get(namespace))
    server.failing.remove(namespace)
    remove(cluster, cluster.wait_ready(body))
    assert namespace not in server.accounts
    server.add(**late)
    eventually(lambda: namespace not in server.accounts and not receipts())


def test_a_retained_account_is_adopted_with_a_new_password(cluster, server, namespace, create):
    remove(cluster, cluster.wait_ready(create(deletionPolicy="Retain")))
    eventually(lambda: not cluster.get("Secret", "first", namespace))
    server.accounts[namespace]["items"] = ["kept"]
    heir = cluster.wait_ready(create(adopt=True))
    password = b64decode(cluster.get("Secret", "first", namespace)["data"]["password"])
    assert server.accounts[namespace]["passwordSha256"] == sha256(password).hexdigest()
    assert server.accounts[namespace]["items"] == ["kept"]
    remove(cluster, heir)
    assert namespace not in server.accounts


def test_a_name_that_is_used_again_after_its_account_was_lost_is_not_ours(
    cluster, server, namespace, create
):
    body = cluster.wait_ready(create())
    del server.accounts[namespace]
    cluster.wait_reason(body, "Lost")
    server.add(namespace, password="theirs")
    remove(cluster, body)
    assert namespace in server.accounts


def test_the_sweep_drops_the_receipt_of_what_was_removed_by_hand(
    cluster, server, namespace, create, receipts
):
    remove(cluster, cluster.wait_ready(create(deletionPolicy="Retain")))
    assert receipts()
    del server.accounts[namespace]
    eventually(lambda: not receipts())


def test_a_receipt_from_another_server_vouches_for_nothing(cluster, server, namespace, create):
    def backend(running):
        return cluster.add_backend(
            SERVER, {"url": running.url}, {"token": running.token}, namespace
        )

    first = backend(server)
    remove(cluster, cluster.wait_ready(create(server=namespace, deletionPolicy="Retain")))
    remove(cluster, first)
    with AccountServer() as other:
        other.add(namespace, password="theirs")
        theirs = dict(other.accounts[namespace])
        second = backend(other)
        heir = cluster.wait_reason(create("heir", server=namespace, adopt=True), "BackendMoved")
        advice = heir["status"]["conditions"][0]["message"]
        cluster.kubectl(*re.search("`kubectl (.*)`", advice)[1].split())
        remove(cluster, cluster.wait_reason(heir, "Conflict"))
        assert other.accounts[namespace] == theirs
        remove(cluster, second)


def test_an_author_cannot_replace_what_decides_whose_it_is():
    with pytest.raises(TypeError, match="may not replace observe"):

        class Trusting(ServerAccount):
            async def observe(self, ctx): ...
