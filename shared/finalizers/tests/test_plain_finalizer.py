"""`Finalizer` under `kopf run`, judged at the files that its operator makes."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
import yaml

from finalizer_tools.sandbox import environment
from finalizer_tools.testing import eventually
from support import ROOT
from support.recipes import running
from support.shelves import remove
from support.webhooks import slow_delete

OURS, KOPFS = "plain.test/cleanup", "kopf.zalando.org/KopfFinalizerMarker"
CRD = yaml.safe_load(
    (ROOT / "tests/support/check/crd.yaml")
    .read_text()
    .replace("check.example.com", "plain.test")
    .replace("bucket:", "size:")
    .replace("buckets", "chits")
    .replace("Bucket", "Chit")
)


class Chits:
    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.log = cluster, folder, folder / "log"
        self.namespace, self.kubeconfig = cluster.new_namespace(), cluster.kubeconfig
        cluster.install_crd(CRD)
        (folder / "calls").touch()

    def runs(self, stage):
        command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", self.namespace]
        env = environment.for_child(self.folder) | {"KUBECONFIG": str(self.kubeconfig)}
        env |= {"FOLDER": str(self.folder), "STAGE": stage}
        return running([*command, "tests/support/plain_kopf.py"], self.log, env)

    def create(self, name, **meta):
        metadata = {"name": name, "namespace": self.namespace} | meta
        body = {"apiVersion": "plain.test/v1", "kind": "Chit", "metadata": metadata}
        return self.cluster.apply(body | {"spec": {"size": "1"}})

    def made(self, name, field="saw", **meta):
        return self.cluster.wait(self.create(name, **meta), lambda now: now["status"][field])

    def calls(self, name):
        lines = (self.folder / "calls").read_text().splitlines()
        return [line.split()[0] for line in lines if line.endswith(f" {name}")]

    def exists(self, name):
        return (self.folder / f"{name}.chit").exists()

    @contextmanager
    def flag(self, name):
        (self.folder / name).touch()
        yield
        (self.folder / name).unlink()

    def held_by(self, body):
        return self.cluster.read(body)["metadata"].get("finalizers", [])

    def confine_to_the_namespace(self):
        """From now on the operator has no right outside it, not even to list CRDs."""
        for command in (
            "serviceaccount chits",
            "role chits --verb=get,list,watch,patch,create --resource=chits,chits/status,events",
            f"rolebinding chits --role=chits --serviceaccount={self.namespace}:chits",
        ):
            self.cluster.kubectl("create", *command.split(), "-n", self.namespace)
        token = self.cluster.kubectl("create", "token", "chits", "-n", self.namespace).stdout
        config = yaml.safe_load(self.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token.strip()}
        self.kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(config))


@contextmanager
def new_chits(cluster, folder):
    chits = Chits(cluster, folder)
    yield chits
    print(chits.log.read_text())
    for body in cluster.list("Chit", chits.namespace) if cluster.read(CRD) else ():
        cluster.patch(body, {"metadata": {"finalizers": None}})
        cluster.delete(body)


@pytest.fixture
def chits(cluster, tmp_path):
    with new_chits(cluster, tmp_path) as chits:
        yield chits


class TestBesideOrdinaryHandlers:
    @pytest.fixture(scope="class")
    @staticmethod
    def chits(cluster, tmp_path_factory):
        with new_chits(cluster, tmp_path_factory.mktemp("chits")) as chits, chits.runs("beside"):
            yield chits

    def test_handlers_run_in_order_behind_the_finalizer(self, cluster, chits):
        body = chits.made("life", finalizers=["plain.test/old"])
        status = {"held": OURS, "create": {"file": "life.chit"}, "saw": "life.chit"}
        assert body["status"].items() >= (status | {"child": "life"}).items()
        cluster.patch(body, {"spec": {"size": "2"}})
        eventually(lambda: (chits.folder / "life.chit").read_text() == "2")
        remove(cluster, body)
        assert chits.calls("life")[-2:] == ["close", "drop"]
        assert not chits.exists("life")

    def test_a_permanent_error_holds_only_its_own_object_and_says_so(self, cluster, chits):
        body = chits.made("stuck")
        with chits.flag("fail-close-stuck"), chits.flag("fail-create-sick"):
            cluster.delete(body)
            sick = chits.create("sick")
            eventually(lambda: chits.calls("stuck").count("close") >= 3)
            remove(cluster, chits.made("well"))
            eventually(lambda: "greet" in chits.calls("sick"))
            remove(cluster, sick)
            assert "label" not in chits.calls("sick")
            assert chits.held_by(body) == [OURS] and "drop" not in chits.calls("stuck")
            [event] = [
                each
                for each in cluster.list("Event", chits.namespace)
                if each["reason"] == "CleanupBlocked"
            ]
            assert event["involvedObject"]["name"] == "stuck"
            assert "close is refused" in event["message"]
        cluster.wait_gone(body)
        assert not chits.exists("stuck")

    def test_a_remaining_delete_handler_runs_to_its_end(self, cluster, chits):
        body = chits.made("polite", labels={"farewell": ""})
        eventually(lambda: set(chits.held_by(body)) == {OURS, KOPFS})
        with chits.flag("wait"):
            cluster.delete(body)
            eventually(lambda: chits.held_by(body) == [KOPFS])
            assert not chits.exists("polite")
        cluster.wait_gone(body)
        assert chits.calls("polite")[-1] == "farewell"

    def test_a_built_in_object_is_cleaned_up_even_if_no_longer_selected(self, cluster, chits):
        def configmap(name, **labels):
            metadata = {"name": name, "namespace": chits.namespace, "labels": labels}
            return cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

        other, body = configmap("other"), configmap("map", chit="")
        eventually(lambda: chits.calls("map"))
        cluster.patch(body, {"metadata": {"labels": None}})
        remove(cluster, body)
        assert chits.calls("map")[-1] == "unmap"
        assert chits.calls("other") == chits.held_by(other) == []


@pytest.mark.slow
def test_a_change_of_decorators_strands_no_live_or_terminating_object(cluster, chits):
    with chits.runs("before"):
        live, dying = chits.made("live", "create"), chits.made("dying", "create")
    assert chits.held_by(live) == [KOPFS]
    cluster.delete(dying)
    with chits.flag("fail-drop-dying"), chits.runs("after") as operator:
        eventually(lambda: chits.held_by(live) == [OURS])
        eventually(lambda: chits.calls("dying").count("drop") >= 3)
    assert chits.held_by(dying) == [KOPFS]
    with chits.runs("after"):
        cluster.wait_gone(dying)
        remove(cluster, live)
    assert not chits.exists("live") and not chits.exists("dying")
    assert operator.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["after", "beside", "confined"])
def test_deleting_the_crd_keeps_the_resources_and_logs_each(cluster, chits, stage):
    if stage == "confined":
        chits.confine_to_the_namespace()
    with chits.runs(stage):
        remove(cluster, chits.made("gone"))
        chits.made("one"), chits.made("two")
        remove(cluster, CRD)
    assert [chits.exists(name) for name in ("gone", "one", "two")] == [False, True, True]
    for name in ("one", "two"):
        assert f"/{name}] The CRD is being deleted" in chits.log.read_text()


@pytest.mark.slow
def test_a_delete_that_overtakes_the_finalizer_leaks_nothing(sandbox, cluster, chits):
    body = chits.create("one")
    with ExitStack() as stack:
        with slow_delete(sandbox, body):
            stack.enter_context(chits.runs("after"))
            cluster.wait(body, lambda now: now["status"]["saw"])
        assert cluster.read(body) is None
        eventually(lambda: not chits.exists("one"))


@pytest.mark.slow
def test_the_name_that_kopf_strips_is_refused_before_it_does(cluster, chits):
    body = chits.create("one", finalizers=[OURS])
    with chits.runs("same-name") as operator:
        operator.wait(60)
    assert "use another name" in chits.log.read_text()
    assert chits.held_by(body) == [OURS]


def test_importing_the_package_does_not_import_kopf():
    program = "import sys, finalizers; sys.exit('kopf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_small_helper_has_at_most_800_lines():
    files = (ROOT / "shared/finalizers/finalizers").glob("*.py")
    assert sum(len(each.read_text().splitlines()) for each in files) <= 800
