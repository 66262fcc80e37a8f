"""The exercises that write code: likely wrong answers fail, and other right answers pass."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from lab import exercises, judge
from lab.bench import Bench, Wrong

ANSWERS = Path(__file__).parent / "answers"
LEDGER, AUDIT = "ledger_operator.py", "audit_operator.py"
RELEASE = "await remove_finalizer(client, LEDGERS, ledger, FINALIZER)"
HOLD = "elif await add_finalizer(client, LEDGERS, ledger, FINALIZER):"
EMPTY = "[{'op': 'add', 'path': '/metadata/finalizers', 'value': []}]"
WATCH = "    await keep_trying(reconcile, event)"
ON_DELETED = "\n    if event['type'] == 'DELETED': await drop_table(event['object'])"
NAME = 'name="workshop.example.com/cleanup"'
OLD = 'replacing=["workshop.example.com/cleanup"],'
SUPPRESS = "with __import__('contextlib').suppress(Exception): "


def wrong(trial, complaint, old, new, file=f"solution/{LEDGER}"):
    """One edit to a file, the trial that must then fail, and what that must say."""
    return trial, complaint, old, new, file


def starter(*arguments):
    return wrong(*arguments, file=f"starter/{LEDGER}")


# fmt: off
WRONG = {
    "02 has a typo": wrong(
        "cleans_up", "NameError", "await create_table(", "await craete_table("),
    "02 never releases": wrong(
        "cleans_up", "is stuck", RELEASE, "pass"),
    "02 trusts the DELETED event": starter(
        "cleans_up_after_being_down", "was down, and it left", WATCH, WATCH + ON_DELETED),
    "02 releases first": wrong(
        "holds_on_while_the_cleanup_fails", "let go", "await drop_t", f"{RELEASE}; await drop_t"),
    "02 empties the list": wrong(
        "leaves_other_finalizers", "not yours",
        RELEASE, f"await client.patch(LEDGERS, ledger, {EMPTY})"),
    "03 creates first": wrong(
        "is_held_before_the_table_is_made", "No finalizer holds",
        "elif await", "elif await create_table(ledger) or await"),
    "03 ignores a refusal": wrong(
        "makes_nothing_when_it_is_too_late", "still got a table", HOLD, f"{HOLD[:-1]} or True:"),
    "03 creates once": wrong(
        "retries_a_create_that_failed", "never finished",
        "elif await", "elif 'finalizers' not in ledger['metadata'] and await"),
    "04 trusts status": starter(
        "needs_no_status", "_numbers behind", "DROP TABLE {}", "DROP TABLE IF EXISTS {}"),
    "04 swallows errors": wrong(
        "holds_on_at_each_step", "DROP SEQUENCE failed, and the Ledger was let go",
        'await sql("DROP SEQ', f'{SUPPRESS}await sql("DROP SEQ'),
    "04 needs the sequence": wrong(
        "cleans_up_what_is_half_made", "is stuck", "DROP SEQUENCE IF EXISTS", "DROP SEQUENCE"),
    "05 never deletes": wrong(
        "the_far_one_lives_as_long_as_the_ledger", "in reports outlived",
        "await client.delete(CONFIGMAPS, found)", "pass"),
    "05 drops both references": wrong(
        "the_near_one_needs_no_operator", "owns no ConfigMap", "kopf.append_owner", "# "),
    "05 deletes by name": wrong(
        "a_strangers_configmap_survives", "Someone else's",
        "if found and", "if found or found and"),
    "06 forgets the old name": wrong(
        "the_rename_strands_nothing", "at the rename, and it is stuck", OLD, ""),
    "06 still collides": wrong(
        "neither_releases_for_the_other", "released a Ledger before",
        "audit.example.com", "workshop.example.com", f"solution/{AUDIT}"),
    "06 lets the auditor take the shared name": wrong(
        "the_rename_strands_nothing", "audit_operator.py removes",
        'drop-table"', f'drop-table", {OLD}', f"solution/{AUDIT}"),
    "07 raises the limit": starter(
        "outlasts_an_outage_and_a_restart", "nothing dropped", "retries=3", "retries=1000"),
    "07 allows a week": starter(
        "outlasts_an_outage_and_a_restart", "nothing dropped", "retries=3", "timeout=604800"),
    "07 steps up and forgets kopf's finalizer": wrong(
        "takes_over_from_the_starter", "stuck on kopf.zalando.org",
        "earlier_finalizers", "# ", "../lab/step_up.py"),
    "11 makes the table before the finalizer": wrong(
        "is_held_before_the_table_is_made", "No finalizer holds",
        f"{NAME})", f"{NAME}, when=lambda **kwargs: create(**kwargs))"),
    "11 marks what it finds": wrong(
        "leaves_a_table_that_was_there", "dropped someone else's",
        "CREATE TABLE {}", "CREATE TABLE IF NOT EXISTS {}"),
    "11 takes any mark for its own": wrong(
        "leaves_another_ledgers_table", "dropped another Ledger's", "== (uid,)", "!= (None,)"),
    "11 marks in a second step": wrong(
        "leaves_no_table_without_its_mark", "COMMENT was failing, and it left",
        "connect() as db:  #", "connect(autocommit=True) as db:  #"),
}
# fmt: on


@pytest.fixture(scope="module")
def wiped(root):
    """A checker removes what it has made, so these tests need no wipe between them."""
    Bench(root, 2).wipe()
    return root


def with_answer(root, number, name, text):
    bench = Bench(root, number)
    shutil.copytree(bench.folder / "solution", bench.mine, dirs_exist_ok=True)
    (bench.mine / name).write_text(text)
    return bench


@pytest.mark.parametrize("name", WRONG)
def test_a_likely_wrong_answer_fails_and_is_told_why(wiped, monkeypatch, name):
    trial, complaint, old, new, file = WRONG[name]
    number = int(name[:2])
    text = (Bench(wiped, number).folder / file).read_text()
    assert text.count(old) == 1
    bench = with_answer(wiped, number, AUDIT if AUDIT in file else LEDGER, text.replace(old, new))
    [trials] = exercises.ALL[number].checks
    [chosen] = [each for each in trials.each if each.__name__ == trial]
    # What these answers never do is not worth a wait. `settle` still allows for a slow machine.
    monkeypatch.setattr(judge, "GRACE", 0.5)
    if "never finished" in complaint:
        monkeypatch.setattr(judge, "BACKOFF", 1)

    with pytest.raises(Wrong, match=complaint):
        dataclasses.replace(trials, each=[chosen])(bench)


@pytest.mark.parametrize(
    ("number", "file"),
    [
        (2, "on_delete.py"),
        (3, "../../07-never-succeeds/solution/ledger_operator.py"),
        (7, "on_delete.py"),
        (7, "../../lab/step_up.py"),
        (7, "notes_what_is_owed.py"),
        (11, "marks_on_delete.py"),
    ],
)
def test_a_right_answer_that_is_written_differently_passes(wiped, number, file):
    assert exercises.check(with_answer(wiped, number, LEDGER, (ANSWERS / file).read_text())) == []
