"""A release, taken from git history and run with the libraries of this environment."""

import os
import subprocess
import sys

from finalizer_tools.sandbox import environment
from support import ROOT

RELEASES = ("f1212ea", "ff2f47d")
PACKAGES = (
    "shared/finalizers",
    "operators/backup",
    "operators/database",
    "operators/wormhole",
    "tools",
)


class Release:
    def __init__(self, commit, directory):
        """Unpack the release's source into an empty directory."""
        self.directory = directory
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        assert archive.returncode == 0, (
            f"this clone lacks the commit {commit}; `git fetch --unshallow` gets it\n"
            + archive.stderr.decode()
        )
        subprocess.run(["tar", "-x"], cwd=directory, input=archive.stdout, check=True)

    def python(self, *arguments, env=None, cwd=None):
        """Run Python with the release's packages in front of today's, and return its output."""
        path = [self.directory / package for package in PACKAGES]
        with environment.isolated(env):
            done = subprocess.run(
                [sys.executable, *arguments],
                cwd=cwd or self.directory,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))},
                capture_output=True,
                text=True,
            )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def finalizers(self, *arguments, **options):
        """Run the release's `finalizers` command."""
        main = "from finalizer_tools.main import main; main()"
        return self.python("-c", main, *arguments, **options)
