"""The flags of `finalizers check`, for a test that calls `check_operator`."""

import inspect
import shlex
from typing import Any

import typer

from finalizer_tools.check import commands
from finalizer_tools.errors import Failure
from finalizer_tools.testing.check import check_operator

_REQUIRED = {"sample": "-", "exists": "-"}


def check_flags(flags: str) -> dict[str, Any]:
    """From text such as `--only outage --timeout 30` to keyword arguments of `check_operator`."""
    command = typer.main.get_command(commands.app)

    def parse(*given: str) -> dict[str, Any]:
        required = [f"--{name}={value}" for name, value in _REQUIRED.items()]
        try:
            return dict(command.make_context("check", [*required, *given, "--", "-"]).params)
        except typer.TyperException as error:
            raise Failure(f"in the flags {flags!r}: {error.format_message()}") from None

    defaults, known = parse(), inspect.signature(check_operator).parameters
    options = parse(*shlex.split(flags)).items()
    chosen = {name: value for name, value in options if value != defaults[name]}
    if unusable := [name for name in chosen if name not in known or name in _REQUIRED]:
        raise Failure(f"in the flags {flags!r}: a test cannot set the {unusable[0]}")
    return chosen
