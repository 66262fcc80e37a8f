"""The operator that the helper's tests run. A Widget is a file on a Shelf, which is a folder.

A test makes trouble by writing to the shelf's `faults` folder: under a step's name for that step,
under `all` for the whole shelf. Every call is appended to the shelf's `journal`, and one that
hangs is there again as `STEP-hangs`.
"""

import asyncio
import time
from pathlib import Path
from typing import Annotated

from pydantic import field_validator

import finalizers as f


class ShelfSpec(f.BackendSpec):
    path: Annotated[str, f.Immutable]
    wood: str | None = None

    @field_validator("wood")
    @classmethod
    def known(cls, wood):
        if wood == "plastic":
            raise ValueError("that is no wood")
        return wood


class Shelf(f.Backend):
    resource = f.Resource("widgets.test/v1", "Shelf", "shelves", namespaced=False)
    spec: ShelfSpec


class WidgetSpec(f.ManagedSpec):
    shelf: Annotated[f.ObjectName, f.Immutable]
    file: Annotated[f.ObjectName, f.Immutable]
    colour: str | None = None
    neighbour: str | None = None

    @field_validator("colour")
    @classmethod
    def known(cls, colour):
        if colour == "octarine":
            raise ValueError("no such colour")
        return colour


class Widget(f.Managed):
    resource = f.Resource("widgets.test/v1", "Widget")
    spec: WidgetSpec


class Folder:
    def __init__(self, shelf, secret):
        self.path, self.password = Path(shelf.spec.path), secret["password"]

    def fault(self, name):
        try:
            return (self.path / "faults" / name).read_text()
        except FileNotFoundError:
            return None

    def note(self, what, name):
        with (self.path / "journal").open("a") as journal:
            journal.write(f"{what} {name}\n")

    async def call(self, step, name=""):
        self.note(step, name)
        if self.password != (self.path / "password").read_text():
            raise RuntimeError(f"login refused for the password {self.password}")
        while (fault := self.fault(step) or self.fault("all")) in ("hang", "hang-in-thread"):
            self.note(f"{step}-hangs", name)
            if fault == "hang-in-thread":
                return await f.in_thread(self.hang, step, name)
            await asyncio.sleep(0.05)
        if fault:
            raise {
                "down": f.Unreachable("the shelf does not answer"),
                "blocked": f.Blocked("Glued", "it is glued\n\x1b[2Jdown", "use solvent"),
                "overdue": f.Blocked("Unpacking", "not yet", "find out why"),
                "cancelled": asyncio.CancelledError(),
            }.get(fault) or RuntimeError(fault)
        return None

    def hang(self, step, name):
        while self.fault(step):
            time.sleep(0.05)
        self.note(f"{step}-returned", name)

    async def check(self):
        await self.call("check")

    async def close(self):
        pass

    def file(self, name):
        return self.path / "files" / name


def hold(file):
    return f.Hold(kind="file", name=file.name, command=f"rm {file}")


async def make_file(ctx):
    await ctx.backend.call("make-file", ctx.owner.name)
    file = ctx.backend.file(ctx.object.spec.file)
    if not file.exists() or await ctx.claim(f.Owner.parse(file.read_text()), f"file {file.name}"):
        file.write_text(str(ctx.owner))
        if ctx.backend.fault("answer"):
            raise f.Unreachable("the shelf's answer was lost")
    ctx.hold(hold(file))


async def close_file(ctx):
    await ctx.backend.call("close-file", ctx.owner.name)


async def paint(ctx):
    await ctx.backend.call("paint", ctx.owner.name)
    ctx.log(colour=ctx.object.spec.colour)
    if (name := ctx.object.spec.neighbour) and await ctx.namespace(name) is None:
        raise f.Blocked("NoNeighbour", f"there is no namespace {name}")


async def unpack(ctx):
    if ctx.backend.fault("unpack") == "wait":
        return f.Wait(0.1, "Unpacking", "not yet")
    if ctx.backend.fault("unpack") == "return":
        return f.Blocked("Oops", "returned, not raised")
    return await ctx.backend.call("unpack", ctx.owner.name)


async def remove_file(ctx):
    await ctx.backend.call("remove-file", ctx.owner.name)
    file = ctx.backend.file(ctx.object.spec.file)
    if file.exists() and ctx.owner.owns(f.Owner.parse(file.read_text())):
        file.unlink()
        ctx.removed("file", file.name)


async def sweep(given):
    marks = [(file, file.read_text()) for file in (given.backend.path / "files").iterdir()]
    await given.backend.call("sweep")
    for file, text in marks:
        if mark := f.Owner.parse(text):
            yield f.Found(mark, WidgetSpec(shelf=given.backend_name, file=file.name), [hold(file)])


controller = f.Controller(
    Widget,
    earlier_finalizers=["old-cleanup"],
    steps=[
        f.Step(make_file, suspension=f.Step(close_file)),
        f.Step(paint, when=lambda ctx: ctx.object.spec.colour is not None),
    ],
    finalize=f.Group("scrap", [unpack, remove_file]),
    backends=f.Backends(Shelf, field="shelf", connect=Folder),
    sweep=sweep,
)
cli = f.command_line(controller)
