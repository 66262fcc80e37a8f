"""What tenants do. A story is a generator that yields whenever it has to wait.

One loop advances all the stories and strikes the faults, so no tenant's request is cut off by the
API server's death, and what was asked for is always known.
"""

import math
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

from support.user import FOREIGN, finalizers

PATIENCE = 240
"""Seconds for one wait. That is several times the longest fault or late-call window."""


class Stuck(Exception):
    pass


def reason(obj):
    conditions = obj.get("status", {}).get("conditions", ())
    return next((each["reason"] for each in conditions if each["type"] == "Ready"), None)


def describe(obj):
    meta = obj["metadata"]
    place = "/".join(filter(None, [meta.get("namespace"), meta["name"]]))
    return f"{obj['kind']} {place} (uid {meta['uid']})"


def is_ready(obj):
    return obj and reason(obj) == "Ready"


@dataclass
class Life:
    began: float = field(default_factory=time.monotonic)
    ended: float = math.inf


class Stories:
    def __init__(self, setup, network, faults):
        self._network, self._faults = network, faults
        self._lives = defaultdict(list)
        """The objects that have had each name, in order."""
        self._setup, self._cluster = setup, setup.cluster
        self._live, self._in_use = {}, set()
        self.ended = Counter()
        self.harmed = []
        """What a tenant had, and lost while its object lived."""
        self.lost = []
        """Data that has gone or changed though an object had it, adopted it or waited for it."""

    def look(self):
        """One listing of each kind serves all the stories."""
        kinds = [*(kind.kind for kind in self._setup.kinds), "Namespace"]
        self._live = {obj["metadata"]["uid"]: obj for k in kinds for obj in self._cluster.list(k)}

    def fate_of_sender(self, late):
        """Whether a late request's object had gone when it arrived, and its name was reused."""
        named = re.search(rb"life-\d{6}", late.request)
        lives = self._lives[named[0].decode()] if named else []
        earlier = [life for life in lives if life.began < late.held_at]
        gone = bool(earlier) and earlier[-1].ended < late.sent_at
        return gone, gone and any(life.began < late.sent_at < life.ended for life in lives)

    def name(self, number):
        return f"life-{number:06}"  # All of one length, so that none contains another.

    def choose(self, rng, number):
        """Returns a story, and the number of object lifetimes in it."""
        name, kind, roll = self.name(number), rng.choice(self._setup.kinds), rng.random()
        if roll < 0.04:
            return self._namespace(rng, name), len(self._setup.kinds)
        if roll < 0.11:
            return self._adoption(kind, name), 2
        if roll < 0.14:
            return self._abandoned_adoption(rng, kind, name), 3
        if roll < 0.22:
            return self._temptation(rng, kind), 1
        times = rng.choice([1, 1, 2, 3])
        return self._namesakes(rng, kind, name, times), times

    def _namesakes(self, rng, kind, name, times):
        for _ in range(times):
            spec = {"cleanupTimeout": f"{rng.randint(1, 4)}s"} if rng.random() < 0.25 else {}
            body = self._setup.manifest(kind, name, **spec)
            if rng.random() < 0.1:
                body["metadata"]["finalizers"] = [FOREIGN]
            obj = self._create(body)
            yield from self._live_a_while(rng, obj)
            yield from self._delete(obj, "Foreground" if rng.random() < 0.15 else None)
        if self._network.is_holding(name):
            yield from self._successor(kind, name)

    def _adoption(self, kind, name):
        data = yield from self._retain(kind, name)
        yield from self._successor(kind, name, data, adopt=True)

    def _abandoned_adoption(self, rng, kind, name):
        """The first adopter is deleted at some point. The second takes whatever that left."""
        yield from self._retain(kind, name)
        obj = self._create(self._setup.manifest(kind, name, adopt=True))
        time.sleep(rng.uniform(0, 0.2))
        yield from self._delete(obj)
        yield from self._successor(kind, name, adopt=True)

    def _retain(self, kind, name, **how):
        obj = self._create(self._setup.manifest(kind, name, **how or {"deletionPolicy": "Retain"}))
        yield from self._until(obj, "Ready", is_ready)
        data = yield from self._data(kind, obj)
        yield from self._delete(obj)
        return data

    def _successor(self, kind, name, inherited=None, **spec):
        """Keeps the name until every late request for it has arrived, and must lose nothing."""
        obj = self._create(self._setup.manifest(kind, name, **spec))
        yield from self._until(obj, "Ready", is_ready)
        before = inherited or (yield from self._data(kind, obj))
        while self._network.is_holding(name):
            yield
        yield from self._expect_data(kind, obj, before)
        yield from self._delete(obj)

    def _expect_data(self, kind, obj, before):
        after = yield from self._data(kind, obj)
        if not after or after != before:
            self.lost.append(f"the data of {describe(obj)} was {before} and is {after}")

    def _data(self, kind, obj):
        while not self._faults.is_up(kind.server):
            yield
        return kind.data(obj)

    def _temptation(self, rng, kind):
        body = rng.choice(self._setup.temptations[kind])
        place = (kind, body["metadata"]["name"])
        while place in self._in_use:
            yield
        self._in_use.add(place)
        try:
            obj = self._create(body)
            yield from self._until(
                obj, "answered", lambda now: now and reason(now) in ("Conflict", "Ready")
            )
            yield from self._delete(obj)
        finally:
            self._in_use.remove(place)

    def _namespace(self, rng, name):
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        namespace = self._cluster.apply(body)
        objects = [self._create(self._setup.manifest(k, name, name)) for k in self._setup.kinds]
        yield from self._live_a_while(rng, rng.choice(objects))
        self._cluster.delete(namespace)
        yield from self._until(namespace, "gone", lambda now: now is None)
        self.ended.update(obj["kind"] for obj in objects)
        for life in self._lives[name]:
            life.ended = time.monotonic()

    def _create(self, body):
        self._lives[body["metadata"]["name"]].append(Life())
        return self._cluster.apply(body)

    def _live_a_while(self, rng, obj):
        roll = rng.random()
        if roll < 0.1:  # The deletion races the finalizer.
            time.sleep(rng.uniform(0, 0.03))
        elif roll < 0.35:  # It lands somewhere in the steps.
            yield
        elif roll < 0.7:  # If one of its requests is held, that request will outlive it.
            held = partial(self._network.is_holding, obj["metadata"]["name"])
            yield from self._until(obj, "Ready", lambda now: is_ready(now) or held())
        else:
            yield from self._until(obj, "Ready", is_ready)

    def _delete(self, obj, propagation=None):
        self._cluster.delete(obj, propagation)
        if FOREIGN in finalizers(obj):
            now = yield from self._until(
                obj, "released", lambda now: now is None or set(finalizers(now)) <= {FOREIGN}
            )
            if now is None or FOREIGN not in finalizers(now):
                self.harmed.append(f"the finalizer {FOREIGN} of {describe(obj)}")
            else:
                self._cluster.patch(obj, {"metadata": {"finalizers": None}})
        yield from self._until(obj, "gone", lambda now: now is None)
        self._lives[obj["metadata"]["name"]][-1].ended = time.monotonic()
        self.ended[obj["kind"]] += 1

    def _until(self, obj, wanted, holds):
        deadline = time.monotonic() + PATIENCE
        while True:
            yield  # First, because the last listing is older than what was just done.
            now = self._live.get(obj["metadata"]["uid"])
            if holds(now):
                return now
            if time.monotonic() > deadline:
                status = now.get("status") if now else "it has gone"
                raise Stuck(f"{describe(obj)} is not {wanted} after {PATIENCE} s: {status}")
