"""Follows the references between storage objects, and from any object to what it names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from finalizer_tools.doctor import known
from finalizer_tools.doctor.finding import Finding
from finalizer_tools.doctor.item import NODES, VOLUMES, Item
from finalizer_tools.doctor.kinds import is_built_in
from finalizer_tools.doctor.output import clip, some
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizers.kube.client import SECRETS, Name, Resource

SNAPSHOT = "VolumeSnapshot.snapshot.storage.k8s.io"
CONTENT = "VolumeSnapshotContent.snapshot.storage.k8s.io"
_CLAIM, _VOLUME = "PersistentVolumeClaim", "PersistentVolume"
_ATTACHMENT = "VolumeAttachment.storage.k8s.io"
_ATTRIBUTES = "VolumeAttributesClass.storage.k8s.io"
_SNAPSHOT_CLASS = "VolumeSnapshotClass.snapshot.storage.k8s.io"
_MOST_REFERENCES = 10
_DEEPEST = 8
"""How far into a spec references are looked for."""
_SECRET_KEY = re.compile(r"(?i).*secret(key)?(ref|name)?")


class _Reference(NamedTuple):
    source: str
    path: str
    target: str


_STORAGE = [
    _Reference(_CLAIM, "spec.volumeName", _VOLUME),
    _Reference(_CLAIM, "spec.volumeAttributesClassName", _ATTRIBUTES),
    _Reference(_VOLUME, "spec.claimRef.name", _CLAIM),
    _Reference(_VOLUME, "spec.volumeAttributesClassName", _ATTRIBUTES),
    _Reference(_ATTACHMENT, "spec.source.persistentVolumeName", _VOLUME),
    _Reference(_ATTACHMENT, "spec.nodeName", "Node"),
    _Reference(SNAPSHOT, "spec.source.persistentVolumeClaimName", _CLAIM),
    _Reference(SNAPSHOT, "status.boundVolumeSnapshotContentName", CONTENT),
    _Reference(SNAPSHOT, "spec.volumeSnapshotClassName", _SNAPSHOT_CLASS),
    _Reference(CONTENT, "spec.volumeSnapshotRef.name", SNAPSHOT),
    _Reference(CONTENT, "spec.volumeSnapshotClassName", _SNAPSHOT_CLASS),
]


async def storage_lines(session: Session, item: Item) -> list[str]:
    """The storage objects that this one names, and those that name it, as far as we may see."""
    lines: dict[str, str] = {}
    for source, path, target in _STORAGE:
        sources, targets = session.kinds.named(source), session.kinds.named(target)
        if not sources or not targets:
            continue
        with suppress(*REQUEST_ERRORS):
            if item.is_a(sources) and (name := _named(item, path, targets)):
                found = await session.get(targets, name.name, name.namespace)
                label = f"{targets.kind} {name}"
                lines[label] = f"its {label}{_state(found) if found else ' does not exist'}"
            if item.is_a(targets):
                for each in await session.items(sources, item.namespace):
                    if _named(each, path, targets) == Name.of(item.body):
                        lines.setdefault(str(each), f"{each} refers to it{_state(each)}")
    every = list(lines.values())
    return every[:5] + ([f"and {len(every) - 5} more storage objects"] if every[5:] else [])


def _named(item: Item, path: str, target: Resource) -> Name | None:
    """A reference's namespace stands beside its name, or else is that of the object itself."""
    if not (names := item.values(path)):
        return None
    beside = item.values(f"{path.rpartition('.')[0]}.namespace")
    return Name(next(iter(beside), item.namespace) if target.namespaced else "", names[0])


def _state(item: Item) -> str:
    facts = ["terminating"] if item.due else []
    if item.is_a(VOLUMES):
        facts += [f"disk {each}" for each in disk_ids(item)]
    if item.is_a(NODES):
        facts.append(f"Ready={item.condition('Ready').get('status', 'Unknown')}")
    facts += [f"on Node {each}" for each in item.values("spec.nodeName")]
    facts += [f"snapshot {each}" for each in item.values("status.snapshotHandle")]
    return clip(f" ({', '.join(facts)})") if facts else ""


