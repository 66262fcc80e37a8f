"""`finalizers new`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


class Shipped(StrEnum):
    BACKUP = "backup"
    DATABASE = "database"
    WORMHOLE = "wormhole"


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The folder to write, such as queues.")],
    kind: Annotated[str, typer.Option(help="The kind that it manages, such as Queue.")],
    group: Annotated[str, typer.Option(help="A domain of yours, such as queues.example.org.")],
    origin: Annotated[
        Shipped | None,
        typer.Option(
            "--from",
            case_sensitive=False,
            help="Copy and rename this operator. Unset: a small one that manages directories.",
        ),
    ] = None,
) -> None:
    """Write a project for an operator of your own: code, CRD, chart, Dockerfile and tests."""
    from finalizer_tools.scaffold import names, origins, project, suite

    chosen, pin = names.check(name, kind, group), suite.pin()
    source = origins.SHIPPED[origin] if origin else origins.SMALLEST
    project.write(Path(chosen.project), chosen, source, pin.url)
    print(f"Wrote {chosen.project}/, the operator for {chosen.plural}.{chosen.group}.")
    print(f"It depends on {suite.NAME} @ {pin.url}")
    if pin.caveat:
        print(f"Note: {pin.caveat}")
    print(f"\nNext, as its README.md says:\n  cd {chosen.project}\n  make test")
