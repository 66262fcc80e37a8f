"""`stuck`: every object that should have gone, with as much of a cause as metadata can tell."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from finalizer_tools.doctor import known
from finalizer_tools.doctor.item import Item
from finalizer_tools.doctor.leases import reported_problem
from finalizer_tools.doctor.operators import Operator, operators, operators_of
from finalizer_tools.doctor.output import age, count, note, say, table
from finalizer_tools.doctor.scan import Gaps, Scan, gap_data, gap_lines, scan
from finalizer_tools.doctor.session import REQUEST_ERRORS, Session, describe
from finalizer_tools.errors import Failure
from finalizers.kube.client import CRDS, NAMESPACES, Body


@dataclass
class Tally:
    """All that is kept of a scan: the terminating objects, and counts of the rest."""

    terminating: list[Item] = field(default_factory=list)
    by_namespace: Counter[str] = field(default_factory=Counter)
    by_kind: Counter[str] = field(default_factory=Counter)
    blocking: Counter[str] = field(default_factory=Counter)
    namespaces: set[str] = field(default_factory=set)
    gaps: Gaps = field(default_factory=dict)

    def lacks_namespace(self, name: str) -> bool:
        return bool(name) and name not in self.namespaces and NAMESPACES.name not in self.gaps

    def add(self, item: Item) -> None:
        self.by_namespace[item.namespace] += 1
        self.by_kind[item.resource.name] += 1
        for owner in item.owners:
            if owner.get("blockOwnerDeletion"):
                self.blocking[owner["uid"]] += 1
        if item.is_a(NAMESPACES):
            self.namespaces.add(item.name)
        if item.due:
            self.terminating.append(item)


@dataclass(frozen=True)
class Row:
    item: Item
    due: datetime
    spelling: str
    cause: str


@dataclass(frozen=True)
class Report:
    rows: list[Row]
    scanned: int
    gaps: Gaps
    namespace: str
    next_command: str

    @property
    def exit_status(self) -> int:
        return 1 if self.rows else 3 if self.gaps else 0

    def data(self) -> Body:
        now = datetime.now(UTC)
        items = [
            row.item.reference()
            | {
                "deletionTimestamp": row.item.meta["deletionTimestamp"],
                "ageSeconds": max(0, int((now - row.due).total_seconds())),
                "finalizers": row.item.finalizers,
                "cause": row.cause,
            }
            for row in self.rows
        ]
        return {"items": items, "scanned": self.scanned, "incomplete": gap_data(self.gaps)}

    def show(self) -> None:
        if self.rows:
            heading = ["NAMESPACE", "NAME", "AGE", "FINALIZERS", "CAUSE"]
            table(heading, map(_cells, self.rows))
            note(f"For the root cause: {self.next_command}")
        elif not self.gaps:
            place = f"the namespace {self.namespace}" if self.namespace else "the cluster"
            say(f"Nothing is stuck in {place} ({count(self.scanned, 'object')} scanned).")
        for line in gap_lines(self.gaps):
            note(f"incomplete: {line}")


def _cells(row: Row) -> list[str]:
    name = f"{row.spelling}/{row.item.name}"
    return [row.item.namespace, name, age(row.due), ",".join(row.item.finalizers), row.cause]


async def take_tally(
    session: Session, namespace: str, *, must_exist: bool = True, source: Scan = scan
) -> Tally:
    tally = Tally()
    if namespace:
        await _add_namespace(session, namespace, tally)
    tally.gaps |= await source(session, namespace, tally.add)
    # A typo must not be reported as clean. But a namespace that was forced away leaves its objects.
    if must_exist and tally.lacks_namespace(namespace) and not tally.by_namespace[namespace]:
        raise Failure(f"there is no namespace {namespace!r}")
    return tally


async def find_stuck(session: Session, namespace: str, older_than: float) -> Report:
    tally = await take_tally(session, namespace)
    # Without --older-than, times are not compared: if this machine's clock ran behind, the
    # comparison would hide recent deletions.
    latest = datetime.now(UTC) - timedelta(seconds=older_than)
    rows = [
        Row(item, item.due, session.kinds.spell(item.resource), await _cause(session, item, tally))
        for item in sorted(tally.terminating, key=Item.order)
        if item.due and not item.in_grace_period and (not older_than or item.due <= latest)
    ]
    next_command = session.command("finalizers why", rows[0].item) if rows else ""
    return Report(rows, tally.by_kind.total(), tally.gaps, namespace, next_command)


async def _add_namespace(session: Session, name: str, tally: Tally) -> None:
    try:
        if body := await session.client.get(NAMESPACES, name, metadata_only=True):
            tally.add(Item(NAMESPACES, body))
    except REQUEST_ERRORS as error:
        tally.gaps[NAMESPACES.name] = describe(error)


async def holds(session: Session, item: Item, tally: Tally) -> dict[str, str]:
    """Each finalizer, and whatever else keeps the object, with what that waits for."""
    found = {}
    if item.awaits_kubelet:
        found["its grace period"] = "the kubelet to confirm that it stopped"
    if item.is_a(NAMESPACES) and (inside := tally.by_namespace[item.name]):
        found[known.NAMESPACE_CONTENT] = f"{count(inside, 'object')} in it"
    elif item.is_a(NAMESPACES) and session.kinds.unavailable:
        found[known.NAMESPACE_CONTENT] = f"the APIService {', '.join(session.kinds.unavailable)}"
    elif item.is_a(NAMESPACES) and not item.finalizers:
        found[known.NAMESPACE_CONTENT] = "the namespace controller"
    return found | {name: await _waits_for(session, item, name, tally) for name in item.finalizers}


async def _cause(session: Session, item: Item, tally: Tally) -> str:
    causes = (await holds(session, item, tally)).values()
    cause = (
        f"waits for {' and '.join(dict.fromkeys(causes))}" if causes else "no finalizer holds it"
    )
    return f"{cause}; its namespace has gone" if tally.lacks_namespace(item.namespace) else cause


async def _waits_for(session: Session, item: Item, finalizer: str, tally: Tally) -> str:
    if finalizer == known.FOREGROUND:
        return count(tally.blocking[item.uid], "blocking dependent")
    if finalizer == known.CRD_CLEANUP and item.is_a(CRDS):
        return count(tally.by_kind[item.name], "instance")
    if well_known := known.known(finalizer, item):
        return well_known.waits_for
    operator = await _operator_behind(session, item, finalizer)
    problem = await reported_problem(session, operator.kind) if operator else ""
    if finalizer.endswith("/in-use"):
        also = f", and {operator}, which reports: {problem}" if problem else ""
        return f"whatever still uses it{also}"
    if not operator:
        return f"the controller behind {finalizer}"
    if operator.crd_problem:
        return f"the controller behind {finalizer} ({operator.crd_problem})"
    return f"cleanup by {operator}" + (f", which reports: {problem}" if problem else "")


async def _operator_behind(session: Session, item: Item, finalizer: str) -> Operator | None:
    """The operator that removes this finalizer, or may do so if its CRD is malformed."""
    in_use = finalizer.endswith("/in-use")
    try:
        every = await (operators(session) if in_use else operators_of(session, item.resource))
    except REQUEST_ERRORS:  # Only the wording of the cause depends on the right to read CRDs.
        return None
    for each in every:
        if finalizer == f"{(each.backend or each.resource).group}/in-use":
            return each
        if each.resource == item.resource and (finalizer in each.finalizers or each.crd_problem):
            return each
    return None
