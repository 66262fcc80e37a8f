"""What a finalizer may be called."""

import re

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DOMAIN = re.compile(rf"{_LABEL}(\.{_LABEL})+")
_PATH = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def check_name(name: str) -> str:
    """Return `name` if it is a valid, qualified finalizer name, and raise ValueError if not.

    The API server only warns about an unqualified name on a custom resource, and two
    controllers that both say "cleanup" then release each other's objects.
    """
    domain, slash, path = name.partition("/")
    if not slash:
        problem = "it needs a domain of yours in front, as in example.com/cleanup"
    elif len(domain) > 253 or not _DOMAIN.fullmatch(domain):
        problem = "the part before / must be a lower-case domain name, such as example.com"
    elif not _PATH.fullmatch(path):
        problem = (
            "the part after / must be 1 to 63 letters, digits, '-', '_' or '.', "
            "and begin and end with a letter or digit"
        )
    else:
        return name
    raise ValueError(f"invalid finalizer name {name!r}: {problem}")
