"""Tuned kopf that does nothing but list, and release the terminating objects that it comes to."""

from typing import Any

import kopf

from benchmarks.compare.contenders import workload
from benchmarks.compare.contenders.tuning import run_tuned


@kopf.on.event(workload.GROUP, workload.VERSION, workload.PLURAL)
async def release(meta: kopf.Meta, patch: kopf.Patch, **_: Any) -> None:
    if "deletionTimestamp" in meta:
        patch.metadata["finalizers"] = None


if __name__ == "__main__":
    run_tuned()
