"""Exercises 2 and 3: add early, and release last. Later exercises use these trials too."""

from lab.bench import soon
from lab.faults import holding_up, refusing
from lab.judge import Judge, Probe, Trials

THEIRS = "example.org/backup"


def cleans_up(judge: Judge) -> None:
    neighbour, ledger = judge.provisioned(), judge.provisioned()
    ledger.delete()
    ledger.require_clean_end("A Ledger was deleted")
    ledger.require(neighbour.is_complete(), "Deleting one Ledger dropped another's table.")


def cleans_up_after_being_down(judge: Judge) -> None:
    ledger = judge.provisioned()
    judge.operators.kill()
    ledger.delete()
    judge.operators.start()
    ledger.require_clean_end("A Ledger was deleted while your operator was down")


def holds_on_while_the_cleanup_fails(judge: Judge, statement: str = "DROP TABLE") -> None:
    ledger = judge.provisioned()
    with refusing(judge.postgres, statement, ledger.name) as tries:
        ledger.delete()
        judge.until(lambda: tries() >= 2 or not ledger.read())
        held = ledger.read() or not ledger.made()
        ledger.require(held, f"{statement} failed, and the Ledger was let go all the same.")
    ledger.require_clean_end(f"A Ledger's {statement} failed for a while", after_error=True)


def leaves_other_finalizers(judge: Judge) -> None:
    ledger = judge.provisioned(finalizers=[THEIRS])
    held = judge.until(lambda: ledger.finalizers() != [THEIRS])
    ledger.require(held, f"A Ledger that already had {THEIRS} did not get your finalizer.")
    ledger.delete()
    judge.until(lambda: set(ledger.finalizers()) <= {THEIRS})
    ledger.require(THEIRS in ledger.finalizers(), f"You removed {THEIRS}, which is not yours.")


def is_held_before_the_table_is_made(judge: Judge) -> None:
    ledger = Probe(judge)
    with holding_up(judge.postgres, "CREATE TABLE", ledger.name) as tries:
        ledger.create()
        ledger.require(soon(tries), "A new Ledger got no table.")
        held = ledger.finalizers()
        ledger.delete()
    ledger.require(held, "No finalizer holds a Ledger during CREATE TABLE, so a delete then leaks.")
    ledger.require_clean_end("A Ledger was deleted during CREATE TABLE")


def makes_nothing_when_it_is_too_late(judge: Judge) -> None:
    judge.provisioned()  # So the operator is watching.
    with judge.operators.paused("ledger-operator"):
        ledger = Probe(judge).create()
        ledger.delete()
    judge.settle()
    ledger.require(not ledger.made(), "A Ledger that had gone already still got a table.")


def retries_a_create_that_failed(judge: Judge, statement: str = "CREATE TABLE") -> None:
    ledger = Probe(judge)
    with refusing(judge.postgres, statement, ledger.name) as tries:
        ledger.create()
        judge.until(lambda: tries() >= 2)
    retried = judge.until(ledger.is_complete, after_error=True)
    ledger.require(retried, f"{statement} failed for a while, and the Ledger was never finished.")


def takes_already_gone_for_success(judge: Judge) -> None:
    ledger = judge.provisioned()
    judge.bench.drop(containing=ledger.name)
    ledger.delete()
    ledger.require_clean_end("A Ledger was deleted whose table had gone already")


def made_by_the_starter(judge: Judge) -> tuple[Probe, Probe]:
    """Two finished Ledgers. No operator is running afterwards."""
    judge.operators.start(starter=True)
    ledgers = judge.provisioned(), judge.provisioned()
    judge.settle()
    judge.operators.kill()
    return ledgers


def takes_over_from_the_starter(judge: Judge) -> None:
    live, terminating = made_by_the_starter(judge)
    if held := terminating.finalizers():  # Otherwise no later operator could help it.
        terminating.delete()
    judge.operators.start()
    judge.settle()
    live.delete()
    live.require_clean_end("A Ledger that the starter had made was deleted")
    if held:
        terminating.require_clean_end("A Ledger was terminating when you replaced the starter")


_BOTH = [
    holds_on_while_the_cleanup_fails,
    leaves_other_finalizers,
    is_held_before_the_table_is_made,
    takes_over_from_the_starter,
]
LEAK = Trials([cleans_up, cleans_up_after_being_down, *_BOTH])
RACES = Trials(
    [
        cleans_up,
        *_BOTH,
        makes_nothing_when_it_is_too_late,
        retries_a_create_that_failed,
        takes_already_gone_for_success,
    ]
)
