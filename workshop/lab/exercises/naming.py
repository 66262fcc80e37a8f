"""Exercise 6: two operators on one kind, and a rename under live objects."""

from lab.bench import file_of
from lab.exercises.lifecycle import made_by_the_starter
from lab.judge import Judge, Trials

OLD, NEW = "workshop.example.com/cleanup", "workshop.example.com/drop-table"
LEDGER, AUDIT = "ledger-operator", "audit-operator"


def neither_releases_for_the_other(judge: Judge) -> None:
    for quick, slow in ((LEDGER, AUDIT), (AUDIT, LEDGER)):
        ledger = judge.provisioned()
        judge.settle()
        with judge.operators.paused(slow):
            ledger.delete()
            judge.settle()
            ledger.require(
                ledger.read(),
                f"{file_of(quick)} released a Ledger before {file_of(slow)} had cleaned up.",
            )
        ledger.require_clean_end("A Ledger was deleted")


def the_rename_strands_nothing(judge: Judge) -> None:
    """In the order of a real rollout: the auditor first."""
    live, terminating = made_by_the_starter(judge)
    judge.operators.start(AUDIT)
    judge.settle()
    terminating.delete()
    judge.settle()
    for ledger in (live, terminating):
        ledger.require(
            OLD in ledger.finalizers(),
            f"{file_of(AUDIT)} removes {OLD}, and then nothing holds a Ledger for its table.",
        )
    judge.operators.start(LEDGER)
    terminating.require_clean_end("A Ledger was terminating at the rename")
    renamed = judge.until(lambda: NEW in live.finalizers())
    live.require(renamed, f"{file_of(LEDGER)} does not use the name {NEW}.")
    dropped = judge.until(lambda: OLD not in live.finalizers())
    live.require(dropped, f"A Ledger from before the rename keeps {OLD}.")
    live.delete()
    live.require_clean_end("A Ledger from before the rename was deleted")


TRIALS = Trials([neither_releases_for_the_other, the_rename_strands_nothing], makes=2)
