"""What `kubectl apply` accepts, the examples, and the README's table of reasons."""

import re
from pathlib import Path

import pytest
import yaml

from finalizer_tools.testing import ClusterError
from support.database import credentials, fill, log_in, manifest, present, unique

ROOT = Path(__file__).parent.parent


@pytest.fixture
def installed(sandbox):
    sandbox.ensure("database-operator")


@pytest.mark.parametrize(
    "name",
    [
        *["", "Shop", 'a"b', "a b", "a;b", "-a", "shop\n", "café", "a" * 64],
        *["postgres", "template0", "template1", "pg_monitor", "public", "none"],
    ],
)
def test_a_name_that_could_not_work_is_refused(installed, cluster, name):
    with pytest.raises(ClusterError, match=r"spec\.name"):
        cluster.create(manifest("default", name))


def test_awkward_names_are_created_and_dropped_exactly(create, cluster, postgres):
    stem = unique().ljust(62, "x")
    names = [f"{stem}a", f"{stem}b", f"1-{unique()}", "select", "current_user"]
    objects = [create(name, f"shop.{index}") for index, name in enumerate(names)]
    for obj in objects:
        with log_in(cluster, cluster.wait_ready(obj)) as connection:
            assert connection.info.dbname == connection.info.user == obj["spec"]["name"]
            fill(connection)
    for index, obj in enumerate(objects):
        cluster.delete(obj)
        cluster.wait_gone(obj)
        assert [name for name in names if present(postgres, name)] == names[index + 1 :]


@pytest.mark.parametrize("field", ["name", "server"])
def test_what_locates_a_database_cannot_change(create, cluster, field):
    obj = create(server="missing")
    for value in ("other", None):
        with pytest.raises(ClusterError, match=rf"spec\.{field}"):
            cluster.patch(obj, {"spec": {field: value}})


@pytest.mark.parametrize("change", [{"host": "localhost"}, {"port": 1}])
def test_a_server_cannot_move(installed, cluster, change):
    with pytest.raises(ClusterError, match="immutable"):
        cluster.patch(cluster.get("DatabaseServer", "default"), {"spec": change})


def dry_run(cluster, **changes):
    body = yaml.safe_load((ROOT / "examples/databaseserver.yaml").read_text())
    body["spec"] |= changes
    path = "/apis/database.example.com/v1alpha1/databaseservers?dryRun=All&fieldValidation=Strict"
    return cluster.request("POST", path, body)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("host", host) for host in ("", "a,b", "/run", "db:5432", "[::1]", "db.", "db\n")],
        ("port", 0),
        ("sslMode", "prefer"),
        ("sslMode", "verify-ca"),
        ("caBundle", "LS0tLS1CRUdJTg=="),
        ("secretName", None),
    ],
)
def test_a_bad_server_is_refused_with_the_field_named(installed, cluster, field, value):
    with pytest.raises(ClusterError, match=field):
        dry_run(cluster, **{field: value})


@pytest.mark.parametrize("host", ["postgres.example.com", "DB.Example.com", "::1", "127.0.0.1"])
def test_the_example_server_is_accepted(installed, cluster, host):
    assert dry_run(cluster, host=host)["spec"]["host"] == host


@pytest.mark.parametrize("example", ["database.yaml", "retained.yaml"])
@pytest.mark.not_copied
def test_the_examples_work(installed, cluster, namespace, postgres, example):
    body = yaml.safe_load((ROOT / "examples" / example).read_text())
    body["metadata"]["namespace"] = namespace
    body["spec"]["name"] = unique(body["spec"]["name"])  # Other tests use this server too.
    obj = cluster.wait_ready(cluster.create(body))
    with log_in(cluster, obj) as connection:
        fill(connection)
    assert credentials(cluster, obj)["database"] == body["spec"]["name"]
    cluster.patch(obj, {"spec": {"deletionPolicy": "Delete"}})
    cluster.delete(obj)
    cluster.wait_gone(obj)
    assert present(postgres, body["spec"]["name"]) == set()


@pytest.mark.not_copied
def test_the_readme_lists_exactly_the_reasons_in_the_source():
    source = "".join(path.read_text() for path in ROOT.glob("database_operator/**/*.py"))
    raised = set(re.findall(r'(?:Blocked|Wait)\(\s*"(\w+)"', source)) | {"BackendUnreachable"}
    table = (ROOT / "README.md").read_text().partition("\n## Reasons")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == raised
