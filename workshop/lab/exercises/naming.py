"""Exercise 6: two operators on one kind, and a rename under live objects."""

from lab.bench import Bench, require
from lab.ledgers import table_for
from lab.probe import probe, provisioned

OLD, NEW = "workshop.example.com/cleanup", "workshop.example.com/drop-table"
LEDGER, AUDIT = "ledger_operator.py", "audit_operator.py"


def neither_releases_for_the_other(bench: Bench) -> None:
    for first, second in ((LEDGER, AUDIT), (AUDIT, LEDGER)):
        with provisioned(bench) as ledger:
            ledger.settle(AUDIT)
            audited = table_for(ledger.body, "audit") in ledger.made()
            ledger.require(audited, "A new Ledger got no audit table.")
            ledger.delete()
            ledger.settle(first)
            require(ledger.read(), f"{first} released a Ledger before {second} had cleaned up.")
            ledger.settle(second)
            ledger.require(
                not ledger.read(), f"A deleted Ledger is stuck on {ledger.finalizers()}."
            )
            require(not ledger.made(), f"A Ledger was deleted, and {ledger.made()} leaked.")


def live_ledgers_move_to_the_new_name(bench: Bench) -> None:
    with provisioned(bench, finalizers=[OLD]) as ledger:
        require(NEW in ledger.finalizers(), f"{LEDGER} does not use the name {NEW}.")
        require(OLD not in ledger.finalizers(), f"A Ledger from before the rename keeps {OLD}.")
        ledger.settle(AUDIT)
        require(OLD not in ledger.finalizers(), f"{AUDIT} adds {OLD}, which {LEDGER} removes.")


def terminating_ledgers_finish_under_the_old_name(bench: Bench) -> None:
    with probe(bench, finalizers=[OLD]) as ledger:
        bench.sql("CREATE TABLE {} ()", ledger.table)
        ledger.delete()
        ledger.settle(AUDIT)
        require(ledger.read(), f"{AUDIT} removes {OLD}, which belongs to {LEDGER}.")
        ledger.settle(LEDGER)
        ledger.require(not ledger.read(), "A Ledger that was deleted before the rename is stuck.")
        require(not ledger.made(), "A Ledger that was deleted before the rename leaked its table.")


CHECKS = [
    neither_releases_for_the_other,
    live_ledgers_move_to_the_new_name,
    terminating_ledgers_finish_under_the_old_name,
]
