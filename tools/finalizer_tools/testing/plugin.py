"""The sandbox as pytest fixtures.

pytest loads this wherever the suite is installed, also for tests that have no use for it: with
no extras, on Windows, or under an older pytest. So until a fixture is used it imports only pytest,
and adds no hook. The fixtures need Linux on x86-64 and the `testing` extra.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import psycopg
    from mypy_boto3_s3 import S3Client

    from finalizer_tools.sandbox.cluster import Cluster
    from finalizer_tools.sandbox.core import Sandbox
    from finalizer_tools.sandbox.dns_client import Zone


@pytest.fixture(scope="session")
def sandbox(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Sandbox]:
    """A control plane for the session. `ensure` starts backends and operators in it."""
    try:
        from finalizer_tools.sandbox.core import Sandbox
        from finalizer_tools.sandbox.machine import UnsupportedMachine
        from finalizer_tools.testing.hooks import SandboxHooks
    except ModuleNotFoundError as missing:
        needs = "the sandbox needs finalizer-suite with its [testing] extra"
        raise pytest.fail.Exception(f"{missing}: {needs}", pytrace=False) from None

    try:
        with Sandbox.create(tmp_path_factory.mktemp("sandbox")) as created:
            hooks = SandboxHooks(created)
            pytestconfig.pluginmanager.register(hooks)
            yield created
            pytestconfig.pluginmanager.unregister(hooks)
    except UnsupportedMachine as unsupported:
        raise pytest.fail.Exception(str(unsupported), pytrace=False) from None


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
    from finalizer_tools.sandbox import programs

    try:
        programs.find(program)
    except programs.MissingProgram as missing:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(missing))
