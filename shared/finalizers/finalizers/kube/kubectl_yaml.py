"""PyYAML, set to give unquoted values the types that kubectl and Helm give them.

They follow neither YAML 1.1 nor 1.2. To them `12:30`, `=` and `2024-01-31` are text, `y` and `no`
are booleans, and `1e3` is a number.
"""

import re
from typing import ClassVar

import yaml

_TYPES = {
    "null": "|~|null|Null|NULL",
    "bool": "[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0b[01_]+|0o?[0-7_]*[0-7]|0x[0-9a-fA-F_]+|0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class Loader(yaml.CSafeLoader):
    """The parser in C accepts tabs where kubectl does. Give it bytes, and it reads UTF-16 too."""

    yaml_implicit_resolvers: ClassVar = {}  # type: ignore[misc]
    bool_values: ClassVar = yaml.CSafeLoader.bool_values | {"y": True, "n": False}


class Dumper(yaml.SafeDumper):
    """Quotes the text that kubectl would take for something else, such as a field named `y`."""


for _name, _pattern in _TYPES.items():
    for _class in (Loader, Dumper):
        _class.add_implicit_resolver(
            f"tag:yaml.org,2002:{_name}", re.compile(rf"({_pattern})\Z"), None
        )
