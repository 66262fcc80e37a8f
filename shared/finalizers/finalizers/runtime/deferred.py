"""Finishing a cleanup whose object has gone."""

from pydantic import ValidationError

from finalizers.lifecycle import Stop
from finalizers.owner import Owner
from finalizers.runtime.finalize import clean
from finalizers.runtime.records import key_of
from finalizers.runtime.world import World
from finalizers.status import describe_cleanup


async def finish(world: World, owner: Owner) -> Stop | None:
    """Run the finalize group for a Deferred record, and drop the record when that succeeds."""
    record, configmap = await world.records.read(owner) or (None, {})
    if record is None or record.state != "Deferred":
        return None
    meta = {"name": owner.name, "namespace": owner.namespace, "uid": owner.uid}
    times = {"creationTimestamp": record.since, "deletionTimestamp": record.since}
    body = {"metadata": meta | times, "spec": record.spec, "status": {"holds": record.holds}}
    removed: list[str] = []
    holds = record.holds
    with world.log_line(key_of(owner), "deferred") as line:
        line["uid"] = owner.uid
        try:
            parsed = world.controller.kind.model_validate(body)
        except ValidationError as error:
            stop: Stop | None = world.tidy(Stop.of("admit", error), None)
        else:
            stop = await clean(world, parsed, record.owner, record.backend, line, removed)
            holds = parsed.status.holds
        line |= {"result": stop.outcome if stop else "cleaned", "reason": stop and stop.reason}
        line["removed"] = ", ".join(removed) or None
        if stop is None:
            await world.records.drop(owner)
            return None
        cleanup = describe_cleanup(stop, record.cleanup)
        updated = record.model_copy(update={"cleanup": cleanup, "holds": holds})
        if updated != record:
            await world.records.update(updated, configmap)
        return stop
