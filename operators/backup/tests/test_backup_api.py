"""What is refused at apply or at start, and what the manual must list."""

import re

import pytest
import yaml
from click.testing import CliRunner

from backup_operator.api import API_VERSION
from backup_operator.main import cli
from finalizer_tools.testing import ClusterError
from support.backup import HERE, backup


@pytest.fixture(scope="module")
def api(sandbox):
    sandbox.ensure("backup-operator")
    return sandbox.cluster


def expression(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("location", "Not A Name"),
        ("resources", []),
        ("resources", ["ConfigMaps"]),
        ("resources", ["*"]),
        ("resources", ["pods/log"]),
        ("resources", ["../secrets"]),
        ("ttl", "30d"),
        ("ttl", "0h0s"),
        ("selector", {"matchLabels": {"app,tier": "shop"}}),
        ("selector", {"matchLabels": {"app": "shop front"}}),
        ("selector", expression("!app", "shop")),
        ("selector", expression("app", "a,b")),
    ],
)
def test_a_bad_spec_is_refused_with_the_field_named(api, namespace, field, value):
    with pytest.raises(ClusterError, match=f"spec.{field}"):
        api.create(backup(namespace, **{field: value}))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("bucket", "Upper"),
        ("bucket", "s3://bucket"),
        ("endpoint", "localhost:9000"),
        ("endpoint", "http://user:password@127.0.0.1"),
        ("endpoint", "http://127.0.0.1/bucket"),
        ("region", "eu west"),
        ("caBundle", "LS0tLS1CRUdJTg=="),
        ("prefix", "/a"),
        ("prefix", "a//b"),
        ("prefix", "a/../b"),
        ("prefix", "_backup.example.com/shop/nightly"),
        ("prefix", "sandbox/_backup.example.com/shop/nightly"),
    ],
)
def test_a_bad_location_is_refused_with_the_field_named(sandbox, api, field, value):
    spec = sandbox.backend("s3")[0] | {field: value}
    body = {"apiVersion": API_VERSION, "kind": "BackupLocation", "metadata": {"name": "bad"}}

    with pytest.raises(ClusterError, match=f"spec.{field}"):
        api.request(
            "POST", f"/apis/{API_VERSION}/backuplocations?dryRun=All", body | {"spec": spec}
        )


def test_what_locates_or_describes_the_archive_cannot_change(api, namespace, store):
    name = store.location()
    location = api.get("BackupLocation", name)
    ready = api.wait_ready(api.create(backup(namespace, location=name)))
    changes = [
        (location, {"bucket": "other"}),
        (location, {"prefix": None}),
        (location, {"endpoint": "http://127.0.0.1:1"}),
        (location, {"region": "eu-west-1"}),
        (ready, {"location": None}),
        (ready, {"resources": ["secrets"]}),
        (ready, {"selector": {"matchLabels": {"app": "shop"}}}),
    ]
    for obj, change in changes:
        with pytest.raises(ClusterError, match="immutable"):
            api.patch(obj, {"spec": change})


def rbac(allowed):
    return CliRunner().invoke(cli, ["rbac"], env={"FINALIZERS_ALLOWED_RESOURCES": allowed})


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        (None, [("", "configmaps")]),
        ("Secrets, deployments.apps,secrets,\n", [("", "secrets"), ("apps", "deployments")]),
    ],
)
def test_the_allowed_kinds_are_exactly_those_it_may_list(allowed, expected):
    documents = yaml.safe_load_all(rbac(allowed).stdout)
    role = next(each for each in documents if each["kind"] == "ClusterRole")

    listing = [rule for rule in role["rules"] if rule["verbs"] == ["list"]]
    assert [(*rule["apiGroups"], *rule["resources"]) for rule in listing] == expected


@pytest.mark.parametrize("allowed", ["*", "apps/deployments", '["secrets"]'])
def test_a_bad_list_of_kinds_is_one_clear_line(allowed):
    result = rbac(allowed)

    assert result.exit_code == 1
    assert re.fullmatch(r".*FINALIZERS_ALLOWED_RESOURCES.*is not a name.*\n", result.output)


@pytest.mark.not_copied
def test_the_readme_lists_every_reason():
    source = "".join(path.read_text() for path in HERE.parent.glob("backup_operator/**/*.py"))
    reasons = set(re.findall(r'(?:Blocked\(|Wait\(\w+,)\s*"(\w+)"', source))

    listed = re.findall(r"^\| `([A-Z][a-zA-Z]+)` \|", (HERE.parent / "README.md").read_text(), re.M)

    assert set(listed) == reasons | {"Conflict", "BackendUnreachable", "MarkChanged"}
