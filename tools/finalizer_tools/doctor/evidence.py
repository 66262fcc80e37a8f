"""What an object itself shows about its deletion. Each line names its source."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from finalizer_tools.doctor.item import NODES, PODS, Item, nested
from finalizer_tools.doctor.output import age, clip
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session
from finalizers.kube.client import EVENTS, Body

_MOST_EVENTS = 3
_MOST_STATUS_LINES = 8
_BAD_WHEN_TRUE = re.compile(
    r"(?i)delet|terminat|finaliz|clean|error|fail|block|stall|degrad|wait|pending|paus|suspend"
    r"|in.?use|not.?ready"
)
_COMPLAINT = re.compile(r"(?i).*(error|message|reason)s?")
_RETRY_SLACK = timedelta(seconds=15)
"""How late a retry may be before that says something. The clocks may differ a little."""


async def lines(session: Session, item: Item) -> list[str]:
    writes = [
        f"{each.get('manager')} wrote to it {_ago(each['time'])}, after the delete (managedFields)"
        for each in _writes_since_delete(item)[-_MOST_EVENTS:]
    ]
    return [*reports(item), *await event_lines(session, item), *writes]


async def event_lines(session: Session, item: Item) -> list[str]:
    return [
        clip(
            f"{each.body.get('type') or 'Normal'} Event {each.body.get('reason')}: "
            f"{_gist(each.body.get('message'))} ({_ago(_last_seen(each))})"
        )
        for each in await _events(session, item)
    ]


def reports(item: Item) -> list[str]:
    """What its controller has written on it."""
    return [*_kopf_lines(item), *status_lines(item)]


def setters(item: Item, finalizer: str) -> list[str]:
    """The field managers that added the finalizer."""
    key = f"v:{json.dumps(finalizer)}"
    return [
        entry.get("manager") or "an unnamed client"
        for entry in item.meta.get("managedFields") or ()
        if key in nested(entry, "fieldsV1", "f:metadata", "f:finalizers")
    ]


def is_manual(manager: str) -> bool:
    return manager.startswith(("kubectl", "helm"))


async def has_acted(session: Session, item: Item, finalizer: str) -> bool:
    """Whether a controller has reported on the object since the delete."""
    writers = {each.get("manager") for each in _writes_since_delete(item)}
    return (
        bool(_kopf_progress(item))
        or any(name in writers and not is_manual(name) for name in setters(item, finalizer))
        or any(_is_since_delete(_last_seen(each), item) for each in await _events(session, item))
    )


def _writes_since_delete(item: Item) -> list[Body]:
    entries = item.meta.get("managedFields") or ()
    later = [each for each in entries if _is_since_delete(each.get("time"), item)]
    return sorted(later, key=lambda each: str(each["time"]))


def _is_since_delete(stamp: object, item: Item) -> bool:
    moment = _moment(stamp)
    return bool(moment and item.due and moment > item.due)


def _moment(stamp: object) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(str(stamp))
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return None


def _ago(stamp: object) -> str:
    return f"{age(moment)} ago" if (moment := _moment(stamp)) else "at an unknown time"


def _gist(message: object) -> str:
    """A traceback has its point in its first and last lines."""
    parts = [each.strip() for each in str(message).splitlines() if each.strip()]
    return " ".join(parts if len(parts) <= 3 else [parts[0], "...", *parts[-2:]])


def _last_seen(event: Item) -> str:
    paths = "series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp"
    return next(value for path in paths for value in event.values(path))


async def _events(session: Session, item: Item) -> list[Item]:
    """The latest, if we may read them. Routine ones do not crowd out the latest complaint."""
    with suppress(*REQUEST_ERRORS):
        found = await session.items(EVENTS, item.namespace, fields=f"involvedObject.uid={item.uid}")
        distinct = {each.body.get("message"): each for each in sorted(found, key=_last_seen)}
        events = sorted(distinct.values(), key=_last_seen)
        complaints = [each for each in events if each.body.get("type") not in (None, "", "Normal")]
        latest = events[-_MOST_EVENTS:]
        return [each for each in complaints[-1:] if each not in latest] + latest
    return []


def _kopf_progress(item: Item) -> dict[str, tuple[str, Body]]:
    """By handler, where kopf notes an unfinished one, and the note. It may use either place."""
    found = {}
    for key, text in item.without_secrets().annotations.items():
        with suppress(ValueError, TypeError, RecursionError):
            found[key.partition("/")[2]] = f"the annotation {key}", json.loads(text)
    for name, note in nested(item.status, "kopf", "progress").items():
        found[name] = "status.kopf.progress", note
    return {
        name: (source, note)
        for name, (source, note) in found.items()
        if isinstance(note, dict) and {"retries", "success"} <= note.keys() and not note["success"]
    }


def _is_overdue(note: Body) -> bool:
    due = _moment(note.get("delayed"))
    return bool(due and not note.get("failure") and due < datetime.now(UTC) - _RETRY_SLACK)


def is_retry_overdue(item: Item) -> bool:
    return any(_is_overdue(note) for _, note in _kopf_progress(item).values())


def _kopf_lines(item: Item) -> list[str]:
    found = []
    for name, (source, note) in list(_kopf_progress(item).items())[:_MOST_STATUS_LINES]:
        message = _gist(note.get("message") or "no message")
        found.append(f"kopf's handler {name}, try {note['retries']}: {message} ({source})")
        if _is_overdue(note):
            found.append(f"  its next try was due {_ago(note['delayed'])}, and has not come")
    return list(map(clip, found))


def status_lines(item: Item) -> list[str]:
    """Whatever in the object's status may explain why it stays."""
    if item.is_a(PODS) or item.is_a(NODES):  # Their status is the kubelet's, and about running.
        return []
    lines = [_condition_line(each) for each in item.conditions if _is_news(each, item)]
    for key, value in item.status.items():
        below = [f"{key}.{inner}" for inner in value] if isinstance(value, dict) else []
        for path in filter(_COMPLAINT.fullmatch, [key, *below]):
            lines += [f"status.{path}: {text}" for text in item.values(f"status.{path}")]
    return [clip(line) for line in lines[:_MOST_STATUS_LINES]]


def _is_news(condition: Body, item: Item) -> bool:
    """Projects name their conditions freely, so leave out only those that are plainly fine."""
    kind, status = str(condition.get("type")), condition.get("status")
    if status == "False":
        return not _BAD_WHEN_TRUE.search(kind) or _changed_since_delete(condition, item)
    if status == "True":
        words = f"{kind} {condition.get('reason', '')}"
        return bool(_BAD_WHEN_TRUE.search(words)) or _changed_since_delete(condition, item)
    return True


def _changed_since_delete(condition: Body, item: Item) -> bool:
    return _is_since_delete(condition.get("lastTransitionTime"), item)


def _condition_line(condition: Body) -> str:
    state = "=".join(str(condition[key]) for key in ("type", "status") if condition.get(key))
    details = [str(condition[key]) for key in ("reason", "message") if condition.get(key)]
    return ": ".join([f"condition {state}", *details])
