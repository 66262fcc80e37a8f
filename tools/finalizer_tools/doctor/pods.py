"""Explains a terminating Pod by the state of its Node, and decides when force is safe."""

from dataclasses import dataclass

from finalizer_tools.doctor.evidence import event_lines
from finalizer_tools.doctor.finding import Finding, Next
from finalizer_tools.doctor.item import NODES, PODS, Item
from finalizer_tools.doctor.output import age, note, say
from finalizer_tools.doctor.session import Session
from finalizer_tools.errors import Failure
from finalizers.kube.client import ApiError, Body

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def within_grace_period(pod: Item) -> Finding:
    assert pod.due
    finding = Finding("WithinGracePeriod", f"{pod} is not stuck", advice="wait", item=pod)
    finding.evidence = [f"its containers have another {age(pod.due)} of their grace period"]
    if pod.finalizers:
        finding.evidence.append(f"after that it still needs {', '.join(pod.finalizers)} removed")
    return finding


def force_is_useless(item: Item) -> list[str]:
    if item.is_a(PODS) and item.finalizers:
        return ["force does not help: --force skips the grace period, never a finalizer"]
    return []


async def kubelet(session: Session, pod: Item) -> Finding | None:
    """Why the kubelet has not confirmed that the Pod stopped, if that is still awaited."""
    if not pod.awaits_kubelet or not (name := pod.spec.get("nodeName")):
        return None
    node = await session.get(NODES, name)
    if node is None or _is_out_of_service(node):
        reason, state = ("NodeOutOfService", "out of service") if node else ("NodeGone", "gone")
        force = Next("or do it now", session.command("finalizers force-delete", pod))
        return Finding(
            reason,
            f"Node {name} is {state}, so no kubelet will confirm that the Pod stopped",
            advice="the Pod garbage collector should remove it within a minute or so",
            next=[] if pod.finalizers else [force],
            item=node,
        )
    ready = node.condition("Ready")
    evidence = [f"Ready={ready.get('status', 'Unknown')}: {ready.get('message', 'never reported')}"]
    if ready.get("status") not in ("True", "False"):
        return _silent_node(session, pod, node, evidence)
    if _has_taint(node):
        evidence.append("its out-of-service taint does not count while it is Ready")
    return Finding(
        "KubeletBusy",
        f"the kubelet of {node} is reporting, but has not stopped the Pod",
        evidence + await event_lines(session, pod),
        advice="do not force it: look for a hung container, runtime or unmount on the Node",
        next=[
            Next("see the Pod", session.command("kubectl describe", pod)),
            Next("see the Node", session.command("kubectl describe", node)),
        ],
        item=node,
    )


def _silent_node(session: Session, pod: Item, node: Item, evidence: list[str]) -> Finding:
    evidence.append("the container may still be running, and writing to its volumes")
    if owner := next((each for each in pod.owners if each["kind"] == "StatefulSet"), None):
        evidence.append(f"the StatefulSet {owner['name']} will not replace it until it is gone")
    taint = session.command("kubectl taint node", node.name, f"{OUT_OF_SERVICE}=dead:NoExecute")
    force = session.command("finalizers force-delete", pod, "--node-confirmed-dead", node.name)
    return Finding(
        "NodeSilent",
        f"{node} is silent: its kubelet has not acknowledged the deletion",
        evidence,
        advice="wait out a partition; go further only once you know that the machine is off",
        next=[
            Next("see the Node", session.command("kubectl describe", node)),
            Next("confirmed dead for good", session.command("kubectl delete", node)),
            Next("confirmed dead, to be repaired", taint),
            *([] if pod.finalizers else [Next("confirmed dead, this Pod only", force)]),
        ],
        item=node,
    )


def _is_out_of_service(node: Item) -> bool:
    """As for the Pod garbage collector. A Node that is Ready again may still carry the taint."""
    return _has_taint(node) and node.condition("Ready").get("status") != "True"


def _has_taint(node: Item) -> bool:
    return OUT_OF_SERVICE in node.values("spec.taints.key")


@dataclass(frozen=True)
class Forced:
    pod: Item
    grounds: str
    warning: str

    def data(self) -> Body:
        return {"object": self.pod.reference(), "grounds": self.grounds, "warning": self.warning}

    def show(self) -> None:
        if self.warning:
            note(f"warning: {self.warning}")
        say(f"Force-deleted {self.pod}: {self.grounds}.")


async def force_delete(session: Session, pod: Item, confirmed_dead: str | None) -> Forced:
    if not pod.is_a(PODS):
        raise Failure(f"force only ever helps a Pod; try {session.command('finalizers why', pod)}")
    why = session.command("finalizers why", pod)
    if pod.finalizers:
        raise Failure(f"force does not help: {', '.join(pod.finalizers)} holds {pod}; try {why}")
    if not (name := pod.spec.get("nodeName")):
        raise Failure(f"{pod} is on no Node, so a plain kubectl delete removes it at once")
    if confirmed_dead is not None and confirmed_dead.strip().lower() != name:
        raise Failure(f"{pod} is on the Node {name}, not on {confirmed_dead!r}")

    node = await session.get(NODES, name)
    if node is None:
        grounds = f"its Node {name} is gone"
    elif _is_out_of_service(node):
        grounds = f"its Node {name} is tainted out-of-service"
    elif confirmed_dead:
        grounds = f"you confirmed that its Node {name} is dead"
    else:
        raise Failure(
            f"{pod} may still be running on {name}, and a replacement would run beside it; "
            f"once you know that the machine is off, pass --node-confirmed-dead {name}"
        )
    is_ready = node and node.condition("Ready").get("status") == "True"
    warning = f"{node} still shows Ready; if it is alive, so is the container" if is_ready else ""
    # Require the uid: a StatefulSet reuses the name, and its next Pod may be on a healthy Node.
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
    try:
        await session.client.request("DELETE", PODS.path_of(pod.body), options)
    except ApiError as error:
        if error.status in (404, 409):
            raise Failure(f"{pod} went by itself meanwhile; nothing was deleted") from None
        raise
    return Forced(pod, grounds, warning)
