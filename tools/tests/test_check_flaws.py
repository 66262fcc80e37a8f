"""`finalizers check` passes a sound operator, and fails a flawed one in each check.

To save time, flaws that do not hide each other share an operator. `make check-proofs` tries each
flaw alone, and the workshop's operators and ours.
"""

import pytest
import yaml

from finalizer_tools.check.plan import Plan
from finalizer_tools.check.run import run_in
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.testing import check_operator
from support.check import CRD, FLAWS, SAMPLE, bucket_operator
from support.check.store import serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def store():
    with serving() as store:
        yield store


@pytest.fixture(scope="module")
def shared_sandbox(tmp_path_factory):
    with Sandbox.create(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox


def test_a_sound_operator_passes_every_check(store):
    report = check_operator(
        bucket_operator(),
        apply=[CRD],
        sample=SAMPLE,
        exists=store.names,
        backend=store.address,
        foreign=store.make_unmarked,
        strict=True,
    )
    assert [each["result"] for each in report["checks"]] == ["passed"] * 13
    assert not any(each["trialsSkipped"] for each in report["checks"])
    assert len(report["left"]) == 2  # the foreign one, and the one kept when the CRD went
    assert report["left"] == sorted(store.names())


@pytest.mark.parametrize(
    "flaws",
    [
        ["finalizer-last", "stale-list", "deletes-by-name", "bare-name", "gives-up", "no-fence"],
        ["takes-over"],
        ["id-in-status", "relies-on-memory", "stale-index"],
        ["marks-afterwards", "overwrites-briefly", "needs-secret", "silent", "destroys-with-crd"],
    ],
    ids=lambda flaws: flaws[0],
)
def test_each_flaw_is_found_by_its_trial(shared_sandbox, store, flaws):
    expected = dict(FLAWS[flaw] for flaw in flaws)
    command = bucket_operator(*flaws)
    plan = Plan.parse(
        command,
        SAMPLE,
        store.names,
        [CRD],
        store.address,
        list(expected),
        15,
        foreign=store.make_unmarked,
    )

    report = run_in(shared_sandbox, plan, print)

    if "crd-deletion" in expected:  # The next test installs it again.
        shared_sandbox.cluster.wait_gone(yaml.safe_load(CRD.read_text()))
    findings = [check.finding for check in report.checks if check.finding]
    assert {each.trial: each.problem for each in findings} == expected, report.as_text()


def test_after_a_plain_leak_the_other_checks_are_skipped(shared_sandbox, store):
    command = bucket_operator("no-finalizer")
    plan = Plan.parse(command, SAMPLE, store.names, [CRD], store.address, [], 15)

    report = run_in(shared_sandbox, plan, print)

    assert [check.result for check in report.checks] == ["flaw"] + ["skipped"] * 12
    assert report.checks[0].finding.left == store.names() == report.left
