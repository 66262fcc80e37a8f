"""Taking an operator's finalizers off live objects, to uninstall or to replace it."""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp

from finalizers.api.controller import Controller, qualified_kind
from finalizers.api.failures import Stopped
from finalizers.api.settings import Settings
from finalizers.backends.in_use import InUse, in_use_finalizer
from finalizers.install import manifests, startup
from finalizers.install.uninstall import pending_cleanups
from finalizers.kube.client import SECRETS, ApiError, Body, Client, Name
from finalizers.leftovers.policy import Action, Decision, was_never_admitted
from finalizers.leftovers.record import Cause
from finalizers.names import check_name
from finalizers.patches import add_finalizer, has_finalizer, is_terminating, remove_finalizer
from finalizers.runtime.context import context_of_object
from finalizers.runtime.leader import Leader, NotLeader
from finalizers.runtime.leftovers import store_record
from finalizers.runtime.running import RunningController


class Refused(Exception):
    pass


async def run(
    controllers: list[Controller[Any]],
    settings: Settings,
    replacement: str | None,
    say: Callable[[str], None],
) -> None:
    """Raises `Refused` or `CannotStart`. It is safe to run again after either."""
    try:
        if replacement:
            check_name(replacement)
    except ValueError as error:
        raise Refused(str(error)) from None
    async with startup.connect() as client:
        cluster_id = await startup.check(controllers, client, settings)
        # A running operator would add its finalizer again. Holding its Lease proves there is none.
        # Under the operator's own identity, as in its Pod, we would be handed the Lease at once.
        as_command = settings.model_copy(update={"identity": f"{settings.identity}-release-all"})
        leader = Leader(client, manifests.lease_names(controllers), as_command)
        try:
            await asyncio.wait_for(leader.acquire(), settings.lease_duration + 1)
        except TimeoutError:
            raise Refused(f"{controllers[0].name} is still running; stop it first") from None
        keeping = asyncio.create_task(leader.keep())
        try:
            for controller in controllers:
                await _refuse_during_cleanup(controller, client, settings, cluster_id)
            # A kind that the other program never served would hang on its finalizer.
            served = [each for each in controllers if replacement in each.earlier_finalizers]
            for controller in controllers:
                running = RunningController.for_single_passes(
                    controller, client, settings, cluster_id, check_leading=leader.check
                )
                successor = replacement if controller in (served or controllers) else None
                await _release_objects(controller, running, successor, say)
                await running.kind.backends.close()
            for controller in controllers:
                await _release_backends(controller, client, settings)
        except (ApiError, aiohttp.ClientError, TimeoutError, Stopped, NotLeader) as error:
            raise Refused(f"stopped half way ({error!r}); run this command again") from None
        finally:
            keeping.cancel()
            await leader.release(all_answered=False)


async def _refuse_during_cleanup(
    controller: Controller[Any], client: Client, settings: Settings, cluster_id: str
) -> None:
    running = RunningController.for_single_passes(controller, client, settings, cluster_id)
    waiting = [
        f"{controller.kind.resource.kind} {Name.of(body)}"
        for body in await _held(controller, running)
        if is_terminating(body)
    ]
    waiting += await pending_cleanups(client, qualified_kind(controller), settings.namespace)
    if waiting:
        more = f" and {len(waiting) - 1} more" if len(waiting) > 1 else ""
        advice = "let the operator finish, or see `finalizers why`"
        raise Refused(
            f"nothing was changed: the cleanup of {waiting[0]}{more} is to come; {advice}"
        )


async def _held(controller: Controller[Any], running: RunningController) -> list[Body]:
    listed = running.kind.source.client.list(controller.kind.resource)
    return [b async for b in listed if any(has_finalizer(b, n) for n in controller.finalizers)]


async def _release_objects(
    controller: Controller[Any],
    running: RunningController,
    replacement: str | None,
    say: Callable[[str], None],
) -> None:
    client, resource, names = (
        running.kind.source.client,
        controller.kind.resource,
        controller.finalizers,
    )
    for body in await _held(controller, running):
        what = f"{resource.kind} {Name.of(body)}"
        if replacement:
            others = [name for name in names if name != replacement]
            if not await add_finalizer(client, resource, body, replacement, replacing=others):
                raise Refused(f"{what} has just been deleted; let the operator clean up after it")
            say(f"{what} now has the finalizer {replacement}")
            continue
        if not was_never_admitted(body):
            ctx = await context_of_object(running.kind, body)
            await store_record(ctx, Decision(Action.RETAIN, Cause.UNINSTALLED))
        await remove_finalizer(client, resource, body, *names)
        say(f"{what} is released, and its resources are kept")


async def _release_backends(
    controller: Controller[Any], client: Client, settings: Settings
) -> None:
    for backend in (each.resource for each in manifests.kinds(controller)[1:]):
        in_use = InUse(client, in_use_finalizer(backend), qualified_kind(controller))
        for resource, namespace in ((backend, None), (SECRETS, settings.namespace)):
            async for body in client.list(resource, namespace, metadata_only=True):
                await in_use.remove(resource, body)
