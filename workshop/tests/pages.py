"""Runs the `console` blocks of a page, and compares the output with what the page shows."""

import re
import subprocess
from typing import NamedTuple

from finalizer_tools.testing import eventually

# A reader would run these again if the operator had not got there yet.
LOOKS = re.compile(
    r"kubectl get|kubectl finalizers (stuck|why)|finalizers (sandbox logs|leftovers)"
    r"|psql -c '\\d|psql -Atc 'SELECT"
)


class Command(NamedTuple):
    line: str
    shown: list[str]

    def __str__(self):
        return self.line


def commands(text):
    found = []
    for block in re.findall(r"^```console\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        for line in block.splitlines():
            if line.startswith("$ "):
                found.append(Command(line[2:], []))
            else:
                found[-1].shown.append(line)
    return found


def shows(output, shown):
    """Whether these lines are among the output's, in order. `...` stands for any text."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    patterns = (".*".join(map(re.escape, " ".join(each.split()).split("..."))) for each in shown)
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def shell(line, checkout, prelude="source workshop/mine/env"):
    return subprocess.run(
        ["bash", "-c", f"{prelude} && {line}"],
        cwd=checkout,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )


def run(command, checkout):
    """A command that is shown with no output must succeed."""

    def attempt():
        done = shell(command.line, checkout)
        as_shown = shows(done.stdout, command.shown) if command.shown else not done.returncode
        assert as_shown, f"$ {command}\n{done.stdout}\nThe page shows: {command.shown}"
        return done

    return eventually(attempt, 90) if LOOKS.match(command.line) else attempt()
