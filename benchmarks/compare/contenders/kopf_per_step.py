"""kopf as its documentation shows it: a handler for each step, and default settings."""

from typing import Any

import kopf

from benchmarks.compare.contenders import workload

KIND = workload.GROUP, workload.VERSION, workload.PLURAL


async def nothing(**_: Any) -> None: ...


for name in ("one", "two"):
    kopf.on.create(*KIND, id=f"create-{name}")(nothing)
for name in ("one", "two", "three"):
    kopf.on.delete(*KIND, id=f"delete-{name}")(nothing)

if __name__ == "__main__":
    kopf.configure()
    workload.imported()
    kopf.run(standalone=True, clusterwide=True)
