"""Exercise 11: the trials of `finalizers check` that matter to it, in seconds and not minutes."""

from lab.exercises import lifecycle, teardown
from lab.judge import Judge, Probe, Trials


def _spec(name: str) -> dict[str, str]:
    return {"table": f"ledger_{name}"}


def _lives_beside(judge: Judge, taken: Probe, whose: str) -> None:
    ledger = Probe(judge).create(_spec(taken.name))
    judge.settle()
    ledger.delete()
    ledger.require_clean_end(f"A Ledger that named {whose} table was deleted")
    ledger.require(taken.made(), f"Deleting a Ledger dropped {whose} table.")


def leaves_a_table_that_was_there(judge: Judge) -> None:
    stranger = Probe(judge)
    judge.bench.sql("CREATE TABLE {} ()", _spec(stranger.name)["table"])
    _lives_beside(judge, stranger, "someone else's")


def leaves_another_ledgers_table(judge: Judge) -> None:
    _lives_beside(judge, judge.provisioned(), "another Ledger's")


def leaves_no_table_without_its_mark(judge: Judge) -> None:
    teardown.cleans_up_what_is_half_made(judge, ("CREATE TABLE", "COMMENT"))


TRIALS = Trials(
    [
        lifecycle.cleans_up,
        lifecycle.holds_on_while_the_cleanup_fails,
        teardown.needs_no_status,
        leaves_a_table_that_was_there,
        leaves_another_ledgers_table,
        leaves_no_table_without_its_mark,
        lifecycle.is_held_before_the_table_is_made,
        lifecycle.takes_already_gone_for_success,
        lifecycle.takes_over_from_the_starter,
    ],
    spec=_spec,
)
