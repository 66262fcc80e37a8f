"""`Finalizer` in an ordinary kopf operator, which is tuned as the other kopf is."""

from typing import Any

import kopf

from benchmarks.compare.contenders import workload
from benchmarks.compare.contenders.tuning import run_tuned
from finalizers import Finalizer

things = Finalizer(workload.GROUP, workload.VERSION, workload.PLURAL, name=workload.FINALIZER)


async def nothing() -> None: ...


@things.on_apply
async def create(patch: kopf.Patch, meta: kopf.Meta, **_: Any) -> None:
    await nothing()
    await nothing()
    patch.status["observedGeneration"] = meta["generation"]  # The others write a status too.


@things.on_cleanup
async def delete(spec: kopf.Spec, **_: Any) -> None:
    await workload.call_backend(spec["place"])
    await nothing()
    await nothing()


if __name__ == "__main__":
    run_tuned()
