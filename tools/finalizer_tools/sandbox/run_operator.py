"""Runs the controller that the argument names as `module:attribute`."""

import pkgutil
import sys

from finalizers import command_line

if __name__ == "__main__":
    controller = pkgutil.resolve_name(sys.argv[1])
    command_line(controller)(["run"], prog_name=controller.name)
