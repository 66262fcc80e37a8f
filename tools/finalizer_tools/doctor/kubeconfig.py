"""Which context and namespace kubectl would use.

The Python client merges several files differently: it takes the last one's current-context where
kubectl takes the first one's. Left to it, a release could land on the wrong cluster.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from finalizer_tools.errors import Failure

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass
class Kubeconfig:
    paths: list[str] = field(default_factory=list)
    current: str = ""
    namespaces: dict[str, str] = field(default_factory=dict)
    """Each context's default namespace."""


def read(explicit: str | None) -> Kubeconfig:
    """The files that exist, merged: the first to say something wins."""
    listed = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    merged = Kubeconfig()
    for name in [explicit] if explicit else filter(None, listed):
        path = Path(name).expanduser()
        if not explicit and not path.exists():
            continue
        try:
            config = yaml.safe_load(path.read_bytes())
            if not config:
                continue
            merged.current = merged.current or config.get("current-context") or ""
            for each in config.get("contexts") or ():
                namespace = each["context"].get("namespace") or "default"
                merged.namespaces.setdefault(each["name"], namespace)
        except OSError as error:
            raise Failure(f"cannot read the kubeconfig {path}: {error.strerror}") from None
        except (yaml.YAMLError, AttributeError, KeyError, TypeError):
            # The parser's own message quotes the line, which may hold a token.
            raise Failure(f"{path} is not a valid kubeconfig") from None
        merged.paths.append(str(path))
    return merged


def choose(explicit: str | None, context: str | None) -> tuple[str | None, str | None, str]:
    """The kubeconfig paths, the context and its namespace. A Pod needs neither of the first two."""
    config = read(explicit)
    if not config.paths:
        if explicit:
            raise Failure(f"the kubeconfig {explicit} is empty")
        if not context and _POD_NAMESPACE.exists():
            return None, None, _POD_NAMESPACE.read_text().strip()
        raise Failure("there is no kubeconfig: pass --kubeconfig, or set KUBECONFIG")
    if not (context := context or config.current):
        raise Failure("the kubeconfig has no current context: pass --context")
    if context not in config.namespaces:
        raise Failure(f"the kubeconfig has no context named {context!r}")
    return os.pathsep.join(config.paths), context, config.namespaces[context]
