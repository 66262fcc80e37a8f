"""More stories: tenants who undo a deletion, pause, import, rotate or restore."""

import base64
import io
import time

from backup_operator.backend.archive import Contents
from backup_operator.extras.restore import manifests
from support.backup import pack
from support.chaos.stories import Stories, describe, is_ready, reason
from support.database import password_works
from support.doctor import finalizers, target

SHARE = 0.2
"""Of all stories."""


class StoriesWithUpkeep(Stories):
    def choose(self, rng, number):
        if rng.random() >= SHARE:
            return super().choose(rng, number)
        name, kind = self.name(number), rng.choice(self._setup.kinds)
        _, databases, wormholes = self._setup.kinds
        return rng.choice(
            [
                (self._window_runs_out(rng, kind, name), 1),
                (self._undo(kind, name), 2),
                (self._undo_at_the_last_moment(rng, kind, name), 2),
                (self._pause(kind, name), 1),
                (self._import(kind, name), 1),
                (self._rotation(databases, name), 1),
                (self._restore(rng.choice([databases, wormholes]), name), 2),
            ]
        )

    def _window_runs_out(self, rng, kind, name):
        obj = self._create(self._setup.manifest(kind, name, recoveryWindow=f"{rng.randint(1, 9)}s"))
        yield from self._live_a_while(rng, obj)
        yield from self._delete(obj)

    def _undo(self, kind, name):
        data = yield from self._retain(kind, name, recoveryWindow="1h")
        yield from self._successor(kind, name, data, adopt=True)

    def _undo_at_the_last_moment(self, rng, kind, name):
        """Whatever the adopter is Ready with, the end of the window must not take it away."""
        yield from self._retain(kind, name, recoveryWindow=f"{rng.randint(1, 1500)}ms")
        yield from self._pass_time(rng.uniform(0, 2))
        obj = self._create(self._setup.manifest(kind, name, adopt=True))
        settled = yield from self._until(
            obj, "answered", lambda now: now and reason(now) in ("Ready", "RecoveryWindowEnded")
        )
        if is_ready(settled):
            before = yield from self._data(kind, obj)
            yield from self._pass_time(5)
            yield from self._expect_data(kind, obj, before)
        yield from self._delete(obj)

    def _pause(self, kind, name):
        obj = self._create(self._setup.manifest(kind, name, cleanupTimeout="0s"))
        yield from self._until(obj, "Ready", is_ready)
        before = yield from self._data(kind, obj)
        self._annotate(obj, "finalizers.example.com/paused", "true")
        self._cluster.delete(obj)
        yield from self._until(obj, "held", lambda now: now and reason(now) == "Paused")
        yield from self._pass_time(3)
        yield from self._expect_data(kind, obj, before)
        self._annotate(obj, "finalizers.example.com/paused", None)
        yield from self._delete(obj)

    def _import(self, kind, name):
        body = self._setup.manifest(kind, name)
        while not self._faults.is_up(kind.server):
            yield
        kind.plant_for_import(body)
        obj = self._create(body)
        flags = ("--yes", "--operator-namespace", self._cluster.namespace)

        def approved(now):
            if not now or reason(now) != "Conflict":
                return False
            return finalizers(self._cluster.kubeconfig, "import", *target(obj), *flags).status == 0

        yield from self._until(obj, "approved", approved)
        yield from self._until(obj, "Ready", is_ready)
        yield from self._delete(obj)

    def _rotation(self, kind, name):
        obj = self._create(self._setup.manifest(kind, name))
        yield from self._until(obj, "Ready", is_ready)
        old = self._password(obj)
        self._annotate(obj, "database.example.com/rotate", "1")

        def rotated(_):
            if (new := self._password(obj)) is None:
                self.harmed.append(f"the Secret of {describe(obj)}")
                return True
            changed = new != old and self._faults.is_up(kind.server)
            return changed and password_works(kind.installation, name, new)

        yield from self._until(obj, "rotated", rotated)
        yield from self._delete(obj)

    def _restore(self, kind, name):
        """An object and its children are archived, deleted within a window, and restored."""
        obj = self._create(self._setup.manifest(kind, name, recoveryWindow="1h"))
        obj = yield from self._until(obj, "Ready", is_ready)
        data = yield from self._data(kind, obj)
        namespace = obj["metadata"]["namespace"]
        children = [self._cluster.get(each, name, namespace) for each in kind.children]
        archived = Contents(io.BytesIO(pack([obj, *filter(None, children)])))
        yield from self._delete(obj)
        (manifest,) = manifests(archived, None, lambda _: None, everything=False)
        del manifest["spec"]["recoveryWindow"]  # So that it leaves nothing in the end.
        copy = self._create(manifest)
        yield from self._until(copy, "Ready", is_ready)
        yield from self._expect_data(kind, copy, data)
        yield from self._delete(copy)

    def _password(self, obj):
        meta = obj["metadata"]
        secret = self._cluster.get("Secret", meta["name"], meta["namespace"])
        return secret and base64.b64decode(secret["data"]["password"]).decode()

    def _annotate(self, obj, key, value):
        self._cluster.patch(obj, {"metadata": {"annotations": {key: value}}})

    def _pass_time(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            yield
