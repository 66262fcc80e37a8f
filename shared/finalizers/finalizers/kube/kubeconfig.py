"""Which cluster, user and namespace kubectl would choose.

The Kubernetes library merges several files differently: it takes the last one's current-context,
where kubectl takes the first one's. Left to it, a deletion could land on the wrong cluster.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from finalizers.kube.kubectl_yaml import Loader

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Entry = dict[str, Any]
"""A context, a cluster or a user, without its empty fields, and with absolute paths."""


class KubeconfigError(Exception):
    """The message names the cause, and never quotes the file, which may hold a token."""


@dataclass(frozen=True)
class KubeContext:
    """One context, with the entries that it names."""

    name: str
    namespace: str
    cluster: Entry = field(repr=False)
    user: Entry = field(repr=False)
    files: str
    """Where it came from, as a value for $KUBECONFIG."""

    @property
    def server(self) -> str:
        return str(self.cluster["server"])

    def alone(self, user: Entry) -> dict[str, Any]:
        """A kubeconfig of only this context, so that the Kubernetes library reads no file."""
        return {
            "contexts": [{"name": self.name, "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": self.cluster}],
            "users": [{"name": "it", "user": user}],
        }


@dataclass
class Kubeconfig:
    """Several files, merged: the first to say something wins."""

    paths: list[Path] = field(default_factory=list)
    current: str = ""
    contexts: dict[str, Entry] = field(default_factory=dict)
    clusters: dict[str, Entry] = field(default_factory=dict, repr=False)
    users: dict[str, Entry] = field(default_factory=dict, repr=False)

    def add(self, path: Path) -> None:
        try:
            if not (config := next(yaml.load_all(path.read_bytes(), Loader), None)):
                return
            self.current = self.current or str(config.get("current-context") or "")
            self.contexts = _entries(config, "context", path) | self.contexts
            self.clusters = _entries(config, "cluster", path) | self.clusters
            self.users = _entries(config, "user", path) | self.users
        except OSError as error:
            raise KubeconfigError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
        except yaml.YAMLError:
            raise KubeconfigError(f"{path} is not a valid kubeconfig: it is not YAML") from None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise KubeconfigError(f"{path} is not a valid kubeconfig") from None
        self.paths.append(path)


def read(explicit: str | None = None) -> Kubeconfig:
    """The files that `explicit` lists, or else $KUBECONFIG, or else ~/.kube/config."""
    listed = explicit or os.environ.get("KUBECONFIG") or "~/.kube/config"
    names = listed.split(os.pathsep)
    if len(names) == 1:  # In a list, kubectl takes ~ literally and goes on to the next file.
        names = [os.path.expanduser(listed)]  # noqa: PTH111  Path's raises where there is no home.
    merged = Kubeconfig()
    for name in names:
        if os.path.exists(name) or (explicit and len(names) == 1):  # noqa: PTH110  Path's raises.
            merged.add(Path(name).absolute())
    return merged


def choose(explicit: str | None = None, name: str | None = None) -> KubeContext | None:
    """The context of that name, or the current one. None means: use the Pod's ServiceAccount."""
    config = read(explicit)
    if not config.paths:
        if listed := explicit or os.environ.get("KUBECONFIG"):
            raise KubeconfigError(f"the kubeconfig {listed} is empty or does not exist")
        if not name and "KUBERNETES_SERVICE_HOST" in os.environ:
            return None
        raise KubeconfigError("there is no kubeconfig: set KUBECONFIG, or write ~/.kube/config")
    if not (name := name or config.current):
        raise KubeconfigError("the kubeconfig has no current context")
    if (context := config.contexts.get(name)) is None:
        raise KubeconfigError(f"the kubeconfig has no context named {name!r}")
    chosen = KubeContext(
        name,
        str(context.get("namespace") or default_namespace()),
        cluster=config.clusters.get(str(context.get("cluster", "")), {}),
        user=config.users.get(str(context.get("user", "")), {}),
        files=os.pathsep.join(map(str, config.paths)),
    )
    if "server" not in chosen.cluster:
        raise KubeconfigError(f"the kubeconfig has no server for the context {name!r}")
    if re.search("://[^/]*@", chosen.server):
        raise KubeconfigError(f"the context {name!r} has a user name in its `server`")
    if not chosen.user and chosen.server.lower().startswith("https:"):
        # kubectl would ask for a password. Going on would be acting as system:anonymous.
        raise KubeconfigError(f"the kubeconfig has no credentials for the context {name!r}")
    return chosen


def default_namespace() -> str:
    """For a context that names none: in a Pod, the Pod's own."""
    if "KUBERNETES_SERVICE_HOST" in os.environ and _POD_NAMESPACE.exists():
        return os.environ.get("POD_NAMESPACE") or _POD_NAMESPACE.read_text().strip()
    return "default"


def _entries(config: dict[str, Any], kind: str, path: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for named in config.get(f"{kind}s") or ():
        if (name := str(named.get("name") or "")) in entries:
            raise KubeconfigError(f"the kubeconfig {path} has two {kind}s named {name!r}")
        if not isinstance((named.get(kind) or {}).get("namespace", ""), str | None):
            raise KubeconfigError(
                f"the namespace of {name!r} in {path} is no text: put it in quotes"
            )
        entry = {key: value for key, value in (named.get(kind) or {}).items() if value}
        for key in entry.keys() & _PATH_FIELDS:
            entry[key] = os.path.normpath(path.parent / entry[key])
        if os.sep in (command := entry.get("exec", {}).get("command", "")):
            entry["exec"] = entry["exec"] | {"command": os.path.normpath(path.parent / command)}
        entries[name] = entry
    return entries
