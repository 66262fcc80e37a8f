"""Exercise 5: garbage collection within a namespace, and a finalizer across namespaces."""

from finalizers import Body
from lab.bench import Bench, manifest, require, soon
from lab.probe import Probe, probe, provisioned

READER = "reports"


def _configmap(ledger: Probe, namespace: str) -> Body | None:
    return ledger.bench.cluster.get("ConfigMap", ledger.name, namespace)


def _owners(configmap: Body | None) -> list[str]:
    references = configmap["metadata"].get("ownerReferences", []) if configmap else []
    return [each["uid"] for each in references]


def the_near_one_is_collected(bench: Bench) -> None:
    with provisioned(bench, {"reader": READER}) as ledger:
        near = _configmap(ledger, "checker")
        ledger.require(near, "A Ledger got no ConfigMap in its own namespace.")
        bench.discard(ledger.body)  # No operator runs, so only the garbage collector can help.
        require(
            ledger.uid in _owners(near) and soon(lambda: not _configmap(ledger, "checker")),
            "The ConfigMap beside a Ledger has no owner, so garbage collection leaves it.",
        )


def the_far_one_lives_as_long_as_the_ledger(bench: Bench) -> None:
    with provisioned(bench, {"reader": READER}) as ledger:
        far = _configmap(ledger, READER)
        ledger.require(
            far and ledger.uid not in _owners(far),
            f"A live Ledger does not keep its ConfigMap in {READER}: either none is made,"
            " or its owner is in another namespace and it is collected.",
        )
        ledger.delete()
        ledger.settle()
        ledger.require(not ledger.read(), "A deleted Ledger is stuck.")
        require(not _configmap(ledger, READER), f"The ConfigMap in {READER} outlived its Ledger.")
        require(not ledger.made(), "The table outlived its Ledger.")


def a_strangers_configmap_survives(bench: Bench) -> None:
    with probe(bench, {"reader": READER}) as ledger:
        theirs = manifest("v1", "ConfigMap", ledger.name, None, namespace=READER)
        theirs = bench.cluster.create(theirs)
        ledger.settle()
        ledger.delete()
        ledger.settle()
        untouched = bench.cluster.read(theirs) == theirs
        bench.discard(theirs)
        require(untouched, f"Someone else's ConfigMap of that name in {READER} did not survive.")
        ledger.require(not ledger.read(), "A Ledger that made no ConfigMap there is stuck.")


CHECKS = [
    the_near_one_is_collected,
    the_far_one_lives_as_long_as_the_ledger,
    a_strangers_configmap_survives,
]
