"""Every command in one place. Each area imports what is slow only when it runs."""

from typing import Annotated

import typer

from finalizer_tools.check import commands as check
from finalizer_tools.demo import commands as demo
from finalizer_tools.doctor import commands as doctor
from finalizer_tools.doctor.options import GroupLikeKubectl
from finalizer_tools.leftovers import commands as leftovers
from finalizer_tools.sandbox import commands as sandbox
from finalizer_tools.scaffold import commands as scaffold

app = typer.Typer(
    cls=GroupLikeKubectl,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(doctor.app)
app.add_typer(leftovers.app, name="leftovers")
app.add_typer(leftovers.import_app)
app.add_typer(check.app)
app.add_typer(demo.app)
app.add_typer(sandbox.app, name="sandbox")
app.add_typer(scaffold.app)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the release.")] = False,
) -> None:
    """Explain stuck deletions, try the example operators, and start your own."""
    if version:
        from importlib import metadata

        typer.echo(metadata.version("finalizer-suite"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
