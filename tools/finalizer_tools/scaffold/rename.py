"""An operator's files under new names."""

import builtins
import io
import keyword
import re
import tokenize
from collections.abc import Callable, Iterable

from finalizer_tools.scaffold.names import Names
from finalizer_tools.scaffold.origins import Origin

# So that a copy's examples and the original's can be applied side by side.
_EXAMPLE_NAMES = {
    "shop": "blog",
    "Shop": "Blog",
    "sample": "demo",
    "ledger": "journal",
    "catalog": "wiki",
}


class Renamer:
    """Every word is replaced in one pass, so a new name may contain an old one."""

    def __init__(self, origin: Origin, names: Names, sources: Iterable[str]) -> None:
        """`sources` is all the Python that will be renamed."""
        self._names, self._command = names, f'"{origin.word}-operator"'
        old, new, backend = origin.word, names.kind.lower(), origin.backend.lower()
        api = (origin.code / "api.py").read_text("utf-8")
        suffixes = re.findall(rf"(?m)^class {origin.kind}(\w*)", api)
        kinds = {origin.kind + suffix: names.kind + suffix for suffix in suffixes}
        self._words = kinds | {
            origin.package: names.package,
            origin.group: names.group,
            f"{old}s.{origin.group}": f"{names.plural}.{names.group}",
            f"{old}{backend}s": f"{new}{backend}s",
            f"{old}-operator": names.command,
            f"examples/{old}": f"examples/{new}",
            f"examples/{old}{backend}": f"examples/{new}{backend}",
            f"operators/{origin.name}/": "",
        }
        if not origin.everyday_word:
            self._words |= {old: new, f"{origin.kind}s": names.kinds}
        # A kind may be called Bucket or Context, though the code has a use for that name.
        used = {token.string for text in sources for token in _identifiers(text)}
        used = (used - kinds.keys()) | vars(builtins).keys() | set(keyword.kwlist)
        self._in_code = self._words | {
            was: f"{now}Model" if now in used else now for was, now in kinds.items()
        }
        if old in self._words and new in used:
            self._in_code[old] = old

    def text(self, text: str) -> str:
        """For examples, their paths and the README."""
        words = self._words | _EXAMPLE_NAMES
        return self._replace(text, words, lambda found: words[found[0]])

    def module(self, path: str) -> str:
        """A module's path, as the renamed imports have it."""
        return self._replace(path, self._words, lambda found: self._in_code[found[0]])

    def python(self, text: str) -> str:
        if self._names.has_shipped_kind:
            text = re.sub(r'f"{\w+\.resource\.kind\.lower\(\)}-operator"', self._command, text)
            text = re.sub(r"(= Controller\(\n.*\n)", rf"\1    name={self._command},\n", text)
        starts = [0, *(found.end() for found in re.finditer("\n", text))]
        code = {
            starts[token.start[0] - 1] + token.start[1] + offset
            for token in _identifiers(text)
            for offset in range(len(token.string))
        }

        def new(found: re.Match[str]) -> str:
            # Python 3.11 shows no names inside an f-string. There, one follows a brace.
            is_code = found.start() in code or text.endswith("{", 0, found.start())
            return (self._in_code if is_code else self._words)[found[0]]

        renamed, names = self._replace(text, self._words, new), self._names
        if names.kinds == f"{names.kind}s":
            return renamed
        resource = rf'(resource = Resource\([^,]+, "{names.kind}")'
        return re.sub(resource, rf'\1, "{names.plural}"', renamed)

    @staticmethod
    def _replace(text: str, words: dict[str, str], new: Callable[[re.Match[str]], str]) -> str:
        choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        return re.sub(rf"(?<![A-Za-z0-9])({choices})\b", new, text)


def _identifiers(source: str) -> list[tokenize.TokenInfo]:
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return [token for token in tokens if token.type == tokenize.NAME]
