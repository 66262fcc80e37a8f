"""The whole operator, and its command. No step runs until the finalizer is stored."""

from finalizer_tools.scaffold.smallest import api, resources
from finalizers import Controller, Group, command_line, ensure, remove

controller = Controller(
    api.Smallest,
    steps=[ensure(resources.Directory(), name="create-directory")],
    finalize=Group("cleanup", [remove(resources.Directory()), resources.remove_aside]),
    settings=api.SmallestSettings,
)
cli = command_line(controller)
