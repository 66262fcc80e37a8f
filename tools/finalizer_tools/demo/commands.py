"""`finalizers demo`."""

import typer

app = typer.Typer()


@app.command()
def demo() -> None:
    """Watch three deletions being held until their cleanup is done, in a temporary sandbox."""
    from rich.console import Console

    from finalizer_tools.demo import story

    story.run(Console())
