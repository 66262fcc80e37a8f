"""What apply refuses, what is stored, and what the README must say."""

import ast
import re
from pathlib import Path

import pytest
import yaml

from finalizer_tools.testing import ClusterError
from wormhole_operator.backend.leases import Lease, lease_name

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("hostname", "a.b"),
        ("hostname", "*"),
        ("hostname", "_owner"),
        ("hostname", "shop\n"),
        ("hostname", "x" * 64),
        ("hostname", None),
        ("selector", {}),
        ("selector", {"not a key": "shop"}),
        ("selector", {"app": "not a value"}),
        ("ports", []),
        ("ports", [{"port": 0}]),
        ("ports", [{"port": 80}, {"port": 80}]),
        ("ports", [{"port": 80, "name": "web"}, {"port": 81, "name": "web"}]),
        ("ports", [{"port": 80, "targetPort": "8080"}]),
        ("ports", [{"port": 80, "targetPort": 70000}]),
        ("exits", ["Team B"]),
        ("exits", ["a", "a"]),
        ("exits", [f"n{number}" for number in range(65)]),
    ],
)
def test_a_bad_spec_is_refused_with_the_field_named(user, field, value):
    with pytest.raises(ClusterError, match=f"spec.{field}"):
        user.create(**{field: value})


@pytest.mark.parametrize("name", ["a.b", "1a", "x" * 64])
def test_a_name_that_no_service_could_have_is_refused(user, name):
    with pytest.raises(ClusterError, match=r"metadata\.name"):
        user.create(name)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("ranges", []),
        ("ranges", ["192.0.2.1"]),
        ("ranges", ["192.0.2.5/24"]),
        ("ranges", ["192.000.2.0/24"]),
        ("ranges", ["127.0.0.0/8"]),
        ("ranges", ["fe80::/64"]),
        ("ranges", ["::ffff:192.0.2.0/120"]),
        ("zone", "two..dots"),
        ("server", "127.0.0.1:53"),
        ("ttl", 0),
        ("attach", {"mode": "LoadBalancer", "waitForAddress": False}),
        ("attach", {"annotation": "example.com/address"}),
        ("attach", {"waitForAddress": True}),
        ("attach", {"mode": "LoadBalancer", "waitForAddress": True, "labels": {"a b": "c"}}),
    ],
)
def test_a_bad_pool_is_refused_with_the_field_named(user, field, value):
    with pytest.raises(ClusterError, match=f"spec.{field}"):
        user.pool(**{field: value})


def test_what_locates_a_record_cannot_change(user, cluster):
    pool, wormhole = user.pool(), user.create()
    for obj, field, value in [
        (wormhole, "hostname", "other"),
        (wormhole, "pool", "other"),
        (pool, "zone", "other.test"),
        (pool, "server", "localhost"),
        (pool, "port", None),
        (pool, "attach", {"mode": "LoadBalancer", "waitForAddress": True}),
    ]:
        with pytest.raises(ClusterError, match=f"spec.{field}.*immutable"):
            cluster.patch(obj, {"spec": {field: value}})


@pytest.mark.not_copied
def test_the_examples_work(user, cluster, dns):
    cluster.kubectl("apply", "--dry-run=server", "-f", ROOT / "examples/wormholepool.yaml")
    for file in ("wormhole.yaml", "wormhole-with-exit.yaml"):
        user.made += map(cluster.apply, yaml.safe_load_all((ROOT / "examples" / file).read_text()))
    for each in user.made:
        if each["kind"] == "Wormhole":
            status = cluster.wait_ready(each)["status"]
            assert dns.lookup(status["fqdn"], "A") == [status["address"]]
    assert user.service("team-b", "catalog")


@pytest.mark.parametrize(("version", "exits"), [(1, []), (2, ["team-b"])])
@pytest.mark.not_copied
def test_a_stored_lease_is_read(version, exits):
    body = yaml.safe_load((ROOT / f"tests/samples/lease-v{version}.yaml").read_text())
    lease = Lease.parse(body)
    assert (lease.mark.namespace, lease.terms.hostname, lease.terms.ttl) == ("team-a", "shop", 60)
    assert lease.terms.withdrawn_at.year == 2026
    assert (lease.terms.version, lease.terms.exits) == (version, exits)
    assert lease_name(lease.terms.address) == body["metadata"]["name"]


@pytest.mark.not_copied
def test_the_readme_lists_every_reason_and_no_other():
    from_the_helper = {"BackendUnreachable", "ObjectRefused"}
    in_the_helpers_readme = {"Provisioning"}
    makers = ("Blocked", "NotServed", "Wait")
    reported = from_the_helper | {"ExitNamespaceMissing", "ExitNotAccepted"}
    for source in (ROOT / "wormhole_operator").rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in makers:
                reported.add(node.args[node.func.id == "Wait"].value)
    table = (ROOT / "README.md").read_text().partition("## Reasons")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == reported - in_the_helpers_readme
