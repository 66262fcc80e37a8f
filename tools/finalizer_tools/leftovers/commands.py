"""leftovers with its subcommands, and import."""

from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated

import typer

from finalizer_tools.doctor import completion, options
from finalizer_tools.doctor.options import LikeKubectl
from finalizer_tools.doctor.output import confirm, dump, say
from finalizer_tools.errors import Failure

if TYPE_CHECKING:
    from finalizer_tools.doctor.records import StoredRecord
    from finalizer_tools.doctor.session import Session


app = typer.Typer(cls=options.GroupLikeKubectl)
import_app = typer.Typer()


def _complete_uids(ctx: typer.Context) -> list[str]:
    from finalizer_tools.doctor.records import all_records

    async def find(session: "Session") -> list[str]:
        return [each.uid async for each in all_records(session) if not each.problem]

    return completion.ask_cluster(ctx, find)


_RECORD = typer.Argument(
    metavar="UID|KIND/NAME",
    help="One leftover: its object's uid, the start of that uid, or its KIND/NAME or KIND NAME.",
    autocompletion=_complete_uids,
)
Record = Annotated[list[str], _RECORD]


@app.callback(invoke_without_command=True)
def leftovers(
    ctx: typer.Context,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Only of objects that were in it.")
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Of all namespaces: the default.")
    ] = False,
    pending: Annotated[
        bool, typer.Option("--pending", help="Only cleanups to come. Exit 1 if there are any.")
    ] = False,
    operator_namespace: options.OperatorNamespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """List what has outlived its object, or decide what becomes of it."""
    if ctx.invoked_subcommand:
        if any(ctx.params.values()):  # Ignoring --context here would reap in the wrong cluster.
            raise Failure(f"put the flags after {ctx.invoked_subcommand!r}", status=2)
        return
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.leftovers.listing import Listing

    flags = ClusterFlags(kubeconfig, context, namespace, operator_namespace)
    with TemporaryFile() as scratch_file:
        listing = Listing(scratch_file)
        scope = None if all_namespaces else namespace
        flags.run(lambda session: listing.read(session, scope, pending=pending))
        if output:
            listing.dump(output)
        else:
            listing.show()
    if pending and listing.has_records:
        raise typer.Exit(1)


@app.command(cls=LikeKubectl)
def reap(
    target: Record,
    namespace: options.Namespace = None,
    yes: options.Yes = False,
    operator_namespace: options.OperatorNamespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Have the operator destroy a Retained or Orphaned leftover, even within its window."""
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.leftovers import actions, lookup

    async def prepare(session: "Session") -> tuple["StoredRecord", list[str]]:
        stored = await lookup.find(session, target)
        return stored, await actions.check_reap(session, stored)

    flags = ClusterFlags(kubeconfig, context, namespace, operator_namespace)
    stored, facts = flags.run(prepare)
    if stored.valid().state != "Deferred":
        confirm(facts, "Destroy it for good?", yes=yes)
        flags.run(lambda session: actions.reap(session, stored))
    say(f"The leftover {stored.uid} is Deferred: its operator cleans up, then drops the record.")


@app.command(cls=LikeKubectl)
def approve(
    target: Record,
    namespace: options.Namespace = None,
    operator_namespace: options.OperatorNamespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Let a recreated namespace adopt one leftover of the earlier one.

    For all of a deletion's, use `finalizers leftovers manifest -n NAMESPACE --approve`.
    """
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.leftovers import actions, lookup

    async def work(session: "Session") -> str:
        return await actions.approve(session, await lookup.find(session, target))

    say(ClusterFlags(kubeconfig, context, namespace, operator_namespace).run(work))


@app.command(cls=LikeKubectl)
def manifest(
    target: Annotated[list[str] | None, _RECORD] = None,
    namespace: options.Namespace = None,
    approve: Annotated[
        bool, typer.Option("--approve", help="Also let a recreated namespace adopt them.")
    ] = False,
    operator_namespace: options.OperatorNamespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Print the object that would adopt a leftover, or those for a namespace's latest deletion.

    To undo a deletion, pipe this into `kubectl apply -f -`.
    """
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.leftovers.manifest import manifests

    flags = ClusterFlags(kubeconfig, context, namespace, operator_namespace)
    items = flags.run(lambda session: manifests(session, target or [], approve=approve))
    whole = items[0] if target else {"apiVersion": "v1", "kind": "List", "items": items}
    dump(whole, output or "yaml")


@app.command(cls=LikeKubectl)
def forget(
    target: Record,
    namespace: options.Namespace = None,
    yes: options.Yes = False,
    operator_namespace: options.OperatorNamespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Delete a record, and leave what it lists alone."""
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.leftovers import actions, lookup

    async def prepare(session: "Session") -> tuple["StoredRecord", list[str]]:
        stored = await lookup.find(session, target)
        return stored, await actions.check_forget(session, stored)

    flags = ClusterFlags(kubeconfig, context, namespace, operator_namespace)
    stored, facts = flags.run(prepare)
    confirm(facts, "Forget it?", yes=yes)
    flags.run(lambda session: actions.forget(session, stored))
    say(f"Forgot the leftover {stored.uid}.")


@import_app.command("import", cls=LikeKubectl)
def import_(
    target: options.Target,
    namespace: options.Namespace = None,
    yes: options.Yes = False,
    operator_namespace: options.OperatorNamespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Let an object in Conflict take over a resource that has no owner mark.

    From then on, deleting the object destroys that resource.
    """
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.leftovers import importing

    async def prepare(session: "Session") -> importing.Approval:
        return await importing.plan(session, await session.find(target))

    flags = ClusterFlags(kubeconfig, context, namespace, operator_namespace)
    agreed = flags.run(prepare)
    confirm(agreed.facts, "Import it?", yes=yes)
    flags.run(lambda session: importing.approve(session, agreed))
    say(f"Approved. The Ready condition of {agreed.item} tells how the import goes.")
