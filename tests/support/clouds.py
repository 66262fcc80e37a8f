"""An operator for a cloud that is as awkward as a test asks. The cloud is the folder `$CLOUD`.

Each disk is a file in `disks`, whose name is its id and whose text is its tag. A test sets a habit
by making a file of that name:

    lagging    new disks are hidden from every read
    no-tags    a disk cannot be searched for
    mute       a create is carried out, and its answer is lost
    twice      a create is carried out twice, as when a client retries it, and the twin is hidden
    deaf       a create is lost on its way
    hanging    a create is carried out, and never answered
    refusing   a create is refused
    no-rule    the operator has no `inherited_id` of its own
    slow       a delete is accepted, and not yet carried out
"""

import asyncio
import os
import secrets
from pathlib import Path

import finalizers as f


class DiskStatus(f.ManagedStatus):
    old_id: str | None = None
    """What an earlier operator wrote."""


class Disk(f.Managed):
    resource = f.Resource("clouds.test/v1", "Disk")
    status: DiskStatus = DiskStatus()


def cloud():
    return Path(os.environ["CLOUD"])


def has(habit):
    return (cloud() / habit).exists()


def visible():
    disks = () if has("lagging") else (cloud() / "disks").iterdir()
    return {x.name: x.read_text() for x in disks if not (has("twice") and "twin" in x.name)}


class CloudDisk(f.CloudResource):
    kind = "disk"
    has_data = True

    async def request(self, ctx, tag):
        if has("refusing"):
            raise f.Blocked("OverQuota", "no more disks")
        id = f"disk-{secrets.token_hex(4)}"
        if not has("deaf"):
            (cloud() / "disks" / id).write_text(tag)
        if has("twice"):
            (cloud() / "disks" / f"{id}-twin").write_text(tag)
        if has("hanging"):
            await asyncio.Event().wait()
        if has("mute") or has("deaf"):
            raise f.Unreachable("the cloud does not answer")
        return id

    async def get(self, ctx, id):
        return visible().get(id)

    async def find(self, ctx, tag):
        return None if has("no-tags") else [id for id, text in visible().items() if text == tag]

    async def destroy(self, ctx, id, state):
        if not has("slow"):
            (cloud() / "disks" / id).unlink()

    def inherited_id(self, ctx):
        return super().inherited_id(ctx) if has("no-rule") else ctx.object.status.old_id

    def command(self, ctx, id):
        return f"rm {id}"

    def settling_time(self, ctx):
        return 3600 if has("lagging") or has("twice") else 0


disk = CloudDisk()
controller = f.Controller(
    Disk,
    earlier_finalizers=["old.test/cleanup"],
    steps=[f.ensure(disk)],
    finalize=f.Group("cleanup", [f.remove(disk)]),
    sweep=disk.sweep,
)
