"""What `make upgrade` runs in a project: it moves the project to the release that this file is in.

It needs only the standard library, because the new release's libraries are not installed yet.
"""

import re
import shutil
import sys
from pathlib import Path

from finalizer_tools.errors import Failure
from finalizer_tools.scaffold import suite

LIBRARY_CHART = "charts/operator-library"
_HEADER = f"# The versions that {suite.NAME}"
_FIRST_RELEASE = "0.1.0"  # Its projects do not say which release they have.


def upgrade(project: Path, url: str) -> str:
    """Renew the pin, the constraints and the library chart. Returns the steps that are left."""
    manifest, pins = project / "pyproject.toml", project / "constraints.txt"
    requirement = rf"""(["']{suite.NAME}(?:\[[^]]*\])? *@ *)[^"']+"""
    pinned, count = re.subn(requirement, lambda found: found[1] + url, manifest.read_text("utf-8"))
    if not count:
        raise Failure(f"{manifest} has no requirement `{suite.NAME} @ URL`; nothing was changed")
    earlier = pins.read_text("utf-8")
    had = re.search(rf"(?m)^{_HEADER} (\d+(?:\.\d+)+) ", earlier)
    shutil.rmtree(project / LIBRARY_CHART, ignore_errors=True)
    shutil.copytree(suite.files() / LIBRARY_CHART, project / LIBRARY_CHART)
    manifest.write_text(pinned, "utf-8")
    pins.write_text(constraints(earlier), "utf-8")
    return steps_since(had[1] if had else _FIRST_RELEASE)


def constraints(earlier: str = "") -> str:
    """The suite's pins, and then those of `earlier` that are for other libraries."""
    ours = re.findall(r"(?m)^[^#\n].*", (suite.files() / "constraints.txt").read_text("utf-8"))
    renewed = set(map(_library, ours))
    lines = (line for line in earlier.splitlines() if not line.startswith(_HEADER))
    kept = [line for line in lines if _library(line) not in renewed]
    header = f"{_HEADER} {suite.version()} was tested with. Add your own at the end."
    return "\n".join([header, *ours, *kept, ""])


def steps_since(release: str) -> str:
    """The changelog's "To upgrade" for each later release, the oldest first."""
    changelog = (suite.files() / "CHANGELOG.md").read_text("utf-8")
    sections = re.findall(r"(?ms)^## ([\d.]+)\n(.*?)(?=^## |\Z)", changelog)
    steps = [
        f"To upgrade to {version}:\n\n{found[1].strip()}"
        for version, text in reversed(sections)
        if _numbers(version) > _numbers(release)
        and (found := re.search(r"(?ms)^### To upgrade\n(.*?)(?=^### |\Z)", text))
    ]
    return "\n\n".join(steps) or f"The changelog has no steps from {release} to {suite.version()}."


def _library(line: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^-\w.]", line.strip())[0]).lower()


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def main() -> None:
    try:
        pin = suite.pin()
        steps = upgrade(Path(), pin.url)
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"The project now depends on {suite.NAME} {suite.version()} @ {pin.url}")
    if pin.caveat:
        print(f"Note: {pin.caveat}")
    print(f"\n{steps}\n")


if __name__ == "__main__":
    main()
