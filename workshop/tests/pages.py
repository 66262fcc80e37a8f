"""Runs the `console` blocks of a page as if pasted, and compares the output with the page's."""

import io
import re
import subprocess
from contextlib import redirect_stdout
from typing import NamedTuple

import pytest

import lab.__main__
from finalizer_tools.sandbox.core import Sandbox
from lab.bench import sandbox_path

WORKSHOP_TARGET = re.compile(r"make workshop-(\w+) N=(\d+)")


class Command(NamedTuple):
    line: str
    shown: list[str]


def commands(page):
    found = []
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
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
        timeout=600,
    )


def make_in_this_process(line, root):
    """What `make workshop-X N=3` does, without the seconds that starting Python takes."""
    command, number = WORKSHOP_TARGET.fullmatch(line).groups()
    status = 0
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as output:
        patch.setattr(lab.__main__, "ROOT", root)
        patch.setenv("KUBECONFIG", str(Sandbox(sandbox_path(root)).kubeconfig))
        try:
            lab.__main__.main(command, number)
        except SystemExit as verdict:
            print(verdict)
            status = 2
    return subprocess.CompletedProcess(line, status, output.getvalue())


def paste(page, root, real_make=False):
    """Each command runs once. One that is shown with no output must succeed.

    Returns the exit status of each `make workshop-check`.
    """
    verdicts = []
    for line, shown in commands(page):
        if WORKSHOP_TARGET.fullmatch(line) and not real_make:
            done = make_in_this_process(line, root)
        else:
            done = shell(line, root.parent)
        as_shown = shows(done.stdout, shown) if shown else not done.returncode
        assert as_shown, f"$ {line}\n{done.stdout}\nThe page shows: {shown}"
        if line.startswith("make workshop-check"):
            verdicts.append(done.returncode)
    return verdicts
