"""The whole operator, and its command. No step runs until the finalizer is stored."""

from finalizer_tools.scaffold.smallest import api, steps
from finalizers import Controller, Group, command_line

controller = Controller(
    api.Smallest,
    steps=[steps.create_directory],
    finalize=Group("cleanup", [steps.remove_directory]),
    settings=api.SmallestSettings,
)
cli = command_line(controller)
