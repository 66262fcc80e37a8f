"""`Finalizer`: a correct finalizer for an ordinary kopf operator.

It stands on `kopf.on.event` alone. `kopf.on.delete` lets the object go after a `PermanentError`,
when its retries run out and when its filter stops matching, and it hangs the deletion of the CRD.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from finalizers import lifecycle
from finalizers.kube.client import Body
from finalizers.lifecycle import State, Verdict, state_of
from finalizers.names import check_name
from finalizers.patches import finalizers_of, is_terminating

if TYPE_CHECKING:
    from finalizers.kube.kopf_tasks import ObjectTask

Handler = TypeVar("Handler", bound=Callable[..., object])


class Finalizer:
    """Holds each object of a kind from before its first `on_apply` until after its `on_cleanup`."""

    def __init__(
        self,
        group: str,
        version: str,
        plural: str,
        *,
        name: str,
        replacing: Sequence[str] = (),
        when: Callable[..., bool] | None = None,
    ) -> None:
        import kopf  # Slow to import, and most users of this package never need it.

        from finalizers.kube.kopf_tasks import ObjectTasks

        if isinstance(replacing, str):
            raise ValueError("replacing must be a list of names, not one string")
        self._name, self._replacing = check_name(name), set(replacing) - {name}
        self._on_apply: list[Callable[..., object]] = []
        self._on_cleanup: list[Callable[..., object]] = []

        def is_ours(**kwargs: Any) -> bool:
            """An object that has the finalizer stays ours, whatever `when` says of it now."""
            held = {name, *replacing}.intersection(finalizers_of(kwargs["body"]))
            return bool(held or (when and when(**kwargs)))

        label = f"watch {plural}.{group} for {name}"
        self._tasks = ObjectTasks(label, self._reconcile)
        kopf.on.event(group, version, plural, id=label, when=is_ours if when else None)(
            self._on_event
        )

    def on_apply(self, handler: Handler) -> Handler:
        """Runs for a new object, after each update and at each start, so it must be idempotent."""
        self._on_apply.append(handler)
        return handler

    def on_cleanup(self, handler: Handler) -> Handler:
        """Runs for a deleted object, even if no `on_apply` has, until all succeed in one try."""
        self._on_cleanup.append(handler)
        return handler

    async def _on_event(self, **kwargs: Any) -> None:
        if self._kopfs_finalizer == self._name:
            await self._tasks.stop_kopf(f"kopf would strip {self._name}: use another name")
        task = self._tasks.notice(kwargs)
        if state_of(kwargs["body"], self._names) is State.LIVE_WITHOUT_FINALIZER:
            task.skip_read(task.last_seen)  # Adding the finalizer returns the object as it is now.
            task.wake()
        if self._only_kopf_holds(kwargs["body"]):
            await task.kopf_may_go_on.wait()  # Once we return, kopf strips its finalizer.

    async def _reconcile(self, task: ObjectTask, body: Body | None) -> None:
        """`body` is the object as it is now. After any error, the task calls this again."""

        async def apply(body: Body) -> None:
            task.kopf_may_go_on.set()
            await task.call(self._on_apply, body)

        async def cleanup(body: Body) -> Verdict:
            if await self._tasks.crd_is_being_deleted(task.kind):
                task.logger.warning("The CRD is being deleted: this object's resources are kept.")
            else:
                await task.call(self._on_cleanup, body)
            return Verdict.RELEASE

        if body is None:
            # A DELETE that arrives just as the finalizer is added removes the object even so.
            if task.deleted and state_of(task.last_seen, self._names) is State.LIVE_WITH_FINALIZER:
                await cleanup(task.last_seen)
        elif is_terminating(body) and self._only_kopf_holds(body):
            await cleanup(body)  # It is too late to add ours.
        else:
            written = await lifecycle.advance(
                task.client, task.kind, body, self._names, apply=apply, cleanup=cleanup
            )
            if written is None:
                task.wake()  # It was deleted under our write.
            elif is_terminating(written) and not finalizers_of(written):
                task.skip_read(None)  # Nothing holds it any more.

    @property
    def _kopfs_finalizer(self) -> str:
        return self._tasks.settings.persistence.finalizer

    @property
    def _names(self) -> list[str]:
        """Only kopf removes kopf's finalizer, because an `on.delete` handler may still need it."""
        return [self._name, *self._replacing - {self._kopfs_finalizer}]

    def _only_kopf_holds(self, body: Body) -> bool:
        """True of each object that was made before the move from `kopf.on.delete`."""
        held = set(finalizers_of(body))
        return self._kopfs_finalizer in held and held.isdisjoint(self._names)
