"""`finalizers check`."""

import json
import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from finalizer_tools.check import DEFAULT_TIMEOUT

app = typer.Typer()


class Format(StrEnum):
    json = "json"


@app.command(no_args_is_help=True)
def check(
    operator: Annotated[
        list[str],
        typer.Argument(metavar="-- OPERATOR...", help="Any program that reads KUBECONFIG."),
    ],
    sample: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="The object to try, and any to create beside it. ${NAME} is new in each trial.",
        ),
    ],
    exists: Annotated[
        str,
        typer.Option(
            metavar="COMMAND", help="A shell command that prints a line for each external resource."
        ),
    ],
    apply: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="A file, folder or kustomization of CRDs and all else needed once. Repeatable.",
        ),
    ] = None,
    parent: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What the sample needs, made anew in each trial."),
    ] = None,
    update: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A patch that changes the sample's spec.")
    ] = None,
    service_account: Annotated[
        str | None,
        typer.Option(metavar="NAMESPACE/NAME", help="Run with only this account's rights."),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Put a relay before this server. The operator finds it in $CHECK_BACKEND.",
        ),
    ] = None,
    foreign: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="A shell command that makes, with no mark, what the sample of ${NAME} would want.",
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run only this check or trial. Repeatable."),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", help="How long the operator may do nothing and not be stuck."
        ),
    ] = DEFAULT_TIMEOUT,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Run a check's other trials after a finding.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    output: Annotated[
        Format | None,
        typer.Option("--output", "-o", case_sensitive=False, help="Print data instead of text."),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML here.")
    ] = None,
) -> None:
    """Test any operator's finalizers from outside, in a sandbox of its own.

    Exits 0 for no flaw, 1 for a flaw, and 2 if the operator or --exists does not work at all.
    """
    from finalizer_tools.check.outcomes import CannotCheck
    from finalizer_tools.check.plan import Plan
    from finalizer_tools.check.run import run

    began = time.monotonic()

    def progress(doing: str) -> None:
        print(f"{time.monotonic() - began:4.0f} s  {doing}", file=sys.stderr)

    def write_junit(content: bytes) -> None:
        try:
            if junit:
                junit.write_bytes(content)
        except OSError as error:
            raise CannotCheck(f"cannot write {junit}: {error.strerror}") from None

    plan = Plan.parse(
        operator,
        sample,
        exists,
        apply or [],
        backend,
        only or [],
        timeout,
        foreign=foreign,
        update=update,
        parent=parent,
        service_account=service_account,
        keep_going=keep_going,
    )
    write_junit(b"")  # Fail early, and leave no earlier run's verdict there.
    report = run(plan, progress)
    progress("done")
    print(json.dumps(report.as_data(strict), indent=2) if output else f"\n{report.as_text()}")
    write_junit(report.as_junit(strict))
    raise typer.Exit(1 if report.fails(strict) else 0)