def disk_ids(volume: Item) -> list[str]:
    entry = known.known(known.VOLUME_DELETION, volume)
    return [each for values in entry.ids_of(volume).values() for each in values] if entry else []


def cleanup_secrets(item: Item) -> set[Name]:
    """The Secrets that a controller may need in order to clean up after this object."""
    found = set()
    for key, name in item.annotations.items():  # As CSI drivers note them.
        if key.endswith("deletion-secret-name"):
            found.add(Name(item.annotations.get(f"{key}space", ""), name))
    if not is_built_in(item.resource):
        found |= secrets_in(item)
    return {each for each in found if each.namespace and each.name}


def secrets_in(item: Item) -> set[Name]:
    """Kinds name a Secret alike: `secretName: x`, or `passwordSecretRef: {name: x}`."""
    found = set()
    for _, key, value in _fields("spec", item.spec, _DEEPEST):
        if isinstance(value, dict) and _SECRET_KEY.fullmatch(key) and "name" in value:
            if not value.get("optional"):
                found.add(Name(str(value.get("namespace") or item.namespace), str(value["name"])))
        # A string under a key such as `clientSecret` may be the secret itself.
        elif isinstance(value, str) and key.lower().endswith(("secretname", "secretref")):
            found.add(Name(item.namespace, value))
    return found


def _fields(path: str, value: object, depth: int) -> Iterator[tuple[str, str, object]]:
    """The path, key and value of every field below. A list stands for what is in its entries."""
    if depth and isinstance(value, list):
        for each in value:
            yield from _fields(path, each, depth - 1)
    elif depth and isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}", key, each
            yield from _fields(f"{path}.{key}", each, depth - 1)


async def broken_references(session: Session, item: Item) -> list[str]:
    """The objects that a custom resource names in its spec, and that are missing or terminating."""
    lines = []
    references = [] if is_built_in(item.resource) else _references(session, item)
    for path, resource, name in references[:_MOST_REFERENCES]:
        with suppress(*REQUEST_ERRORS):
            body = await session.client.get(resource, name.name, name.namespace, metadata_only=True)
            if not body or Item(resource, body).due:
                state = "is terminating" if body else "does not exist"
                lines.append(clip(f"{path} names the {resource.kind} {name}, which {state}"))
    return lines


def _references(session: Session, item: Item) -> list[tuple[str, Resource, Name]]:
    """Each mapping with a `kind` and a `name`, and `fooRef` or `fooName` for its project's Foo."""
    found = []
    for path, key, value in _fields("spec", item.spec, _DEEPEST):
        reference = value if isinstance(value, dict) else {"name": value}
        name, kind = reference.get("name"), reference.get("kind")
        stem = re.fullmatch(r"(\w+?)(Ref|Reference|Name)", key)
        kinds = session.kinds.matching(str(kind or (stem[1] if stem else "")))
        group = reference.get("apiGroup") or str(reference.get("apiVersion")).rpartition("/")[0]
        if group:
            kinds = [each for each in kinds if each.group == group]
        elif not kind or len(kinds) > 1:
            kinds = [each for each in kinds if f".{item.resource.group}".endswith(f".{each.group}")]
        if len(kinds) == 1 and isinstance(name, str) and name.strip("."):
            namespace = str(reference.get("namespace") or item.namespace) * kinds[0].namespaced
            if namespace or not kinds[0].namespaced:
                found.append((path, kinds[0], Name(namespace, name)))
    return found


async def missing_secrets(session: Session, item: Item) -> Finding | None:
    missing = []
    for name in sorted(cleanup_secrets(item))[:_MOST_REFERENCES]:
        with suppress(*REQUEST_ERRORS):
            if not await session.client.get(SECRETS, name.name, name.namespace, metadata_only=True):
                missing.append(name)
    if not missing:
        return None
    advice = "if its controller logs in with that to clean up, create the Secret again"
    if await session.is_terminating(missing[0].namespace):
        advice = (
            f"nothing can be created in {missing[0].namespace} any more; if its controller logs in "
            "with that and cannot take it from another namespace, clean up by hand and release"
        )
    summary = clip(f"it names the Secret {some(missing)}, which does not exist")
    return Finding("SecretMissing", summary, advice=advice)
