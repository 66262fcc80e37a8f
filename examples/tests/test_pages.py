"""Each recipe's page, run as it stands."""

import os
import re
import signal
import subprocess
import sysconfig
from contextlib import suppress

import pytest

from finalizer_tools.sandbox import environment
from finalizer_tools.testing import eventually
from support import ROOT

pytestmark = pytest.mark.slow

CLEANED = "result=released|Handler 'drop' succeeded"


@pytest.mark.parametrize("recipe", ["service-dns", "ec2-volumes", "from-kopf", "plain-kopf"])
def test_the_commands_work(recipe, tmp_path):
    [script] = re.findall(
        "(?s)```sh\n(.*?)```", (ROOT / f"examples/{recipe}/README.md").read_text()
    )
    env = environment.for_child(tmp_path) | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "FINALIZERS_SANDBOX": str(tmp_path / "sandbox"),
    }
    with (tmp_path / "output").open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-exc", script], cwd=ROOT, env=env, **options)
    try:
        assert shell.wait() == 0
        # The operator, which may still be stopping, logs this after the object has gone.
        eventually(lambda: re.search(CLEANED, (tmp_path / "output").read_text()))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        subprocess.run(["finalizers", "sandbox", "down"], env=env)
        print((tmp_path / "output").read_text())
