"""Tells apart what belongs to the running trial from what belongs to others."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from finalizer_tools.check import proxy
from finalizer_tools.check.operator import Operator
from finalizer_tools.check.timeline import Timeline

T = TypeVar("T")


class Traffic:
    """Hands what the proxy and the relay see to the timeline of the trial that is running."""

    operator: Operator

    def __init__(self, all_names: list[str]) -> None:
        self.timeline: Timeline | None = None
        self._all_names = all_names
        self._current: list[str] = []
        """The running trial's name and its objects' uids."""
        self.user_agents: set[str] = set()
        self.error: Exception | None = None
        """Raised in a thread of the proxy or the relay, for the trial's thread to raise again."""

    def begin_trial(self, name: str) -> None:
        self._current = []
        self.add_name(name)

    def add_name(self, name: str) -> None:
        self._current.append(name)
        self._all_names.append(name)

    def on_read(self, path: str, user_agent: str) -> None:
        self.operator.paths_read.add(path)
        self.user_agents.add(user_agent)

    def on_missing_right(self, right: str) -> None:
        self._tell(lambda timeline: timeline.missing_rights.add(right))

    def before_write(self, write: proxy.Write) -> bool:
        if not self._is_for_another_trial(write):
            self._tell(lambda timeline: timeline.before_write(write))
        return self.operator.started

    def after_write(self, write: proxy.Write, status: int) -> bool:
        if not self._is_for_another_trial(write):
            self._tell(lambda timeline: timeline.after_write(write, status))
        return self.operator.started

    def delays(self, size: int) -> bool:
        return bool(self._tell(lambda timeline: timeline.delays(size)))

    def before_answer(self, size: int) -> bool:
        self._tell(lambda timeline: timeline.before_answer(size))
        return self.operator.started

    def _tell(self, call: Callable[[Timeline], T]) -> T | None:
        try:
            return call(timeline) if (timeline := self.timeline) else None
        except Exception as error:
            self.error = error
            return None

    def without_other_trials(self, listing: Counter[str]) -> Counter[str]:
        return Counter({line: n for line, n in listing.items() if not self._is_anothers(line)})

    def _is_for_another_trial(self, write: proxy.Write) -> bool:
        return self._is_anothers(write.path + write.body.decode(errors="replace"))

    def is_current(self, text: str) -> bool:
        return any(name in text for name in self._current)

    def _is_anothers(self, text: str) -> bool:
        return not self.is_current(text) and any(name in text for name in self._all_names)
