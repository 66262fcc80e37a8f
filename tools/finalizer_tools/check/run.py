"""Runs the checks, and collects their results."""

import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from finalizer_tools.check import lifecycle
from finalizer_tools.check.catalogue import CHECKS, GENERAL_ADVICE, LIFECYCLE, Check
from finalizer_tools.check.harness import Harness, require_reachable
from finalizer_tools.check.plan import CannotCheck, Plan
from finalizer_tools.check.report import CheckResult, Explanation, Report, SkippedTrial
from finalizer_tools.check.trial import Finding, Skip, Trial, UsualLife
from finalizer_tools.errors import Failure
from finalizer_tools.sandbox.core import Sandbox

Progress = Callable[[str], None]
EVENTS_SHOWN = 12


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
        with Sandbox.create(Path(tempfile.mkdtemp(prefix="finalizers-check-"))) as sandbox:
            return run_in(sandbox, plan, progress)
    except Failure as failure:
        raise CannotCheck(str(failure)) from failure  # Status 1 would mean a flaw.


def run_in(sandbox: Sandbox, plan: Plan, progress: Progress) -> Report:
    progress("starting the operator")
    with Harness.around(plan, sandbox) as harness:
        before = harness.listing.read_steady()
        progress(LIFECYCLE.name)
        first, began = CheckResult(LIFECYCLE.name, LIFECYCLE.title), time.monotonic()
        usual = None
        try:
            usual = lifecycle.learn(harness)
            first.trials_passed.append(LIFECYCLE.name)
        except Finding as finding:
            first.finding = _explain(LIFECYCLE, LIFECYCLE.name, finding)
        first.seconds = time.monotonic() - began
        results = [first]
        for check in CHECKS[1:]:
            if not plan.only or any(each.partition("/")[0] == check.name for each in plan.only):
                results.append(_run_check(check, harness, usual, progress))
        return Report(results, left=sorted((harness.listing.read() - before).elements()))


def _run_check(
    check: Check, harness: Harness, usual: UsualLife | None, progress: Progress
) -> CheckResult:
    """Its trials in order, up to the first that finds something."""
    result = CheckResult(check.name, check.title, check.only_warns)

    def skipped(reason: str) -> CheckResult:
        result.trials_skipped.append(SkippedTrial(check.name, reason))
        return result

    if not usual:
        return skipped("a plain deletion already fails")
    if check.needs and not getattr(harness.plan, check.needs):
        return skipped(f"it needs --{check.needs}")
    if check.needs == "backend" and harness.relay and not harness.relay.used:
        return skipped("the operator did not connect to $CHECK_BACKEND")
    trials = {f"{check.name}/{name}".rstrip("/"): each for name, each in check.trials(usual)}
    if not trials:
        what = "change through $CHECK_BACKEND" if check.needs else "API write"
        return skipped(f"the operator made no {what}")

    began = time.monotonic()
    chosen = _chosen(check, list(trials), harness.plan)
    for number, name in enumerate(chosen, 1):
        progress(name if len(chosen) == 1 else f"{name} ({number} of {len(chosen)})")
        try:
            with Trial(harness, usual) as trial:
                trials[name](trial)
            result.trials_passed.append(name)
        except Skip as skip:
            result.trials_skipped.append(SkippedTrial(name, str(skip)))
        except Finding as finding:
            result.finding = _explain(check, name, finding)
            break
    result.seconds = time.monotonic() - began
    return result


def _chosen(check: Check, names: list[str], plan: Plan) -> list[str]:
    def covers(wanted: str, name: str) -> bool:
        return f"{name}/".startswith(f"{wanted}/")

    wishes = [each for each in plan.only if covers(check.name, each)] or [check.name]
    for wanted in wishes:
        if not any(covers(wanted, name) for name in names):
            raise CannotCheck(f"--only {wanted} names no trial; there are {', '.join(names)}")
    return [name for name in names if any(covers(wanted, name) for wanted in wishes)]


def _explain(check: Check, trial: str, finding: Finding) -> Explanation:
    advice = {**GENERAL_ADVICE, **check.advice}[finding.problem]
    return Explanation(
        trial=trial,
        problem=finding.problem,
        message=finding.message,
        events=_without_repeats(finding.events)[-EVENTS_SHOWN:],
        left=finding.left,
        log=finding.log,
        cause=advice.cause,
        exercise=f"workshop/{advice.exercise}",
    )


def _without_repeats(events: list[str]) -> list[str]:
    runs = ((event, len(list(same))) for event, same in itertools.groupby(events))
    return [event if count == 1 else f"{event} ({count} times)" for event, count in runs]
