"""`finalizers check` passes a sound operator, and fails a flawed one in each check.

A run mostly waits, so several go at once, and flaws that do not hide each other share an operator.
`make check-proofs` tries each flaw alone, and the workshop's operators and ours.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest
import yaml

from finalizer_tools.check.plan import Plan
from finalizer_tools.check.run import run_in
from finalizer_tools.sandbox.core import Sandbox
from support.check import CRD, FLAWS, RBAC, SAMPLE, UPDATE, bucket_operator
from support.check.store import serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@dataclass(eq=False)
class Case:
    traits: list[str]
    only: list[str] = field(default_factory=list)
    timeout: float = 10
    flags: dict = field(default_factory=dict)
    progress: list[str] = field(default_factory=list)

    def run(self, sandbox):
        with serving() as store:
            arguments = SAMPLE, store.names, [CRD, RBAC], store.address, self.only, self.timeout
            flags = {"foreign": store.make_unmarked, "update": UPDATE} | self.flags
            plan = Plan.parse(bucket_operator(*self.traits), *arguments, **flags)
            report = run_in(sandbox, plan, self.progress.append)
            if results(report).get("crd-deletion", "skipped") != "skipped":
                crd = yaml.safe_load(CRD.read_text())
                sandbox.cluster.delete(crd)  # That check may have run in another sandbox.
                sandbox.cluster.wait_gone(crd)
            assert report.left == sorted(store.names())
            return report


def given(*cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.traits[0])


def flawed(*flaws):
    return Case(list(flaws), [FLAWS[flaw][0] for flaw in flaws])


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory):
    """Starts the runs of all the chosen tests. Each thread has one sandbox for all of its runs."""
    thread, folder = threading.local(), tmp_path_factory.mktemp("sandboxes")

    def run(case):
        if not hasattr(thread, "sandbox"):
            created = Sandbox.create(folder / str(threading.get_ident()))
            thread.sandbox = sandboxes.enter_context(created)
        return case.run(thread.sandbox)

    chosen = [item for item in request.session.items if item.path == request.path]
    with ExitStack() as sandboxes, ThreadPoolExecutor(4) as pool:
        cases = [item.callspec.params["case"] for item in chosen]
        yield {case: pool.submit(run, case) for case in cases}
        pool.shutdown(cancel_futures=True)


@pytest.fixture
def report(runs, case):
    report = runs[case].result()
    print(*case.progress, report.as_text(), sep="\n")
    return report


def findings(report):
    return {each.trial: each for check in report.checks for each in check.findings}


def results(report):
    return {check.name: check.result for check in report.checks}


@given(Case(["sound"], timeout=90))
def test_a_sound_operator_passes_every_check(report):
    assert set(results(report).values()) == {"passed"}
    assert len(report.left) == 2  # the foreign one, and the one that is kept when the CRD goes


@given(
    flawed("finalizer-last", "stale-list", "deletes-by-name", "bare-name", "gives-up", "no-fence"),
    flawed("id-in-status", "relies-on-memory", "stale-index"),
    flawed("marks-afterwards", "overwrites-briefly", "needs-secret", "silent", "destroys-with-crd"),
    flawed("takes-over", "child-once", "only-if-empty", "present-spec-only"),
)
def test_each_flaw_is_found_by_its_trial_and_repeats(report, case):
    found = findings(report)
    assert {trial: each.problem for trial, each in found.items()} == dict(
        FLAWS[flaw] for flaw in case.traits
    )
    assert all(each.repeated for each in found.values())


@given(Case(["wears-out", "gives-up", "silent"], ["many-lives", "blocked-deletion"]))
def test_wear_spoils_no_later_trial_and_a_leak_in_a_skipped_trial_is_a_flaw(report):
    found = findings(report)
    assert "number 4" in found["many-lives"].message and found["many-lives"].repeated
    assert found["blocked-deletion"].problem == "leaked"
    assert results(report)["blocked-deletion"] == "flaw"


@given(Case(["wears-out"], ["other-finalizers"]))
def test_a_hang_that_does_not_repeat_is_only_a_warning(report):
    [finding] = findings(report).values()
    assert (finding.problem, finding.repeated) == ("stuck", False)
    assert "did not repeat" in report.as_text() and not report.fails(strict=False)
    assert len(report.checks[-2].trials_passed) == 2


STICKS = ["crash-api/create/after-write-1/delete", "crash-backend/delete/after-change-1"]


def overlaps(case):
    return any("copies of the operator" in line for line in case.progress)


@given(
    Case(
        ["missing-is-an-error", "deletes-by-name", "keeps-notes"],
        [*STICKS, "operator-down", "same-spec/other-name", "crd-deletion"],
        45,
    )
)
def test_copies_go_on_while_an_object_is_stuck_and_what_they_do_to_each_other_is_no_finding(
    report, case
):
    """The stuck copy overwrites the others' notes, so they fail in two more trials."""
    found = findings(report)
    assert {trial: (each.problem, each.repeated) for trial, each in found.items()} == {
        STICKS[0]: ("stuck", True),
        STICKS[1]: ("stuck", True),
        "same-spec/other-name": ("destroyed", True),
    }
    assert int(found[STICKS[0]].message.split()[-2]) >= 45
    assert not any(each.left for each in (found[STICKS[0]], found[STICKS[1]]))
    replay = next(line for line in case.progress if line.startswith(f"{STICKS[0]} again"))
    assert "copies of the operator" in " ".join(case.progress).partition(replay)[0]


