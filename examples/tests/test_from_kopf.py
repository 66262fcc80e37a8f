"""A kopf operator moves to the helper and back, with live objects, judged at PostgreSQL."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
import schemas_after
import yaml

from finalizer_tools.sandbox import environment
from finalizer_tools.testing import crash_test, eventually
from support import ROOT
from support.recipes import records_in, running, tool
from support.shelves import conditions, remove

pytestmark = pytest.mark.slow

FOLDER = ROOT / "examples/from-kopf"
KOPFS, OURS = "kopf.zalando.org/KopfFinalizerMarker", "legacy.example.com/cleanup"


class Project:
    def __init__(self, sandbox, postgres, namespace, folder):
        self.cluster, self.postgres, self.namespace = sandbox.cluster, postgres, namespace
        self.prefix, self.log = namespace.replace("-", "_"), folder / "kopf.log"
        self.env = environment.for_child(folder) | sandbox.env
        self.env |= {"FINALIZERS_NAMESPACE": sandbox.namespace, "FINALIZERS_LATE_CALL_WINDOW": "1s"}

    def install(self, stage):
        self.cluster.install_crd(yaml.safe_load((FOLDER / f"crd-{stage}.yaml").read_text()))

    def kopf(self, *files, scope="-A"):
        return [sys.executable, "-m", "kopf", "run", "--standalone", scope, *map(str, files)]

    @contextmanager
    def runs(self, stage, *more):
        with running(self.kopf(FOLDER / f"schemas_{stage}.py", *more), self.log, self.env) as kopf:
            yield
        assert kopf.returncode == 0, self.log.read_text()

    def create(self, name, **meta):
        return self.cluster.create(
            {
                "apiVersion": "legacy.example.com/v1",
                "kind": "Schema",
                "metadata": {"name": name, "namespace": self.namespace} | meta,
                "spec": {"name": f"{self.prefix}_{name}", "team": "shop"},
            }
        )

    def made_by_kopf(self, *names):
        with self.runs("before"):
            bodies = [self.create(name) for name in names]
            return [self.cluster.wait(body, lambda b: b["status"]["create"]) for body in bodies]

    def schemas(self):
        rows = self.postgres.execute("SELECT nspname FROM pg_namespace ORDER BY 1")
        return [name.rpartition("_")[2] for [name] in rows if name.startswith(self.prefix)]


@pytest.fixture
def project(sandbox, cluster, postgres, namespace, tmp_path):
    project = Project(sandbox, postgres, namespace, tmp_path)
    project.install("before")
    yield project
    print(project.log.read_text() if project.log.exists() else "")
    for body in cluster.list("Schema.legacy.example.com", namespace):
        cluster.patch(body, {"metadata": {"finalizers": None}})
        cluster.delete(body)


def test_live_objects_are_carried_across_and_back(cluster, project):
    names = ("kept", "dying", "dropped", "strange", "edited", "usurped")
    kept, dying, dropped, strange, edited, usurped = project.made_by_kopf(*names)
    cluster.patch(edited, {"spec": {"name": f"{project.prefix}_other"}})
    project.postgres.execute(f"CREATE TABLE {project.prefix}_kept.orders ()")
    cluster.delete(dying)
    # The author's rule does not cover this one, so nothing shows that its schema is its own.
    odd = {"create": {"schema": None, "id": 7}}
    cluster.patch(strange, {"status": odd}, "status")
    project.install("after")

    with project.runs("after"):
        cluster.wait_gone(dying)
        moved = cluster.wait_ready(kept)
        assert moved["status"]["create"] == kept["status"]["create"]
        assert moved["metadata"]["finalizers"] == [OURS]
        remove(cluster, cluster.wait_ready(dropped))
        remove(cluster, cluster.wait_reason(strange, "Conflict"))
        # A new leader repeats, for the late-call window, a cleanup that was due before it began.
        eventually(lambda: len(records_in(cluster, project.namespace)) == 1)
        [record] = records_in(cluster, project.namespace)
        assert (record["state"], record["inheritedStatus"]["create"]) == ("Retained", {"id": 7})

        cluster.wait_reason(edited, "NotInherited")

        # Once an object has been taken over, an unmarked schema of its name is someone else's.
        schema = cluster.wait_ready(usurped)["spec"]["name"]
        project.postgres.execute(f"DROP SCHEMA {schema}; CREATE SCHEMA {schema}")
        remove(cluster, usurped)

        new = cluster.wait_ready(project.create("new"))
        cluster.patch(new, {"spec": {"team": "billing"}})
        eventually(lambda: "belongs to the team 'billing'" in project.log.read_text())
    assert project.schemas() == ["edited", "kept", "new", "strange", "usurped"]
    project.postgres.execute(f"SELECT FROM {project.prefix}_kept.orders")

    back = [sys.executable, schemas_after.__file__, "release-all", "--replace-with", KOPFS]
    subprocess.run(back, env=project.env, check=True)
    assert cluster.read(new)["metadata"]["finalizers"] == [KOPFS]
    with project.runs("before"):
        remove(cluster, kept)
        remove(cluster, new)
    assert project.schemas() == ["edited", "strange", "usurped"]
    assert "already exists" not in project.log.read_text().rpartition("stopping")[2]


def test_kopf_keeps_its_finalizer_until_the_controller_has_cleaned_up(sandbox, cluster, project):
    [body] = project.made_by_kopf("data")
    cluster.delete(body)
    project.install("after")
    target = ["sch/data", "-n", project.namespace]
    project.env["PGPORT"], port = str(sandbox.port("etcd")), project.env["PGPORT"]
    with project.runs("after"):
        assert "Inherited" in conditions(cluster.wait_reason(body, "BackendUnreachable"))
        eventually(lambda: "has yet to clean up" in project.log.read_text())
        assert "PostgreSQL does not answer" in tool(cluster, "why", *target)
        tool(cluster, "release", *target, f"--finalizer={KOPFS}", "--yes")
        assert "Deferred" in tool(cluster, "leftovers", "-n", project.namespace)

    project.env["PGPORT"] = port
    with project.runs("after"):  # The record has the old status, so the rule still applies.
        eventually(lambda: not records_in(cluster, project.namespace))
    assert project.schemas() == []


def test_a_timer_that_needs_kopfs_finalizer_starts_no_fight(cluster, project, tmp_path):
    timer = "import kopf\n@kopf.timer('legacy.example.com', 'v1', 'schemas', interval=0.2)\n"
    (tmp_path / "timer.py").write_text(timer + "def tick(logger, **_): logger.info('tock')\n")
    [body] = project.made_by_kopf("data")
    project.install("after")
    with project.runs("after", tmp_path / "timer.py"):
        cluster.wait_ready(body)
        settled = cluster.wait(body, lambda b: set(b["metadata"]["finalizers"]) == {OURS, KOPFS})
        ticks = project.log.read_text().count("tock")
        eventually(lambda: project.log.read_text().count("tock") > ticks + 5)
        assert cluster.read(body)["metadata"]["finalizers"] == settled["metadata"]["finalizers"]
        assert "destroyed: schema" in tool(cluster, "preview", "sch/data", "-n", project.namespace)
        remove(cluster, body)
    assert project.schemas() == []


FAREWELL = """
import kopf, pathlib
@kopf.on.delete("legacy.example.com", "v1", "schemas", backoff=0.5)
def farewell(name, **_):
    (pathlib.Path(__file__).with_name("ready") / name).touch()
