"""Steps, and the three things that one can say: go on, come back later, or I am blocked."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

C = TypeVar("C", contravariant=True)


@dataclass(frozen=True)
class Wait:
    """Return this to end the pass and run again in `seconds`. Nothing is wrong."""

    seconds: float
    reason: str = "Waiting"
    message: str = ""


class Postponed(Exception):
    """Ends a step with a `Wait`, from code that the step calls."""

    def __init__(self, wait: Wait) -> None:
        super().__init__(wait.message)
        self.wait = wait


class Blocked(Exception):
    """Raise this when a person must act. The pass is still retried, so it recovers unaided.

    `reason` is one CamelCase word, `message` names the blocker, and `advice` says what to do.
    Keep them the same from one try to the next: each change is a write to the API server.
    """

    def __init__(self, reason: str, message: str, advice: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.advice = advice


class Unreachable(Blocked):
    """Raise this when a backend does not answer. Its other objects then wait without calling it.

    A call with no answer may still be carried out later, and the helper allows for that. Pass
    `may_land=False` if that cannot change anything: the call was a read, or was never sent.
    """

    def __init__(self, message: str, *, may_land: bool = True) -> None:
        advice = "bring the backend back; the work then resumes by itself"
        super().__init__("BackendUnreachable", message, advice)
        self.may_land = may_land


StepFunction = Callable[[C], Awaitable[Wait | None]]


@dataclass(frozen=True)
class Step(Generic[C]):
    """A step with options. A plain async function is a step too."""

    run: StepFunction[C]
    _: KW_ONLY
    name: str = ""
    """In logs and status. The default is the function's name, with hyphens."""
    when: Callable[[C], bool] | None = None
    """Skip the step unless this is true."""
    timeout: float | None = None
    """Seconds, in place of the operator's `step_timeout`."""
    suspension: "Step[C] | None" = None
    """Closes what this step has made, for a recovery window. `ensure` sets it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.run.__name__.replace("_", "-"))


@dataclass(frozen=True)
class Group(Generic[C]):
    """Steps that run in order under one name."""

    name: str
    steps: Sequence[Step[C] | StepFunction[C]]


fence: ContextVar[Callable[[], None]] = ContextVar("fence", default=lambda: None)
"""Set while a step runs, to a function that raises once that step must send nothing more."""


def ensure_leading() -> None:
    """Call this just before sending anything to a backend. It works inside `in_thread` too.

    It ends the pass if this replica's Lease has run out, as when the process was frozen in the
    middle of a step: another replica may have changed everything that the step had read.
    """
    fence.get()()
