"""Turning an archived object into a manifest that kubectl can apply."""

import re

import yaml

from finalizers import Body

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_WORD = re.compile(r"(?![yYnN]$)[A-Za-z][-A-Za-z0-9_./]*")


class _Dumper(yaml.CSafeDumper):
    """Quotes all but plain words: kubectl would take `y` for true and `1e3` for a number."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, style=None if _WORD.fullmatch(text) else '"'
    ),
)


def manifest(body: Body, namespace: str | None = None) -> str:
    """One YAML document, without what the cluster assigned to the original.

    Owner references go too: they name uids, so the garbage collector would delete the copy.
    """
    old = body["metadata"]
    annotations = {k: v for k, v in old.get("annotations", {}).items() if k != _LAST_APPLIED}
    metadata = {
        "name": old["name"],
        "namespace": namespace or old["namespace"],
        "labels": old.get("labels"),
        "annotations": annotations,
    }
    fresh = {"apiVersion": body["apiVersion"], "kind": body["kind"]} | body
    fresh["metadata"] = {key: value for key, value in metadata.items() if value}
    fresh.pop("status", None)
    if (body["apiVersion"], body["kind"]) == ("v1", "Service"):
        fresh["spec"] = _without_cluster_ip(body["spec"])
    return yaml.dump(fresh, Dumper=_Dumper, explicit_start=True, sort_keys=False, width=-1)


def _without_cluster_ip(spec: Body) -> Body:
    """The address may be another Service's by now. "None" is no address: it means headless."""
    if spec.get("clusterIP") == "None":
        return spec
    return {key: value for key, value in spec.items() if key not in ("clusterIP", "clusterIPs")}
