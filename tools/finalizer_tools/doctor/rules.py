"""Applies the `usedBy` rules of known.yaml, and says where their answer cannot be trusted."""

import asyncio

from finalizer_tools.doctor import known
from finalizer_tools.doctor.item import Item, nested
from finalizer_tools.doctor.kinds import is_built_in
from finalizer_tools.doctor.scan import AT_ONCE, Gaps
from finalizer_tools.doctor.session import Session
from finalizers.kube.client import CRDS, Body, Resource


def rules_for(item: Item, finalizer: str) -> list[known.UsedBy]:
    """From every entry that matches, so that one entry cannot switch off another's protection."""
    return [rule for entry in known.entries_for(finalizer, item) for rule in entry.used_by]


async def users_by_rule(session: Session, item: Item, finalizer: str) -> tuple[list[Item], Gaps]:
    found: dict[str, Item] = {}
    gaps: Gaps = {}
    slots = asyncio.Semaphore(AT_ONCE)

    async def look(rule: known.UsedBy, resource: Resource) -> None:
        async with slots:
            for each in await session.items(resource, "" if rule.any_namespace else item.namespace):
                if rule.counts(each, item):
                    user = await _owner(session, each) if rule.stands_for_owner else each
                    found[user.uid] = user

    for rule in rules_for(item, finalizer):
        kinds = _kinds(rule, item)
        await asyncio.gather(*(look(rule, each) for each in _served(session, kinds)))
        for api in session.kinds.unavailable:
            groups = [each.partition(".")[2].lower() for each in kinds]
            if known.matches([api.partition(".")[2]], [*groups, *(k for k in kinds if "*" in k)]):
                gaps[api] = "its APIService does not answer"
    return sorted((each for each in found.values() if each.uid != item.uid), key=Item.order), gaps


def _kinds(rule: known.UsedBy, item: Item) -> list[str]:
    return [each.replace("{group}", item.resource.group) for each in rule.kinds]


def _served(session: Session, kinds: list[str]) -> list[Resource]:
    named = [session.kinds.named(each) for each in kinds]
    return [r for r in session.kinds.resources if r in named or known.is_of_kind(r, kinds)]


async def _owner(session: Session, record: Item) -> Item:
    """The object whose use this one records. If that has gone, the record itself is in the way."""
    for reference in record.owners:
        if reference.get("controller") and (owner := await session.owner(record, reference)):
            return owner
    return record


async def slips(session: Session, item: Item, finalizer: str) -> Gaps:
    """What the user's own file names for this finalizer, and the cluster does not have.

    A mistyped kind or field matches nothing, which would pass for "nothing uses it".
    """
    path, gaps = known.own_file(), {}
    for number, entry in enumerate(known.read(path)):
        if not entry.used_by or not known.matches([finalizer], entry.finalizers):
            continue
        place = f"known.{number} in {path}"
        for kind in (*entry.kinds, *(k for rule in entry.used_by for k in _kinds(rule, item))):
            if not _served(session, [kind]):
                gaps[place] = f"the cluster has no kind {kind}; write Kind.group, or take it out"
        for rule in entry.used_by:
            schemas = [await _schema(session, r) for r in _served(session, _kinds(rule, item))]
            for field in (*rule.fields, *rule.where):
                if schemas and not any(_may_have(schema, field) for schema in schemas):
                    gaps[place] = f"no {' or '.join(rule.kinds)} can have the field {field}"
    return gaps


async def _schema(session: Session, resource: Resource) -> Body:
    """Empty for a kind that has no CRD."""
    crd = None if is_built_in(resource) else await session.get(CRDS, resource.name)
    found = crd.at(f"spec.versions[name={resource.version}].schema.openAPIV3Schema") if crd else []
    return next((each for each in found if isinstance(each, dict)), {})


def _may_have(schema: Body, field: str) -> bool:
    for key in field.partition("[")[0].split("."):
        schema = schema.get("items", schema)
        if "properties" not in schema or key == "metadata":
            return True
        if key not in schema["properties"]:
            return bool(schema.get("x-kubernetes-preserve-unknown-fields"))
        schema = nested(schema, "properties", key)
    return True
