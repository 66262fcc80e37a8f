"""Turns a finding into what the report says about it."""

import itertools
import re
from collections.abc import Iterable

from finalizer_tools.check.catalogue import GENERAL_ADVICE, Check
from finalizer_tools.check.outcomes import Finding
from finalizer_tools.check.report import Explanation

EVENTS_SHOWN = 12
KOPF_GUARDS_FINALIZERS_SINCE = (1, 44)


def explain(
    check: Check, trial: str, finding: Finding, repeated: bool | None, user_agents: Iterable[str]
) -> Explanation:
    advice = {**GENERAL_ADVICE, **check.advice}[finding.problem]
    return Explanation(
        trial=trial,
        problem=finding.problem,
        message=finding.message,
        events=_without_repeats(finding.events)[-EVENTS_SHOWN:],
        left=finding.left,
        log=finding.log,
        cause=_known_cause(finding, user_agents) or advice.cause,
        exercise=f"workshop/{advice.exercise}",
        warning=finding.only_warns,
        repeated=repeated,
    )


def weigh_unrepeated(findings: list[Explanation], left: list[str]) -> None:
    """A wait can be too short by chance, so what rests on one and did not repeat only warns."""
    unrepeated = [each for each in findings if each.repeated is False]
    sticks_now_and_then = sum(each.problem == "stuck" for each in unrepeated) > 1
    for finding in unrepeated:
        match finding.problem:
            case "stuck":
                finding.warning |= not sticks_now_and_then
            case "leaked":
                finding.warning |= set(finding.left).isdisjoint(left)
            case "unfinished" | "duplicated" | "unprotected":
                finding.warning = True


def _known_cause(finding: Finding, user_agents: Iterable[str]) -> str | None:
    if finding.missing_rights and finding.problem in ("stuck", "leaked", "unfinished"):
        return f"its service account may not {' or '.join(finding.missing_rights)}"
    if finding.problem in ("lost", "revived"):
        for agent in user_agents:
            kopf = re.match(r"kopf/(\d+)\.(\d+)\S*", agent)
            if kopf and (int(kopf[1]), int(kopf[2])) < KOPF_GUARDS_FINALIZERS_SINCE:
                return f"{kopf[0]} itself writes the whole list unguarded; kopf 1.44 does not"
    return None


def _without_repeats(events: list[str]) -> list[str]:
    runs = ((event, len(list(same))) for event, same in itertools.groupby(events))
    return [event if count == 1 else f"{event} ({count} times)" for event, count in runs]
