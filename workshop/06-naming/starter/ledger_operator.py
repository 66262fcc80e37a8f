from finalizers import Controller, Group
from lab.ledgers import Ledger
from lab.steps import create_table, drop_table

# With no `finalizer=`, the name is <group>/cleanup.
controller = Controller(
    Ledger,
    steps=[create_table],
    finalize=Group("cleanup", [drop_table]),
)
