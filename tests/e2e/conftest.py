"""These tests run in a sandbox or, with `--context NAME`, on what `make deploy` installed."""

import os
from functools import partial
from pathlib import Path

import boto3
import psycopg
import pytest
from botocore.config import Config

from finalizer_tools.sandbox.dns_client import Zone
from support.forwarding import operators_namespaces
from support.installation import Installation
from support.kinds import KINDS
from support.tenants import ClusterWithTenants
from support.user import ClusterUser

OPERATORS = ("backup-operator", "database-operator", "wormhole-operator")
VARIABLES = (
    *("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    *("PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"),
    *("DNS_PORT", "DNS_ZONE", "DNS_TSIG"),
)


def pytest_addoption(parser):
    parser.addoption("--context", help="run tests/e2e on this kubeconfig context, not a sandbox")


def deployed(context):
    """The backends are found by the variables that `finalizers sandbox env` would print."""
    env = os.environ
    if missing := [name for name in VARIABLES if not env.get(name)]:
        needs = f"--context needs {', '.join(missing)}; `make e2e-cluster` sets them"
        pytest.exit(needs, returncode=4)
    _, key, secret = env["DNS_TSIG"].split(":")
    return Installation(
        ClusterWithTenants(env.get("KUBECONFIG") or Path.home() / ".kube/config", context),
        boto3.Session().client("s3", config=Config(s3={"addressing_style": "path"})),
        partial(psycopg.connect, autocommit=True, connect_timeout=30),
        Zone(env["DNS_ZONE"], int(env["DNS_PORT"]), key, secret),
        operators_namespaces(context),
    )


@pytest.fixture(scope="module")
def installation(request):
    if (context := request.config.getoption("context")) is not None:
        if not context:
            pytest.exit("--context is empty: name a context", returncode=4)
        return deployed(context)
    sandbox = request.getfixturevalue("sandbox")
    sandbox.ensure(*OPERATORS)
    return Installation.of(sandbox)


@pytest.fixture(scope="module")
def cluster(installation):
    return installation.cluster


@pytest.fixture
def faults(request):
    """The sandbox, for a test that stops or starts its processes."""
    if request.config.getoption("context"):
        pytest.skip("needs the sandbox's faults")
    return request.getfixturevalue("sandbox")


@pytest.fixture(scope="module")
def kinds(installation):
    """All three at once, for a test whose waits are worth sharing."""
    return [kind(installation) for kind in KINDS]


@pytest.fixture(params=[kind.kind for kind in KINDS])
def kind(request, kinds):
    return next(each for each in kinds if each.kind == request.param)


@pytest.fixture(scope="module")
def leaving(request, installation):
    users = []
    yield users
    for user in users:
        user.left()
        # Deleting a namespace takes about 90 requests, so a throw-away sandbox keeps them.
        if request.config.getoption("context"):
            user.delete_namespaces()


@pytest.fixture
def user(cluster, leaving):
    leaving.append(user := ClusterUser(cluster))
    yield user
    user.leave()
