"""What every contender shares: the kind's names, and a backend that costs nothing."""

import asyncio
import os
import time
from pathlib import Path

GROUP, VERSION, PLURAL = "bench.example.com", "v1", "things"
FINALIZER = f"{GROUP}/cleanup"
BACKENDS = os.environ.get("BENCH_BACKENDS")
"""A folder. While it is unset, steps do nothing at all."""


class Down(Exception):
    pass


async def call_backend(name: str) -> None:
    """Count the call, then fail while NAME.down exists and hang while NAME.hung does."""
    if BACKENDS is None:
        return
    with Path(BACKENDS, f"{name}.calls").open("ab") as calls:
        calls.write(b".")
    if Path(BACKENDS, f"{name}.down").exists():
        raise Down("the backend does not answer")
    if Path(BACKENDS, f"{name}.hung").exists():
        await asyncio.Event().wait()


def imported() -> None:
    """Tell the benchmark that imports are over, and what they cost."""
    print(time.process_time(), flush=True)
