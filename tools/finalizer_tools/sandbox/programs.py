"""Where the sandbox's programs come from: pinned conda-forge packages, in a cache."""

import asyncio
import functools
import os
import shutil
import sys
from pathlib import Path

from finalizer_tools.errors import Failure

KUBERNETES = {"1.31": "1.31.4", "1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3"}
"""Each version that the sandbox can download, oldest first, with its pinned release."""
DEFAULT_KUBERNETES = "1.34"
PACKAGES = {
    "etcd": "etcd=3.4.16",
    "kube-apiserver": f"kubernetes-server={KUBERNETES[DEFAULT_KUBERNETES]}",
    "kube-controller-manager": f"kubernetes-server={KUBERNETES[DEFAULT_KUBERNETES]}",
    "kubectl": "kubernetes-client=1.34.3",
    "helm": "kubernetes-helm=4.2.0",
    "initdb": "postgresql=18.6",
    "pg_isready": "postgresql=18.6",
    "postgres": "postgresql=18.6",
    "psql": "postgresql=18.6",
    "minio": "minio-server=2025.01.20.14.49.07",
}


class MissingProgram(Failure):
    """A program is neither downloadable nor installed."""


def cache() -> Path:
    if chosen := os.environ.get("FINALIZERS_CACHE"):
        return Path(chosen).expanduser().resolve()
    if os.geteuid() == 0:
        # PostgreSQL then runs as `nobody`, who cannot reach root's home.
        return Path("/var/cache/finalizers")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "finalizers"


@functools.cache
def find(program: str, spec: str | None = None) -> Path:
    """The pinned program, downloaded on first use; or the machine's, if conda-forge has none."""
    reason = "the sandbox does not download it"
    if spec := spec or PACKAGES.get(program):
        try:
            return _installed(spec).resolve() / "bin" / program
        except MissingProgram as missing:
            reason = str(missing)
    places = [os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH"), "/usr/sbin"]
    if not (found := shutil.which(program, path=os.pathsep.join(filter(None, places)))):
        raise MissingProgram(f"{program} is not on PATH or in KUBEBUILDER_ASSETS, and {reason}")
    if spec:
        print(f"Using {found}, because {reason}", file=sys.stderr)
    return Path(found).absolute()


def _installed(spec: str) -> Path:
    import fcntl

    prefix = cache() / spec.replace("=", "-")
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    umask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
                asyncio.run(_install(spec, prefix))
                complete.touch()
    except OSError as error:
        raise Failure(f"cannot install {spec}: {error}; FINALIZERS_CACHE moves the cache") from None
    finally:
        os.umask(umask)
    return prefix


async def _install(spec: str, prefix: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    print(f"Downloading {spec} from conda-forge into {prefix.parent}", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=prefix.parent / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages")
    except (GatewayError, InstallerError, SolverError) as error:
        cause = " ".join(str(error).split())
        raise MissingProgram(f"{spec} could not be had from conda-forge: {cause}") from None
