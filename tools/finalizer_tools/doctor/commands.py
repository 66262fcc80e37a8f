"""stuck, watch, why, preview, release and force-delete."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Protocol

import typer

from finalizer_tools.doctor import completion, options
from finalizer_tools.doctor.options import LikeKubectl
from finalizer_tools.doctor.output import confirm, dump
from finalizer_tools.errors import Failure

if TYPE_CHECKING:
    from finalizer_tools.doctor.session import ClusterFlags, Session

app = typer.Typer()


class Result(Protocol):
    def data(self) -> object: ...

    def show(self) -> None: ...


class Cascade(StrEnum):
    background = "background"
    foreground = "foreground"
    orphan = "orphan"


def _print(result: Result, output: options.Format | None) -> None:
    if output:
        dump(result.data(), output)
    else:
        result.show()


@app.command(cls=LikeKubectl)
def stuck(
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="Only those overdue by this much, such as 5m.")
    ] = "0s",
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """List the terminating objects of every kind.

    Exits with 0 if there are none, 1 if there are any, 2 on an error, and 3 if none were found
    but some kinds could not be listed.
    """
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.doctor.stuck import find_stuck
    from finalizers import seconds

    try:
        limit = 0 if older_than.strip() == "0" else seconds(older_than.strip().lower())
    except ValueError as error:
        raise Failure(f"--older-than: {error}", status=2) from None
    try:
        report = ClusterFlags(kubeconfig, context, namespace).run(
            lambda session: find_stuck(session, "" if all_namespaces else session.namespace, limit)
        )
    except Failure as failure:
        raise Failure(str(failure), status=2) from None  # Status 1 means that some are stuck.
    _print(report, output)
    raise typer.Exit(report.exit_status)


@app.command(cls=LikeKubectl)
def watch(
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    until_empty: Annotated[
        bool, typer.Option("--until-empty", help="End when nothing is terminating.")
    ] = False,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Follow the deletions as they happen, finalizer by finalizer.

    With --until-empty it exits with 0, or with 3 if some kinds could not be listed.
    """
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.doctor.watch import watch
    from finalizer_tools.doctor.watch_view import view

    async def work(session: "Session") -> int:
        scope = "" if all_namespaces else session.namespace
        with view(scope or "the cluster") as show:
            return await watch(session, scope, show, until_empty=until_empty)

    raise typer.Exit(ClusterFlags(kubeconfig, context, namespace).run(work))


@app.command(cls=LikeKubectl)
def why(
    target: options.Target,
    namespace: options.Namespace = None,
    operator_namespace: options.OperatorNamespace = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Trace a stuck deletion to its root cause."""
    from finalizer_tools.doctor.session import ClusterFlags
    from finalizer_tools.doctor.why import explain

    async def work(session: "Session") -> Result:
        return await explain(session, target)

    _print(ClusterFlags(kubeconfig, context, namespace, operator_namespace).run(work), output)


@app.command(cls=LikeKubectl)
def preview(
    target: options.Target,
    namespace: options.Namespace = None,
    cascade: Annotated[
        Cascade, typer.Option(case_sensitive=False, help="As in kubectl delete.")
    ] = Cascade.background,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what a delete would do, and change nothing.

    Exits with 1 if the API server would refuse it, and 3 if some kinds could not be listed.
    """
    from finalizer_tools.doctor.preview import Preview, preview
    from finalizer_tools.doctor.refusals import find
    from finalizer_tools.doctor.session import ClusterFlags

    async def work(session: "Session") -> Preview:
        return await preview(session, await find(session, target), cascade)

    result = ClusterFlags(kubeconfig, context, namespace).run(work)
    _print(result, output)
    raise typer.Exit(result.exit_status)


@app.command(cls=LikeKubectl)
def release(
    finalizer: Annotated[
        list[str],
        typer.Option(
            metavar="NAME", help="The one to remove.", autocompletion=completion.finalizers
        ),
    ],
    target: options.OptionalTarget = None,
    every: Annotated[
        bool, typer.Option("--all", help="From all that is terminating with it, in the namespace.")
    ] = False,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    yes: options.Yes = False,
    operator_namespace: options.OperatorNamespace = None,
    cluster_id: Annotated[
        str | None, typer.Option(help="The operator's cluster id, if its Lease has gone.")
    ] = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Remove one finalizer from a terminating object: the last resort.

    For a kind built on the finalizers package it first stores a leftover record, so that the
    operator finishes the cleanup when it can. For anyone else's finalizer it first saves the
    object to a file.
    """
    from finalizer_tools.doctor.refusals import find
    from finalizer_tools.doctor.release import Plan, plan, release
    from finalizer_tools.doctor.session import ClusterFlags

    if len(finalizer) > 1:
        raise Failure("release one --finalizer at a time", status=2)
    if bool(target) == every or (all_namespaces and not every):
        raise Failure("name one object as KIND/NAME, or pass --all with -n or -A", status=2)
    name = finalizer[0].strip()
    flags = ClusterFlags(kubeconfig, context, namespace, operator_namespace)
    if not target:
        raise typer.Exit(_release_all(flags, all_namespaces, name, cluster_id, yes, output))

    async def prepare(session: "Session") -> Plan:
        return await plan(session, await find(session, target), name, cluster_id)

    agreed = flags.run(prepare)
    confirm(agreed.facts(), "Remove it?", yes=yes)
    _print(flags.run(lambda session: release(session, agreed, cluster_id)), output)


def _release_all(
    flags: "ClusterFlags",
    everywhere: bool,
    finalizer: str,
    cluster_id: str | None,
    yes: bool,
    output: options.Format | None,
) -> int:
    from finalizer_tools.doctor.release_all import plan_all, release_all

    batch = flags.run(
        lambda session: plan_all(
            session, "" if everywhere else session.namespace, finalizer, cluster_id
        )
    )
    if batch.plans:
        confirm(batch.facts(), f"Remove it from all {len(batch.plans)}?", yes=yes)
        flags.run(lambda session: release_all(session, batch, cluster_id))
    _print(batch, output)
    return batch.exit_status


@app.command(cls=LikeKubectl)
def force_delete(
    target: options.Target,
    namespace: options.Namespace = None,
    node_confirmed_dead: Annotated[
        str | None, typer.Option(metavar="NODE", help="The Pod's Node, which you know to be off.")
    ] = None,
    output: options.Output = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Force-delete a Pod, but only one whose Node is dead.

    The Node must be gone, be tainted out-of-service and not Ready, or be named in
    --node-confirmed-dead.
    """
    from finalizer_tools.doctor.pods import force_delete
    from finalizer_tools.doctor.session import ClusterFlags

    async def work(session: "Session") -> Result:
        return await force_delete(session, await session.find(target), node_confirmed_dead)

    _print(ClusterFlags(kubeconfig, context, namespace).run(work), output)
