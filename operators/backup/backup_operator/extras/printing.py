"""Text for kubectl and for a terminal, whatever an archive holds."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from finalizers import Body

_WORD = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z][-A-Za-z0-9_./]*")
_DEEPEST_INDENT = 32
_SCALARS = yaml.representer.SafeRepresenter()


def as_yaml(body: Body) -> str:
    """One YAML document."""
    text: str = yaml.emit(_document(body), Dumper=yaml.CSafeDumper, width=-1)
    return text


def as_line(text: str) -> str:
    """With control characters escaped, so that a name cannot give orders to the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _document(body: Body) -> Iterator[yaml.Event]:
    """Events, because `yaml.dump` first builds a tree that takes many times the object's memory."""
    # What is left to write of each collection that has been begun, the innermost last.
    stack: list[Iterator[Any]] = [iter([body, yaml.DocumentEndEvent()])]
    yield from (yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=True))
    while stack:
        value = next(stack[-1])
        on_one_line = len(stack) > _DEEPEST_INDENT  # Or indentation could dwarf the values.
        if isinstance(value, dict):
            yield yaml.MappingStartEvent(None, None, implicit=True, flow_style=on_one_line)
            keys_and_values = itertools.chain.from_iterable(value.items())
            stack.append(itertools.chain(keys_and_values, [yaml.MappingEndEvent()]))
        elif isinstance(value, list):
            yield yaml.SequenceStartEvent(None, None, implicit=True, flow_style=on_one_line)
            stack.append(itertools.chain(value, [yaml.SequenceEndEvent()]))
        elif isinstance(value, yaml.Event):
            yield value
            stack.pop()
        else:
            yield _scalar(value)
    yield yaml.StreamEndEvent()


def _scalar(value: object) -> yaml.Event:
    """Quotes all but plain words: kubectl would take `y` for true and `1e3` for a number."""
    quoted = isinstance(value, str) and not _WORD.fullmatch(value)
    text = _SCALARS.represent_data(value).value
    return yaml.ScalarEvent(None, None, (True, True), text, style='"' if quoted else None)
