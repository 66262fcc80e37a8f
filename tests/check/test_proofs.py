"""`make check-proofs`: the long evidence that `finalizers check` judges rightly. Not run in CI."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
import yaml

from finalizer_tools.check.plan import Plan
from finalizer_tools.check.run import run
from finalizer_tools.sandbox.operators import EXAMPLES, load
from finalizer_tools.testing import check_operator
from finalizers import manifests
from support import ROOT
from support.check import CRD, FLAWS, KOPF_OPERATOR, SAMPLE, UPDATE, bucket_operator
from support.check.store import serving
from support.recipes import dns_settings, moto_ec2, service

pytestmark = pytest.mark.timeout(3600)

WORKSHOP = ROOT / "workshop"
SETTINGS = {"FINALIZERS_IDENTITY": "check"}


def findings(command, sample, exists, crd, backend, only=(), timeout=90, **flags):
    report = run(Plan.parse(command, sample, exists, [crd], backend, only, timeout, **flags), print)
    print(report.as_text())
    if not report.checks[0].finding:
        skips = [each.reason for check in report.checks for each in check.trials_skipped]
        assert all(each.startswith("it needs --") for each in skips)
    return {each.finding.trial: each.finding.problem for each in report.checks if each.finding}


def write(path, *objects):
    path.write_text(yaml.safe_dump_all(objects))
    return path


@pytest.fixture
def store():
    with serving() as store:
        yield store


@pytest.fixture
def settings(monkeypatch):
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("flaw", FLAWS)
def test_flawed(store, flaw):
    trial, problem = FLAWS[flaw]
    flags = {"foreign": store.make_unmarked, "update": UPDATE}
    arguments = bucket_operator(flaw), SAMPLE, store.names, CRD, store.address
    assert findings(*arguments, [trial], timeout=20, **flags) == {trial: problem}


def not_passed(report):
    """Apart from those that lack their flag."""
    lacking = [each for each in report["checks"] if each["summary"].startswith("it needs --")]
    return [it["name"] for it in report["checks"] if it["result"] != "passed" and it not in lacking]


# For each exercise: the check that must fail its starter and pass its solution, and how it fails.
EXERCISES = {
    "02": [("lifecycle", "leaked")],
    "03": [
        ("crash-api/create/before-write-1/delete", "leaked"),
        ("crash-backend/delete/after-change-1", "stuck"),
    ],
    "04": [
        ("crash-api/create/after-write-1/delete", "stuck"),
        ("crash-backend/create/after-change-2/delete", "leaked"),
    ],
    "07": [("outage/delete", "leaked")],
}


@pytest.fixture
def ledger_backend(sandbox, monkeypatch):
    sandbox.ensure("postgres")
    sandbox.link("psql")
    for name, value in (sandbox.env | {"PYTHONPATH": str(WORKSHOP)}).items():
        monkeypatch.setenv(name, value)
    return f"127.0.0.1:{sandbox.port('postgres')}"


@pytest.mark.parametrize("version", ["starter", "solution"])
@pytest.mark.parametrize("number", EXERCISES)
def test_workshop(ledger_backend, number, version):
    [file] = WORKSHOP.glob(f"{number}-*/{version}/ledger_operator.py")
    command = ["sh", "-c", 'PGPORT=$CHECK_BACKEND_PORT exec kopf run -A --standalone "$0"', file]
    exists = "psql -Atc \"SELECT relname FROM pg_class WHERE relname ~ '^ledger_'\""
    sample, crd = WORKSHOP / "ledger.yaml", WORKSHOP / "crd.yaml"
    expected = dict(EXERCISES[number])

    found = findings(command, sample, exists, crd, ledger_backend, list(expected), timeout=30)

    assert found == (expected if version == "starter" else {})


@pytest.mark.parametrize(("version", "status"), [("starter", 1), ("solution", 0)])
def test_workshop_11_as_its_page_runs_it(ledger_backend, tmp_path, version, status):
    copy = shutil.copytree(WORKSHOP, tmp_path / "workshop", ignore=shutil.ignore_patterns("mine"))
    [folder] = copy.glob("11-*")
    shutil.copytree(folder / version, copy / "mine/11")

    assert subprocess.run(["sh", folder / "check.sh"]).returncode == status


@pytest.mark.parametrize("name", ["backup", "database", "wormhole"])
def test_ours(request, sandbox, settings, tmp_path, name):
    example = EXAMPLES[f"{name}-operator"]
    sandbox.ensure(example.backend)
    spec, secret = sandbox.backend(example.backend)
    server = request.getfixturevalue(example.backend)
    sample = yaml.safe_load((ROOT / f"operators/{name}/examples/{name}.yaml").read_text())

    def keys():
        stored = server.list_objects_v2(Bucket="backups").get("Contents", [])
        uploads = server.list_multipart_uploads(Bucket="backups").get("Uploads", [])
        return [each["Key"] for each in stored + uploads]

    def roles_and_databases():
        query = "SELECT rolname FROM pg_roles UNION ALL SELECT 'db ' || datname FROM pg_database"
        return server.execute(query).fetchall()

    port = {"port": "$CHECK_BACKEND_PORT"}
    own_fields, relayed, exists = {
        "backup": ({}, {"endpoint": "http://$CHECK_BACKEND"}, keys),
        "database": ({"name": "${NAME}"}, port, roles_and_databases),
        "wormhole": ({"hostname": "${NAME}"}, port | {"ttl": 1}, lambda: server.records()),
    }[name]
    sample["spec"] |= own_fields
    flags = {}
    if name == "database":
        flags["foreign"] = lambda it: server.execute(f"CREATE DATABASE {it}")
    setup = write(
        tmp_path / "setup.yaml",
        *manifests.crds(load(example.target)),
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "default", "namespace": sandbox.namespace},
            "stringData": secret,
        },
        {
            "apiVersion": sample["apiVersion"],
            "kind": example.backend_kind.partition(".")[0],
            "metadata": {"name": "default"},
            "spec": spec | relayed | {"secretName": "default"},
        },
    )

    report = check_operator(
        [f"{sysconfig.get_path('scripts')}/{name}-operator", "run"],
        apply=[setup],
        sample=write(tmp_path / "sample.yaml", sample),
        exists=exists,
        backend=f"127.0.0.1:{sandbox.port(example.backend)}",
        strict=True,
        **flags,
    )

    assert not_passed(report) == []


def check_recipe(tmp_path, script, setup, sample, exists, port):
    """Returns the names of the checks that could not be tried."""
    variables = [f"{name}={value}" for name, value in SETTINGS.items()]
    report = check_operator(
        ["env", *variables, "sh", "-c", script, sys.executable, str(ROOT / "examples")],
        apply=[write(tmp_path / "setup.yaml", *setup)] if setup else [],
        sample=write(tmp_path / "sample.yaml", sample),
        exists=exists,
        backend=f"127.0.0.1:{port}",
        strict=True,
    )
    return not_passed(report)


def test_recipe_for_services(sandbox, dns, monkeypatch, tmp_path):
    for name, value in dns_settings(sandbox).items():
        monkeypatch.setenv(name, value)
    script = 'FINALIZERS_DNS_PORT=$CHECK_BACKEND_PORT "$0" "$1/service-dns/service_dns.py" run'
    sample = service("web", host="${NAME}.sandbox.test")
    skipped = check_recipe(tmp_path, script, [], sample, dns.records, sandbox.port("dns"))
    assert skipped == ["crd-deletion"]


def test_recipe_for_ec2(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples/ec2-volumes")
    text = (ROOT / "examples/ec2-volumes/objects.yaml").read_text()
    secret, region, volume, _ = yaml.safe_load_all(text.replace("127.0.0.1:5055", "$CHECK_BACKEND"))
    region["spec"]["settlingTime"] = "1s"
    setup = [*manifests.crds(load("ec2_volumes:controllers")), secret, region]
    script = '"$0" "$1/ec2-volumes/ec2_volumes.py" run'
    with moto_ec2(tmp_path) as (endpoint, ec2):

        def volumes():
            return [each["VolumeId"] for each in ec2.describe_volumes()["Volumes"]]

        port = endpoint.rpartition(":")[2]
        assert check_recipe(tmp_path, script, setup, volume, volumes, port) == []


def test_recipe_from_kopf(sandbox, postgres, monkeypatch, tmp_path):
    for name, value in sandbox.component("postgres").env().items():
        monkeypatch.setenv(name, value)
    script = 'PGPORT=$CHECK_BACKEND_PORT "$0" -m kopf run -A --standalone "$1"/*/schemas_after.py'
    crd, sample = (
        yaml.safe_load((ROOT / "examples/from-kopf" / name).read_text())
        for name in ("crd-after.yaml", "schema.yaml")
    )
    sample["spec"]["name"] = "s_${NAME}"

    def schemas():
        return postgres.execute("SELECT nspname FROM pg_namespace").fetchall()

    assert check_recipe(tmp_path, script, [crd], sample, schemas, sandbox.port("postgres")) == []


@pytest.mark.parametrize("origin", ["smallest", "backup", "database", "wormhole"])
def test_scaffolded(tmp_path, origin):
    copy = "" if origin == "smallest" else f"--from {origin}"
    script = f"finalizers new mine --kind Thing --group acme.test {copy}"
    script += f" && make -C mine check VENV='{sys.prefix}'"
    env = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    subprocess.run(script, shell=True, cwd=tmp_path, env=env, check=True)


@pytest.mark.parametrize("habit", ["plain", "has-child", "slow", "polls", "exits", "kopf"])
@pytest.mark.parametrize("attempt", range(10))
def test_sound(store, habit, attempt):
    command = KOPF_OPERATOR if habit == "kopf" else bucket_operator(habit)
    # The one on kopf has no handler for updates.
    flags = {} if habit == "kopf" else {"foreign": store.make_unmarked, "update": UPDATE}
    found = findings(command, SAMPLE, store.names, CRD, store.address, **flags)
    # With its CRD deleted, kopf hangs or destroys, depending on which event reaches it first.
    kopfs_warnings = {"blocked-deletion", "late-request/1", "crd-deletion"}
    assert set(found) == (kopfs_warnings if habit == "kopf" else set())


def test_a_leak_stays_a_flaw_when_it_is_in_the_way_of_its_own_replay(store, tmp_path):
    sample = tmp_path / "sample.yaml"
    sample.write_text(SAMPLE.read_text().replace("bucket: ${NAME}", "bucket: fixed"))
    found = findings(
        bucket_operator("no-finalizer"), sample, store.names, CRD, store.address, timeout=10
    )
    assert found == {"lifecycle": "leaked"}