@given(Case(["newest-leads", "waits-after-start"], ["operator-down", "finalizer-name"], 20))
def test_a_slow_operator_that_its_copy_shuts_out_is_not_called_stuck(report, case):
    assert overlaps(case) and set(results(report).values()) == {"passed"}


@given(Case(["sweeps", "needs-removal-by-hand"], ["operator-down", "finalizer-name"], 20))
def test_a_second_copy_that_frees_the_waiting_object_hides_no_flaw(report, case):
    assert overlaps(case) and findings(report)["operator-down"].problem == "stuck"


@given(
    Case(["waits-after-start"], ["operator-down", "finalizer-name"], 30),
    Case(["listens", "waits-after-start"], ["operator-down", "finalizer-name"], 30),
)
def test_a_slow_operator_passes_and_one_with_a_port_never_runs_twice(report, case):
    assert set(results(report).values()) == {"passed"} and not report.left
    assert overlaps(case) == ("listens" not in case.traits)


@given(Case(["waits-after-start", "counts-retries"], ["operator-down"], 11))
def test_an_operator_that_notes_its_retries_may_take_longer_than_the_timeout(report):
    assert set(results(report).values()) == {"passed"}


@given(Case(["needs-removal-by-hand", "counts-retries"], ["operator-down"]))
def test_notes_of_retries_do_not_put_off_the_verdict_for_long(report):
    finding = findings(report)["operator-down"]
    assert (finding.problem, finding.repeated) == ("stuck", True)
    assert int(finding.message.split()[-2]) < 20  # Ten notes and the --timeout would take 23 s.


@given(Case(["makes-it-again"], ["operator-down"]))
def test_a_resource_that_appears_after_its_trial_is_a_flaw(report):
    assert results(report) == {"lifecycle": "passed", "operator-down": "passed", "audit": "flaw"}


@given(Case(["sound"], flags={"service_account": "system/buckets"}))
def test_a_right_that_only_the_cleanup_needs_is_named_and_the_other_checks_are_skipped(report):
    first, *others, audit = report.checks
    assert first.finding.problem == "stuck"
    assert 'may not get resource "customresourcedefinitions"' in first.finding.cause
    assert {each.result for each in others} == {"skipped"} and audit.result == "passed"
