"""Exercise 7: however long an outage lasts, the table is dropped in the end.

The Ledger may wait for that, or go first.
"""

import json
from contextlib import suppress

from finalizer_tools.testing import ClusterError
from lab.exercises import lifecycle
from lab.faults import refusing
from lab.judge import Judge, Probe, Trials

TRIES = 4


def _pretend_years_have_passed(judge: Judge, ledger: Probe) -> None:
    """kopf keeps each handler's tries and start in an annotation, for `retries=` and `timeout=`."""
    long_ago = {"retries": 10**9, "started": "2000-01-01T00:00:00+00:00", "delayed": None}
    annotations = (ledger.read() or ledger.body)["metadata"].get("annotations", {})
    aged = {
        key: json.dumps(json.loads(value) | long_ago)
        for key, value in annotations.items()
        if '"retries":' in value
    }
    with suppress(ClusterError):  # The operator may have let it go.
        judge.bench.cluster.patch(ledger.body, {"metadata": {"annotations": aged}})


def outlasts_an_outage_and_a_restart(judge: Judge) -> None:
    ledger = judge.provisioned()
    with refusing(judge.postgres, "DROP TABLE", ledger.name) as tries:
        ledger.delete()
        judge.until(lambda: tries() >= TRIES or not ledger.read())
        judge.operators.kill()
        _pretend_years_have_passed(judge, ledger)
        before = tries()
        judge.operators.start()
        judge.until(lambda: tries() > before or not ledger.read())
    gone = judge.until(lambda: not ledger.read(), after_error=True)
    ledger.require(gone, "A Ledger was deleted during a long outage, and is stuck after its end.")
    # A note of what is owed is worth a longer wait.
    noted = ledger.name in str(judge.bench.cluster.list("ConfigMap"))
    ledger.require(
        judge.until(lambda: not ledger.made(), after_error=noted),
        "A Ledger went during a long outage, and nothing dropped its table afterwards.",
    )


TRIALS = Trials(
    [lifecycle.cleans_up, outlasts_an_outage_and_a_restart, lifecycle.takes_over_from_the_starter]
)
