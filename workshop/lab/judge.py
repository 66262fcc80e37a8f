"""Tries the learner's operator on Ledgers of the checker's own.

It runs as a process, and is judged only by what the API server and PostgreSQL hold. So it may be
written in any way.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg

from finalizers import Body
from lab.bench import PATIENCE, Bench, Wrong, manifest, soon
from lab.ledgers import LEDGERS
from lab.operators import NAMESPACE, Operators

GRACE = 4.0
"""Seconds for an operator to act on a change, before `Judge.settle` gives it more."""
BACKOFF = 70.0
"""The same after an error. kopf's `TemporaryError` waits a minute by default."""
FAILURES = 3
"""A wait ends early once the operator has logged this many errors about the Ledger."""
PROBLEMS = 3
"""A checker stops when it has found this many."""


class Probe:
    """One Ledger. It has a name before it exists, so that a fault can be waiting for it."""

    def __init__(self, judge: "Judge") -> None:
        self._judge, self._cluster = judge, judge.bench.cluster
        self.name = f"probe{secrets.token_hex(4)}"

    def create(self, spec: Body | None = None, **metadata: Any) -> "Probe":
        spec = spec or self._judge.trials.spec(self.name)
        body = manifest(LEDGERS.api_version, "Ledger", self.name, spec, **metadata)
        body["metadata"]["namespace"] = NAMESPACE
        self.body = self._cluster.apply(body)
        return self

    def read(self) -> Body | None:
        return self._cluster.read(self.body)

    def finalizers(self) -> list[str]:
        now = self.read()
        return now["metadata"].get("finalizers", []) if now else []

    def delete(self) -> None:
        self._cluster.delete(self.body)

    def made(self) -> list[str]:
        """Its tables and sequences."""
        query = """SELECT relname FROM pg_class WHERE strpos(relname, %s) > 0
            AND relkind IN ('r', 'S') AND relnamespace::regnamespace::text <> 'checker'"""
        return sorted(row[0] for row in self._judge.postgres.execute(query, [self.name]))

    def is_complete(self) -> bool:
        return len(self.made()) >= self._judge.trials.makes

    def errors(self) -> list[str]:
        return [line for line in self._judge.operators.errors() if self.name in line]

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            quoted = (f"\n  Its log says: {line}" for line in self.errors()[-1:])
            raise Wrong(otherwise + "".join(quoted))

    def require_clean_end(self, story: str, *, after_error: bool = False) -> None:
        """`story` begins the verdict, as in "A Ledger was deleted"."""
        enough = len(self.errors()) + FAILURES

        def is_decided() -> bool:
            return not self.read() or len(self.errors()) >= enough

        soon(is_decided, BACKOFF if after_error else GRACE)
        if self.read():
            self._judge.settle()
        self.require(
            not self.read(), f"{story}, and it is stuck on {', '.join(self.finalizers())}."
        )
        self.require(not self.made(), f"{story}, and it left {', '.join(self.made())} behind.")


@dataclass
class Judge:
    bench: Bench
    trials: "Trials"
    operators: Operators
    postgres: psycopg.Connection[Any]

    def provisioned(self, **metadata: Any) -> Probe:
        ledger = self._served(Probe(self).create(**metadata), Probe.is_complete)
        if not ledger.finalizers():
            self.settle()  # It may be about to add one.
        return ledger

    def settle(self) -> None:
        """Return once the operator has had its turn, however slow the machine is.

        The proof is that it has served three newer Ledgers, one after another.
        """
        for _ in range(3):
            self._served(Probe(self).create(), Probe.made).delete()

    def until(self, condition: Callable[[], object], *, after_error: bool = False) -> bool:
        if not soon(condition, BACKOFF if after_error else GRACE):
            self.settle()
        return bool(condition())

    def _served(self, ledger: Probe, enough: Callable[[Probe], object]) -> Probe:
        def is_decided() -> bool:
            self.operators.require_alive()
            return bool(enough(ledger)) or len(ledger.errors()) >= FAILURES

        soon(is_decided, PATIENCE)
        lacks = f"only {', '.join(ledger.made())}" if ledger.made() else "no table"
        ledger.require(enough(ledger), f"A new Ledger got {lacks}.")
        return ledger


@dataclass
class Trials:
    """An exercise's checker. If the first trial fails, the others would only repeat it."""

    each: Sequence[Callable[[Judge], None]]
    makes: int = 1
    """How many tables and sequences a Ledger must get."""
    spec: Callable[[str], Body] = lambda name: {}

    def __call__(self, bench: Bench) -> None:
        problems: list[str] = []
        with self._judging(bench) as judge:
            for trial in self.each:
                try:
                    trial(judge)
                except Wrong as wrong:
                    problems += wrong.args
                    if trial is self.each[0] or len(problems) == PROBLEMS:
                        break
                    judge.operators.start()  # The trial may have ended with them down.
        if problems:
            raise Wrong(*problems)

    @contextmanager
    def _judging(self, bench: Bench) -> Iterator[Judge]:
        with bench.without_operators(), bench.sandbox.connect() as postgres:
            bench.install_plain_crd()
            bench.cluster.ensure_namespace(NAMESPACE)
            operators = Operators(bench)
            try:
                operators.start()
                yield Judge(bench, self, operators, postgres)
            finally:
                operators.kill()
                for ledger in bench.cluster.list("Ledger", NAMESPACE):
                    bench.discard(ledger)
                bench.drop(containing="probe")
