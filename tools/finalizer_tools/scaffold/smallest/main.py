"""The whole operator, and its command. No step runs until the finalizer is stored."""

from finalizer_tools.scaffold.smallest import api, steps
from finalizers import Controller, Group, command_line, ensure, remove

controller = Controller(
    api.Smallest,
    steps=[ensure(steps.Directory(), name="create-directory")],
    finalize=Group("cleanup", [remove(steps.Directory()), steps.remove_aside]),
    settings=api.SmallestSettings,
)
cli = command_line(controller)
