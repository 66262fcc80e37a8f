"""The whole operator, and its command. No step runs until the finalizer is stored."""

from finalizer_tools.scaffold.service.api import Placeholder, PlaceholderServer
from finalizer_tools.scaffold.service.backend.client import AdminClient
from finalizer_tools.scaffold.service.credentials import SECRETS
from finalizer_tools.scaffold.service.resources import ServerAccount
from finalizers import Backends, Controller, Group, Permission, command_line, ensure, remove

account = ServerAccount()

controller = Controller(
    Placeholder,
    backends=Backends(PlaceholderServer, field="server", connect=AdminClient),
    steps=[ensure(account, name="create-account")],
    # The Secret needs no step here: garbage collection removes it.
    finalize=Group("cleanup", [remove(account, name="delete-account")]),
    sweep=account.sweep,
    permissions=[Permission(SECRETS, ["get", "create", "update"])],
)
cli = command_line(controller)
