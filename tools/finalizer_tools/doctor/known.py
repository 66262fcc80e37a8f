"""What is known about finalizers: known.yaml, and the user's own file of the same form."""

import json
import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from finalizer_tools.doctor.item import FIELD_PATH, Item, kind_of
from finalizer_tools.doctor.output import clip
from finalizer_tools.doctor.session import describe
from finalizer_tools.errors import Failure
from finalizers.kube.client import Resource

CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"
VOLUME_DELETION = "kubernetes.io/pv-controller"
CSI_VOLUME_DELETION = "external-provisioner.volume.kubernetes.io/finalizer"
SERVICE_CIDR_PROTECTION = "networking.k8s.io/service-cidr-finalizer"
FOREGROUND = "foregroundDeletion"
ORPHAN = "orphan"
CRD_CLEANUP = "customresourcecleanup.apiextensions.k8s.io"
NAMESPACE_CONTENT = "kubernetes"

SHIPPED = Path(__file__).with_name("known.yaml")
_MOST_BYTES = 2**20

FieldPath = Annotated[str, StringConstraints(pattern=FIELD_PATH)]
# YAML reads `true` and `3` as no strings, and `Item.values` gives such fields as JSON.
Pattern = Annotated[str, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, int) else v)]
Conditions = dict[FieldPath, Annotated[list[Pattern], Field(min_length=1)]]


class _Entry(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True)


class UsedBy(_Entry):
    """Which objects a protection finalizer waits for."""

    kinds: list[str] = Field(min_length=1)
    fields: list[FieldPath] = []
    """One of them holds the protected object's name or uid. With none, every object counts."""
    kind_field: FieldPath | None = None
    any_namespace: bool = False
    stands_for_owner: bool = False
    where: Conditions = {}
    unless: Conditions = {}

    def counts(self, user: Item, protected: Item) -> bool:
        kind = protected.resource.kind
        named = {value for path in self.fields for value in user.values(path)}
        named |= {key for p in self.fields for v in user.at(p) if isinstance(v, dict) for key in v}
        names = {protected.name, protected.uid, f"{kind}/{protected.name}"}
        kinds = user.values(self.kind_field) if self.kind_field else []
        return (
            (not self.fields or bool(named & names))
            and (not kinds or kind in kinds)
            and all(matches(user.values(path), wanted) for path, wanted in self.where.items())
            and not any(matches(user.values(path), bar) for path, bar in self.unless.items())
        )


class Known(_Entry):
    """One entry. docs/known-finalizers.md explains the fields."""

    finalizers: list[str] = Field(min_length=1)
    kinds: list[str] = Field(["*"], min_length=1)
    project: str
    controller: str
    workloads: list[str] = []
    chosen_by: list[FieldPath] = []
    hosted: bool = False
    ignores_pause: bool = False
    expects: Conditions = {}
    waits_for: str
    leaks: str = ""
    ids: list[FieldPath] = []
    used_by: list[UsedBy] = []
    source: str

    def ids_of(self, item: Item) -> dict[str, list[str]]:
        """The fields that identify what would leak, with their values."""
        item = item.without_secrets()
        found = {path: list(dict.fromkeys(item.values(path))) for path in self.ids}
        return {path: values for path, values in found.items() if values}


class _File(_Entry):
    version: Literal[1]
    known: list[Known]


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would drop all but the last."""

    def construct_document(self, node: yaml.Node) -> Any:
        todo, seen = [node], set()
        while todo:
            if (each := todo.pop()) in seen:  # An alias.
                continue
            seen.add(each)
            if isinstance(each, yaml.SequenceNode):
                todo += each.value
            elif isinstance(each, yaml.MappingNode):
                keys = set()
                for key, value in each.value:
                    if str(key.value) in keys:
                        raise ValueError(f"line {key.start_mark.line + 1} repeats {key.value}")
                    keys.add(str(key.value))
                    todo.append(value)
        return super().construct_document(node)


def matches(values: Iterable[str], patterns: list[str]) -> bool:
    return any(fnmatchcase(value, pattern) for value in values for pattern in patterns)


def is_of_kind(resource: Resource, patterns: list[str]) -> bool:
    spellings = kind_of(resource).lower(), resource.name
    return matches(spellings, [each.lower() for each in patterns])


def own_file() -> Path:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return folder / "finalizers" / "known.yaml"


def known(finalizer: str, item: Item) -> Known | None:
    return next(iter(entries_for(finalizer, item)), None)


def entries_for(finalizer: str, item: Item) -> list[Known]:
    """Every entry that matches, and those of the user's file first."""
    return _entries(own_file(), finalizer, item.resource)


@cache
def _entries(own: Path, finalizer: str, resource: Resource) -> list[Known]:
    return [
        entry
        for entry in (*read(own), *read(SHIPPED))
        if matches([finalizer], entry.finalizers) and is_of_kind(resource, entry.kinds)
    ]


@cache
def read(path: Path) -> list[Known]:
    """A file that cannot be read is an error, because it may say that a finalizer protects."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise Failure(f"{path} is larger than 1 MiB")
        # The parser in C is faster, and the one in Python names the place of a mistake better.
        content = yaml.load(path.read_bytes(), yaml.CSafeLoader if path == SHIPPED else _Loader)
        return _File.model_validate(content).known if content else []
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise Failure(f"cannot use {path}: {clip(describe(error))}") from None
