"""More stories: an undo that comes in time, and is then kept waiting past the window's end."""

import json
from datetime import UTC, datetime

from support.chaos.stories import is_ready, reason
from support.chaos.upkeep import StoriesWithUpkeep
from support.doctor import finalizers
from support.user import FOREIGN

SHARE = 0.12
"""Of all stories."""
WINDOW, WAIT = "6s", 10
PAUSED = "finalizers.example.com/paused"


class StoriesWithUndo(StoriesWithUpkeep):
    waited = 0
    """How many objects came in time, and waited for longer than the window."""

    def choose(self, rng, number):
        if rng.random() >= SHARE:
            return super().choose(rng, number)
        name, kind = self.name(number), rng.choice(self._setup.kinds)
        return rng.choice(
            [
                (self._paused_adopter(kind, name), 2),
                (self._reverted_prune(kind, name), 2),
                (self._kept_by_another_finalizer(kind, name), 2),
                (self._recreated_namespace(kind, name), 2),
                (self._mistyped_adopter(self._setup.kinds[1], name), 3),
            ]
        )

    def _paused_adopter(self, kind, name):
        first, data = yield from self._deleted_with_window(kind, name)
        body = self._setup.manifest(kind, name, adopt=True)
        body["metadata"]["annotations"] = {PAUSED: "true"}
        obj = self._create(body)
        wanted = yield from self._wait_past_the_end(first, data)
        self._annotate(obj, PAUSED, None)
        yield from self._adopts(kind, obj, wanted)

    def _reverted_prune(self, kind, name):
        first, data = yield from self._deleted_with_window(kind, name)
        obj = self._create(self._setup.manifest(kind, name))
        wanted = yield from self._wait_past_the_end(first, data)
        self._cluster.patch(obj, {"spec": {"adopt": True}})
        yield from self._adopts(kind, obj, wanted)

    def _mistyped_adopter(self, kind, name):
        first, data = yield from self._deleted_with_window(kind, name)
        body = self._setup.manifest(kind, name, adopt=True)
        body["spec"]["name"] += "x"
        wrong = self._create(body)
        wanted = yield from self._wait_past_the_end(first, data)
        if wanted and is_ready(self._cluster.read(wrong)):
            self.lost.append(f"{name} is Ready on another database than the one it was to adopt")
        yield from self._delete(wrong)
        obj = self._create(self._setup.manifest(kind, name, adopt=True))
        yield from self._adopts(kind, obj, wanted if self._is_open(first) else None)

    def _kept_by_another_finalizer(self, kind, name):
        body = self._setup.manifest(kind, name, recoveryWindow=WINDOW)
        body["metadata"]["finalizers"] = [FOREIGN]
        first = self._create(body)
        yield from self._until(first, "Ready", is_ready)
        data = yield from self._data(kind, first)
        self._cluster.delete(first)
        yield from self._until(first, "retained", lambda now: reason(now) == "Retained")
        yield from self._pass_time(WAIT)
        yield from self._expect_data(kind, first, data)
        yield from self._delete(first)
        obj = self._create(self._setup.manifest(kind, name, adopt=True))
        yield from self._adopts(kind, obj, data if self._is_open(first) else None)

    def _recreated_namespace(self, kind, name):
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        namespace = self._cluster.apply(body)
        first = self._create(self._setup.manifest(kind, name, name, recoveryWindow=WINDOW))
        yield from self._until(first, "Ready", is_ready)
        data = yield from self._data(kind, first)
        yield from self._remove_namespace(namespace)
        self.ended[kind.kind] += 1
        namespace = self._cluster.apply(body)
        obj = self._create(self._setup.manifest(kind, name, name, adopt=True))
        wanted = yield from self._wait_past_the_end(first, data)
        approve = ("leftovers", "approve", first["metadata"]["uid"], "--operator-namespace")

        def approved(_):
            done = finalizers(self._cluster.kubeconfig, *approve, self._cluster.namespace)
            return done.status == 0 or not self._is_open(first)

        yield from self._until(obj, "approved", approved)
        yield from self._adopts(kind, obj, wanted)
        yield from self._remove_namespace(namespace)

    def _remove_namespace(self, namespace):
        self._cluster.delete(namespace)
        yield from self._until(namespace, "gone", lambda now: now is None)

    def _deleted_with_window(self, kind, name):
        obj = self._create(self._setup.manifest(kind, name, recoveryWindow=WINDOW))
        yield from self._until(obj, "Ready", is_ready)
        data = yield from self._data(kind, obj)
        yield from self._delete(obj)
        return obj, data

    def _wait_past_the_end(self, first, data):
        """Call this just after creating a namesake. Returns the data if that came in time."""
        in_time = self._is_open(first)
        yield from self._pass_time(WAIT)
        self.waited += in_time
        return data if in_time else None

    def _is_open(self, first):
        """Whether its window has yet to end. A fault can hold a story up for longer than that."""
        name = f"leftover-{first['metadata']['uid']}"
        configmap = self._cluster.get("ConfigMap", name, self._cluster.namespace)
        record = json.loads(configmap["data"]["record.json"]) if configmap else {}
        end = record.get("expiresAt")
        is_ahead = end is None or datetime.fromisoformat(end) > datetime.now(UTC)
        return record.get("state") == "Retained" and is_ahead

    def _adopts(self, kind, obj, wanted):
        """`wanted` is the data that it must have, or None if it came too late to be owed any."""
        ends = ("Ready", "RecoveryWindowEnded", "Lost")
        settled = yield from self._until(obj, "answered", lambda now: now and reason(now) in ends)
        if wanted and not is_ready(settled):
            self.lost.append(f"{obj['metadata']['name']} waited in time, and is {reason(settled)}")
        elif wanted:
            yield from self._expect_data(kind, obj, wanted)
        yield from self._delete(obj)
