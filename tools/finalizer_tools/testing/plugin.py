"""The sandbox as pytest fixtures.

pytest loads this wherever the suite is installed, so it imports what the extras bring only when
a fixture is used.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pytest

from finalizer_tools.sandbox import programs

if TYPE_CHECKING:
    import psycopg
    from mypy_boto3_s3 import S3Client

    from finalizer_tools.sandbox.cluster import Cluster
    from finalizer_tools.sandbox.core import Sandbox
    from finalizer_tools.sandbox.dns_client import Zone

SANDBOX = pytest.StashKey["Sandbox"]()


@pytest.fixture(scope="session")
def sandbox(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Sandbox]:
    """A control plane for the session. `ensure` starts backends and operators in it."""
    from finalizer_tools.sandbox.core import Sandbox

    with Sandbox.create(tmp_path_factory.mktemp("sandbox")) as created:
        pytestconfig.stash[SANDBOX] = created
        yield created
        del pytestconfig.stash[SANDBOX]


@pytest.fixture(scope="session")
def cluster(sandbox: Sandbox) -> Cluster:
    """An administrator's client for the sandbox's API server."""
    return sandbox.cluster


@pytest.fixture
def namespace(cluster: Cluster) -> str:
    """The name of a new namespace."""
    return cluster.new_namespace()


@pytest.fixture(scope="session")
def s3(sandbox: Sandbox) -> Iterator[S3Client]:
    """A boto3 client for moto."""
    with closing(_started(sandbox, "s3").client()) as client:
        yield client


@pytest.fixture(scope="session")
def minio(sandbox: Sandbox) -> Iterator[S3Client]:
    """A boto3 client for MinIO."""
    _require("minio")
    with closing(_started(sandbox, "minio").client()) as client:
        yield client


@pytest.fixture
def postgres(sandbox: Sandbox) -> Iterator[psycopg.Connection[Any]]:
    """The superuser's connection, in autocommit. `sandbox.connect()` makes another."""
    sandbox.ensure("postgres")
    with closing(sandbox.connect()) as connection:
        yield connection


@pytest.fixture(scope="session")
def dns(sandbox: Sandbox) -> Zone:
    """The zone on the sandbox's own DNS server."""
    zone: Zone = _started(sandbox, "dns").client()
    return zone


@pytest.fixture(scope="session")
def bind(sandbox: Sandbox) -> Zone:
    """The zone on BIND."""
    _require("named")
    zone: Zone = _started(sandbox, "bind").client()
    return zone


def _started(sandbox: Sandbox, name: str) -> Any:
    sandbox.ensure(name)
    return sandbox.component(name)


def _require(program: str) -> None:
    try:
        programs.find(program)
    except programs.MissingProgram as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    """Undo faults: to servers before fixtures clean up, to operators that they left afterwards."""
    try:
        _undo_faults(item.config, operators=False)
    finally:
        try:
            yield
        finally:
            _undo_faults(item.config, operators=True)


def _undo_faults(config: pytest.Config, operators: bool) -> None:
    if sandbox := config.stash.get(SANDBOX, None):
        known = sandbox.folder.read()["operators"]
        for name in sorted(sandbox.faulted):
            if name not in known or operators or sandbox.state(name) == "paused":
                sandbox.faulted.discard(name)
                sandbox.start(name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the end of each operator's log under a failed test."""
    report = yield
    if report.failed and (sandbox := item.config.stash.get(SANDBOX, None)):
        for name in sandbox.folder.read()["operators"]:
            end = "\n".join(sandbox.logs(name).splitlines()[-25:])
            report.sections.append((f"End of the log of {name} ({sandbox.state(name)})", end))
    return report