"""


def test_a_remaining_delete_handler_runs_to_its_end(cluster, project, tmp_path):
    (tmp_path / "farewell.py").write_text(FAREWELL)
    bodies = dying, live = project.made_by_kopf("dying", "live")
    cluster.delete(dying)
    project.install("after")
    with project.runs("after", tmp_path / "farewell.py"):
        cluster.wait(live, lambda now: set(now["metadata"]["finalizers"]) == {OURS, KOPFS})
        cluster.delete(cluster.wait_ready(live))
        for body in bodies:
            cluster.wait_reason(body, "KopfHandlers")
        (tmp_path / "ready").mkdir()
        for body in bodies:
            cluster.wait_gone(body)
        eventually(lambda: not records_in(cluster, project.namespace))
    assert {each.name for each in (tmp_path / "ready").iterdir()} == {"dying", "live"}
    assert project.schemas() == []


def refusal(project, **options):
    command = project.kopf(schemas_after.__file__, **options)
    done = subprocess.run(command, env=project.env, capture_output=True, text=True, timeout=120)
    assert done.returncode != 0
    return done.stderr


def test_start_up_says_what_the_crd_lacks(project):
    said = refusal(project)
    for lack in ("the annotation", "the field spec.adopt", "self == oldSelf on spec.name"):
        assert lack in said
    assert "recoveryWindow" not in said  # A CRD need not offer one.
    assert "status." not in said.partition("lacks")[2].partition("\n")[0]


def test_one_namespace_is_refused(project):
    assert "needs --all-namespaces" in refusal(project, scope="--namespace=default")


def test_it_passes_the_crash_test_which_keeps_its_crd(sandbox, cluster, project):
    def sample(name):
        return {"spec": {"name": f"{project.prefix}_{name[-8:]}"}}

    assert crash_test(sandbox, schemas_after.controller, sample, project.schemas, env=project.env)
    crd = cluster.get("CustomResourceDefinition", "schemas.legacy.example.com")["spec"]
    assert (crd["names"]["shortNames"], len(crd["versions"])) == (["sch"], 2)
