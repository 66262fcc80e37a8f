"""An operator's command line."""

import asyncio
import sys
from dataclasses import replace
from typing import Any

import click
import yaml
from pydantic import ValidationError

from finalizers.api.controller import Controller, Controllers, as_list
from finalizers.api.settings import Settings
from finalizers.install import manifests, startup, uninstall
from finalizers.kube.kubectl_yaml import Dumper


def command_line(controller: Controllers) -> click.Group:
    """The commands of an operator with one Controller, or a list of them.

    Call the group to run it, or add to it first.
    """
    controllers = as_list(controller)
    controller = controllers[0]
    kinds = ", ".join(each.kind.resource.name for each in controllers)

    @click.group(
        controller.name,
        help=f"The operator for {kinds}.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    def cli() -> None: ...

    @cli.command()
    def run() -> None:
        """Run until SIGTERM. Settings come from FINALIZERS_* environment variables."""
        settings = _settings(controller)
        from finalizers.reporting import logs
        from finalizers.runtime import operator  # kopf is slow to import.

        logs.configure(settings)
        try:
            # Not `asyncio.run`: it would wait for ever for a step whose thread never returns.
            asyncio.new_event_loop().run_until_complete(operator.run(controllers, settings))
        except startup.CannotStart as error:
            raise click.ClickException(str(error)) from None

    @cli.command()
    @click.option("--generated", is_flag=True, help="From the model, even if the CRD has a file.")
    def crds(generated: bool) -> None:
        """Print the CustomResourceDefinitions."""
        chosen = [replace(each, crd=None) for each in controllers] if generated else controllers
        try:
            yaml.dump_all(manifests.crds(chosen), sys.stdout, Dumper, sort_keys=False)
        except ValueError as error:
            raise click.ClickException(str(error)) from None

    @cli.command()
    @click.option("-n", "--namespace", help="Where the operator runs.")
    def rbac(namespace: str | None) -> None:
        """Print a ServiceAccount with the permissions that the operator needs."""
        settings = _settings(controller, **({"namespace": namespace} if namespace else {}))
        yaml.dump_all(manifests.rbac(controllers, settings), sys.stdout, Dumper, sort_keys=False)

    @cli.command()
    def check_unused() -> None:
        """Fail, listing them, while any objects or deferred cleanups still need this operator."""
        if report := asyncio.run(uninstall.report(controllers, _settings(controller))):
            raise click.ClickException(report)

    @cli.command()
    @click.option("--replace-with", metavar="FINALIZER", help="Of the program that takes over.")
    def release_all(replace_with: str | None) -> None:
        """Take this operator's finalizers off every live object, and destroy nothing.

        Stop the operator first. Unless another program takes over, each object's resources are
        listed as a Retained leftover.
        """
        from finalizers.command import release_all

        try:
            asyncio.run(
                release_all.run(controllers, _settings(controller), replace_with, click.echo)
            )
        except (startup.CannotStart, release_all.Refused) as error:
            raise click.ClickException(str(error)) from None

    return cli


def run_in_kopf(controller: Controllers) -> None:
    """Call this in the module of a kopf operator, and `kopf run` runs the Controller as well."""
    from finalizers.shapes import in_kopf  # kopf is slow to import.

    controllers = as_list(controller)
    in_kopf.register(controllers, _settings(controllers[0]))


def _settings(controller: Controller[Any], **values: Any) -> Settings:
    try:
        return controller.settings(**values)
    except ValidationError as invalid:
        problems = (
            f"FINALIZERS_{'_'.join(map(str, each['loc'][:1])).upper()}: "
            + each["msg"].removeprefix("Value error, ")
            for each in invalid.errors()
        )
        raise click.ClickException(f"bad setting {'; '.join(problems)}") from None
