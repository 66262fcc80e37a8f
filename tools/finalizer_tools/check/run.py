"""Runs the checks, and collects their results."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from finalizer_tools.check import lifecycle
from finalizer_tools.check.catalogue import AUDIT, CHECKS, LIFECYCLE, RUN_FIRST, Check
from finalizer_tools.check.explain import explain, weigh_unrepeated
from finalizer_tools.check.habits import History, UsualLife
from finalizer_tools.check.harness import Harness, require_reachable
from finalizer_tools.check.outcomes import (
    LONG_WAITS,
    CannotCheck,
    Finding,
    Inapplicable,
    Outcome,
    Problem,
    Skip,
    problem_of,
)
from finalizer_tools.check.overlap import Copies, Progress, new_sandbox
from finalizer_tools.check.plan import Plan
from finalizer_tools.check.report import CheckResult, Report, SkippedTrial
from finalizer_tools.check.stage import Attempt, outcome_of, play
from finalizer_tools.check.trial import Scenario
from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox


def run(plan: Plan, progress: Progress) -> Report:
    """Check the operator in a sandbox that lasts as long as this call."""
    names = [check.name for check in CHECKS]
    for wanted in plan.only:
        if wanted.partition("/")[0] not in names:
            raise CannotCheck(f"--only {wanted} names no check; there are {', '.join(names)}")
    if plan.backend:
        require_reachable(plan.backend)
    progress("starting a sandbox")
    try:
        with new_sandbox() as sandbox:
            return run_in(sandbox, plan, progress)
    except Failure as failure:
        raise CannotCheck(str(failure)) from failure  # Status 1 would mean a flaw.


def run_in(sandbox: Sandbox, plan: Plan, progress: Progress) -> Report:
    progress("starting the operator")
    with Harness.around(plan, sandbox, History()) as harness:
        return _Run(harness, progress).report()


class _Run:
    def __init__(self, harness: Harness, progress: Progress) -> None:
        self._harness, self._plan, self._progress = harness, harness.plan, progress
        self._before = harness.listing.read_steady()
        self._usual = UsualLife()
        self._may_wear_out = False
        self._may_start_copies = True
        self._seen_by_copies: dict[str, Outcome] = {}
        self._later_checks: list[Check] = []

    def report(self) -> Report:
        wanted = {each.partition("/")[0] for each in self._plan.only}
        checks = [
            it for it in CHECKS if not wanted or it.name in wanted or it in (LIFECYCLE, AUDIT)
        ]
        order = [*RUN_FIRST, *(check.name for check in checks)]
        self._later_checks = sorted(checks, key=lambda check: order.index(check.name))
        results = []
        while self._later_checks:
            results.append(self._run_check(self._later_checks.pop(0)))
        listed = [check.name for check in checks]
        results.sort(key=lambda result: listed.index(result.name))
        left = sorted(self._left().elements())
        weigh_unrepeated([each for result in results for each in result.findings], left)
        return Report(results, left)

    def _run_check(self, check: Check) -> CheckResult:
        result = CheckResult(check.name, check.title)
        began = time.monotonic()
        if check is LIFECYCLE:
            self._try(check, check.name, self._learn, result)
        elif check is AUDIT:
            self._audit(result)
        elif reason := self._why_not(check):
            result.trials_skipped.append(SkippedTrial(check.name, reason))
        else:
            self._run_trials(check, result)
        result.seconds = time.monotonic() - began
        return result

    def _why_not(self, check: Check) -> str | None:
        relay = self._harness.relay
        if check.needs and not getattr(self._plan, check.needs):
            return f"it needs --{check.needs}"
        if not self._usual.recorded:
            return "a plain deletion already fails"
        if check.needs == "backend" and relay and not relay.used:
            return "the operator did not connect to $CHECK_BACKEND"
        if not list(check.trials(self._usual)):
            what = "change through $CHECK_BACKEND" if check.needs else "API write"
            return f"the operator made no {what}"
        return None

    def _trials(self, check: Check) -> Iterator[tuple[str, Attempt]]:
        """Those that --only leaves. Each is to be run before the next is asked for."""
        first = f"{check.name}/undisturbed"
        if check.first:
            yield first, partial(self._play, check, check.first)
        trials = {f"{check.name}/{name}".rstrip("/"): it for name, it in check.trials(self._usual)}
        for name in _chosen(check, [first, *trials] if check.first else [*trials], self._plan):
            if name != first:
                yield name, partial(self._play, check, trials[name])

    def _run_trials(self, check: Check, result: CheckResult) -> None:
        """In order, and without --keep-going only up to the first finding that stands."""
        for name, attempt in self._trials(check):
            stands = any(each.repeated is not False for each in result.findings)
            if stands and not self._plan.keep_going:
                result.trials_not_reached.append(name)
            else:
                self._try(check, name, attempt, result)
        if result.trials_passed or result.findings:
            result.trials_skipped = [each for each in result.trials_skipped if each.applies]
        if check.lives > 1:
            self._may_wear_out = bool(result.findings)

    def _try(self, check: Check, name: str, attempt: Attempt, result: CheckResult) -> None:
        outcome, again = self._try_and_replay(name, attempt)
        if outcome is None:
            result.trials_passed.append(name)
        elif isinstance(outcome, Skip):
            applies = not isinstance(outcome, Inapplicable)
            result.trials_skipped.append(SkippedTrial(name, str(outcome), applies))
        else:
            # A replay that could not be carried out says nothing against the finding.
            repeated = None if isinstance(again, Skip) else again is not None
            proven = self._harness.history.proven
            if repeated and not outcome.only_warns and outcome.problem in LONG_WAITS:
                proven.add(outcome.problem)
            if not proven:
                self._seen_by_copies.clear()  # Their waits were cut short because of this one.
            agents = self._harness.traffic.user_agents.copy()
            result.findings.append(explain(check, name, outcome, repeated, agents))
            self._progress(f"{name} found '{outcome.problem}' {'twice' if repeated else 'once'}")

    def _try_and_replay(self, name: str, attempt: Attempt) -> tuple[Outcome, Outcome]:
        """A copy's pass counts, and so does its finding if that repeats now that no copy runs."""
        if name in self._seen_by_copies:
            seen = self._seen_by_copies.pop(name)
            if seen is None:
                return None, None
            again = self._replay(name, attempt, seen)
            if problem_of(again) and problem_of(again) == problem_of(seen):
                return seen, again
        outcome = self._first_try(name, attempt)
        return outcome, self._replay(name, attempt, outcome)

    def _replay(self, name: str, attempt: Attempt, outcome: Outcome) -> Outcome:
        if not isinstance(outcome, Finding):
            return None
        self._progress(f"{name} again, to see whether '{outcome.problem}' repeats")
        return outcome_of(partial(attempt, self._harness, outcome.problem))

    def _first_try(self, name: str, attempt: Attempt) -> Outcome:
        """Once in a run, copies of the operator try the later checks during a long wait."""
        self._progress(name)
        alone = partial(attempt, self._harness, None)
        if self._may_start_copies:
            later = [self._trials(it) for it in self._later_checks if not self._why_not(it)]
            copies = Copies(self._harness, self._usual, later, self._progress)
            outcome = copies.run_beside(alone)
            if not copies.started:
                return outcome
            self._may_start_copies = False
            if copies.were_harmless:
                self._seen_by_copies = copies.outcomes
                return outcome
            self._progress(f"{name} again, alone, since the copies may have had a part in that")
        return outcome_of(alone)

    def _learn(self, harness: Harness, replay_of: Problem | None) -> None:
        """The first life has writes and delays that happen only once. The second is the model."""
        first = play(lifecycle.record, harness, UsualLife(), replay_of)
        self._usual = play(lifecycle.record, harness, first, replay_of)

    def _play(
        self, check: Check, scenario: Scenario, harness: Harness, replay_of: Problem | None
    ) -> None:
        if self._may_wear_out or check.lives > 1:  # Lives are counted from a new process.
            harness.operator.kill()
        if check.warms_up:
            play(lifecycle.quick_life, harness, self._usual)
        for life in range(1, check.lives + 1):
            try:
                play(scenario, harness, self._usual, replay_of)
            except Finding as finding:
                if finding.problem == "duplicated" and not replay_of and self._miscounted(harness):
                    return self._play(check, scenario, harness, None)
                if check.lives > 1:
                    finding.message = f"for object number {life}, {finding.message}"
                raise
        return None

    def _miscounted(self, harness: Harness) -> bool:
        """What looks like a duplicate may be a last step so slow that the first lives missed it."""
        counted = self._usual.resources
        with suppress(Finding, Skip):
            patiently = play(lifecycle.count_resources_patiently, harness, self._usual)
            self._usual.resources = max(counted, patiently)
        return self._usual.resources > counted

    def _audit(self, result: CheckResult) -> None:
        """Each trial was audited as it ended. This finds what has appeared since."""
        deadline = time.monotonic() + self._plan.timeout / 2
        while strays := self._left() - self._harness.history.accounted_for:
            if time.monotonic() > deadline:
                message = "the backend gained a resource after the trials had been judged"
                finding = Finding("leaked", message, left=sorted(strays.elements()))
                result.findings.append(explain(AUDIT, AUDIT.name, finding, None, []))
                return
            time.sleep(0.5)
        result.trials_passed.append(AUDIT.name)

    def _left(self) -> Counter[str]:
        return self._harness.listing.read() - self._before


def _chosen(check: Check, names: list[str], plan: Plan) -> list[str]:
    def covers(wanted: str, name: str) -> bool:
        return f"{name}/".startswith(f"{wanted}/")

    wishes = [each for each in plan.only if covers(check.name, each)] or [check.name]
    for wanted in wishes:
        if not any(covers(wanted, name) for name in names):
            raise CannotCheck(f"--only {wanted} names no trial; there are {', '.join(names)}")
    return [name for name in names if any(covers(wanted, name) for wanted in wishes)]
