"""What the demo prints: headings, the commands that it runs, and checks."""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox
from finalizer_tools.sandbox.processes import printable


class Narrator:
    def __init__(self, console: Console, sandbox: Sandbox) -> None:
        self.console = console
        self.sandbox = sandbox

    def heading(self, text: str) -> None:
        self._print(Text(f"\n{text}", "bold"))

    def kubectl(self, arguments: str, quiet: bool = False) -> None:
        """Show a command and run it, in the folder that holds the demo's manifests."""
        self._command(f"kubectl {arguments}")
        with contextlib.chdir(Path(__file__).parent):
            done = self.sandbox.cluster.kubectl(*shlex.split(arguments.replace("\\\n", "")))
        if not quiet:
            self._print(Text(printable(done.stdout.rstrip().encode())))

    def finalizers(self, arguments: str) -> None:
        self._command(f"kubectl finalizers {arguments}")
        self._print(Text(self._output_of_finalizers(arguments).rstrip()))

    def pipe(self, ours: str, kubectls: str) -> None:
        """Show and run `finalizers ... | kubectl ...`."""
        self._command(f"finalizers {ours} | kubectl {kubectls}")
        manifests = self._output_of_finalizers(ours)
        self.sandbox.cluster.kubectl(*shlex.split(kubectls), input=manifests)

    def kill(self, *names: str) -> None:
        for name in names:
            self._command(f"finalizers sandbox kill {name}")
            self.sandbox.kill(name)

    def start(self, *names: str) -> None:
        for name in names:
            self._command(f"finalizers sandbox start {name}")
            self.sandbox.start(name)

    def check(self, claim: str, found: object, expected: object) -> None:
        if found != expected:
            self._print(Text.assemble(("FAILED ", "bold red"), claim))
            raise Failure(f"not true: {claim}. Expected {expected!r}, found {found!r}")
        self._print(Text.assemble(("ok ", "bold green"), claim))

    def _output_of_finalizers(self, arguments: str) -> str:
        cluster = self.sandbox.cluster
        main = "from finalizer_tools.main import main; main()"
        done = subprocess.run(
            [sys.executable, "-c", main, *shlex.split(arguments)],
            env=cluster.kubectl_env | {"KUBECONFIG": str(cluster.kubeconfig)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Failure(done.stderr.strip().removeprefix("error: "))
        return done.stdout

    def _command(self, command: str) -> None:
        self._print(Text(f"$ {command}", "cyan"))

    def _print(self, text: Text) -> None:
        self.console.print(text, soft_wrap=True)
