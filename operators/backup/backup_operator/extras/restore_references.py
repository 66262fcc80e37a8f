"""Making an object that moves to another namespace refer to that one, and not to its old one."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from backup_operator.extras.restore_item import Item, mapping, mappings

_NAME_LABEL = "kubernetes.io/metadata.name"
_HELM_NAMESPACE = "meta.helm.sh/release-namespace"
_LABEL_FIELDS = ("labels", "matchLabels", "selector", "nodeSelector")
_END = r"(?![-\w])"  # So that "team" is not found in "team-b".


def follow(item: Item) -> list[str]:
    """Rewrite the references whose meaning is certain, and return warnings about the others.

    The data of a ConfigMap or a Secret is never rewritten: it may be signed, or have a checksum.
    """
    move = _Move(item.old_namespace, item.new_namespace)
    for field in ("spec", "subjects"):
        if field in item.body:
            item.body[field] = move.rewritten(item.body[field], field)
    if item.annotations.get(_HELM_NAMESPACE) == move.old:
        item.annotations[_HELM_NAMESPACE] = move.new

    warnings = []
    # Only the places are named, because the text may be secret.
    if places := [place for place, text in _texts(item) if move.is_mentioned_in(text)]:
        warnings.append(f"{', '.join(places)} may still refer to the namespace {move.old}")
    if item.spec.get("hostnames") or any("host" in each for each in mappings(item.spec, "rules")):
        warnings.append("it has the same host names as the original, and may take its traffic")
    return warnings


class _Move:
    def __init__(self, old: str, new: str) -> None:
        self.old, self.new = old, new
        name = re.escape(old)
        self._certain = re.compile(
            rf"(?<=\.){name}(?=\.svc{_END})"  # web.team.svc
            rf"|(?<=system:serviceaccount:){name}(?=:)"
            rf"|(?<=system:serviceaccounts:){name}{_END}"
        )
        self._likely = re.compile(
            rf"(?<=\w\.){name}(?![-.\w])"  # web.team:80
            rf"|(?i:namespaces?)\W{{1,8}}(value\W{{1,8}})?{name}{_END}"  # --namespace=team
        )

    def is_mentioned_in(self, text: str) -> bool:
        return bool(self._certain.search(text) or self._likely.search(text))

    def rewritten(self, value: Any, field: str) -> Any:
        """`field` is the key that `value`, or the list that holds it, is under."""
        if isinstance(value, list):
            return [self.rewritten(each, field) for each in value]
        if isinstance(value, dict):
            return {
                key: self.rewritten(each, _meaning(key, value, field))
                for key, each in value.items()
            }
        if not isinstance(value, str) or field == "label":
            return value
        if field == "namespace" and value == self.old:
            return self.new
        return self._certain.sub(lambda _: self.new, value)


def _meaning(key: str, parent: dict[str, Any], parent_field: str) -> str:
    """What is under `key`: "namespace" for namespaces' names, "label", or else just the key."""
    if key == _NAME_LABEL or (key == "values" and parent.get("key") == _NAME_LABEL):
        return "namespace"
    if parent_field in _LABEL_FIELDS and isinstance(parent[key], str):
        return "label"  # Objects keep their labels, so a selector must keep its own.
    return "namespace" if key == "namespaces" else key


def _texts(item: Item) -> Iterator[tuple[str, str]]:
    """Each part of the object that could hold a reference: its name, and its text."""
    yield "spec", json.dumps(item.body.get("spec"))
    for key, value in item.annotations.items():
        yield f"the annotation {key}", f"{key}={value}"
    for key, value in mapping(item.body, "data").items():
        yield f"data.{key}", f"{key}={_decoded(value) if item.kind == 'Secret' else value}"


def _decoded(value: object) -> str:
    try:
        return base64.b64decode(str(value)).decode(errors="replace")
    except ValueError:
        return ""
