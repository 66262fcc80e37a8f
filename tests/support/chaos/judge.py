"""The verdict: the backends after the run against the backends before it.

No operator is asked. A resource that is listed as a leftover has leaked all the same.
"""

from dataclasses import dataclass, field

from support.chaos.stories import describe, reason


@dataclass
class Verdict:
    leaked: list[str] = field(default_factory=list)
    stuck: list[str] = field(default_factory=list)
    touched: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)

    @property
    def clean(self):
        return not (self.leaked or self.stuck or self.touched or self.lost)

    def __str__(self):
        parts = {"leaked": self.leaked, "stuck": self.stuck, "lost": self.lost}
        parts["foreign touched"] = self.touched
        details = [f"  {what}: {each}" for what, found in parts.items() for each in found]
        totals = ", ".join(f"{len(found)} {what}" for what, found in parts.items())
        return "\n".join([*details, totals])


class Judge:
    def __init__(self, setup):
        """Whatever exists now must still exist, unchanged, and nothing else."""
        self._kinds, self._cluster = setup.kinds, setup.cluster
        self.before = self._things()
        self._residents = self._objects().keys()

    def verdict(self):
        now, objects = self._things(), self._objects()
        stuck = [
            f"{describe(obj)}: {reason(obj)}"
            for uid, obj in objects.items()
            if uid not in self._residents or "deletionTimestamp" in obj["metadata"]
        ]
        stuck += [
            "the {state} record of {owner[kind]} {owner[name]} (uid {owner[uid]})".format_map(each)
            for each in self._cluster.leftovers()
        ]
        touched = [
            f"{thing} was {state} and is {now.get(thing, 'gone')}"
            for thing, state in self.before.items()
            if now.get(thing, "gone") != state
        ]
        return Verdict(sorted(now.keys() - self.before.keys()), stuck, touched)

    def _things(self):
        things = {}
        for kind in self._kinds:
            things |= {f"{kind.server}: {name}": state for name, state in kind.things().items()}
            for child in (obj for each in kind.children for obj in self._cluster.list(each)):
                owners = child["metadata"].get("ownerReferences", ())
                if any(owner["kind"] == kind.kind for owner in owners):
                    things[describe(child)] = child.get("data") or child["spec"]
        return things

    def _objects(self):
        kinds = [*(kind.kind for kind in self._kinds), "Namespace"]
        return {obj["metadata"]["uid"]: obj for kind in kinds for obj in self._cluster.list(kind)}
