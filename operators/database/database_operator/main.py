"""The whole operator, and its command."""

from database_operator import steps
from database_operator.api import Database, DatabaseServer
from database_operator.postgres import Postgres
from finalizers import Backends, Controller, Group, Permission, command_line

controller = Controller(
    Database,
    earlier_finalizers=["example.com/cleanup-database"],
    backends=Backends(DatabaseServer, field="server", connect=Postgres),
    steps=[steps.create_role, steps.create_database, steps.issue_credentials],
    finalize=Group("cleanup", [steps.end_sessions, steps.drop_database, steps.drop_role]),
    sweep=steps.sweep,
    permissions=[Permission(steps.SECRETS, ["get", "create", "update"])],
)

cli = command_line(controller)
