"""`finalizers new`: what it refuses, and what it writes."""

import hashlib
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox import programs
from finalizer_tools.scaffold import commands, names, project, suite, upgrade
from finalizer_tools.testing import check_flags

ROOT = Path(__file__).parents[2]
# Awkward on purpose: the longest kind, kinds that the code uses as names, and odd plurals.
KINDS = {
    "smallest": "L" + "o" * 39,
    "service": "Account",
    "backup": "Bucket",
    "database": "Postgres",
    "wormhole": "Proxy",
}
COPIES = ["backup", "database", "wormhole"]


def new(name="notes", kind="Note", group="acme.test", *more):
    arguments = ["--kind", kind, "--group", group, *more, "--", name]
    result = CliRunner().invoke(commands.app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(path):
    return list(yaml.safe_load_all(path.read_text()))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    with chdir(folder):
        for origin, kind in KINDS.items():
            more = [] if origin == "smallest" else ["--from", origin.title()]
            new(f"acme-{kind[:5].lower()}", kind, "acme.test", *more)
    return {origin: folder / f"acme-{kind[:5].lower()}" for origin, kind in KINDS.items()}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        *(
            ({"name": bad}, "the name")
            for bad in ["", "../x", "/x", "a b", "Notes", "1a", "a" * 41]
        ),
        *(({"kind": bad}, "the kind") for bad in ["note", "My-Note", "Nöte", "N" * 41, "A\x1b[0m"]),
        *(({"group": bad}, "the group") for bad in ["acme", "a.b/v1", "a..b", "a." * 100 + "b"]),
        ({"group": "notes.k8s.io"}, "reserved by Kubernetes"),
        ({"name": "backup"}, "Python package with the suite's Backup operator"),
        ({"group": "Wormhole.example.com."}, "labels with the suite's Wormhole operator"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(here, given, cause):
    with pytest.raises(Failure, match=cause) as refusal:
        new(**given)
    assert str(refusal.value).isprintable()
    assert not list(here.iterdir())


def test_names_as_people_type_them_give_the_same_project():
    assert names.check("notes/", " Note", "Acme.Test.\n") == names.check(
        "notes", "Note", "acme.test"
    )


@pytest.mark.parametrize(
    ("path", "cause"), [("notes/.hidden", "is not empty"), ("notes", "is not a folder")]
)
def test_what_is_already_there_is_left_alone(here, path, cause):
    (here / path).parent.mkdir(exist_ok=True)
    (here / path).write_text("mine")
    with pytest.raises(Failure, match=cause):
        new()
    assert [each.read_text() for each in here.rglob("*") if each.is_file()] == ["mine"]


def test_an_empty_folder_is_filled(here):
    (here / "notes").mkdir()
    assert "cd notes" in new()
    assert (here / "notes/notes_operator/main.py").is_file()
    assert [each.name for each in here.iterdir()] == ["notes"]


def test_a_kind_that_the_suite_has_too_names_the_operator_after_the_project(here):
    new("vault", "Backup", "acme.test", "--from", "backup")
    assert load(here / "vault/charts/vault-operator/Chart.yaml")[0]["name"] == "vault-operator"
    modules = (here / "vault/vault_operator").rglob("*.py")
    assert any('"vault-operator", "purge"' in each.read_text() for each in modules)


def test_a_failure_halfway_leaves_nothing(here, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(project, "_format", full)
    with pytest.raises(Failure, match="cannot write notes: No space"):
        new()
    assert not list(here.iterdir())


@pytest.mark.parametrize(("origin", "most"), [("smallest", 99), ("service", 300)])
def test_a_template_is_small(projects, origin, most):
    sources = projects[origin].glob("*_operator/**/*.py")
    assert most / 2 < sum(len(path.read_text().splitlines()) for path in sources) <= most


@pytest.mark.parametrize("origin", KINDS)
def test_a_project_passes_its_own_lint_and_helms(projects, origin, tmp_path):
    run("make", "lint", f"VENV={sys.prefix}", cwd=projects[origin])
    shutil.copytree(projects[origin] / "charts", tmp_path / "charts")
    makefile, helm = projects[origin] / "Makefile", programs.find("helm")
    run("make", "-f", makefile, "package-charts", f"VENV={sys.prefix}", cwd=tmp_path)
    run(helm, "lint", "--strict", f"dist/{KINDS[origin].lower()}-operator-0.1.0.tgz", cwd=tmp_path)


@pytest.mark.parametrize("origin", KINDS)
def test_nothing_is_left_unfilled_and_every_link_leads_somewhere(projects, origin):
    for path in filter(Path.is_file, projects[origin].rglob("*")):
        if not {".ruff_cache", "samples"} & {*path.parts}:
            assert not re.search(r"<<\w+>>", path.read_text()), path
    for page in projects[origin].glob("*.md"):
        text = page.read_text()
        assert "make bench" not in text
        for target in re.findall(r"\]\(([^)#]+)", text) + re.findall(r"examples/[-\w.]+ml", text):
            assert (projects[origin] / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize(
    ("origin", "plural", "finalizer", "backend"),
    [
        ("backup", "buckets", "acme.test/cleanup", "BucketLocation"),
        ("database", "postgreses", "acme.test/cleanup", "PostgresServer"),
        ("wormhole", "proxies", "acme.test/collapse", "ProxyPool"),
    ],
)
def test_a_copy_has_new_kinds_and_only_its_own_finalizer(
    projects, origin, plural, finalizer, backend
):
    managed, backends = load(projects[origin] / "crds.yaml")
    assert managed["spec"]["names"] == {"kind": KINDS[origin], "plural": plural}
    assert managed["metadata"]["annotations"]["finalizers.example.com/finalizers"] == finalizer
    assert (backends["spec"]["group"], backends["spec"]["names"]["kind"]) == ("acme.test", backend)


@pytest.mark.parametrize("origin", COPIES)
def test_a_copy_has_every_module_and_none_of_the_old_names(projects, origin):
    original = ROOT / f"operators/{origin}"
    [copied], [source] = projects[origin].glob("*_operator"), original.glob("*_operator")
    modules = list(copied.rglob("*.py"))
    assert {each.relative_to(copied) for each in modules} == {
        each.relative_to(source) for each in source.rglob("*.py")
    }
    old = rf"{origin}[-_]operator|{origin}\.example|\b{origin.title()}(?!s\b)|cleanup-{origin}"
    for path in [*modules, *projects[origin].glob("examples/*"), projects[origin] / "REFERENCE.md"]:
        assert not re.findall(old, path.read_text()), path

    [ours] = load(projects[origin] / f"examples/{KINDS[origin].lower()}.yaml")
    [theirs] = load(original / f"examples/{origin}.yaml")
    assert ours["metadata"]["name"] != theirs["metadata"]["name"]
    assert ours["spec"] != theirs["spec"]


@pytest.mark.parametrize("origin", COPIES)
def test_a_copy_claims_nothing_of_its_backend_that_is_less_safe_than_the_default(projects, origin):
    [package] = projects[origin].glob("*_operator")
    controller = project._load(projects[origin], package.name)
    assert controller.late_call_window >= 60
    assert controller.late_calls_harm_successors and controller.keeps_data


def test_make_check_passes_flags_on_and_refuses_what_it_cannot_use():
    assert check_flags("") == {}
    assert check_flags("--only 'a b' --only=c --timeout 5") == {"only": ["a b", "c"], "timeout": 5}
    for flags, cause in [("--onyl a", "--onyl"), ("--sample a", "cannot set the sample")]:
        with pytest.raises(Failure, match=cause):
            check_flags(flags)


def test_an_upgrade_renews_what_is_the_suites_and_keeps_what_is_the_authors(projects, tmp_path):
    mine = shutil.copytree(projects["service"], tmp_path / "mine")
    fresh = (mine / "constraints.txt").read_text()
    own = "# Ours.\nvalkey==6.1.0\n"
    (mine / "constraints.txt").write_text(
        f"# The versions that finalizer-suite was tested with.\r\nPrometheus.Client==0.1\r\n{own}"
    )
    (stale := mine / "charts/operator-library/templates/_removed.tpl").touch()

    steps = upgrade.upgrade(mine, "git+https://git.acme.test/suite@abc")

    assert steps.startswith("To upgrade to 0.2.0:")
    assert "###" not in steps
    assert (mine / "constraints.txt").read_text() == fresh + own
    assert (mine / "pyproject.toml").read_text().count(
        '@ git+https://git.acme.test/suite@abc"'
    ) == 2
    assert not stale.exists() and (stale.parent / "_all.tpl").exists()
    assert "no steps" in upgrade.upgrade(mine, "git+https://git.acme.test/suite@def")
    assert (mine / "constraints.txt").read_text() == fresh + own


def test_the_suite_is_never_required_by_its_bare_name(projects):
    table = tomllib.loads((projects["database"] / "pyproject.toml").read_text())["project"]
    runtime, library = table["dependencies"]
    assert runtime == f"finalizer-suite @ {suite.pin().url}"
    assert library.startswith("psycopg")
    assert f"finalizer-suite[testing] @ {suite.pin().url}" in table["optional-dependencies"]["dev"]
    with pytest.raises(Failure, match="installed by name"):
        suite.pin_of({})


def test_a_git_url_is_pinned_to_its_commit_and_not_its_branch():
    vcs = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}
    pin = suite.pin_of({"url": "https://git.acme.test/all", "vcs_info": vcs, "subdirectory": "s"})
    assert pin == ("git+https://git.acme.test/all@abc123#subdirectory=s", "")


def test_a_wheel_is_pinned_to_its_checksum_and_must_still_be_there(tmp_path):
    wheel = tmp_path / "my suite.whl"
    wheel.write_bytes(b"wheel")
    record = {"url": wheel.as_uri(), "archive_info": {}}
    assert suite.pin_of(record).url.endswith(f"#sha256={hashlib.sha256(b'wheel').hexdigest()}")
    wheel.unlink()
    with pytest.raises(Failure, match="has gone"):
        suite.pin_of(record)


def test_a_checkout_is_pinned_to_its_head_with_a_word_on_what_that_misses(tmp_path):
    record = {"url": tmp_path.as_uri(), "dir_info": {"editable": True}}
    assert "cannot be pinned" in suite.pin_of(record).caveat
    (tmp_path / "file").write_text("one")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@acme.test"]
    for arguments in (["init"], ["add", "file"], ["commit", "--no-gpg-sign", "-m", "One"]):
        run(*git, *arguments, cwd=tmp_path)
    head = run("git", "rev-parse", "HEAD", cwd=tmp_path).strip()
    assert suite.pin_of(record).url == f"git+{tmp_path.as_uri()}@{head}"
    assert "uncommitted" not in suite.pin_of(record).caveat
    (tmp_path / "file").write_text("two")
    assert "uncommitted" in suite.pin_of(record).caveat
