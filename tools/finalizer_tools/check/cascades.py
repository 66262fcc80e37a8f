"""Trials in which the object is deleted along with its namespace or its CRD."""

import re

from finalizer_tools.check.outcomes import Inapplicable, Skip
from finalizer_tools.check.trial import Trial

_PERMANENT = ("default", "kube-system", "kube-public", "kube-node-lease")
_NAMESPACE_CONTROLLER_TIMEOUT = 60


def delete_namespace(trial: Trial) -> None:
    cluster, timeline, name = trial.cluster, trial.timeline, trial.namespace
    if not trial.harness.resource.namespaced:
        raise Inapplicable("the sample's kind is cluster-scoped")
    applied = [each["metadata"] for each in trial.harness.applied]
    if name in _PERMANENT or any(name in (each.get("namespace"), each["name"]) for each in applied):
        raise Skip(f"the namespace {name} is needed; leave metadata.namespace out of the sample")
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}

    def conditions() -> dict[str, str]:
        """The message of each that is true. There are none before the first round of deletions."""
        found = (cluster.read(namespace) or {}).get("status", {}).get("conditions", [])
        return {each["type"]: each["message"] for each in found if each["status"] == "True"}

    def gone() -> bool:
        return not cluster.read(namespace)

    trial.provision()
    # In a cluster the operator races the namespace controller. Here it always loses.
    trial.kill_operator()
    timeline.begin("delete")
    cluster.delete(namespace)
    timeline.note("the namespace is deleted")
    if not trial.wait(lambda: conditions() or gone(), _NAMESPACE_CONTROLLER_TIMEOUT):
        raise Skip("the sandbox's namespace controller did not get to the namespace")
    remaining = re.findall(r"has (\d+) resource", conditions().get("NamespaceContentRemaining", ""))
    timeline.note("all in the namespace that has no finalizer is gone")
    trial.start_operator()
    trial.require_clean_end()
    if remaining == ["1"] and name == trial.name:
        return  # Nothing else held it, so its controller's next round, seconds away, removes it.
    if trial.wait_in_vain("stuck", gone, _NAMESPACE_CONTROLLER_TIMEOUT):
        causes = "; ".join(conditions().values())
        raise trial.finding("stuck", f"the object is gone, but its namespace is not: {causes}")


def delete_crd(trial: Trial) -> None:
    cluster, timeline = trial.cluster, trial.timeline
    if not (crd := trial.harness.crd):
        raise Inapplicable("the sample's kind is built in")
    trial.provision()
    timeline.guard(timeline.made)
    trial.only_warns = trial.end_is_judged = True  # Here the resources are meant to stay.
    timeline.begin("delete")
    cluster.delete(crd)
    timeline.note("the CRD is deleted")
    # The API server takes some seconds to begin on a CRD's objects.
    trial.wait(
        lambda: not timeline.object or "deletionTimestamp" in timeline.object["metadata"],
        trial.timeout,
    )
    timeline.touch()
    went = trial.wait(lambda: not timeline.object, trial.grace)
    trial.rest(trial.reaction)
    if lost := timeline.destroyed():
        raise trial.finding("destroyed", f"deleting the CRD destroyed {', '.join(lost)}")
    if not went:
        held_by = ", ".join(timeline.finalizers)
        raise trial.finding("stuck", f"the CRD's deletion hangs on an object held by {held_by}")
