"""gitops/ under a real Argo CD, from the first sync to the root's deletion, in this order."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from finalizer_tools.testing import eventually
from support.deployed import KINDS, OPERATORS, ROOT, SLOW, connected, credentials, records, run

pytestmark = pytest.mark.timeout(900)

APPLICATIONS = {"finalizers", *OPERATORS, "backends", "workloads"}
BACKENDS = ("BackupLocation", "DatabaseServer", "WormholePool")
EVERYWHERE = {"s3", "database", "role", "dns", "lease"}


class Fork:
    """A copy of the repository that Argo CD reads."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        for name in ("charts", "gitops"):
            shutil.copytree(ROOT / name, folder / name)
        shutil.copy(ROOT / ".gitignore", folder)
        self.git("init", "--quiet")

    def git(self, *args):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return run("git", *author, "-c", "commit.gpgSign=false", *args, cwd=self.folder).stdout

    def edit(self, path, old, new=""):
        file = self.folder / "gitops" / path
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        self.revision = self.git("rev-parse", "HEAD").strip()

    def app(self, name):
        return self.cluster.get("Application", name, "argocd")

    def refresh(self, name, how="normal"):
        """The Application, once it has compared the cluster with the last commit."""
        key = "argocd.argoproj.io/refresh"
        app = self.cluster.patch(self.app(name), {"metadata": {"annotations": {key: how}}})
        return self.cluster.wait(
            app,
            lambda now: (
                key not in now["metadata"].get("annotations", {})
                and now["status"]["sync"]["revision"] == self.revision
            ),
            SLOW,
        )

    def wait_settled(self, *names):
        def settled():
            apps = {app["metadata"]["name"]: app for app in self.cluster.list("Application")}
            states = {name: state(apps.get(name, {})) for name in names}
            assert set(states.values()) == {("Synced", "Healthy", "Succeeded")}, states
            return True

        eventually(settled, 2 * SLOW)


def state(app):
    status = app.get("status", {})
    return (
        status.get("sync", {}).get("status"),
        status.get("health", {}).get("status"),
        status.get("operationState", {}).get("phase"),
    )


def created(obj):
    return obj["metadata"]["creationTimestamp"]


@pytest.fixture(scope="module", autouse=True)
def fork(cluster, tmp_path_factory):
    """Does what docs/gitops.md says."""
    fork = Fork(cluster, tmp_path_factory.mktemp("fork"))
    example = "https://git.example.com/you/finalizer-suite.git"
    fork.edit("repository/repository.yaml", example, fork.folder.as_uri())
    fork.commit()
    health = fork.folder / "gitops/health.yaml"
    cluster.kubectl("-n", "argocd", "patch", "configmap", "argocd-cm", "--patch-file", health)
    cluster.kubectl("apply", "--kustomize", fork.folder / "gitops/bootstrap/dev")
    fork.wait_settled(*APPLICATIONS)
    return fork


@pytest.fixture(scope="module")
def backends(cluster, fork):
    with connected(cluster) as backends:
        yield backends


def test_the_waves_create_operators_then_backends_then_workloads(cluster, fork, backends):
    def ready_since(obj, condition):
        (found,) = [each for each in obj["status"]["conditions"] if each["type"] == condition]
        assert found["status"] == "True"
        return found["lastTransitionTime"]

    for name in OPERATORS:
        operator = cluster.get("Deployment", name, name)
        assert ready_since(operator, "Available") <= created(fork.app("backends"))
    for kind in BACKENDS:
        assert ready_since(cluster.get(kind, "default"), "Ready") <= created(fork.app("workloads"))
    assert backends.holding("shop") == EVERYWHERE | {"exit"}
    assert backends.holding("blog") == EVERYWHERE


def test_no_difference_lasts_and_a_new_sync_keeps_the_credentials(cluster, fork):
    before = credentials(cluster)
    fork.commit()
    with ThreadPoolExecutor() as pool:
        for app in pool.map(lambda name: fork.refresh(name, "hard"), APPLICATIONS):
            assert state(app) == ("Synced", "Healthy", "Succeeded"), app["metadata"]["name"]
            assert app["status"]["operationState"]["syncResult"]["revision"] != fork.revision

    app = fork.app("backends")
    options = app["spec"]["syncPolicy"]["syncOptions"]
    cluster.patch(app, {"operation": {"sync": {"revision": fork.revision, "syncOptions": options}}})
    cluster.wait(
        app, lambda now: now["status"]["operationState"]["syncResult"]["revision"] == fork.revision
    )
    fork.wait_settled("backends")
    assert credentials(cluster) == before


