"""Shows what `watch` finds: as a tree on a terminal, and otherwise as a line for each change."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from finalizer_tools.doctor.output import count, escape, say
from finalizer_tools.doctor.scan import gap_lines
from finalizer_tools.doctor.watch import Board, Deletion

_ALIKE = 3
"""When the screen is too small, this many are shown of siblings that wait for the same."""


@contextmanager
def view(place: str) -> Iterator[Callable[[Board], None]]:
    console = Console()
    if not sys.stdout.isatty() or console.is_dumb_terminal:
        yield _print_changes
        return
    with Live(console=console, auto_refresh=False) as live:
        yield lambda board: live.update(_screen(board, place, console), refresh=True)


def _print_changes(board: Board) -> None:
    for line in board.changes:
        say(f"{datetime.now().astimezone():%H:%M:%S} {line}")
    sys.stdout.flush()


def _screen(board: Board, place: str, console: Console) -> Group:
    summary = f"{len(board.deletions)} terminating in {place}, {board.gone} gone"
    head = [_line(summary, "bold")]
    head += [_line(f"incomplete: {line}", "red") for line in gap_lines(board.gaps)[:2]]
    head += [_line(f"✓ {line}", "dim green") for line in board.last_gone]
    room = max(1, console.height - len(head) - 2)
    rows = list(board.tree())
    blocks = [(1, _block(depth, each, console)) for depth, each in rows[:room]]
    if sum(len(lines) for _, lines in blocks) > room:
        blocks = _folded(rows, console)
    body: list[Text] = []
    shown = 0
    for objects, lines in blocks:
        if len(body) + len(lines) > room and body:
            break
        body += lines[:room]
        shown += objects
    if rest := len(rows) - shown:
        body.append(_line(f"and {count(rest, 'more object')}; `finalizers stuck` lists all", "dim"))
    return Group(*head, *body)


def _folded(rows: list[tuple[int, Deletion]], console: Console) -> list[tuple[int, list[Text]]]:
    """Each block of lines with the number of objects that it stands for."""
    keys: list[object] = []
    above: list[str] = []
    for depth, each in rows:
        above[depth:] = [each.item.uid]
        keys.append((*above[:-1], each.item.resource, *each.waiting))
    totals, seen = Counter(keys), Counter[object]()
    blocks: list[tuple[int, list[Text]]] = []
    folded_depth = None
    for key, (depth, each) in zip(keys, rows, strict=True):
        if folded_depth is not None and depth > folded_depth:
            blocks.append((1, []))
            continue
        seen[key] += 1
        folded_depth = depth if seen[key] > _ALIKE else None
        if seen[key] <= _ALIKE:
            blocks.append((1, _block(depth, each, console)))
        elif seen[key] == _ALIKE + 1:
            more = f"{totals[key] - _ALIKE} more {each.item.resource.kind} with the same finalizers"
            blocks.append((1, [_line(f"{_indent(depth)}{more}", "dim")]))
        else:
            blocks.append((1, []))
    return blocks


def _block(depth: int, deletion: Deletion, console: Console) -> list[Text]:
    title = _line(f"{_indent(depth)}{deletion.item}", "bold")
    title.truncate(console.width - len(deletion.waited) - 2, overflow="ellipsis")
    lines = [title.append(f"  {deletion.waited}", "not bold cyan")]
    inset = "   " * min(depth, 5) + "  "
    details = [(f"✓ {name} after {took}", "green") for name, took in deletion.removed.items()]
    details += [(f"• {name}: {what}", "") for name, what in deletion.waiting.items()]
    details += [(f"! {deletion.report}", "yellow")] if deletion.report else []
    for text, style in details:
        first, *rest = _line(text, style).wrap(
            console, max(10, console.width - len(inset) - 2), overflow="fold", no_wrap=False
        )
        lines += [_line(inset) + first, *(_line(f"{inset}  ") + each for each in rest[:2])]
    return lines


def _indent(depth: int) -> str:
    return "   " * (min(depth, 5) - 1) + "└─ " if depth else ""


def _line(text: str, style: str = "") -> Text:
    return Text(escape(text), style, no_wrap=True, overflow="ellipsis")
