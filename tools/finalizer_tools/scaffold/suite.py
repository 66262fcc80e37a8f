"""This suite as it is installed: its files, and a URL that gives the same code again."""

import hashlib
import json
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from finalizer_tools.errors import Failure

NAME = "finalizer-suite"
_LOCAL = "only this machine has that; to share the project, put a URL in pyproject.toml"


class Pin(NamedTuple):
    url: str
    caveat: str = ""


def files() -> Path:
    """The checkout, or the part of it that a wheel carries (force-include in pyproject.toml)."""
    carried = Path(__file__).with_name("suite")
    return carried if carried.is_dir() else Path(__file__).parents[3]


def version() -> str:
    return metadata.version(NAME)


def libraries(extra: str) -> list[str]:
    """The requirements that an extra adds."""
    pattern = re.compile(rf"(.+?) *; *extra == ['\"]{extra}['\"]")
    return [found[1] for found in map(pattern.fullmatch, metadata.requires(NAME) or ()) if found]


def pin() -> Pin:
    """Where the installer says that it came from. On an index, the bare name is not ours."""
    return pin_of(json.loads(metadata.distribution(NAME).read_text("direct_url.json") or "{}"))


def pin_of(record: dict[str, Any]) -> Pin:
    if not (url := record.get("url")):
        raise Failure(
            f"{NAME} was installed by name, so a project cannot say where to get it; "
            "install it from a checkout, a git URL or the path of a wheel"
        )
    local = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    caveat = _LOCAL if local else ""
    fragment = [f"subdirectory={record['subdirectory']}"] if "subdirectory" in record else []
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif "archive_info" in record:
        url = url.partition("#")[0]
        fragment.insert(0, f"sha256={_sha256(record, local)}")
    elif local and (local / ".git").exists():
        url = f"git+{url}@{_git(local, 'rev-parse', 'HEAD')}"
        if _git(local, "status", "--porcelain", "--untracked-files=no"):
            caveat = f"the checkout's uncommitted changes are not in that commit, and {_LOCAL}"
    else:
        caveat = f"a folder that is not a git checkout cannot be pinned, and {_LOCAL}"
    return Pin(f"{url}#{'&'.join(fragment)}" if fragment else url, caveat)


def _sha256(record: dict[str, Any], local: Path | None) -> str:
    if local and not local.is_file():
        raise Failure(f"{NAME} came from {local}, which has gone; put it back, or install again")
    if recorded := record["archive_info"].get("hashes", {}).get("sha256"):
        return str(recorded)
    if local:  # uv records no checksum.
        return hashlib.sha256(local.read_bytes()).hexdigest()
    raise Failure(f"the installer recorded no checksum of {NAME}; install it again with pip")


def _git(checkout: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(checkout), *arguments]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError) as error:
        cause = " ".join(str(getattr(error, "stderr", error)).split())
        raise Failure(f"cannot find which commit {checkout} is at: {cause}") from None
