"""Runs the checks, and collects their results."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from finalizer_tools.check import lifecycle
from finalizer_tools.check.catalogue import AUDIT, CHECKS, LIFECYCLE, RUN_FIRST, Check
from finalizer_tools.check.explain import explain, weigh_unrepeated
from finalizer_tools.check.habits import History, UsualLife
from finalizer_tools.check.harness import Harness, require_reachable
from finalizer_tools.check.outcomes import CannotCheck, Finding, Inapplicable, Problem, Skip
from finalizer_tools.check.overlap import Progress, new_sandbox, run_jobs
from finalizer_tools.check.plan import Plan
from finalizer_tools.check.report import CheckResult, Report, SkippedTrial
from finalizer_tools.check.stage import play
from finalizer_tools.check.trial import Scenario
from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox

Attempt = Callable[[Problem | None], None]
"""Carries out a trial. For a replay it is given the problem that was found."""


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
        self._results: dict[str, CheckResult] = {}
        self._may_wear_out = False

    def report(self) -> Report:
        wanted = {each.partition("/")[0] for each in self._plan.only}
        checks = [
            it for it in CHECKS if not wanted or it.name in wanted or it in (LIFECYCLE, AUDIT)
        ]
        jobs = {check.name: partial(self._run_check, check) for check in checks}
        first, *between, last = [jobs.pop(it) for it in (*RUN_FIRST, *jobs) if it in jobs]
        first(self._harness)
        run_jobs(between, self._harness, self._usual, self._progress)
        last(self._harness)
        results = [self._results[check.name] for check in checks]
        left = sorted(self._left().elements())
        weigh_unrepeated([each for result in results for each in result.findings], left)
        return Report(results, left)

    def _run_check(self, check: Check, harness: Harness) -> None:
        result = self._results[check.name] = CheckResult(check.name, check.title)
        began = time.monotonic()
        if check is LIFECYCLE:
            self._try(check, check.name, self._learn, result)
        elif check is AUDIT:
            self._audit(result)
        elif reason := self._why_not(check):
            result.trials_skipped.append(SkippedTrial(check.name, reason))
        else:
            self._run_trials(check, result, harness)
        result.seconds = time.monotonic() - began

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

    def _run_trials(self, check: Check, result: CheckResult, harness: Harness) -> None:
        """In order, and without --keep-going only up to the first finding that stands."""
        self._may_wear_out |= check.lives > 1  # Other checks may begin before this one knows.
        trials: dict[str, Scenario] = {}
        first = f"{check.name}/undisturbed"
        if check.first:
            trials[first] = check.first
            self._try(check, first, partial(self._play, harness, check, check.first), result)
        for name, scenario in check.trials(self._usual):
            trials[f"{check.name}/{name}".rstrip("/")] = scenario
        chosen = [name for name in _chosen(check, list(trials), self._plan) if name != first]
        for number, name in enumerate(chosen, 1):
            if harness.history.overlap_is_called_off:
                return
            stands = any(each.repeated is not False for each in result.findings)
            if stands and not self._plan.keep_going:
                result.trials_not_reached.append(name)
                continue
            counter = f" ({number} of {len(chosen)})" if len(chosen) > 1 else ""
            self._try(
                check, name, partial(self._play, harness, check, trials[name]), result, counter
            )
        if result.trials_passed or result.findings:
            result.trials_skipped = [each for each in result.trials_skipped if each.applies]
        if check.lives > 1:
            self._may_wear_out = bool(result.findings)

    def _try(
        self, check: Check, name: str, attempt: Attempt, result: CheckResult, counter: str = ""
    ) -> None:
        self._progress(name + counter)
        try:
            attempt(None)
            result.trials_passed.append(name)
        except Skip as skip:
            applies = not isinstance(skip, Inapplicable)
            result.trials_skipped.append(SkippedTrial(name, str(skip), applies))
        except Finding as finding:
            self._progress(f"{name} again, to see whether '{finding.problem}' repeats")
            repeated = _repeats(attempt, finding)
            if repeated and not finding.only_warns and finding.problem in ("stuck", "unfinished"):
                self._harness.history.proven.add(finding.problem)
            agents = self._harness.traffic.user_agents.copy()
            result.findings.append(explain(check, name, finding, repeated, agents))
            self._progress(f"{name} found '{finding.problem}' {'twice' if repeated else 'once'}")

    def _learn(self, replay_of: Problem | None) -> None:
        """The first life has writes and delays that happen only once. The second is the model."""
        first = play(lifecycle.record, self._harness, UsualLife(), replay_of)
        self._usual = play(lifecycle.record, self._harness, first, replay_of)

    def _play(
        self, harness: Harness, check: Check, scenario: Scenario, replay_of: Problem | None
    ) -> None:
        if self._may_wear_out:
            harness.operator.kill()
        for life in range(1, check.lives + 1):
            try:
                play(scenario, harness, self._usual, replay_of)
            except Finding as finding:
                if finding.problem == "duplicated" and not replay_of and self._miscounted(harness):
                    return self._play(harness, check, scenario, None)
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


def _repeats(attempt: Attempt, finding: Finding) -> bool | None:
    """None if the replay could not be carried out, which says nothing against the finding."""
    try:
        attempt(finding.problem)
    except Skip:
        return None
    except Finding:
        return True
    return False


def _chosen(check: Check, names: list[str], plan: Plan) -> list[str]:
    def covers(wanted: str, name: str) -> bool:
        return f"{name}/".startswith(f"{wanted}/")

    wishes = [each for each in plan.only if covers(check.name, each)] or [check.name]
    for wanted in wishes:
        if not any(covers(wanted, name) for name in names):
            raise CannotCheck(f"--only {wanted} names no trial; there are {', '.join(names)}")
    return [name for name in names if any(covers(wanted, name) for wanted in wishes)]
