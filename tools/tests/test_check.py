"""`finalizers check` as a command. Its verdicts on flawed operators are in test_check_flaws.py."""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
from collections import Counter
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from typer.testing import CliRunner

from finalizer_tools.check.catalogue import CHECKS, GENERAL_ADVICE
from finalizer_tools.check.explain import explain, weigh_unrepeated
from finalizer_tools.check.listing import Listing
from finalizer_tools.check.manifests import Manifest, Patch
from finalizer_tools.check.outcomes import Finding
from finalizer_tools.check.plan import backend_variables
from finalizer_tools.check.report import CheckResult, Explanation, Report, SkippedTrial
from finalizer_tools.check.timeline import Timeline
from finalizer_tools.cli import app
from finalizer_tools.errors import Failure
from finalizer_tools.testing import eventually
from support import ROOT
from support.check import CRD, PARENT, SAMPLE, bucket_operator
from support.check.store import serving

FINALIZERS = Path(sysconfig.get_path("scripts")) / "finalizers"
# It runs several times a second, and importing an HTTP client would double its cost.
LIST_BUCKETS = (
    f"'{sys.executable}' -ISc 'import socket, sys; s = socket.create_connection(sys.argv[1:]);"
    r' s.send(b"GET / HTTP/1.0\r\n\r\n"); print(s.makefile().read().partition("\n\n")[2])'
    "' $CHECK_BACKEND_HOST $CHECK_BACKEND_PORT"
)


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--sample missing.yaml", "cannot read missing.yaml"),
        ("--sample nameless.yaml", "document 1 of nameless.yaml needs"),
        ("--apply broken.yaml", "kubectl cannot read broken.yaml"),
        ("--update broken.yaml", "kubectl cannot read broken.yaml"),
        ("--parent empty", "empty has no object in it"),
        ("--service-account manager", "takes NAMESPACE/NAME"),
        (f"--sample {SAMPLE}", "uses $CHECK_BACKEND, which is not set"),
        ("--backend localhost", "takes HOST:PORT"),
        ("--backend 127.0.0.1:{port}", "cannot connect to --backend"),
        ("--only crashes", "names no check; there are lifecycle, many-lives"),
        ("--timeout nan", "takes 1 to 3600"),
        ("--junit no/such/folder.xml", "cannot write"),
    ],
)
def test_bad_input_is_refused_by_name(tmp_path, monkeypatch, closed_port, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    Path("nameless.yaml").write_text("apiVersion: v1\nkind: Secret\n")
    Path("empty").mkdir()
    Path("broken.yaml").write_text("a: [")
    given = ["--sample", CRD, "--exists", "true", *arguments.format(port=closed_port).split()]

    error = CliRunner().invoke(app, ["check", *map(str, given), "--", "true"]).exception

    assert isinstance(error, Failure) and error.status == 2
    assert complaint in str(error)


def test_only_the_checks_own_variables_are_replaced(tmp_path):
    (path := tmp_path / "sample.yaml").write_bytes(
        b"---\r\napiVersion: v1\r\nkind: K\r\nmetadata:\r\n  name: a-${NAME}\r\nspec:\r\n"
        b"  url: http://$CHECK_BACKEND/x\r\n  port: ${CHECK_BACKEND_PORT}\r\n"
        b"  script: echo $NAME ${HOME}\r\n  at: 2030-01-01T00:00:00Z\r\n---\r\n"
    )
    [body] = Manifest(path).objects(backend_variables("127.0.0.1", 99), "b")
    assert body["metadata"]["name"] == "a-b"
    assert body["spec"] == {
        "url": "http://127.0.0.1:99/x",
        "port": 99,
        "script": "echo $NAME ${HOME}",
        "at": "2030-01-01T00:00:00Z",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_patch_is_read_as_kubectl_reads_it(tmp_path, encoding):
    (path := tmp_path / "patch.yaml").write_text(
        "---\nspec:\n  at: 12:30\n  old: null\n  text: |\n    ${NAME}\n", encoding, newline="\r\n"
    )
    assert Patch(path).content({}, "a") == {"spec": {"at": "12:30", "old": None, "text": "a\n"}}
    path.write_text('[\n\t{"op": "remove", "path": "/spec/a"}\n]', encoding)
    assert Patch(path).content({}, "a") == [{"op": "remove", "path": "/spec/a"}]


def test_folders_lists_and_kustomizations_are_read_as_kubectl_reads_them(tmp_path):
    item = "{apiVersion: v1, kind: K, metadata: {name: %s}, spec: [=, 12:30, $CHECK_BACKEND_PORT]}"
    (tmp_path / "a.yml").write_text(f"{{apiVersion: v1, kind: List, items: [{item % 'a'}]}}")
    (tmp_path / "b.yaml").write_text(f"# A comment.\n---\n{item % 'b'}")
    (tmp_path / "README.md").write_text("Not: [YAML")

    def read():
        objects = Manifest(tmp_path).objects(backend_variables("127.0.0.1", 99))
        return {each["metadata"]["name"]: each["spec"] for each in objects}

    assert read() == {"a": ["=", "12:30", 99], "b": ["=", "12:30", 99]}
    (tmp_path / "kustomization.yaml").write_text("namePrefix: my-\nresources: [b.yaml]")
    assert read() == {"my-b": ["=", "12:30", 99]}


@pytest.mark.parametrize(("version", "blamed"), [("1.37.2", True), ("1.44.0", False)])
def test_a_lost_finalizer_is_traced_to_an_old_kopf(version, blamed):
    [check] = [each for each in CHECKS if each.name == "other-finalizers"]
    explanation = explain(check, "", Finding("lost", ""), True, ["", f"kopf/{version}"])
    assert (f"kopf/{version}" in explanation.cause) == blamed


@pytest.mark.parametrize(
    ("problems", "left", "is_flaw"),
    [
        (["stuck"], ["shop"], False),
        (["stuck", "stuck"], [], True),
        (["leaked"], [], False),
        (["leaked"], ["shop"], True),
        (["destroyed"], [], True),
    ],
)
def test_a_finding_that_did_not_repeat_stays_a_flaw_unless_chance_explains_it(
    problems, left, is_flaw
):
    findings = [
        Explanation("", it, "", [], ["shop"], [], "", "", repeated=False) for it in problems
    ]
    weigh_unrepeated(findings, left)
    assert {not each.warning for each in findings} == {is_flaw}


@pytest.mark.parametrize(
    ("command", "complaint"),
    [("echo no such table >&2; exit 3", "status 3.*\n  no such table"), ("echo $$", "each time")],
)
def test_a_listing_that_fails_or_never_repeats_gives_no_verdict(command, complaint):
    with pytest.raises(Failure, match=complaint):
        Listing(command, {}).read_steady()


def test_a_resource_is_destroyed_if_it_goes_even_briefly_but_not_if_its_namesake_does():
    lines = []
    timeline = Timeline(lambda: None, lambda: Counter(lines), lambda: None)

    def destroyed_after(*listings):
        for lines[:] in listings:
            timeline.look()
        return timeline.destroyed()

    destroyed_after(["shop"])
    timeline.guard(timeline.made)
    assert destroyed_after(["shop", "shop"], ["shop"]) == []
    assert destroyed_after([], ["shop"]) == ["shop"]


def test_a_skip_is_no_pass_a_warning_fails_only_if_strict_and_names_stay_text():
    finding = Explanation(
        "late/1", "leaked", "it leaked", [], ["a\x1b[2J\0<b>"], [], "why", "where", warning=True
    )
    report = Report(
        [
            CheckResult(
                "outage", "", trials_skipped=[SkippedTrial("outage", "it needs --backend")]
            ),
            CheckResult("half", "", ["half/a"], [SkippedTrial("half/b", "too few tries")]),
            CheckResult("late", "", trials_not_reached=["late/2"], findings=[finding]),
        ],
        left=[],
    )
    assert "skipped  outage" in report.as_text() and r"a\x1b[2J\x00<b>" in report.as_text()
    assert "partial  half" in report.as_text()
    assert "trials run: 2, skipped: 2, not reached: 1" in report.as_text()
    assert report.as_data(strict=False)["passed"] and not report.as_data(strict=True)["passed"]
    for strict, tag in {False: "system-out", True: "failure"}.items():
        suite = ElementTree.fromstring(report.as_junit(strict))
        assert [child.tag for case in suite for child in case] == ["skipped", "skipped", tag]


def test_the_manual_names_every_check_and_every_exercise_exists():
    manual = (ROOT / "docs/check.md").read_text()
    for check in CHECKS:
        assert f"| `{check.name}` |" in manual
        for advice in {**GENERAL_ADVICE, **check.advice}.values():
            assert (ROOT / "workshop" / advice.exercise).is_dir()


@pytest.fixture
def start(tmp_path, tmp_path_factory):
    """Starts the command in tmp_path, which is also where it keeps its sandbox."""

    home = tmp_path_factory.mktemp("home")
    (home / ".kube").mkdir()
    (home / ".kube/config").write_text("the user's real cluster")
    (home / "greeting").write_text("hello")

    def start(*arguments):
        exists = f"! grep real ~/.kube/config >&2 && {LIST_BUCKETS}"
        given = ["--apply", CRD, "--sample", SAMPLE, "--exists", exists]
        env = ["env", f"TMPDIR={tmp_path}", f"KUBECONFIG={home}/.kube/config", f"HOME={home}"]
        env += [f"XDG_CACHE_HOME={os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache'}"]
        env += ["PLACE=here"]
        command = [*env, FINALIZERS, "check", *given, "--backend", store.address, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # As in a terminal. A shell's background job, as in CI, would pass on its ignored SIGINT.
        interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(command, cwd=tmp_path, preexec_fn=interruptible, **pipes)

    with serving() as store:
        yield start
    assert (home / "greeting").exists()


@pytest.mark.slow
def test_two_flaws_beside_a_parent_exit_1_with_json_and_junit(start, tmp_path):
    flags = ["--only", "other-finalizers", "--only", "namespace", "--keep-going"]
    flags += ["--parent", PARENT, "-o=json", "--junit", "report.xml"]
    check = start(*flags, "--", *bucket_operator("stale-list", "reads-home"))
    output, progress = check.communicate()

    assert check.returncode == 1, progress
    report = json.loads(output)
    assert [each["result"] for each in report["checks"]] == ["passed", "flaw", "passed", "passed"]
    assert report["left"] == []
    finding, second = report["checks"][1]["findings"]
    assert (finding["trial"], finding["problem"]) == ("other-finalizers/added", "lost")
    assert finding == report["checks"][1]["finding"] and finding["repeated"]
    assert second["trial"] == "other-finalizers/removed"
    assert "other-finalizers/added found 'lost' twice" in progress
    assert any("before that write arrives" in each for each in finding["events"])
    assert ElementTree.parse(tmp_path / "report.xml").getroot().get("failures") == "1"
    assert [each.name for each in tmp_path.iterdir()] == ["report.xml"]


@pytest.mark.slow
def test_an_operator_that_does_not_work_exits_2_with_its_log_but_no_stack_trace(start, tmp_path):
    script = 'echo "$(cat ~/greeting) from $PLACE, $PWD, with $1";'
    script += ' test -s "$CHECK_CERT_DIR/tls.key" &&'
    script += " env -u KUBECONFIG kubectl get namespace default -o name;"
    script += r" for _ in $(seq 20); do printf 'main.run\n\t/src/main.go:12\n'; done; exit 7"
    check = start("--", "sh", "-c", script, "sh", "-n=shop")
    output, errors = check.communicate()

    assert (check.returncode, output) == (2, "")
    assert "the operator exited with status 7" in errors
    assert f"hello from here, {tmp_path}, with -n=shop\n  namespace/default" in errors


@pytest.mark.slow
def test_ctrl_c_leaves_no_process(start, tmp_path):
    script = '(sleep 600 & echo $! >orphan); setsid sleep 600 & exec "$@"'
    check = start("--", "sh", "-c", script, "sh", *bucket_operator())
    assert any("lifecycle" in line for line in check.stderr)
    family = psutil.Process(check.pid).children(recursive=True)
    family.append(psutil.Process(int((tmp_path / "orphan").read_text())))
    assert len(family) >= 6

    check.send_signal(signal.SIGINT)
    _, errors = check.communicate()

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert check.returncode == 130 and "Traceback" not in errors
    assert eventually(lambda: all(map(ended, family)), 10)
    assert [each.name for each in tmp_path.iterdir()] == ["orphan"]
