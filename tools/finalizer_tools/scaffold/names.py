"""What a new operator is called, refused now if Python, Helm or Kubernetes would refuse later."""

import re
from dataclasses import dataclass

from finalizer_tools.errors import Failure
from finalizer_tools.scaffold.origins import SHIPPED

# The longest name in a chart is <kind>-operator-check-unused, and a Job's ends at 63.
LONGEST = 40
# A CRD's name is <plural>.<group>, and ends at 253.
LONGEST_GROUP = 200

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_RESERVED_DOMAINS = (".k8s.io", ".kubernetes.io")


@dataclass(frozen=True)
class Names:
    project: str
    kind: str
    group: str

    @property
    def package(self) -> str:
        """With the suffix, a project called redis does not hide the library that it imports."""
        return self.project.replace("-", "_").removesuffix("_operator") + "_operator"

    @property
    def distribution(self) -> str:
        return self.package.replace("_", "-")

    @property
    def has_shipped_kind(self) -> bool:
        return self.kind.lower() in SHIPPED

    @property
    def command(self) -> str:
        """Also its chart, ServiceAccount and roles, which it must not share with one of ours."""
        return self.distribution if self.has_shipped_kind else f"{self.kind.lower()}-operator"

    @property
    def kinds(self) -> str:
        if re.search("[^aeiouAEIOU]y$", self.kind):
            return f"{self.kind[:-1]}ies"
        return self.kind + ("es" if re.search("(?i)(s|x|z|ch|sh)$", self.kind) else "s")

    @property
    def plural(self) -> str:
        return self.kinds.lower()


def check(project: str, kind: str, group: str) -> Names:
    names = Names(
        project.strip().rstrip("/"), kind.strip(), group.strip().lower().removesuffix(".")
    )
    if not _fits(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", names.project, LONGEST):
        raise Failure(
            f"the name {project!r} must be up to {LONGEST} lower-case letters and digits, a letter "
            "first, with - or _ between words, as in message-queues; it cannot be a path"
        )
    if not _fits("[A-Z][A-Za-z0-9]*", names.kind, LONGEST):
        raise Failure(
            f"the kind {kind!r} must be up to {LONGEST} letters and digits, a capital first, "
            "as in MessageQueue"
        )
    if not _fits(rf"{_LABEL}(\.{_LABEL})+", names.group, LONGEST_GROUP):
        raise Failure(
            f"the group {group!r} must be a domain name of up to {LONGEST_GROUP} characters, "
            "with a dot and no version, as in queues.example.org"
        )
    if f".{names.group}".endswith(_RESERVED_DOMAINS):
        raise Failure(f"the group {names.group} is reserved by Kubernetes; use a domain of yours")
    for origin in SHIPPED.values():
        for option, taken, shared in [
            ("name", names.package == origin.package, "Python package"),
            ("group", names.group == origin.group, "finalizers and labels"),
        ]:
            if taken:
                raise Failure(
                    f"choose another {option}: with this one the new operator would share "
                    f"its {shared} with the suite's {origin.kind} operator"
                )
    return names


def _fits(pattern: str, text: str, longest: int) -> bool:
    return len(text) <= longest and bool(re.fullmatch(pattern, text))
