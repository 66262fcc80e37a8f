"""Tuned kopf, with one create handler and one delete handler."""

from typing import Any

import kopf

from benchmarks.compare.contenders import workload
from benchmarks.compare.contenders.tuning import run_tuned

KIND = workload.GROUP, workload.VERSION, workload.PLURAL
RETRY = 10  # The longest round delay that still leaves time to drain within 15 s of a recovery.


async def nothing() -> None: ...


@kopf.on.create(*KIND)
async def create(**_: Any) -> None:
    await nothing()
    await nothing()


@kopf.on.delete(*KIND)
async def delete(spec: kopf.Spec, **_: Any) -> None:
    try:
        await workload.call_backend(spec["place"])
    except workload.Down as down:
        raise kopf.TemporaryError(str(down), delay=RETRY) from None
    await nothing()
    await nothing()


if __name__ == "__main__":
    run_tuned()
