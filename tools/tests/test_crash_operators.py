"""The three operators survive a crash at every point."""

import pytest

from backup_operator.main import controller as backups
from database_operator.main import controller as databases
from finalizer_tools.testing import crash_test
from wormhole_operator.main import controller as wormholes

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:the crash test did not get")]


def assert_covers(tried, *points):
    for point in points:
        for side in ("before", "after"):
            assert any(f"{side} {point}" in each for each in tried), f"no crash {side} {point}"


def test_a_backup_survives_any_crash(sandbox, s3):
    sandbox.install("backup-operator")

    def exists():
        keys = s3.list_objects_v2(Bucket="backups").get("Contents", [])
        uploads = s3.list_multipart_uploads(Bucket="backups").get("Uploads", [])
        return [each["Key"] for each in keys + uploads]

    tried = crash_test(sandbox, backups, {"spec": {"location": "default"}}, exists)

    assert_covers(tried, "the step store-archive", "the step release-prefix")


def test_a_database_survives_any_crash(sandbox, postgres):
    sandbox.install("database-operator")
    query = """SELECT 'role ' || rolname FROM pg_roles
               UNION SELECT 'database ' || datname FROM pg_database"""

    tried = crash_test(
        sandbox,
        databases,
        lambda name: {"spec": {"name": name}},
        lambda: postgres.execute(query),
        foreign=lambda name: postgres.execute(f'CREATE ROLE "{name}"'),
    )

    assert_covers(tried, "the write POST secrets", "the step drop-database")


def test_a_wormhole_survives_any_crash(sandbox, cluster, dns, request):
    sandbox.install("wormhole-operator")
    spec, secret = sandbox.backend("dns")
    pool = cluster.add_backend(
        "WormholePool", spec | {"ranges": ["100.70.0.0/24"], "ttl": 1}, secret
    )
    request.addfinalizer(lambda: cluster.delete(pool))
    guest = cluster.new_namespace(annotations={"wormhole.example.com/accept-from": "*"})

    def sample(name):
        spec = {"hostname": name, "selector": {"app": "shop"}, "ports": [{"port": 80}]}
        return {"spec": spec | {"pool": pool["metadata"]["name"], "exits": [guest]}}

    def exists():
        objects = cluster.list("Lease", sandbox.namespace, "wormhole.example.com/name")
        objects += cluster.list("Service", guest)
        return [*dns.records(), *(each["metadata"]["name"] for each in objects)]

    def foreign(name):
        dns.add(name, "A", "192.0.2.1")

    tried = crash_test(sandbox, wormholes, sample, exists, foreign=foreign)

    assert_covers(tried, "the write POST leases", "the write DELETE leases", "the step close-exits")


def test_a_sample_on_a_missing_backend_is_refused_by_name(sandbox):
    with pytest.raises(AssertionError, match='names the BackupLocation "nowhere"'):
        crash_test(sandbox, backups, {"spec": {"location": "nowhere"}}, list)
