"""Turning what a step raised or returned into something that can be reported."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from finalizers.kube.client import ApiError
from finalizers.steps import Blocked, Postponed, Unreachable, Wait

_LONGEST_TEXT = 2000


class TimedOut(Unreachable):
    """A step or a health check has passed its deadline."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.reason = "StepTimedOut"
        self.advice = "check that its backend answers; the step is retried"


@dataclass(frozen=True)
class Unfinished:
    """Why a pass ended before its last step had succeeded."""

    step: str
    outcome: Literal["wait", "blocked", "unreachable", "error"]
    reason: str
    message: str
    advice: str = ""
    retry_in: float | None = None
    """Seconds. Unset: retry with backoff."""
    raised_at: str | None = None
    """For an unexpected error, its innermost frames: a traceback that fits on the log line."""
    may_land: bool = False
    """Whether the step may have sent a call that the backend has yet to carry out."""


class Stopped(Exception):
    """Ends a pass. The finalizer stays, and `why` goes into the status."""

    def __init__(self, why: Unfinished) -> None:
        super().__init__(why.message)
        self.why = why


def stop(step: str, cause: Wait | BaseException) -> Stopped:
    return Stopped(explain(step, cause))


@contextmanager
def failing_as(step: str) -> Iterator[None]:
    """Report any error of one of the helper's own actions as if a step of that name had failed."""
    try:
        yield
    except Stopped:
        raise
    except Exception as error:
        raise stop(step, error) from error


def explain(step: str, cause: Wait | BaseException) -> Unfinished:
    if isinstance(cause, Wait):
        return Unfinished(step, "wait", cause.reason, cause.message, retry_in=cause.seconds)
    if isinstance(cause, Stopped):
        return cause.why
    if isinstance(cause, Postponed):
        return explain(step, cause.wait)
    if isinstance(cause, Unreachable):
        reason, message, advice = cause.reason, cause.message, cause.advice
        return Unfinished(step, "unreachable", reason, message, advice, may_land=cause.may_land)
    if isinstance(cause, Blocked):
        return Unfinished(step, "blocked", cause.reason, cause.message, cause.advice)
    if isinstance(cause, BaseExceptionGroup):
        return explain(step, cause.exceptions[0])
    frames = reversed([*traceback.walk_tb(cause.__traceback__)][-8:])
    where = " < ".join(f"{Path(frame.f_code.co_filename).name}:{n}" for frame, n in frames)
    return Unfinished(
        step,
        "error",
        "StepFailed",
        f"{type(cause).__name__}: {cause}".removesuffix(": "),
        "remove the cause; the step is retried",
        raised_at=where or None,
        # Every client library has timeout errors of its own, so any unknown error may be one.
        may_land=not (isinstance(cause, ApiError) and cause.status < 500),
    )


def one_line(text: str) -> str:
    """Text from users and servers, made unable to forge a log line or to drive a terminal."""
    if not text.isprintable():
        text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
