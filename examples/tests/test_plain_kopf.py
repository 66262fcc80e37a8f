"""The smallest operator on `Finalizer`, judged from outside by `finalizers check`."""

import sys

import pytest

from finalizer_tools.testing import check_operator
from support import ROOT

FOLDER = ROOT / "examples/plain-kopf"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_finalizers_check_finds_no_flaw(sandbox, postgres, monkeypatch):
    assert len((FOLDER / "ledgers.py").read_text().splitlines()) <= 25
    for name, value in sandbox.component("postgres").env().items():
        monkeypatch.setenv(name, value)
    script = 'PGPORT=$CHECK_BACKEND_PORT exec "$0" -m kopf run -A --standalone "$1"'
    report = check_operator(
        ["sh", "-c", script, sys.executable, FOLDER / "ledgers.py"],
        apply=[FOLDER / "crd.yaml"],
        sample=FOLDER / "ledger.yaml",
        exists=lambda: postgres.execute("SELECT nspname FROM pg_namespace").fetchall(),
        backend=f"127.0.0.1:{sandbox.port('postgres')}",
    )
    results = {each["name"]: each["result"] for each in report["checks"]}
    assert results["crd-deletion"] == results["blocked-deletion"] == results["outage"] == "passed"
    # A request that arrives after the cleanup is for a Controller to catch.
    assert {name for name, result in results.items() if result == "warning"} <= {"late-request"}
