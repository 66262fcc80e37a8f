"""An object's life when someone has made its resource by hand, with no mark."""

from collections.abc import Callable

from finalizer_tools.testing.crash_life import Flaw, Life, Setup, some
from finalizer_tools.testing.crash_operator import Point
from finalizers import Body

_PASSES = 3


class LifeBesideUnmarkedResource(Life):
    """It must never be Ready, and its cleanup must leave that resource alone.

    With a `point`, the resource is made while the operator is down after a crash there: the
    operator may have seen that the name was free, and noted that it would take it.
    """

    def __init__(self, setup: Setup, make: Callable[[str], object], point: Point | None) -> None:
        super().__init__(setup, point)
        self._make = make
        self.met_it = False

    def __str__(self) -> str:
        if self._point is None:
            return "with an unmarked resource in the way"
        return f"a crash {self._point}, then an unmarked resource in the way, then a restart"

    async def live(self, sample: Body) -> None:
        setup = self._setup
        self._body = setup.cluster.apply(sample)
        self._operator = setup.start(self._point)
        try:
            if self._point:
                await self._run("provisioning", restart=False)
            if not self._look():  # Once it has made something, the name may be taken.
                await self._meet_it(sample["metadata"]["name"])
            setup.cluster.delete(self._body)
            await self._run("cleanup", restart=True)
            if left := self._look():
                raise Flaw(f"leaked: {some(left)}")
        finally:
            await self._discard()

    async def _meet_it(self, name: str) -> None:
        setup, self.met_it = self._setup, True
        self._make(name)
        if not (made := setup.look()[1]):
            raise Flaw("`exists` lists nothing that `foreign` made, so its loss could not show")
        setup.foreign += made
        await self._operator.close()
        self._operator = setup.start(None)
        for _ in range(_PASSES):
            await self._operator.reconcile(self._body)
            if await self._is_ready():
                raise Flaw(f"the object is Ready on what it did not make: {some(made)}")
