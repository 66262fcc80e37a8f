"""`finalizers watch`."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.doctor import HOLD, owned_by

pytestmark = pytest.mark.slow

pytest_plugins = ["support.doctor_fixtures"]


def watching(scratch, stdout, kubeconfig=None):
    command = [Path(sys.executable).parent / "finalizers", "watch", "-n", scratch.namespace]
    env = os.environ | {
        "KUBECONFIG": str(kubeconfig or scratch.sandbox.kubeconfig),
        "TERM": "xterm",
    }
    env |= {"COLUMNS": "80", "LINES": "24"}
    return subprocess.Popen([*command, "--until-empty"], env=env, stdout=stdout, text=True)


def test_it_prints_each_finalizer_going_and_ends_with_the_namespace(scratch, cluster):
    held = scratch.held("settings", finalizers=["acme.test/first", HOLD])
    scratch.terminate(scratch.whole_namespace())
    with watching(scratch, subprocess.PIPE) as watch:
        try:
            assert any(f"/settings: {HOLD} has waited" in line for line in watch.stdout)
            cluster.patch(held, {"metadata": {"finalizers": [HOLD]}})
            assert any("acme.test/first done after" in line for line in watch.stdout)
            cluster.patch(held, {"metadata": {"finalizers": None}})
            rest = watch.stdout.read()
            assert "/settings: gone" in rest and f"Namespace {scratch.namespace}: gone" in rest
            assert watch.wait() == 0 and "\x1b" not in rest
        finally:
            watch.kill()


def test_it_misses_no_step_of_a_deletion_that_is_over_before_it_looks(scratch, cluster):
    scratch.terminate(anchor := scratch.held("anchor"))
    quick = scratch.held("quick", finalizers=["acme.test/first", "acme.test/second", HOLD])
    with watching(scratch, subprocess.PIPE) as watch:
        try:
            assert any("/anchor: " in line for line in watch.stdout)
            watch.send_signal(signal.SIGSTOP)
            cluster.delete(quick)
            for left in (["acme.test/second", HOLD], [HOLD], None):
                cluster.patch(quick, {"metadata": {"finalizers": left}})
            cluster.patch(anchor, {"metadata": {"finalizers": None}})
            watch.send_signal(signal.SIGCONT)
            steps = re.findall(r"/quick: (\S+ done|gone)", watch.stdout.read())
            assert steps == ["acme.test/first done", "acme.test/second done", "gone"]
        finally:
            watch.kill()


def test_it_still_follows_a_kind_that_may_be_listed_but_not_watched(scratch, cluster):
    held = scratch.terminate(scratch.held("settings"))
    user = scratch.user(("list", "", "configmaps"))
    with watching(scratch, subprocess.PIPE, user) as watch:
        try:
            assert any(f"/settings: {HOLD} has waited" in line for line in watch.stdout)
            cluster.patch(held, {"metadata": {"finalizers": None}})
            assert "/settings: gone" in watch.stdout.read()
        finally:
            watch.kill()


def test_a_terminal_gets_a_tree_that_fits(scratch):
    owner = scratch.configmap("owner")
    for n in range(15):
        scratch.held(f"child-{n:02}", ownerReferences=owned_by(owner, blocking=True))
    scratch.terminate(owner, "foreground")
    screen, terminal = pty.openpty()
    with watching(scratch, terminal) as watch:
        os.close(terminal)
        shown = b""
        try:
            while b"12 more ConfigMap" not in shown:
                shown += os.read(screen, 4096)
        finally:
            watch.kill()
            os.close(screen)
    assert f"└─ ConfigMap {scratch.namespace}/child-00" in shown.decode()


def test_it_does_not_call_empty_what_it_cannot_see(scratch):
    user = scratch.user(("get", "", "namespaces"))
    run = scratch.run("watch", "-n", scratch.namespace, "--until-empty", kubeconfig=user)
    assert run.status == 3 and "incomplete: configmaps" in run.out
    assert scratch.run("watch", "-n", "no-such").refused("there is no namespace")
