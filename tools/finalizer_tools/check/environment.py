"""The user's environment, with every usual way to a cluster leading to the sandbox."""

import os
from contextlib import suppress
from pathlib import Path

from finalizer_tools.sandbox.core import Sandbox

# With these set, client libraries prefer another cluster to the one in KUBECONFIG.
_OTHER_CLUSTER = (
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "KUBERNETES_PORT",
    "KUBERNETES_MASTER",
    "KUBE_CONFIG_PATH",
    "KUBE_CONFIG_PATHS",
    "HELM_KUBEAPISERVER",
    "HELM_KUBECONTEXT",
)


def pointed_at(kubeconfig: Path, sandbox: Sandbox) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_CLUSTER}
    ours = sandbox.env
    direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
    return env | {
        "HOME": str(_home_with(kubeconfig, sandbox)),
        "KUBECONFIG": str(kubeconfig),
        "KUBECACHEDIR": ours["KUBECACHEDIR"],
        "PATH": ours["PATH"],
        "NO_PROXY": direct,
        "no_proxy": direct,
    }


def webhook_certificate(sandbox: Sandbox) -> Path:
    """A folder with tls.crt and tls.key for 127.0.0.1, and ca.crt, as cert-manager lays it out."""
    pki = sandbox.directory / "pki"
    folder = pki / "webhook"
    if not folder.exists():
        folder.mkdir()
        for name, ours in [("tls.crt", "server.crt"), ("tls.key", "server.key"), ("ca.crt",) * 2]:
            (folder / name).symlink_to(pki / ours)
    return folder


def _home_with(kubeconfig: Path, sandbox: Sandbox) -> Path:
    """A folder of links to all that is in the user's home, except that .kube is the sandbox's."""
    home = sandbox.directory / "home" / f"with-{kubeconfig.name}"
    if not home.exists():
        (home / ".kube").mkdir(parents=True)
        (home / ".kube/config").symlink_to(kubeconfig)
        with suppress(FileNotFoundError, PermissionError):  # A container's user may have no home.
            for entry in Path.home().absolute().iterdir():
                if entry.name != ".kube":
                    (home / entry.name).symlink_to(entry)
    return home
