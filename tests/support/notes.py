"""Small controllers for the crash test to judge: one that is right, and some that are not."""

import os
import secrets
from pathlib import Path

import finalizers as f

CONFIGMAPS = f.Resource("v1", "ConfigMap")


class NoteStatus(f.ManagedStatus):
    file: str | None = None


class Note(f.Managed):
    resource = f.Resource("crash.test/v1", "Note")
    status: NoteStatus = NoteStatus()


class Poster(f.Managed):
    resource = f.Resource("crash.test/v1", "Poster", namespaced=False)


def folder():
    return Path(os.environ["NOTES"])


def controller(steps, finalize):
    return f.Controller(
        Note,
        steps=steps,
        finalize=f.Group("cleanup", finalize),
        permissions=[f.Permission(CONFIGMAPS, ["get", "create"])],
    )


async def write_note(ctx):
    (folder() / ctx.owner.uid).touch()
    ctx.object.status.file = ctx.owner.uid


async def write_copy(ctx):
    (folder() / f"{ctx.owner.uid}.copy").touch()


async def announce(ctx):
    await f.ensure_child(ctx, CONFIGMAPS, ctx.owner.name, {"data": {"file": ctx.owner.uid}})


async def remove_files(ctx):
    for file in folder().glob(f"{ctx.owner.uid}*"):
        file.unlink()


async def remove_note(ctx):
    (folder() / ctx.owner.uid).unlink(missing_ok=True)


async def write_note_once(ctx):
    (folder() / ctx.owner.uid).touch(exist_ok=False)


async def write_another_note(ctx):
    (folder() / f"{ctx.owner.uid}.{secrets.token_hex(4)}").touch()


async def remove_note_once(ctx):
    if ctx.object.status.file:
        (folder() / ctx.owner.uid).unlink()
    await remove_note(ctx)


async def remove_note_in_status(ctx):
    if ctx.object.status.file:
        (folder() / ctx.object.status.file).unlink(missing_ok=True)


async def remove_everything(ctx):
    for file in folder().iterdir():
        file.unlink()


async def announce_then_write(ctx):
    """Takes its own announcement for proof that the note was written."""
    if not await f.get_child(ctx, CONFIGMAPS, ctx.owner.name):
        await announce(ctx)
        await write_note(ctx)


class NamedNote(f.External):
    """A file that is named after its object, so that a later object of that name meets it."""

    kind = "note"

    def describe(self, ctx):
        return ctx.owner.name

    async def observe(self, ctx):
        file = folder() / ctx.owner.name
        return f.Observed(f.Owner.parse(file.read_text())) if file.exists() else None

    async def create(self, ctx, mark):
        (folder() / ctx.owner.name).write_text(str(mark))

    async def remark(self, ctx, seen, mark):
        await self.create(ctx, mark)

    async def delete(self, ctx, ours):
        (folder() / ctx.owner.name).unlink()


class Claim(NamedNote):
    """The mark as a resource of its own, in a file beside the note."""

    kind = "claim"

    async def observe(self, ctx):
        file = folder() / f"{ctx.owner.name}.claim"
        return f.Observed(f.Owner.parse(file.read_text())) if file.exists() else None

    async def create(self, ctx, mark):
        (folder() / f"{ctx.owner.name}.claim").write_text(str(mark))

    async def delete(self, ctx, ours):
        (folder() / f"{ctx.owner.name}.claim").unlink()


class ClaimedNote(NamedNote):
    """Takes the claim's mark for its own, even if it was there before the claim."""

    async def observe(self, ctx):
        if not (folder() / ctx.owner.name).exists():
            return None
        return await Claim().observe(ctx) or f.Observed(None)


class ReceiptedNote(f.NamedResource):
    kind = "note"

    def name(self, ctx):
        return ctx.owner.name

    async def get(self, backend, name):
        return (folder() / name).read_text() if (folder() / name).exists() else None

    async def request(self, ctx, token):
        (folder() / ctx.owner.name).write_text(token)

    def has_token(self, state, token):
        return state == token

    async def destroy(self, ctx, state):
        (folder() / ctx.owner.name).unlink()

    def command(self, backend, name):
        return f"rm {name}"


class StubbornNote(NamedNote):
    async def delete(self, ctx, ours):
        """Reports success and removes nothing."""


async def remove_named_note_unchecked(ctx):
    (folder() / ctx.owner.name).unlink(missing_ok=True)


async def wait_for_ever(ctx):
    return f.Wait(0.05, "Dawdling", "not yet")


async def wait_once(ctx):
    copy = folder() / f"{ctx.owner.uid}.copy"
    if copy.exists():
        copy.unlink()
        return f.Wait(0.05)
    return None


correct = controller([write_note, announce], [remove_note])
posters = f.Controller(
    Poster,
    finalizer="crash.test/posters",
    steps=[f.ensure(NamedNote())],
    finalize=f.Group("cleanup", [f.remove(NamedNote())]),
)
