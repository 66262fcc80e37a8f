"""Turning an archive's objects into manifests that give a working namespace.

An archive holds objects as the API server had them. Every change is made here, when it is read, so
an old archive is restored as well as a new one.
"""

from collections.abc import Callable, Iterator

from backup_operator.backend.archive import Contents
from backup_operator.extras import restore_adoption, restore_assigned, restore_references
from backup_operator.extras.restore_item import Item, mapping
from backup_operator.extras.restore_left_out import controller_of, why_left_out
from finalizers import Body

# Kubernetes deletes a token Secret whose ServiceAccount is missing, and may refuse a RoleBinding
# whose Role is. A LimitRange gives its defaults only to what comes after it.
_FIRST = ("ServiceAccount", "Role", "LimitRange")


def manifests(
    contents: Contents, namespace: str | None, tell: Callable[[str], None], *, everything: bool
) -> Iterator[Body]:
    """In the order to apply them. `tell` gets each line that the user should read."""
    uids = {str(body["metadata"].get("uid")) for body in contents}
    for body in _in_order(contents):
        item = Item(body, namespace)
        if why := why_left_out(item, uids):
            if not everything:
                tell(f"left out: {item}: {why}")
                continue
            tell(f"warning: {item}: only --all prints it: {why}")
        for warning in _mend(item, uids):
            tell(f"warning: {item}: {warning}")
        yield item.manifest()


def _in_order(contents: Contents) -> Iterator[Body]:
    for turn in range(3):
        yield from (body for body in contents if _turn_of(body) == turn)


def _turn_of(body: Body) -> int:
    """Whatever starts Pods comes last, so that they find their rights, settings and Services."""
    if body["kind"] in _FIRST:
        return 0
    has_template = mapping(body, "spec").keys() & {"template", "jobTemplate"}
    return 2 if body["kind"] == "Pod" or has_template else 1


def _mend(item: Item, uids: set[str]) -> list[str]:
    """Change the item in place. Returns warnings about what could not be mended."""
    warnings = [*restore_assigned.remove(item), *restore_adoption.prepare(item)]
    if item.moved:
        warnings += restore_references.follow(item)
    if (owner := controller_of(item)) and owner.uid not in uids:
        warnings.append(f"its controller, {owner}, is not in the archive, so it has no owner now")
    return warnings
