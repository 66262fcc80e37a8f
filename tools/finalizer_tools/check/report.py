"""The results of a run, as text, JSON and JUnit XML."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any
from xml.etree import ElementTree

LINES_SHOWN = 10
_NOT_WHOLLY_RUN = ("skipped", "partial")


@dataclass
class Explanation:
    trial: str
    problem: str
    message: str
    events: list[str]
    left: list[str]
    log: list[str]
    cause: str
    exercise: str
    warning: bool = False
    repeated: bool | None = True
    """Whether a replay failed too. None if it could not be replayed."""

    @property
    def summary(self) -> str:
        once = {
            True: "",
            False: " (seen once; a replay did not repeat it)",
            None: " (seen once; it could not be replayed)",
        }
        return f"{self.problem}: {self.message}{once[self.repeated]}"

    def lines(self) -> list[str]:
        sections = {
            "what happened": self.events,
            "at the backend": _first(self.left),
            "operator's log": self.log if self.problem in ("stuck", "unfinished", "leaked") else [],
            "usual cause": [self.cause],
            "learn more": [self.exercise],
            "replay": [] if self.trial == "audit" else [f"--only {self.trial}"],
        }
        return [
            f"  {'' if number else f'{label}:':16}{line}"
            for label, lines in sections.items()
            for number, line in enumerate(lines)
        ]


@dataclass
class SkippedTrial:
    trial: str
    reason: str
    applies: bool = True


@dataclass
class CheckResult:
    name: str
    title: str
    trials_passed: list[str] = field(default_factory=list)
    trials_skipped: list[SkippedTrial] = field(default_factory=list)
    trials_not_reached: list[str] = field(default_factory=list)
    findings: list[Explanation] = field(default_factory=list)
    seconds: float = 0

    @property
    def finding(self) -> Explanation | None:
        """The first flaw, or else the first warning."""
        return min(self.findings, key=lambda each: each.warning, default=None)

    @property
    def result(self) -> str:
        if self.finding:
            return "warning" if self.finding.warning else "flaw"
        if not self.trials_passed:
            return "skipped"
        return "partial" if self.trials_skipped else "passed"

    @property
    def summary(self) -> str:
        if self.finding:
            return self.finding.summary
        if not self.trials_passed:
            return "; ".join(dict.fromkeys(each.reason for each in self.trials_skipped))
        passed, skipped = len(self.trials_passed), len(self.trials_skipped)
        if skipped:
            return f"{self.title} ({passed} of {passed + skipped} trials)"
        return self.title if passed == 1 else f"{self.title} ({passed} trials)"

    def skips(self) -> list[str]:
        return [f"skipped {each.trial}: {each.reason}" for each in self.trials_skipped]

    def fails(self, strict: bool) -> bool:
        return self.result == "flaw" or (strict and self.result == "warning")


@dataclass
class Report:
    checks: list[CheckResult]
    left: list[str]
    """What the backend has after the run and did not have before it."""

    def fails(self, strict: bool) -> bool:
        return any(check.fails(strict) for check in self.checks)

    def trial_counts(self) -> dict[str, int]:
        """A check that could not begin counts as one skipped trial."""
        return {
            "run": sum(len(it.trials_passed) + len(it.findings) for it in self.checks),
            "skipped": sum(len(it.trials_skipped) for it in self.checks),
            "notReached": sum(len(it.trials_not_reached) for it in self.checks),
        }

    def as_text(self) -> str:
        lines = []
        for check in self.checks:
            result = check.result.upper() if check.finding else check.result
            lines.append(f"{result:9}{check.name:18}{check.summary}")
            if check.result != "skipped":
                lines += [f"{'':9}{line}" for line in check.skips()]
        for check in self.checks:
            for finding in check.findings:
                weight = "WARNING" if finding.warning else "FLAW"
                lines += ["", f"{weight} {check.name}: {check.title}"]
                lines += [f"  {finding.summary}", *finding.lines()]
        if self.left:
            lines += [
                "",
                "Remove these from the backend. They were made by --foreign, were kept",
            ]
            lines += ["by a parent or when the CRD was deleted, or were left by a try that failed:"]
            lines += [f"  {line}" for line in _first(self.left)]
        trials = self.trial_counts()
        hint = " (--keep-going runs them)" if trials["notReached"] else ""
        totals = "trials run: {run}, skipped: {skipped}, not reached: {notReached}"
        lines += ["", totals.format_map(trials) + hint]
        totals = "flaws: {flaw}, warnings: {warning}, passed: {passed}, partial: {partial}"
        totals += ", skipped: {skipped}"
        lines.append(totals.format_map(Counter(check.result for check in self.checks)))
        return "\n".join(map(_printable, lines))

    def as_data(self, strict: bool) -> dict[str, Any]:
        checks = [
            {
                "name": check.name,
                "result": check.result,
                "summary": check.summary,
                "trialsPassed": check.trials_passed,
                "trialsSkipped": [
                    {"trial": each.trial, "reason": each.reason} for each in check.trials_skipped
                ],
                "trialsNotReached": check.trials_not_reached,
                "finding": asdict(check.finding) if check.finding else None,
                "findings": [asdict(each) for each in check.findings],
            }
            for check in self.checks
        ]
        passed, trials = not self.fails(strict), self.trial_counts()
        return {"passed": passed, "trials": trials, "checks": checks, "left": self.left}

    def as_junit(self, strict: bool) -> bytes:
        suite = ElementTree.Element(
            "testsuite",
            name="finalizers check",
            tests=str(len(self.checks)),
            failures=str(sum(check.fails(strict) for check in self.checks)),
            skipped=str(sum(check.result in _NOT_WHOLLY_RUN for check in self.checks)),
        )
        for check in self.checks:
            names = {"classname": "finalizers.check", "name": check.name}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{check.seconds:.1f}")
            summary = _printable(check.summary)
            if check.finding:
                lines = [line for it in check.findings for line in (it.summary, *it.lines())]
                details = "\n".join(map(_printable, lines))
                if check.fails(strict):
                    ElementTree.SubElement(case, "failure", message=summary).text = details
                else:
                    ElementTree.SubElement(case, "system-out").text = f"warning: {details}"
            elif check.result in _NOT_WHOLLY_RUN:
                details = "\n".join(map(_printable, check.skips()))
                ElementTree.SubElement(case, "skipped", message=summary).text = details
        document: bytes = ElementTree.tostring(suite, "utf-8", xml_declaration=True)
        return document


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - LINES_SHOWN
    return lines if more <= 0 else [*lines[:LINES_SHOWN], f"and {more} more"]


def _printable(line: str) -> str:
    """Names come from the backend and the operator, and none may drive a terminal or break XML."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
