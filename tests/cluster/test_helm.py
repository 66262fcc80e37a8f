"""One deployment, from `make deploy` to `make undeploy`. The tests run in this order."""

import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml

from finalizer_tools.testing import eventually
from support.charts import program
from support.deployed import KINDS, NAMESPACE, OPERATORS, ROOT, SLOW, connected, managed, run

pytestmark = pytest.mark.timeout(900)

REPLICAS = {"app.kubernetes.io/component": "operator"}


def make(cluster, target, check=True):
    # With INSTALLED empty, make leaves alone the environment that these tests are running in.
    return run("make", target, f"CONTEXT={cluster.context}", "INSTALLED=", check=check)


def helm(cluster, *args, version=4, check=True):
    flags = ["--kube-context", cluster.context, "--namespace", NAMESPACE]
    return run(program(f"helm{version}"), *flags, *args, check=check)


def side_by_side(function, items):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(function, items))


def pods(cluster):
    return {pod["metadata"]["name"]: pod for pod in cluster.list("Pod", NAMESPACE, REPLICAS)}


@pytest.fixture(scope="module", autouse=True)
def backends(cluster):
    program("helm3"), program("helm4")
    make(cluster, "deploy")
    with connected(cluster) as backends:
        yield backends


@contextmanager
def blocked_deletion(cluster, backends, namespace, **spec):
    """A deleted Database whose cleanup cannot finish until the block ends."""
    database = cluster.wait_ready(cluster.create(managed("Database", namespace, "held", **spec)))
    ((role,),) = backends.sql("SELECT datdba::regrole::text FROM pg_database WHERE datname='held'")
    backends.sql(f"CREATE SCHEMA elsewhere AUTHORIZATION {role}")
    try:
        cluster.delete(database)
        yield database
    finally:
        backends.sql("DROP SCHEMA elsewhere")


