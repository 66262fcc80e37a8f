"""Someone's own kind, built on the helper, whose operator is not running."""

from typing import Annotated

from finalizers import (
    Backend,
    Backends,
    Controller,
    Group,
    Hold,
    Immutable,
    Managed,
    ManagedSpec,
    Owner,
    Resource,
)
from finalizers.install.manifests import CLUSTER_ID, crds
from finalizers.leftovers.record import Leftover
from support.doctor import moment, unique

HOLD = Hold(kind="topic", name="orders", command="brokerctl delete orders")


class QueueSpec(ManagedSpec):
    broker: Annotated[str, Immutable] = "main"


class Copy:
    """Its CRDs, and the namespace and Lease of an operator that has stopped."""

    def __init__(self, scratch):
        self.cluster, self.home = scratch.cluster, scratch.cluster.new_namespace()
        self.group = f"{unique('queue')}.acme.test"
        self.api_version = f"{self.group}/v1"
        self.finalizer, self.in_use = f"{self.group}/cleanup", f"{self.group}/in-use"

        class Queue(Managed):
            resource = Resource(self.api_version, "Queue")
            spec: QueueSpec

        class Broker(Backend):
            resource = Resource(self.api_version, "Broker", namespaced=False)

        controller = Controller(
            Queue,
            steps=[],
            finalize=Group("cleanup", []),
            earlier_finalizers=["acme.test/old-name"],
            backends=Backends(Broker, field="broker", connect=None),
        )
        self.crd, _ = map(scratch.install, crds(controller))
        self.own_lease = self.lease(scratch, self.home)

    def lease(self, scratch, namespace, holder="queue-operator-0"):
        meta = {"namespace": namespace, "annotations": {CLUSTER_ID: "blue"}}
        spec = {"holderIdentity": holder, "renewTime": moment(600), "leaseDurationSeconds": 15}
        return scratch.make(
            "coordination.k8s.io/v1", "Lease", f"queues.{self.group}", meta, spec=spec
        )

    def authorize(self, scratch):
        """Give a ServiceAccount in its namespace the right that marks it as the operator."""
        rbac = "rbac.authorization.k8s.io"
        rule = {"apiGroups": [self.group], "resources": ["queues/status"], "verbs": ["patch"]}
        scratch.make(f"{rbac}/v1", "ClusterRole", self.group, scoped=False, rules=[rule])
        scratch.make(
            f"{rbac}/v1",
            "ClusterRoleBinding",
            scoped=False,
            roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": self.group},
            subjects=[{"kind": "ServiceAccount", "namespace": self.home, "name": "queue-operator"}],
        )

    def queue(self, scratch, name=None, finalizers=None, status=None, **spec):
        meta = {"finalizers": [self.finalizer] if finalizers is None else finalizers}
        queue = scratch.make(self.api_version, "Queue", name, meta, spec=spec)
        status = {"holds": [HOLD.to_body()]} | (status or {})
        return self.cluster.patch(queue, {"status": status}, "status")

    def broker(self, scratch, **spec):
        meta = {"finalizers": [self.in_use]}
        return scratch.make(self.api_version, "Broker", None, meta, scoped=False, spec=spec)

    def record(self, scratch, state="Retained", name="orders", uid=None, place=None, **fields):
        """Store a leftover, and return its uid."""
        owner = Owner(
            cluster="blue",
            kind=f"Queue.{self.group}",
            namespace=scratch.namespace,
            namespace_uid="an-earlier-namespace",
            name=name,
            uid=uid or unique("0")[2:] + "-0000",
        )
        fields = {"cause": "test", "spec": {}, "holds": [HOLD]} | fields
        record = Leftover(state=state, owner=owner, **fields)
        scratch.made.append(self.cluster.create(record.to_configmap(place or self.home)))
        return owner.uid

    def configmap(self, uid):
        return self.cluster.get("ConfigMap", f"leftover-{uid}", self.home)

    def stored(self, uid):
        """The record of an object or a uid, as its operator would read it."""
        configmap = self.configmap(uid if isinstance(uid, str) else uid["metadata"]["uid"])
        return configmap and Leftover.parse(configmap)

    def clear(self):
        for configmap in self.cluster.list("ConfigMap", self.home):
            self.cluster.delete(configmap)
