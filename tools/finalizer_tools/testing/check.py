"""`finalizers check` as a function."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from finalizer_tools.check import DEFAULT_TIMEOUT
from finalizer_tools.check.plan import Plan
from finalizer_tools.check.run import run


def check_operator(
    command: Sequence[str | Path],
    *,
    sample: str | Path,
    exists: str | Callable[[], Iterable[object]],
    apply: Sequence[str | Path] = (),
    backend: str | None = None,
    foreign: str | Callable[[str], object] | None = None,
    update: str | Path | None = None,
    parent: str | Path | None = None,
    service_account: str | None = None,
    only: Sequence[str] = (),
    timeout: float = DEFAULT_TIMEOUT,
    keep_going: bool = False,
    strict: bool = False,
) -> dict[str, Any]:
    """Test an operator from outside, in a sandbox of its own. The arguments are the command's.

    `exists` may also be a function, and `foreign` one that is given the name. Both are called from
    other threads. Prints the report, raises AssertionError for a flaw, and otherwise returns what
    `-o json` prints.
    """
    __tracebackhide__ = True
    for name, value in {"command": command, "apply": apply, "only": only}.items():
        if isinstance(value, str | Path):
            raise TypeError(f"{name} must be a list, not {value!r}")
    plan = Plan.parse(
        command,
        sample,
        exists,
        apply,
        backend,
        only,
        timeout,
        foreign=foreign,
        update=update,
        parent=parent,
        service_account=service_account,
        keep_going=keep_going,
    )
    report = run(plan, print)
    if report.fails(strict):
        raise AssertionError(f"the operator failed the check:\n{report.as_text()}")
    print(report.as_text())
    return report.as_data(strict)
