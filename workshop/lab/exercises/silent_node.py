"""Exercise 9: two silent Nodes, of which one is off. The checks judge the cluster as it is."""

from datetime import UTC, datetime

from finalizer_tools.errors import Failure
from finalizer_tools.testing import eventually
from finalizers import Body
from lab.bench import Bench, manifest, require, soon

OFF, CUT_OFF = "node-b", "node-a"
PLACES = {"billing-0": CUT_OFF, "orders-0": OFF}


def set_scene(bench: Bench) -> None:
    cluster = bench.cluster
    cluster.kubectl("create", "--filename", bench.folder / "scene.yaml")
    for name, node in PLACES.items():
        pod = cluster.wait(manifest("v1", "Pod", name, None), bool)
        # The sandbox has no scheduler, so a replacement stays Pending and is easy to tell apart.
        binding = manifest("v1", "Binding", name, None) | {"target": {"name": node}}
        cluster.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)
        cluster.delete(pod)
    for node in PLACES.values():
        cluster.wait(manifest("v1", "Node", node, None), _is_silent)
    due = max(each["metadata"]["deletionTimestamp"] for each in cluster.list("Pod", "default"))
    eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(due))
    cluster.apply(manifest("v1", "ConfigMap", "silent-node", None, namespace="checker"))


def _is_silent(node: Body) -> bool:
    return bool(node["status"]["conditions"][0]["status"] == "Unknown")


def _is_original(bench: Bench, name: str) -> bool:
    pod = bench.cluster.get("Pod", name)
    return pod is not None and pod["spec"].get("nodeName") == PLACES[name]


def the_scene_was_set(bench: Bench) -> None:
    if not bench.cluster.get("ConfigMap", "silent-node", "checker"):
        raise Failure("there is nothing to judge; run `make workshop-start N=9`")


def the_pod_on_the_dead_machine_is_replaced(bench: Bench) -> None:
    require(not _is_original(bench, "orders-0"), "A Pod on a machine that is off is still stuck.")
    orders = bench.cluster.get("StatefulSet", "orders")
    wanted = orders and orders["spec"]["replicas"]
    replaced = wanted and soon(lambda: bench.cluster.get("Pod", "orders-0"))
    require(replaced, "orders-0 is gone, but no StatefulSet has replaced it.")


def the_pod_on_the_running_machine_is_left(bench: Bench) -> None:
    require(
        _is_original(bench, "billing-0"),
        f"billing-0 was forced while {CUT_OFF} was still running it: there could now be two.",
    )
    node = bench.cluster.get("Node", CUT_OFF)
    taints = [each["key"] for each in node["spec"].get("taints", [])] if node else []
    require(
        node and "node.kubernetes.io/out-of-service" not in taints,
        f"{CUT_OFF} is running but was declared dead. A real cluster would now force billing-0.",
    )


CHECKS = [
    the_scene_was_set,
    the_pod_on_the_dead_machine_is_replaced,
    the_pod_on_the_running_machine_is_left,
]
