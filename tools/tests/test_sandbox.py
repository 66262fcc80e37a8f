"""The fixtures, as the tests of an operator use them."""

import json
import secrets
import select
import shutil
import socket
from pathlib import Path

import psycopg
import pytest
import urllib3

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.folder import Folder
from finalizer_tools.testing import Cluster, ClusterError, eventually

pytestmark = pytest.mark.slow

OPERATOR = """
from finalizers import Controller, Group, Managed, Resource

class Pebble(Managed):
    "Holds nothing."
    resource = Resource("{group}/v1", "Pebble")

async def nothing(ctx): ...

controller = Controller(Pebble, steps=[nothing], finalize=Group("cleanup", [nothing]))
"""


def configmap(namespace, name, **metadata):
    metadata |= {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


@pytest.fixture
def pebbles(tmp_path, monkeypatch):
    """A controller with a kind of its own, in a module that only sys.path leads to."""
    module = f"pebbles{secrets.token_hex(3)}"
    (tmp_path / f"{module}.py").write_text(OPERATOR.format(group=f"{module}.example.com"))
    monkeypatch.syspath_prepend(tmp_path)
    return module


def test_deleting_a_namespace_waits_for_a_finalizer_in_it(cluster, namespace):
    held = cluster.create(configmap(namespace, "held", finalizers=["example.com/hold"]))
    plain = cluster.create(configmap(namespace, "plain"))
    cluster.delete(cluster.get("Namespace", namespace))
    cluster.wait_gone(plain)
    cluster.wait(held, lambda now: now["metadata"]["deletionTimestamp"])

    cluster.patch(held, [{"op": "remove", "path": "/metadata/finalizers"}])

    cluster.wait_gone(held)


@pytest.mark.parametrize("name", ["etcd", "etcd-peer"])
def test_etcd_answers_only_a_client_with_the_sandboxs_certificate(sandbox, name):
    pki = sandbox.directory / "pki"

    def version(scheme, **login):
        with urllib3.PoolManager(ca_certs=str(pki / "ca.crt"), retries=False, **login) as http:
            url = f"{scheme}://127.0.0.1:{sandbox.folder.port(name)}/version"
            try:
                return http.request("GET", url).data
            except urllib3.exceptions.HTTPError:
                return b""

    assert b"etcdserver" not in version("http") + version("https")
    login = {"cert_file": str(pki / "server.crt"), "key_file": str(pki / "server.key")}
    assert b"etcdserver" in version("https", **login)


def test_a_refusal_has_its_status_and_message(cluster, namespace):
    cluster.create(configmap(namespace, "twice"))
    with pytest.raises(ClusterError, match="already exists") as refusal:
        cluster.create(configmap(namespace, "twice"))
    assert refusal.value.status == 409


def test_a_wait_that_fails_shows_the_object(cluster, namespace):
    stuck = cluster.create(configmap(namespace, "stuck", labels={"colour": "mauve"}))
    with pytest.raises(AssertionError, match=r"(?s)ConfigMap stuck is still there.*mauve"):
        cluster.wait_gone(stuck, timeout=0)


def test_eventually_retries_assertions_but_not_other_errors():
    answers = iter([0, 0, 7])

    def check():
        answer = next(answers)
        assert answer
        return answer

    assert eventually(check) == 7
    with pytest.raises(StopIteration):
        eventually(check)


def test_an_added_operator_works_with_only_its_own_rights(sandbox, cluster, namespace, pebbles):
    name = sandbox.add_operator(f"{pebbles}:controller", name=pebbles)
    try:
        kind = {"apiVersion": f"{pebbles}.example.com/v1", "kind": "Pebble"}
        pebble = cluster.create(
            kind | {"metadata": {"name": "a", "namespace": namespace}, "spec": {}}
        )
        assert cluster.wait_ready(pebble)["metadata"]["finalizers"]
        owner = kind | {"name": "a", "uid": pebble["metadata"]["uid"]}
        child = cluster.create(configmap(namespace, "child", ownerReferences=[owner]))
        cluster.delete(pebble)
        cluster.wait_gone(child)

        with pytest.raises(ClusterError, match=f"serviceaccount:{sandbox.namespace}:{name}"):
            Cluster(sandbox.component(name).kubeconfig).list("Secret", namespace)
        with pytest.raises(Failure, match="already has"):
            sandbox.add_operator(f"{pebbles}:controller", name=name)
    finally:
        sandbox.remove(name)
    assert cluster.get("ServiceAccount", name, sandbox.namespace) is None


def test_an_operator_that_exits_is_named_with_the_end_of_its_log(sandbox, cluster, pebbles):
    name = sandbox.add_operator(f"{pebbles}:controller", name=pebbles, start=False)
    try:
        cluster.delete(cluster.get("ClusterRoleBinding", name))
        with pytest.raises(Failure, match=f"(?s){name} exited with status 1.*log:.*pebbles"):
            sandbox.start(name)
    finally:
        sandbox.remove(name)


def test_objects_survive_a_kill_of_the_api_server(sandbox, cluster, namespace):
    kept = cluster.create(configmap(namespace, "kept"))
    sandbox.kill("apiserver")
    assert "refused" in cluster.kubectl("get", "--raw=/readyz", check=False).stderr
    sandbox.start("apiserver")
    assert cluster.read(kept) == kept


@pytest.mark.parametrize("store", ["s3", "minio"])
def test_objects_survive_a_kill_of_the_store(request, sandbox, store):
    client = request.getfixturevalue(store)
    where = {"Bucket": sandbox.backend(store)[0]["bucket"], "Key": secrets.token_hex()}
    client.put_object(**where, Body=b"kept" * 100_000)
    sandbox.kill(store)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", sandbox.port(store)))
    sandbox.start(store)
    assert client.get_object(**where)["Body"].read() == b"kept" * 100_000
    client.delete_object(**where)


@pytest.mark.parametrize("store", ["s3", "minio"])
def test_versions_are_listed_by_prefix(request, store):
    client, bucket = request.getfixturevalue(store), secrets.token_hex(8)
    client.create_bucket(Bucket=bucket)
    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    for key in ("a/1", "a/1", "b/1"):
        client.put_object(Bucket=bucket, Key=key)
    client.delete_object(Bucket=bucket, Key="a/1")

    listed = client.list_object_versions(Bucket=bucket, Prefix="a/")

    assert [each["Key"] for each in listed["Versions"] + listed["DeleteMarkers"]] == ["a/1"] * 3
    assert len(client.list_object_versions(Bucket=bucket)["Versions"]) == 3


def test_rows_survive_a_kill_of_postgres_and_sessions_do_not(sandbox, postgres):
    postgres.execute("CREATE TABLE survivor AS SELECT 7")
    sandbox.kill("postgres")
    with pytest.raises(psycopg.OperationalError):
        postgres.execute("SELECT 1")
    sandbox.start("postgres")
    with sandbox.connect() as again:
        assert again.execute("TABLE survivor").fetchall() == [(7,)]
        again.execute("DROP TABLE survivor")


def test_pausing_postgres_freezes_open_sessions_too(sandbox, postgres):
    sandbox.pause("postgres")
    postgres.pgconn.send_query(b"SELECT 1")
    assert select.select([postgres], [], [], 0.5)[0] == []
    sandbox.resume("postgres")
    assert select.select([postgres], [], [], 60)[0] == [postgres]


def test_the_operators_login_needs_its_password_and_is_no_superuser(sandbox, postgres):
    _, secret = sandbox.backend("postgres")
    with sandbox.connect(user=secret["username"], password=secret["password"]) as operator:
        rights = operator.execute(
            "SELECT rolsuper, rolreplication, rolcreatedb, rolcreaterole"
            " FROM pg_roles WHERE rolname = current_user"
        )
        assert rights.fetchone() == (False, False, True, True)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        sandbox.connect(user=secret["username"], password="wrong")


def test_the_users_settings_do_not_reach_the_clients(sandbox, s3, postgres, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "missing")
    monkeypatch.setenv("PGSERVICE", "missing")
    assert sandbox.component("s3").client().list_buckets()["Buckets"]
    with sandbox.connect() as connection:
        assert connection.info.port == sandbox.port("postgres")


def test_a_sandbox_made_by_the_first_release_is_understood(tmp_path):
    sample = Path(__file__).with_name("samples") / "sandbox-1.json"
    shutil.copy(sample, tmp_path / "sandbox.json")
    folder = Folder(tmp_path)
    assert folder.is_sandbox()
    assert folder.kubernetes.version == (1, 34)
    assert folder.port("postgres") == json.loads(sample.read_text())["ports"]["postgres"]
    assert folder.secret("postgres") == "0c160a04b00e857ffed6d9c871f299ef"
