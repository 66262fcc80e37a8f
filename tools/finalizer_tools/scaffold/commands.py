"""`finalizers new`."""

import importlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


class Start(StrEnum):
    SMALLEST = "smallest"
    SERVICE = "service"
    BACKUP = "backup"
    DATABASE = "database"
    WORMHOLE = "wormhole"


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The folder to write, such as queues.")],
    kind: Annotated[str, typer.Option(help="The kind that it manages, such as Queue.")],
    group: Annotated[str, typer.Option(help="A domain of yours, such as queues.example.org.")],
    origin: Annotated[
        Start,
        typer.Option(
            "--from",
            case_sensitive=False,
            help="smallest manages directories, and service accounts on a server. "
            "The others are the suite's operators, to copy with their tests.",
        ),
    ] = Start.SMALLEST,
    extras: Annotated[
        bool, typer.Option(help="Whether a copy gets extras/: restore, rotation and import.")
    ] = True,
) -> None:
    """Write a project for an operator of your own: code, CRD, chart, Dockerfile and tests."""
    from finalizer_tools.scaffold import names, origins, project, suite

    importlib.import_module("ruff")  # It formats the project. If it is missing, say so at once.
    chosen, pin = names.check(name, kind, group), suite.pin()
    project.write(Path(chosen.project), chosen, origins.BY_NAME[origin], pin.url, extras=extras)
    print(f"Wrote {chosen.project}/, the operator for {chosen.plural}.{chosen.group}.")
    print(f"It depends on {suite.NAME} @ {pin.url}")
    if pin.caveat:
        print(f"Note: {pin.caveat}")
    print(f"\nNext, as its README.md says:\n  cd {chosen.project}\n  make test")
