"""The ways in which a trial or a run can end, other than by passing."""

from dataclasses import dataclass, field
from typing import Literal

from finalizer_tools.errors import Failure

Problem = Literal[
    "leaked",
    "stuck",
    "duplicated",
    "unfinished",
    "lost",
    "revived",
    "destroyed",
    "unprotected",
    "silent",
    "unqualified",
]
LONG_WAITS: frozenset[Problem] = frozenset({"stuck", "unfinished"})
"""These take the whole of --timeout to show."""


@dataclass
class Finding(Exception):
    """What a trial found wrong."""

    problem: Problem
    message: str
    only_warns: bool = False
    events: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    missing_rights: list[str] = field(default_factory=list)


class Skip(Exception):
    """The trial could not be carried out, for this reason."""


class Inapplicable(Skip):
    """The trial means nothing for this sample, so its check is complete without it."""


Outcome = Finding | Skip | None
"""How a trial ended. None if it passed."""


def problem_of(outcome: Outcome) -> Problem | None:
    return outcome.problem if isinstance(outcome, Finding) else None


class CannotCheck(Failure):
    """The input, the operator or the listing does not work, so there is no verdict."""

    def __init__(self, message: str) -> None:
        super().__init__(message, status=2)
