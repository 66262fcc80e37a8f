from finalizers import Controller, Group
from lab.ledgers import Ledger
from lab.steps import create_table, drop_table

controller = Controller(
    Ledger,
    finalizer="workshop.example.com/drop-table",
    earlier_finalizers=["workshop.example.com/cleanup"],
    steps=[create_table],
    finalize=Group("cleanup", [drop_table]),
)
