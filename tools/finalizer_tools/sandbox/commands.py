"""`finalizers sandbox`."""

import importlib
import os
import shlex
import time
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from finalizer_tools.errors import Failure

if TYPE_CHECKING:
    from finalizer_tools.sandbox.core import Sandbox

app = typer.Typer(
    help="A local control plane with the three operators and their backends.\n\n"
    "Its state is in $FINALIZERS_SANDBOX, by default ~/.local/state/finalizers/sandbox.",
    no_args_is_help=True,
)
# Each of these would win over what `env` exports, and could lead a client to a real service.
OVERRIDING = (
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL_S3",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "PGHOSTADDR",
    "PGSERVICE",
)
Name = Annotated[
    str,
    typer.Argument(
        help="s3, postgres, dns, apiserver or an operator, such as backup-operator.",
        callback=lambda name: name.strip().lower(),
    ),
]


class NameServer(StrEnum):
    BUILTIN = "builtin"
    BIND = "bind"


def _sandbox() -> "Sandbox":
    from finalizer_tools.sandbox.core import Sandbox
    from finalizer_tools.sandbox.folder import default_path

    return Sandbox(default_path())


@app.command()
def up(
    dns: Annotated[
        NameServer | None,
        typer.Option(case_sensitive=False, help="The DNS server; builtin unless you say."),
    ] = None,
    operators: Annotated[
        bool, typer.Option(help="Without them, their CRDs and backends are still installed.")
    ] = True,
    bare: Annotated[
        bool, typer.Option("--bare", help="Only the control plane. `start` adds the rest.")
    ] = False,
    kubernetes: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION|FOLDER",
            envvar="FINALIZERS_KUBERNETES",
            help="Such as 1.31, or a folder with kube-apiserver and kube-controller-manager.",
        ),
    ] = None,
) -> None:
    """Start the sandbox, or whatever in it is not running, and return when it is ready."""
    from finalizer_tools.sandbox.core import Sandbox
    from finalizer_tools.sandbox.folder import Folder, default_path
    from finalizer_tools.sandbox.kubernetes import Kubernetes
    from finalizer_tools.sandbox.operators import EXAMPLES

    examples = {} if bare else EXAMPLES
    for library in () if bare else ("dns", "psycopg"):
        importlib.import_module(library)  # a missing extra is reported before anything starts
    path = default_path()
    server = "bind" if dns is NameServer.BIND else "dns"
    wanted = list(examples) if operators else [example.backend for example in examples.values()]

    def finish(sandbox: Sandbox) -> None:
        sandbox.install(*examples)
        sandbox.link("kubectl", *(() if bare else ("psql",)))
        for example in examples.values() if operators else ():
            sandbox.wait_for_backend(example.backend_kind)

    if Folder(path).is_sandbox():
        sandbox = Sandbox(path)
        if dns and server != sandbox.folder.read()["dns"]:
            raise Failure("this sandbox has the other DNS server; run `finalizers sandbox down`")
        running = sandbox.folder.kubernetes.source
        if kubernetes and Kubernetes.choose(kubernetes).source != running:
            raise Failure(f"this sandbox has Kubernetes {running}; run `finalizers sandbox down`")
        sandbox.ensure(*wanted, "controller-manager")
        finish(sandbox)
    else:
        source = Kubernetes.choose(kubernetes).source
        print(f"Starting a sandbox in {path}", flush=True)
        with Sandbox.create(path, *wanted, dns=server, keep=True, kubernetes=source) as sandbox:
            finish(sandbox)
    status()
    print('\nTo point this shell at it:  eval "$(finalizers sandbox env)"')


@app.command()
def down() -> None:
    """Stop the sandbox and delete all that is in it."""
    from finalizer_tools.sandbox.folder import Folder, default_path
    from finalizer_tools.sandbox.teardown import tear_down

    folder = Folder(default_path())
    if folder.path.is_file() or any(folder.path.glob("*")):
        tear_down(folder)
        print(f"Removed the sandbox in {folder.path}")
    else:
        print(f"There is no sandbox in {folder.path}")


@app.command()
def status() -> None:
    """List the components, each running, paused or stopped."""
    from finalizer_tools.sandbox.processes import Process

    sandbox = _sandbox()
    rows = [("NAME", "STATE", "ADDRESS")]
    rows += [
        (process.name, process.state(), sandbox.url(process.name))
        for process in Process.recorded(sandbox.folder)
    ]
    width = max(len(name) for name, _, _ in rows)
    for name, state, address in rows:
        print(f"{name:{width}}   {state:7}   {address}")


@app.command()
def env() -> None:
    """Print the exports that point kubectl, psql and AWS clients at the sandbox."""
    for name, value in _sandbox().env.items():
        print(f"export {name}={shlex.quote(value)}")
    if overriding := [name for name in OVERRIDING if name in os.environ]:
        print("unset", *overriding)


@app.command()
def logs(
    name: Name,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
) -> None:
    """Print a component's log."""
    from finalizer_tools.sandbox.processes import printable

    path = _sandbox().component(name).process.log
    if not path.exists():
        raise Failure(f"{name} has not been started")
    with path.open("rb") as log:
        while True:
            print(printable(log.read()), end="", flush=True)
            if not (follow and path.exists()):
                return
            time.sleep(0.2)


@app.command()
def kill(name: Name) -> None:
    """Kill a component, so that connections to it are refused. Its data survives."""
    _sandbox().kill(name)


@app.command()
def start(name: Name) -> None:
    """Start a component again, and return when it is ready."""
    _sandbox().start(name)


@app.command()
def pause(name: Name) -> None:
    """Freeze a component, so that calls to it hang."""
    _sandbox().pause(name)


@app.command()
def resume(name: Name) -> None:
    """Let a paused component carry on."""
    _sandbox().resume(name)
