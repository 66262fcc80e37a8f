"""The whole operator, and its command."""

from database_operator import steps
from database_operator.api import Database, DatabaseServer, DatabaseSettings
from database_operator.credentials import issue_credentials
from database_operator.postgres import Postgres
from database_operator.secret import SECRETS
from finalizers import (
    Backends,
    Controller,
    Group,
    Permission,
    command_line,
    ensure,
    if_ours,
    remove,
)

role, database = steps.TenantRole(), steps.TenantDatabase()

controller = Controller(
    Database,
    earlier_finalizers=["example.com/cleanup-database"],
    backends=Backends(DatabaseServer, field="server", connect=Postgres, probe=Postgres.probe),
    steps=[
        ensure(role, name="create-role"),
        ensure(database, name="create-database"),
        issue_credentials,
    ],
    finalize=Group(
        "cleanup",
        [
            if_ours(role, steps.end_sessions),
            remove(database, name="drop-database"),
            remove(role, name="drop-role"),
        ],
    ),
    # No statement can land late: the operator ends its session first. See terminate.py.
    late_call_window=0,
    late_calls_harm_successors=False,
    sweep=steps.sweep,
    permissions=[Permission(SECRETS, ["get", "create", "update"])],
    settings=DatabaseSettings,
    optional_watches={"watch_secrets": SECRETS},
)

cli = command_line(controller)
