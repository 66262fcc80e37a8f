"""The operator's answers to the questions that core/lifecycle.py asks about an object."""

from dataclasses import dataclass

from finalizers.api.failures import explain
from finalizers.api.pause import PAUSED, is_paused
from finalizers.backends.handle import ReadNamespace
from finalizers.backends.subject import Subject
from finalizers.leftovers.history import History
from finalizers.leftovers.recorder import Recorder
from finalizers.lifecycle import CleanupSkipped, StepsResult
from finalizers.runtime.runner import StepRunner
from finalizers.steps import Unfinished, Wait


@dataclass(frozen=True)
class ObjectSeams:
    subject: Subject
    runner: StepRunner
    recorder: Recorder
    history: History
    read_namespace: ReadNamespace
    seen_deleted_at: float
    """When we first saw the deletionTimestamp, as a `time.monotonic()`."""
    defer_at: float
    """When `cleanupTimeout` runs out, as a `time.time()`."""
    late_call_may_land: bool
    """Judged before the steps, because a call may land while the cleanup runs."""

    @property
    def _paused(self) -> bool:
        return is_paused(self.subject.parsed.metadata.annotations)

    async def why_not_provision(self) -> Unfinished | None:
        if self._paused:
            return PAUSED
        subject = self.subject
        refusal = await subject.backend.why_not_admit(
            subject.owner.namespace, self.read_namespace, new=subject.no_step_ran
        )
        return refusal or self.recorder.why_not_admit(subject)

    async def run_steps(self) -> StepsResult:
        refused = self.subject.parsed.status.admitted is False
        if refused or self.history.refusal_may_land(self.subject.owner.uid):
            # `admitted: false` lets the object and its backend go with no cleanup. So this pass
            # only stores a status without it, and the next one runs the steps.
            return StepsResult(explain("admit", Wait(0, "Provisioning")))
        return await self.runner.run_steps(self.subject)

    async def record_if_skipping_cleanup(self) -> CleanupSkipped | None:
        if self._paused:
            return None
        return await self.recorder.record_if_skipping_cleanup(
            self.subject, seen_deleted_at=self.seen_deleted_at, defer_at=self.defer_at
        )

    async def run_finalize_steps(self) -> StepsResult:
        if self._paused:
            return StepsResult(PAUSED)
        return await self.runner.run_finalize_steps(self.subject, until=self.defer_at)

    async def after_cleanup(self) -> None:
        removed_any = self.runner.removed_any(self.subject.owner.uid)
        await self.recorder.after_cleanup(
            self.subject, repeat=self.late_call_may_land, removed_any=removed_any
        )