def test_two_replicas_of_each_operator_run_under_the_restricted_policy(cluster):
    labels = cluster.get("Namespace", NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    for name in OPERATORS:
        assert cluster.get("Deployment", name, NAMESPACE)["status"]["readyReplicas"] == 2
        budget = cluster.get("PodDisruptionBudget", name, NAMESPACE)
        cluster.wait(budget, lambda now: now["status"]["disruptionsAllowed"] == 1)


@pytest.mark.parametrize(
    ("operator", "library"), list(zip(OPERATORS, ["boto3", "psycopg", "dns"], strict=True))
)
def test_an_image_is_unprivileged_and_has_only_its_own_extra(cluster, operator, library):
    look = """if True:
        import importlib.util, json, os
        names = ["boto3", "psycopg", "dns", "moto", "typer", "hatchling"]
        found = [name for name in names if importlib.util.find_spec(name)]
        print(json.dumps([os.getuid(), bool(os.statvfs("/").f_flag & os.ST_RDONLY), found]))"""
    seen = cluster.kubectl(
        "exec", "-n", NAMESPACE, f"deploy/{operator}", "--", "python", "-c", look
    )
    assert json.loads(seen.stdout) == [10001, True, [library]]


def test_helm_test_passes(cluster):
    for done in side_by_side(lambda name: helm(cluster, "test", name), OPERATORS):
        assert re.search(r"Phase:\s+Succeeded", done.stdout)


def test_the_e2e_suite_passes_and_leaves_nothing(cluster, backends):
    summary = make(cluster, "e2e-cluster").stdout
    print(summary)
    assert re.search(r"\b[1-9]\d+ passed", summary)
    eventually(lambda: not any(cluster.list(kind) for kind in KINDS))


def test_a_request_reaches_a_workload_through_a_wormhole_and_through_its_exit(cluster, backends):
    shop = ROOT / "gitops/workloads/shop"
    cluster.kubectl("apply", "--kustomize", shop)
    address = cluster.wait_ready(cluster.get("Wormhole", "shop", "shop"))["status"]["address"]
    fetch = """if True:
        import sys, time, urllib.request
        for url in sys.argv[1:]:
            for _ in range(120):
                try:
                    print(urllib.request.urlopen(url, timeout=1).read().decode())
                    break
                except OSError:
                    time.sleep(0.5)"""
    _, web = yaml.safe_load_all((shop / "web.yaml").read_text())
    image = web["spec"]["template"]["spec"]["containers"][0]["image"]
    cluster.kubectl("rollout", "status", "-n", "shop", "deployment/web", f"--timeout={SLOW}s")
    cluster.kubectl(
        *("run", "visitor", "-n", "storefront", "--restart=Never", f"--image={image}", "--"),
        *("python", "-c", fetch, f"http://{address}/", "http://shop.storefront.svc/"),
    )
    visitor = cluster.get("Pod", "visitor", "storefront")
    cluster.wait(visitor, lambda now: now["status"]["phase"] == "Succeeded", SLOW)
    answers = cluster.kubectl("logs", "-n", "storefront", "visitor").stdout.splitlines()
    assert answers == ["Welcome to the shop."] * 2

    cluster.kubectl("delete", "--kustomize", shop, "--wait=false")
    eventually(lambda: not backends.holding("shop"))


def test_a_rolling_upgrade_in_the_middle_of_deletions_loses_nothing(cluster, backends, namespace):
    before = backends.contents()
    kept = [cluster.create(managed(kind, namespace, "kept")) for kind in KINDS]
    side_by_side(cluster.wait_ready, kept)
    backends.sql("CREATE TABLE orders AS SELECT 42", dbname="kept")
    with_kept, old, deleted = backends.contents(), pods(cluster), []
    credentials = [each["data"] for each in cluster.list("Secret", NAMESPACE, "!owner")]

    def upgrade(name):
        change = ["--reuse-values", "--set", "settings.logFormat=json"]
        helm(cluster, "upgrade", name, f"charts/{name}", *change)
        cluster.kubectl("rollout", "status", "-n", NAMESPACE, f"deploy/{name}", "--timeout=4m")

    with blocked_deletion(cluster, backends, namespace) as held, ThreadPoolExecutor() as pool:
        cluster.wait(held, lambda now: now["status"]["cleanup"])
        upgrades = [pool.submit(upgrade, name) for name in OPERATORS]
        upgrades.append(
            pool.submit(helm, cluster, "upgrade", "demo-backends", "charts/demo-backends")
        )
        # Deletions keep coming for as long as any old replica lives.
        for n in itertools.count():
            batch = [cluster.create(managed(kind, namespace, f"churn{n}")) for kind in KINDS]
            for obj in batch:
                deleted.append(cluster.wait_ready(obj, SLOW))
                cluster.delete(obj)
            for each in upgrades:
                if each.done():
                    each.result()
            if all(each.done() for each in upgrades) and not old.keys() & pods(cluster).keys():
                break
        assert cluster.read(held), "the old leader began this deletion, and a new one must end it"

    for obj in [held, *deleted]:
        cluster.wait_gone(obj, SLOW)
    assert backends.contents() == with_kept
    assert backends.sql("SELECT * FROM orders", dbname="kept") == [(42,)]
    assert not [each for each in cluster.leftovers() if each["owner"]["namespace"] == namespace]
    assert [each["data"] for each in cluster.list("Secret", NAMESPACE, "!owner")] == credentials
    for pod in pods(cluster).values():
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0

    for obj in kept:
        cluster.delete(obj)
    eventually(lambda: backends.contents() == before)


def test_uninstall_refuses_and_lists_what_needs_the_operator(cluster, backends, namespace):
    backup = cluster.wait_ready(cluster.create(managed("Backup", namespace, "live")))
    with blocked_deletion(cluster, backends, namespace, cleanupTimeout="1s") as database:
        cluster.wait_gone(database)
        record = f"leftover-{database['metadata']['uid']}"

        undeploy = make(cluster, "undeploy", check=False)
        assert undeploy.returncode != 0
        assert "live" in undeploy.stdout
        assert database["metadata"]["uid"] in undeploy.stdout

        def refused(case):
            name, version, listed = case
            done = helm(cluster, "uninstall", name, version=version, check=False)
            assert done.returncode != 0
            assert listed in done.stdout
            # The advice that it prints makes the release upgradable again.
            advice = re.search(r"helm (rollback --namespace \S+ \S+ \d+)", done.stdout)[1]
            helm(cluster, *advice.split())
            status = json.loads(helm(cluster, "status", name, "--output=json").stdout)
            assert status["info"]["status"] == "deployed"

        side_by_side(
            refused,
            [
                ("backup-operator", 4, f"Backup {namespace}/live"),
                ("database-operator", 3, f"{record}, for Database {namespace}/held"),
            ],
        )

    # The operators are still there, and finish both.
    cluster.delete(backup)
    cluster.wait_gone(backup)
    eventually(lambda: not backends.holding("held") and not backends.holding("live"), SLOW)
    eventually(lambda: not cluster.get("ConfigMap", record, NAMESPACE))


def test_uninstall_then_succeeds_and_keeps_the_crds(cluster):
    make(cluster, "undeploy")

    assert not cluster.list("Deployment", NAMESPACE)
    assert not cluster.list("Secret", NAMESPACE)
    assert not any(cluster.get("ClusterRole", name) for name in OPERATORS)
    for kind in (*KINDS, "BackupLocation", "DatabaseServer", "WormholePool"):
        assert cluster.list(kind) == []
