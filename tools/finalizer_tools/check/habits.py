"""What a run learns about the operator. Later trials are planned and timed from it."""

from collections import Counter
from dataclasses import dataclass, field

from finalizer_tools.check.outcomes import Problem
from finalizer_tools.check.timeline import Point, Request


@dataclass
class UsualLife:
    """What the operator does with the sample when nothing disturbs it."""

    resources: int = 1
    writes_to_create: int = 0
    children: Counter[str] = field(default_factory=Counter)
    points: list[Point] = field(default_factory=list)
    creating_requests: list[Request] = field(default_factory=list)
    finalizers: list[str] = field(default_factory=list)
    longest_gap: float = 0
    parent_resources: int = 0
    parent_writes: int = 0
    resources_are_named: bool = False
    """Whether each line of the listing has its trial's name, or the uid of one of its objects."""
    recorded: bool = False
    """False during the first life, when all of the above is still unknown."""
    update_points: list[Point] = field(default_factory=list)
    """Known once the first trial of `update` has run."""


@dataclass
class History:
    """What the trials so far have shown."""

    slowest_release: float = 0
    """The longest that a deleted object has stayed and then gone after all."""
    proven: set[Problem] = field(default_factory=set)
    """The problems of the flaws that took the whole of --timeout to show, and then repeated."""
    accounted_for: Counter[str] = field(default_factory=Counter)
    """What each trial had left at the backend when it was judged."""
    names: list[str] = field(default_factory=list)
    """Those of all trials that have begun, and their objects' uids."""
