"""What a test does to the cluster, remembered so that all of it can be undone."""

import base64
import secrets
from collections import defaultdict

from finalizer_tools.testing import eventually
from finalizers.leftovers.record import LABEL
from support.kinds import CONSENT

FOREIGN = "other.example.com/hold"


def finalizers(obj):
    return obj["metadata"].get("finalizers", [])


def abandon(cluster, obj):
    """Make an object go with no cleanup and no record, while its operator runs.

    Removing the finalizer by hand would race the operator. Retaining and then deleting the record
    leaves the same state, with no race.
    """
    cluster.patch(obj, {"spec": {"deletionPolicy": "Retain"}})
    cluster.delete(obj)
    cluster.wait_gone(obj)
    drop_record(cluster, obj)


def drop_record(cluster, obj):
    for configmap in cluster.list("ConfigMap", labels=LABEL):
        if configmap["metadata"]["name"] == f"leftover-{obj['metadata']['uid']}":
            cluster.delete(configmap)


class ClusterUser:
    def __init__(self, cluster):
        self.cluster = cluster
        self._namespaces, self._objects, self._backends = [], [], []
        # The namespace of each backend kind's Secrets.
        self._homes = defaultdict(lambda: cluster.namespace)
        self.namespace = self.new_namespace()
        self.guest = self.new_namespace(annotations={CONSENT: "*"})

    def new_namespace(self, **metadata):
        self._namespaces.append(self.cluster.new_namespace(**metadata))
        return self._namespaces[-1]

    def manifest(self, kind, backend=None, **spec):
        if backend:
            spec[kind.backend_field] = backend["metadata"]["name"]
        name = f"e2e-{secrets.token_hex(5)}"
        return kind.manifest(self.namespace, name, guest=self.guest, **spec)

    def apply(self, kind, body):
        """Applied, because the API server delays each create in a CRD's first seconds."""
        self._objects.append((kind, self.cluster.apply(body)))
        return self._objects[-1][1]

    def create(self, kind, **options):
        return self.apply(kind, self.manifest(kind, **options))

    def again(self, kind, obj, metadata=None, **spec):
        """A new object from the manifest of an earlier one."""
        meta = {key: obj["metadata"][key] for key in ("namespace", "name")} | (metadata or {})
        header = {key: obj[key] for key in ("apiVersion", "kind")}
        return self.apply(kind, header | {"metadata": meta, "spec": obj["spec"] | spec})

    def ready(self, kind, obj=None, **options):
        """A Ready object, of which the backend has all that it should."""
        obj = self.cluster.wait_ready(obj or self.create(kind, **options))
        assert len(kind.found(obj)) == kind.count
        return obj

    def all_ready(self, kinds, **options):
        created = {kind: self.create(kind, **options) for kind in kinds}
        return {kind: self.ready(kind, obj) for kind, obj in created.items()}

    def delete(self, *objects):
        for obj in objects:
            self.cluster.delete(obj)
        for obj in objects:
            self.cluster.wait_gone(obj)

    def add_backend(self, kind, **changes):
        """A second backend object for the same server, with a Secret of its own."""
        spec = kind.default | changes
        home = self._homes[kind.backend_kind] = kind.cluster.namespace
        data = self.cluster.get("Secret", spec.pop("secretName"), home)["data"]
        secret = {key: base64.b64decode(value).decode() for key, value in data.items()}
        self._backends.append(kind.cluster.add_backend(kind.backend_kind, spec, secret))
        return self.cluster.wait_ready(self._backends[-1])

    def secret(self, backend):
        return self.cluster.get(
            "Secret", backend["spec"]["secretName"], self._homes[backend["kind"]]
        )

    def records(self):
        """The leftover records of our objects."""
        homes = {self.cluster.namespace, *(kind.cluster.namespace for kind, _ in self._objects)}
        found = [each for home in homes for each in self.cluster.leftovers(home)]
        return [each for each in found if each["owner"]["namespace"] in self._namespaces]

    def record(self, obj):
        uid = obj["metadata"]["uid"]
        return next((each for each in self.records() if each["owner"]["uid"] == uid), None)

    def leave(self):
        """Start to undo everything. `left` waits for that, so that tests share the wait."""
        for _, obj in self._objects:
            if not (current := self.cluster.read(obj)):
                continue
            if FOREIGN in (names := finalizers(current)):
                others = [name for name in names if name != FOREIGN]
                self.cluster.patch(obj, {"metadata": {"finalizers": others}})
            self.cluster.delete(obj)

    def left(self):
        for _, obj in self._objects:
            self.cluster.wait_gone(obj)
        eventually(self._assert_none_deferred)
        for kind, obj in self._objects:
            if self.record(obj):
                kind.remove_by_hand(obj)
                drop_record(self.cluster, obj)
        for backend in self._backends:
            self.delete(backend)
            if secret := self.secret(backend):
                self.delete(secret)

    def _assert_none_deferred(self):
        deferred = [each for each in self.records() if each["state"] == "Deferred"]
        assert not deferred, f"cleanup has not finished: {deferred}"
        return True

    def delete_namespaces(self):
        for name in self._namespaces:
            self.cluster.delete({"kind": "Namespace", "metadata": {"name": name}})
