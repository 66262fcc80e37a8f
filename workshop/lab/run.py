"""Runs a learner's file: its `controller`, its `reconcile` function, or its kopf handlers."""

import asyncio
import logging
import sys
import traceback
from pathlib import Path
from types import ModuleType

from finalizer_tools.errors import Failure
from finalizers import Client, command_line
from lab.ledgers import LEDGERS, log


def load(path: Path) -> ModuleType:
    """Compile it afresh: a cached copy could miss an edit made within the same second."""
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        cause = f"{type(error).__name__}: {error}"
        raise Failure(f"cannot load {path}{''.join(lines[-1:])}: {cause}") from None
    return module


async def poll(module: ModuleType) -> None:
    """Stands in for a watch: one pass for each change to a Ledger, and another if that fails."""
    handled = set()
    async with Client.connect() as client:
        log.info("watching Ledgers")
        while True:
            async for ledger in client.list(LEDGERS):
                meta = ledger["metadata"]
                if (version := meta["resourceVersion"]) not in handled:
                    try:
                        await module.reconcile(client, ledger)
                        handled.add(version)
                    except Exception as error:
                        log.error("%s will be retried: %r", meta["name"], error)
            await asyncio.sleep(0.5)


def run_kopf() -> None:
    import kopf

    kopf.on.login()(kopf.login_with_kubeconfig)
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # It has no right to list CRDs.
    kopf.run(standalone=True, clusterwide=True, settings=settings)


def main(path: Path) -> None:
    module = load(path)
    if hasattr(module, "controller"):
        command_line(module.controller)(["run"])
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if hasattr(module, "reconcile"):
        asyncio.run(poll(module))
    else:
        run_kopf()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
