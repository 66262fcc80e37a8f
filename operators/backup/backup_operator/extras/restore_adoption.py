"""Objects of an operator that is built on `finalizers`: their data is outside the archive."""

from backup_operator.extras.restore_item import Item, drop

_PAUSED = "finalizers.example.com/paused"
_START_EMPTY = "finalizers.example.com/start-empty"


def prepare(item: Item) -> list[str]:
    """Have the copy adopt what the original held, and nothing else. Returns warnings."""
    if not {"adopt", "deletionPolicy"} <= item.spec.keys():
        return []
    # These requests were for the original. On the copy, one would give up the data that was kept,
    # and the other would change a password that is in use.
    drop(item.annotations, _START_EMPTY, f"{item.kind.partition('.')[2]}/rotate")
    warnings = [_set_adopt(item)]
    if _PAUSED in item.annotations:
        warnings.append(f"it has the annotation {_PAUSED}; nothing is done while it is paused")
    return warnings


def _set_adopt(item: Item) -> str:
    if item.moved:
        # Whatever an object of this name left in the other namespace is not this archive's.
        item.spec["adopt"] = False
        return (
            "it starts empty, and is in Conflict while the original, or what that left, "
            "has the names in its spec"
        )
    if not item.status.get("holds"):
        # It may have been in Conflict with a leftover that nobody meant it to take.
        return "it held nothing when the snapshot was taken, so spec.adopt is left as it was"
    item.spec["adopt"] = True
    return (
        f"it adopts what was kept, with deletionPolicy {item.spec['deletionPolicy']}, or else "
        "starts empty; a recreated namespace needs `finalizers leftovers approve`"
    )
