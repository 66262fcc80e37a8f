"""Every command in one place. Each area imports what is slow only when it runs."""

import contextlib
import importlib

import typer

app = typer.Typer(
    help="Explain stuck deletions, try the example operators, and start your own.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for area, name in [
    ("doctor", None),
    ("leftovers", "leftovers"),
    ("demo", None),
    ("sandbox", "sandbox"),
    ("scaffold", None),
]:
    with contextlib.suppress(ModuleNotFoundError):
        app.add_typer(importlib.import_module(f"finalizer_tools.{area}.commands").app, name=name)
