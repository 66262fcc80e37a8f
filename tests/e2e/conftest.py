"""These tests run in a sandbox or, with `--context NAME`, on what `make deploy` installed."""

import pytest
from e2e_kinds import KINDS
from e2e_site import Site
from e2e_tenant import Tenant

OPERATORS = ("backup-operator", "database-operator", "wormhole-operator")


def pytest_addoption(parser):
    parser.addoption("--context", help="run tests/e2e on this kubeconfig context, not a sandbox")


@pytest.fixture(scope="module")
def site(request):
    if (context := request.config.getoption("context")) is not None:
        if not context:
            pytest.exit("--context is empty: name a context", returncode=4)
        try:
            return Site.deployed(context)
        except LookupError as error:
            pytest.exit(str(error), returncode=4)
    sandbox = request.getfixturevalue("sandbox")
    sandbox.ensure(*OPERATORS)
    return Site.of(sandbox)


@pytest.fixture(scope="module")
def cluster(site):
    return site.cluster


@pytest.fixture
def faults(request):
    """The sandbox, for a test that stops or starts its processes."""
    if request.config.getoption("context"):
        pytest.skip("needs the sandbox's faults")
    return request.getfixturevalue("sandbox")


@pytest.fixture(scope="module")
def kinds(site):
    """All three at once, for a test whose waits are worth sharing."""
    return [kind(site) for kind in KINDS]


@pytest.fixture(params=[kind.kind for kind in KINDS])
def kind(request, kinds):
    return next(each for each in kinds if each.kind == request.param)


@pytest.fixture(scope="module")
def leaving(site):
    tenants = []
    yield tenants
    for tenant in tenants:
        tenant.left()


@pytest.fixture
def tenant(cluster, leaving):
    leaving.append(tenant := Tenant(cluster))
    yield tenant
    tenant.leave()
