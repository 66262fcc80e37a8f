"""The Database operator: a PostgreSQL database and its login, which go when their object does."""

from database_operator import extras
from database_operator.api import Database, DatabaseServer, DatabaseSettings
from database_operator.backend.postgres import Postgres
from database_operator.backend.sweep import sweep
from database_operator.credentials import issue_credentials
from database_operator.resources import TenantDatabase, TenantRole, end_sessions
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

role, database = TenantRole(), TenantDatabase()
role = extras.ImportableRole()  # The same role, which `finalizers import` may also take over.

controller = Controller(
    Database,
    earlier_finalizers=["example.com/cleanup-database"],
    backends=Backends(DatabaseServer, field="server", connect=Postgres, probe=Postgres.probe),
    steps=[
        ensure(role, name="create-role"),
        ensure(database, name="create-database"),
        extras.keep_supplied_password,
        extras.rotate_password,
        issue_credentials,
    ],
    finalize=Group(
        "cleanup",
        [
            if_ours(role, end_sessions),
            remove(database, name="drop-database"),
            remove(role, name="drop-role"),
        ],
    ),
    # No statement can land late: the operator ends its session first. See backend/terminate.py.
    late_call_window=0,
    late_calls_harm_successors=False,
    sweep=sweep,
    permissions=[Permission(SECRETS, ["get", "create", "update"])],
    settings=DatabaseSettings,
    optional_watches={"watch_secrets": SECRETS},
)

cli = command_line(controller)
