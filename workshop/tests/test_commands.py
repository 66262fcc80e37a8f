"""The make targets, as a learner gets them wrong."""

import pytest
from pages import make_in_this_process, shell

from lab import exercises
from lab.bench import Bench


def make(root, arguments, **options):
    done = shell(f"make {arguments}", root.parent, **options)
    assert "Traceback" not in done.stdout
    return done


@pytest.mark.parametrize("number", ["", "N=13"])
def test_a_missing_or_unknown_number_is_refused(root, number):
    done = make(root, f"workshop-check {number}")
    assert done.returncode and "from 1 to 12" in done.stdout


def test_no_exercise_starts_in_a_shell_that_points_at_another_cluster(root):
    done = make(root, "workshop-start N=2", prelude="export KUBECONFIG=/dev/null")
    assert done.returncode and "source workshop/mine/env" in done.stdout


def test_a_typo_is_named_and_a_reset_keeps_the_edits(root):
    mine = root / "mine/2/ledger_operator.py"
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("import os\r\nimport lab.legders\r\n")

    done = make(root, "workshop-start N=02")
    assert done.returncode and "line 2: ModuleNotFoundError" in done.stdout

    assert make_in_this_process("make workshop-reset N=2", root).returncode == 0
    assert mine.read_text() == (root / "02-leak/starter/ledger_operator.py").read_text()
    assert "legders" in (root / "mine/2.before-reset/ledger_operator.py").read_text()


def test_the_sandbox_starts_the_learners_operator_as_it_is_now(root):
    bench = Bench(root, 2)
    exercises.start(bench)
    bench.run_operators()
    bench.kill_operators()
    bench.file("ledger_operator.py").write_text("raise SystemExit('this is mine')")

    assert "this is mine" in shell("finalizers sandbox start ledger-operator", root.parent).stdout


def test_finalizers_check_accepts_the_arguments_and_files_of_exercise_11(root):
    """It reads them all before it looks at --only. `make check-proofs` runs the checks."""
    done = shell("sh workshop/11-check-any-operator/check.sh --only nothing", root.parent)
    assert "--only nothing names no check" in done.stdout
