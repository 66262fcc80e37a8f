"""An operator's files under new names."""

import builtins
import io
import re
import tokenize
from collections.abc import Callable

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

    def __init__(self, origin: Origin, names: Names) -> None:
        self._names, self._command = names, f'"{origin.word}-operator"'
        self._sources = {
            path.relative_to(origin.code).as_posix(): path.read_text("utf-8")
            for path in origin.code.rglob("*.py")
        }
        old, new, backend = origin.word, names.kind.lower(), origin.backend.lower()
        suffixes = re.findall(rf"(?m)^class {origin.kind}(\w*)", self._sources["api.py"])
        kinds = {origin.kind + suffix: names.kind + suffix for suffix in suffixes}
        self._words = kinds | {
            origin.package: names.package,
            origin.group: names.group,
            f"{old}-operator": names.command,
            f"examples/{old}": f"examples/{new}",
            f"examples/{old}{backend}": f"examples/{new}{backend}",
        }
        if not origin.everyday_word:
            self._words |= {old: new, f"{origin.kind}s": names.kinds}
        # A kind may be called Bucket or Context, though the code has a use for that name.
        used = {token.string for text in self._sources.values() for token in _identifiers(text)}
        used = (used - kinds.keys()) | vars(builtins).keys()
        self._classes = {was: f"{now}Model" if now in used else now for was, now in kinds.items()}

    def modules(self) -> dict[str, str]:
        return {name: self._python(text) for name, text in self._sources.items()}

    def text(self, text: str) -> str:
        """For examples, their paths and the README."""
        words = self._words | _EXAMPLE_NAMES
        return self._replace(text, words, lambda found: words[found[0]])

    def _python(self, text: str) -> str:
        # A new kind has no objects that carry the original's earlier finalizer.
        text = re.sub(r"(?m)^ +earlier_finalizers=\[[^]]*\],\n", "", text)
        if self._names.has_shipped_kind:
            text = re.sub(r'f"{\w+\.resource\.kind\.lower\(\)}-operator"', self._command, text)
            text = re.sub(r"(= Controller\(\n.*\n)", rf"\1    name={self._command},\n", text)
        starts = [0, *(found.end() for found in re.finditer("\n", text))]
        code = {starts[token.start[0] - 1] + token.start[1] for token in _identifiers(text)}

        def new(found: re.Match[str]) -> str:
            # Python 3.11 shows no names inside an f-string, and there the kind has one use.
            is_code = found.start() in code or text.startswith(".resource", found.end())
            return (self._words | self._classes if is_code else self._words)[found[0]]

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
