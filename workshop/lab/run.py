"""Runs a learner's file as `kopf run` would or, if it defines `controller`, as that."""

import logging
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from finalizer_tools.sandbox.cluster import Cluster
from finalizers import command_line, manifests


def _load(path: Path) -> ModuleType:
    """Compile it afresh: a cached copy could miss an edit made within the same second."""
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        sys.exit(f"cannot load {path}{''.join(lines[-1:])}: {type(error).__name__}: {error}")
    return module


def _run_kopf(namespace: str | None) -> None:
    import kopf

    kopf.configure(log_format=kopf.LogFormat.PLAIN, log_prefix=True)
    logging.getLogger("aiohttp.access").disabled = True
    kopf.on.login()(kopf.login_with_kubeconfig)
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # The Ledger's CRD is there already.
    settings.execution.default_backoff = 1  # Nobody in the room wants to wait kopf's minute.
    address = "{FINALIZERS_HTTP_HOST}:{FINALIZERS_HTTP_PORT}".format_map(os.environ)
    kopf.run(
        standalone=True,
        clusterwide=not namespace,
        namespaces=[namespace] if namespace else [],
        settings=settings,
        liveness_endpoint=f"http://{address}/readyz",  # The sandbox waits for this.
    )


def run(path: Path, namespace: str | None = None) -> None:
    if controller := getattr(_load(path), "controller", None):
        Cluster(os.environ["KUBECONFIG"]).install_crd(manifests.crds(controller)[0])
        command_line(controller)(["run"])
    else:
        _run_kopf(namespace)
