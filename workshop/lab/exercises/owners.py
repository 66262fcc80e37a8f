"""Exercise 5: garbage collection within a namespace, and a finalizer across namespaces."""

from finalizers import Body
from lab.bench import manifest, soon
from lab.exercises import lifecycle
from lab.judge import Judge, Probe, Trials
from lab.operators import NAMESPACE

READER = "reports"


def _configmap(judge: Judge, ledger: Probe, namespace: str) -> Body | None:
    return judge.bench.cluster.get("ConfigMap", ledger.name, namespace)


def _owns(ledger: Probe, configmap: Body | None) -> bool:
    references = configmap["metadata"].get("ownerReferences", []) if configmap else []
    return any(each["uid"] == ledger.body["metadata"]["uid"] for each in references)


def the_far_one_lives_as_long_as_the_ledger(judge: Judge) -> None:
    ledger = judge.provisioned()

    def is_there_to_stay() -> bool:
        far = _configmap(judge, ledger, READER)
        return bool(far) and not _owns(ledger, far)

    ledger.require(
        judge.until(is_there_to_stay),
        f"A live Ledger does not keep its ConfigMap in {READER}: either none is made,"
        " or its owner is in another namespace and it is collected.",
    )
    ledger.delete()
    ledger.require_clean_end("A Ledger was deleted")
    gone = not _configmap(judge, ledger, READER)
    ledger.require(gone, f"The ConfigMap in {READER} outlived its Ledger.")


def the_near_one_needs_no_operator(judge: Judge) -> None:
    ledger = judge.provisioned()
    owned = judge.until(lambda: _owns(ledger, _configmap(judge, ledger, NAMESPACE)))
    ledger.require(owned, "A Ledger owns no ConfigMap in its own namespace.")
    with judge.operators.paused("ledger-operator"):
        judge.bench.discard(ledger.body)
        collected = soon(lambda: not _configmap(judge, ledger, NAMESPACE))
    ledger.require(collected, "The garbage collector left the ConfigMap beside a Ledger.")


def a_strangers_configmap_survives(judge: Judge) -> None:
    cluster, ledger = judge.bench.cluster, Probe(judge)
    theirs = cluster.create(manifest("v1", "ConfigMap", ledger.name, None, namespace=READER))
    ledger.create()
    judge.settle()
    ledger.delete()
    ledger.require_clean_end("A Ledger was deleted whose ConfigMap's name was taken")
    untouched = cluster.read(theirs) == theirs
    ledger.require(untouched, f"Someone else's ConfigMap of that name in {READER} did not survive.")


TRIALS = Trials(
    [
        the_far_one_lives_as_long_as_the_ledger,
        the_near_one_needs_no_operator,
        a_strangers_configmap_survives,
        lifecycle.takes_over_from_the_starter,
    ],
    spec=lambda name: {"reader": READER},
)