def test_a_prune_that_is_reverted_within_the_window_keeps_the_data(cluster, fork, backends):
    def sync(path, old, new):
        fork.edit(f"workloads/shop/{path}", old, new)
        fork.commit()
        fork.refresh("workloads")

    database = cluster.get("Database", "shop", "shop")
    sync("database.yaml", "spec:", "spec:\n  recoveryWindow: 1h")
    cluster.wait(database, lambda now: now["spec"]["recoveryWindow"], SLOW)
    fork.wait_settled("workloads")
    backends.sql("CREATE TABLE orders AS SELECT 42", dbname="shop")

    sync("kustomization.yaml", "database.yaml, web", "web")
    cluster.wait_gone(database, SLOW)
    sync("kustomization.yaml", "web", "database.yaml, web")
    cluster.wait_reason(database, "Conflict", SLOW)
    eventually(lambda: [each.get("held") for each in records(cluster)] == ["Wanted"])
    eventually(lambda: state(fork.app("workloads"))[1] == "Degraded", SLOW)

    sync("database.yaml", "recoveryWindow: 1h", "adopt: true")
    cluster.wait_ready(database, SLOW)
    assert backends.sql("SELECT * FROM orders", dbname="shop") == [(42,)]
    fork.wait_settled("workloads")
    eventually(lambda: records(cluster) == [])


def test_removing_a_workload_from_git_cleans_its_backends(cluster, fork, backends):
    shop = {each for each in backends.contents() if "shop" in each[1]}
    fork.edit("workloads/dev/kustomization.yaml", "  - ../blog\n")
    fork.commit()
    fork.refresh("workloads")

    eventually(lambda: not any(cluster.list(kind, "blog") for kind in KINDS), SLOW)
    assert not backends.holding("blog")
    assert shop <= backends.contents()
    fork.wait_settled("workloads")


def test_a_prune_takes_no_crd_no_operator_namespace_and_no_production_database(
    cluster, fork, backends
):
    base = fork.revision
    database = cluster.get("Database", "shop", "shop")
    # Production's workloads, with the image that this cluster has.
    fork.edit("workloads/dev/kustomization.yaml", "../shop", "../prod")
    fork.edit("workloads/prod/kustomization.yaml", "name: localhost/", "name: unused/")
    fork.commit()
    fork.refresh("workloads")
    cluster.wait(database, lambda now: now["spec"]["deletionPolicy"] == "Retain")
    fork.wait_settled("workloads")

    fork.edit("workloads/shop/kustomization.yaml", "database.yaml, ")
    fork.edit("apps/base/kustomization.yaml", "  - ../../../charts/namespaces  # wave 0\n")
    (fork.folder / "charts/database-operator/generated/crds.yaml").write_text("items: []\n")
    fork.commit()

    def namespace_is_spared(root):
        result = root["status"]["operationState"]["syncResult"]
        found = {each["status"] for each in result["resources"] if each["kind"] == "Namespace"}
        return result["revision"] == fork.revision and found == {"PruneSkipped"}

    workloads = fork.refresh("workloads")
    cluster.wait(fork.refresh("finalizers"), namespace_is_spared, SLOW)
    # Argo CD 3.4 forgets a CRD that leaves git, so it does not even get as far as the annotation.
    operator = fork.refresh("database-operator")["status"]
    assert operator["sync"]["status"] == "Synced"
    assert "CustomResourceDefinition" not in {each["kind"] for each in operator["resources"]}
    cluster.wait(workloads, lambda now: "confirm" in now["status"]["operationState"]["message"])
    for obj in (
        cluster.read(database),
        *(cluster.get("Namespace", name) for name in OPERATORS),
        cluster.get("CustomResourceDefinition", "databases.database.example.com"),
    ):
        assert "deletionTimestamp" not in obj["metadata"]
    assert {"database", "role"} <= backends.holding("shop")

    # Back out as `argocd app terminate-op` and then `git revert` would. A sync that begins
    # while the last one is ending can be terminated with it, and Argo CD does not retry that.
    cluster.patch(workloads, {"status": {"operationState": {"phase": "Terminating"}}})
    cluster.wait(workloads, lambda now: state(now)[2] == "Failed" and "operation" not in now, SLOW)
    fork.refresh("workloads")
    fork.git("checkout", base, "--", ".")
    fork.commit()
    for name in ("workloads", "database-operator", "finalizers"):
        fork.refresh(name)
    cluster.wait(database, lambda now: now["spec"]["deletionPolicy"] == "Delete", SLOW)
    fork.wait_settled(*APPLICATIONS)


def test_deleting_the_root_leaks_nothing_and_leaves_nothing_stuck(cluster, fork, backends):
    # The demo servers go too, and their data with them. This pause is the moment to judge.
    pause = {"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/pause"}
    held = [cluster.patch(cluster.get(kind, "default"), [pause]) for kind in BACKENDS]
    root = fork.app("finalizers")
    assert backends.holding("shop") == EVERYWHERE | {"exit"}

    cluster.delete(root)

    for obj in held:
        cluster.wait(obj, lambda now: now["metadata"]["finalizers"] == [pause["value"]], SLOW)
    assert not fork.app("workloads")
    assert not any("deletionTimestamp" in fork.app(name)["metadata"] for name in OPERATORS)
    assert backends.contents() == set()
    for obj in held:
        cluster.patch(obj, {"metadata": {"finalizers": None}})

    cluster.wait_gone(root, SLOW)
    for kind in ("Application", *KINDS, *BACKENDS):
        assert cluster.list(kind) == []
    for name in OPERATORS:
        assert cluster.list("Deployment", name) == cluster.list("Secret", name) == []
        assert cluster.get("Namespace", name)["status"]["phase"] == "Active"
    assert records(cluster) == []
    assert not any(cluster.get("Namespace", name) for name in ("shop", "storefront", "blog"))
