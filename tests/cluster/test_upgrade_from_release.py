"""`helm upgrade` from the last release's charts and images, in the namespace that they shared."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from finalizer_tools.testing import eventually
from support.charts import program
from support.deployed import (
    KINDS,
    OPERATORS,
    ROOT,
    SLOW,
    blocked_deletion,
    connected,
    credentials,
    forget_the_operators,
    helm,
    make,
    managed,
    records,
    run,
    side_by_side,
)
from support.release import RELEASES, Release

pytestmark = pytest.mark.timeout(1200)

SHARED = "finalizers-system"


def replicas(cluster):
    found = cluster.list("Pod", labels="app.kubernetes.io/component=operator")
    return {pod["metadata"]["name"]: pod for pod in found}


def address_leases(cluster):
    found = cluster.list("Lease", SHARED, "wormhole.example.com/name")
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in found}


@pytest.fixture
def backends(cluster, tmp_path):
    """The release, installed by its own `make deploy`."""
    release = Release(RELEASES[-1], tmp_path).directory
    # The demo servers' data goes with their Pods, so they have today's image from the start.
    chart = "charts/demo-backends/Chart.yaml"
    (release / chart).write_text((ROOT / chart).read_text())
    programs = f"HELM={program('helm4')}", f"KUBECTL={program('kubectl')}"
    run("make", "deploy", f"CONTEXT={cluster.context}", "INSTALLED=", *programs, cwd=release)
    with connected(cluster) as backends:
        yield backends
    make(cluster, "undeploy")
    forget_the_operators(cluster, SHARED, *OPERATORS)


def upgrade(cluster, name):
    """As the changelog says."""
    run(program("helm4"), "dependency", "update", "--skip-refresh", f"charts/{name}")
    helm(cluster, SHARED, "upgrade", name, f"charts/{name}", "--reset-then-reuse-values")
    cluster.kubectl("rollout", "status", "-n", SHARED, f"deploy/{name}", f"--timeout={2 * SLOW}s")


def test_an_upgrade_keeps_objects_deletions_windows_and_addresses(cluster, backends, namespace):
    def ready(name, **spec):
        created = [cluster.create(managed(kind, namespace, name, **spec)) for kind in KINDS]
        return [cluster.wait_ready(each, SLOW) for each in created]

    live, in_window = ready("live"), ready("undone", recoveryWindow="1h")
    for name in ("live", "undone"):
        backends.sql("CREATE TABLE orders AS SELECT 42", dbname=name)
    before, addresses, secrets = backends.contents(), address_leases(cluster), credentials(cluster)
    for obj in in_window:
        cluster.delete(obj)
        cluster.wait_gone(obj)
    old, deleted = replicas(cluster), []

    with blocked_deletion(cluster, backends, namespace) as held, ThreadPoolExecutor() as pool:
        cluster.wait(held, lambda now: now["status"]["cleanup"])
        upgrades = [pool.submit(upgrade, cluster, name) for name in OPERATORS]
        # Deletions keep coming for as long as any old replica lives.
        for n in itertools.count():
            deleted += (batch := ready(f"churn{n}"))
            for obj in batch:
                cluster.delete(obj)
            finished = [each.result() for each in upgrades if each.done()]
            if len(finished) == len(upgrades) and not old.keys() & replicas(cluster).keys():
                break
        assert cluster.read(held), "the old leader began this deletion, and a new one must end it"

    for obj in [held, *deleted]:
        cluster.wait_gone(obj, SLOW)
    new = replicas(cluster)
    images = [
        {pod["spec"]["containers"][0]["image"] for pod in pods.values()} for pods in (old, new)
    ]
    assert not images[0] & images[1]
    assert {pod["status"]["containerStatuses"][0]["restartCount"] for pod in new.values()} == {0}

    make(cluster, "deploy")
    assert replicas(cluster).keys() == new.keys(), (
        "`make deploy` leaves the operators where they are"
    )
    assert credentials(cluster) == secrets
    eventually(lambda: {each["owner"]["name"] for each in records(cluster)} == {"undone"}, SLOW)
    assert [each["state"] for each in records(cluster)] == ["Retained"] * 3

    adopters = ready("undone", adopt=True)
    side_by_side(cluster.wait_ready, live)
    assert backends.contents() >= {each for each in before if each[0] != "s3"}
    assert backends.holding("undone") == backends.holding("live") >= {"s3", "database", "dns"}
    assert not backends.holding("churn") and not backends.holding("held")
    assert address_leases(cluster) == addresses
    for name in ("live", "undone"):
        assert backends.sql("SELECT * FROM orders", dbname=name) == [(42,)]

    for obj in [*live, *adopters]:
        cluster.delete(obj)
    for obj in [*live, *adopters]:
        cluster.wait_gone(obj, SLOW)
    eventually(lambda: not backends.contents() and not records(cluster), SLOW)
