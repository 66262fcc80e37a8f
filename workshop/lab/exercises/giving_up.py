"""Exercise 7: through an outage and a restart, the object goes and the table still gets dropped."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import yaml

from finalizer_tools.testing import ClusterError
from finalizers import Body, seconds
from lab.bench import PATIENCE, Bench, Wrong, require, soon
from lab.probe import Probe, probe

LONGEST_TIMEOUT = 30
LOG = "See `finalizers sandbox logs ledger-operator`."


def _spec(bench: Bench) -> Body:
    try:
        return dict(yaml.safe_load(bench.file("ledger.yaml").read_bytes())["spec"])
    except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
        raise Wrong(f"ledger.yaml has no spec that can be read: {error}") from None


def _records(ledger: Probe) -> list[str]:
    records = ledger.bench.cluster.leftovers()
    return [each["state"] for each in records if each["owner"]["uid"] == ledger.uid]


@contextmanager
def _outage(bench: Bench) -> Iterator[None]:
    """It ends with the operator dead, so what is only in its memory is lost."""
    bench.sandbox.kill("postgres")
    try:
        yield
    finally:
        bench.kill_operators()
        bench.sandbox.start("postgres")


def _delete(ledger: Probe, timeout: str | None) -> None:
    ledger.delete()
    if timeout is None:
        soon(lambda: not (now := ledger.read()) or now["status"].get("cleanup"), LONGEST_TIMEOUT)
        require(
            not ledger.read(), "With no cleanupTimeout, the Ledger waits as long as the outage."
        )
    else:
        gone = soon(lambda: not ledger.read(), seconds(timeout) + PATIENCE)
        require(
            gone, "The Ledger outstayed its cleanupTimeout. Only a Controller reads that field."
        )


def goes_now_and_cleans_up_later(bench: Bench) -> None:
    bench.file("ledger_operator.py")
    spec = _spec(bench)
    with ExitStack() as stack:
        try:
            ledger = stack.enter_context(probe(bench, spec))
        except ClusterError as error:
            raise Wrong(f"The API server refused the spec in ledger.yaml: {error}") from None
        timeout = ledger.body["spec"].get("cleanupTimeout")
        require(
            seconds(timeout or "0s") <= LONGEST_TIMEOUT,
            f"Keep cleanupTimeout to {LONGEST_TIMEOUT}s here: the checker has to sit it out.",
        )
        stack.callback(bench.kill_operators)
        bench.run_operators()
        require(soon(ledger.made), f"A new Ledger got no table. {LOG}")
        with _outage(bench):
            _delete(ledger, timeout)
        require(
            _records(ledger) == ["Deferred"],
            "The Ledger went during the outage with no Deferred record, so its table leaked.",
        )
        bench.run_operators()
        require(soon(lambda: not _records(ledger)), f"The deferred cleanup never finished. {LOG}")
        require(not ledger.made(), "The deferred cleanup ran, and left the table.")


CHECKS = [goes_now_and_cleans_up_later]
