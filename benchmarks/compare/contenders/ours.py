"""The helper, through its public API, with default settings and a backend kind."""

from typing import Annotated

from benchmarks.compare.contenders import workload
from finalizers import (
    Backend,
    Backends,
    Context,
    Controller,
    Group,
    Immutable,
    Managed,
    ManagedSpec,
    Resource,
    Step,
    Unreachable,
    command_line,
)

API = f"{workload.GROUP}/{workload.VERSION}"


class Place(Backend):
    resource = Resource(API, "Place", namespaced=False)


class ThingSpec(ManagedSpec):
    place: Annotated[str, Immutable] = "default"


class Thing(Managed):
    resource = Resource(API, "Thing")
    spec: ThingSpec


class Connection:
    def __init__(self, place: Place, _secret: object) -> None:
        self.name = place.metadata.name

    async def check(self) -> None:
        try:
            await workload.call_backend(self.name)
        except workload.Down as down:
            raise Unreachable(str(down)) from None

    async def close(self) -> None: ...


async def nothing(ctx: Context[Thing, Connection]) -> None: ...


async def call(ctx: Context[Thing, Connection]) -> None:
    await ctx.backend.check()


controller = Controller(
    Thing,
    steps=[Step(nothing, name="one"), Step(nothing, name="two")],
    finalize=Group("cleanup", [call, Step(nothing, name="two"), Step(nothing, name="three")]),
    backends=Backends(Place, field="place", connect=Connection),
)

if __name__ == "__main__":
    import kubernetes.aio  # noqa: F401  `run` would import these after the clock has started.

    import finalizers.runtime.operator  # noqa: F401

    workload.imported()
    command_line(controller)(["run"])
