"""Exercise 4: a cleanup that works from any point at which it, or the creation, has stopped."""

from lab.exercises import lifecycle
from lab.faults import refusing
from lab.judge import Judge, Probe, Trials


def needs_no_status(judge: Judge) -> None:
    ledger = judge.provisioned()
    judge.settle()
    judge.operators.kill()
    ledger.delete()
    if ledger.read():  # After the delete, which no write that is still on its way can overtake.
        judge.bench.cluster.patch(ledger.body, {"status": None})
    judge.operators.start()
    ledger.require_clean_end("A Ledger was deleted whose status was never stored")


def cleans_up_what_is_half_made(
    judge: Judge, statements: tuple[str, ...] = ("CREATE TABLE", "CREATE SEQUENCE")
) -> None:
    for statement in statements:
        ledger = Probe(judge)
        with refusing(judge.postgres, statement, ledger.name) as tries:
            ledger.create()
            judge.until(tries)
            ledger.delete()
            ledger.require_clean_end(f"A Ledger was deleted while its {statement} was failing")


def holds_on_at_each_step(judge: Judge) -> None:
    for statement in ("DROP TABLE", "DROP SEQUENCE"):
        lifecycle.holds_on_while_the_cleanup_fails(judge, statement)


TRIALS = Trials(
    [
        lifecycle.cleans_up,
        lifecycle.takes_already_gone_for_success,
        needs_no_status,
        cleans_up_what_is_half_made,
        holds_on_at_each_step,
        lifecycle.takes_over_from_the_starter,
    ],
    makes=2,
)
