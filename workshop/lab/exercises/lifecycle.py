"""Exercises 2, 3 and 4: add early, release last, and survive a crash anywhere."""

from concurrent.futures import ThreadPoolExecutor

from finalizer_tools.testing import crash_test
from lab.bench import Bench, Wrong, require, soon
from lab.probe import probe, provisioned
from lab.run import load

THEIRS = "example.org/backup"


def cleans_up(bench: Bench) -> None:
    with provisioned(bench) as neighbour, provisioned(bench) as ledger:
        ledger.delete()
        ledger.settle()
        ledger.require(not ledger.read(), f"A deleted Ledger is stuck on {ledger.finalizers()}.")
        ledger.require(not ledger.made(), "A Ledger was deleted, and its table leaked.")
        ledger.require(neighbour.made(), "Deleting one Ledger dropped another's table.")


def holds_on_while_the_cleanup_fails(bench: Bench) -> None:
    with provisioned(bench) as ledger:
        view = f"view_{ledger.table}"
        bench.sql("CREATE VIEW {} AS SELECT * FROM {}", view, ledger.table)
        ledger.delete()
        ledger.settle()
        require(ledger.read(), "DROP TABLE could not succeed, yet nothing held the Ledger.")
        require(ledger.table in ledger.made(), "The cleanup destroyed someone else's view.")
        bench.sql("DROP VIEW {}", view)
        ledger.settle()
        done = not ledger.read() and not ledger.made()
        ledger.require(done, "DROP TABLE failed for a while, and the cleanup never recovered.")


def leaves_other_finalizers(bench: Bench) -> None:
    with provisioned(bench, finalizers=[THEIRS]) as ledger:
        ledger.delete()
        ledger.settle()
        require(THEIRS in ledger.finalizers(), f"Your operator removed {THEIRS}, which is not its.")


def is_held_before_the_table_is_made(bench: Bench) -> None:
    with probe(bench) as ledger:
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        with (
            ThreadPoolExecutor(1) as pool,
            bench.sandbox.connect() as postgres,
            postgres.transaction(),
        ):
            postgres.execute("LOCK pg_type IN SHARE MODE")  # Every CREATE TABLE waits for this.
            passes = pool.submit(ledger.settle)
            soon(lambda: passes.done() or postgres.execute(waiting).fetchone())
            ledger.delete()
        passes.result()
        ledger.settle()
        require(
            not ledger.made(), "A Ledger was deleted during CREATE TABLE, and the table leaked."
        )


def makes_nothing_when_it_is_too_late(bench: Bench) -> None:
    with probe(bench) as ledger:
        ledger.delete()
        ledger.run_pass(ledger.body)
        require(
            not ledger.made(),
            "A Ledger was deleted just after your operator read it, and still got a table.",
        )


def retries_a_create_that_failed(bench: Bench) -> None:
    with probe(bench) as ledger:
        bench.sql("CREATE TYPE {} AS ENUM ()", ledger.table)  # A table cannot have a type's name.
        ledger.settle()
        bench.sql("DROP TYPE {}", ledger.table)
        ledger.settle()
        ledger.require(ledger.made(), "CREATE TABLE failed for a while, and was never retried.")


def takes_already_gone_for_success(bench: Bench) -> None:
    with provisioned(bench) as ledger:
        bench.sql("DROP TABLE {}", ledger.table)
        ledger.delete()
        ledger.settle()
        ledger.require(not ledger.read(), "A Ledger whose table was already gone is stuck.")


def still_makes_both(bench: Bench) -> None:
    with provisioned(bench) as ledger:
        ledger.require(len(ledger.made()) == 2, "A Ledger needs both its table and its sequence.")


def survives_the_crash_test(bench: Bench) -> None:
    controller = getattr(load(bench.file("ledger_operator.py")), "controller", None)
    if controller is None:
        raise Wrong("The crash test needs ledger_operator.py to define `controller`.")
    try:
        crash_test(bench.sandbox, controller, {"spec": {}}, bench.relations, env=bench.postgres_env)
    except AssertionError as flaw:
        raise Wrong(f"The crash test tried {flaw}") from None
    finally:
        bench.drop(containing="_crash-")


BASICS = [cleans_up, holds_on_while_the_cleanup_fails, leaves_other_finalizers]
RACES = [
    is_held_before_the_table_is_made,
    makes_nothing_when_it_is_too_late,
    retries_a_create_that_failed,
    takes_already_gone_for_success,
    *BASICS,
]
CRASHES = [survives_the_crash_test, still_makes_both, holds_on_while_the_cleanup_fails]
