"""Turning what a step raised or returned into something that can be reported."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from finalizers.kube.client import ApiError
from finalizers.steps import Blocked, Postponed, Unfinished, Unreachable, Wait

_LONGEST_TEXT = 2000


class TimedOut(Unreachable):
    """A step or a health check has passed its deadline."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.reason = "StepTimedOut"
        self.advice = "check that its backend answers; the step is retried"


class Failed(Exception):
    """One of the helper's own actions failed. It is reported just as a step would be."""

    def __init__(self, unfinished: Unfinished) -> None:
        super().__init__(unfinished.message)
        self.unfinished = unfinished


@contextmanager
def failing_as(step: str) -> Iterator[None]:
    """Raise any error as `Failed`, under the name that status and the log will give the action."""
    try:
        yield
    except Failed:
        raise
    except Exception as error:
        raise Failed(explain(step, error)) from error


def explain(step: str, cause: Wait | BaseException) -> Unfinished:
    if isinstance(cause, Wait):
        return Unfinished(step, "wait", cause.reason, cause.message, retry_in=cause.seconds)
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
