"""Every write is held by a relay that keeps its session open, and delivered at the worst time."""

import re
from contextlib import closing
from dataclasses import dataclass, field

import pytest

from finalizer_tools.testing import eventually
from support.database import credentials, fill, has_rows, log_in, manifest, secret_of, unique
from support.installation import Installation
from support.kinds import Databases
from support.relay import POSTGRES, Late, Relay, relay_api
from support.user import drop_record

pytestmark = pytest.mark.slow

OPERATOR = "database-operator"
CREATING = ["CREATE ROLE", "CREATE DATABASE", "REVOKE ALL", "ALLOW_CONNECTIONS true", "PASSWORD"]
ADOPTING = "COMMENT ON ROLE"
DELETING = ["GRANT", "NOLOGIN", "IS_TEMPLATE false", "DROP DATABASE", "DROP ROLE"]


@dataclass
class Case:
    """One object, and the tries of one type of statement for it that the relay is holding."""

    statement: str
    name: str = field(default_factory=lambda: unique().replace("_", "-"))
    holding: bool = False
    held: list[Late] = field(default_factory=list)
    obj: dict | None = None


class LateStatements:
    """Takes a Database for each type of statement through the same story, side by side."""

    def __init__(self, sandbox, postgres, namespace, relay):
        self.cluster, self._postgres, self._namespace = sandbox.cluster, postgres, namespace
        self.databases = Databases(Installation(sandbox.cluster, None, sandbox.connect, None))
        spec, secret = sandbox.backend("postgres")
        self._admin = secret["username"]
        spec |= {"port": relay.port, "sslMode": "disable"}
        self.server = self.cluster.add_backend("DatabaseServer", spec, secret)
        self.cases = []
        relay.on_write = self._hold

    def _hold(self, request):
        for case in self.cases:
            if (
                case.holding
                and case.name.encode() in request
                and case.statement.encode() in request
            ):
                case.held.append(Late())
                return case.held[-1]
        return None

    def create(self, case, **spec):
        server = self.server["metadata"]["name"]
        body = manifest(self._namespace, case.name, case.name, server=server, **spec)
        case.obj = self.cluster.apply(body)
        return case.obj

    def begin(self, statements):
        """Bring each object to the point where its statement, and every retry, goes unanswered."""
        self.cases = [Case(each, holding=each in CREATING) for each in statements]
        for case in self.cases:
            self.create(case, deletionPolicy="Retain" if case.statement == ADOPTING else "Delete")
        for case in (each for each in self.cases if not each.holding):
            self.cluster.wait_ready(case.obj)
            self.databases.run(case.obj, "ALTER DATABASE {0} IS_TEMPLATE true")
            if case.statement == "GRANT":
                by = f" GRANTED BY {self._admin}" * (self._postgres.info.server_version >= 160000)
                self.databases.run(case.obj, f"REVOKE {{0}} FROM {self._admin}{by}")
            case.holding = True
            self.cluster.delete(case.obj)
            if case.statement == ADOPTING:
                self.cluster.wait_gone(case.obj)
                self.create(case, adopt=True)
        eventually(lambda: all(case.held for case in self.cases))

    def let_through(self, statements=None):
        for case in self.cases:
            case.holding &= statements is not None and case.statement not in statements

    def delete(self, **spec):
        for case in self.cases:
            if spec:
                self.cluster.patch(case.obj, {"spec": spec})
            self.cluster.delete(case.obj)
        for case in self.cases:
            self.cluster.wait_gone(case.obj)

    def create_successors(self, **spec):
        self.let_through()
        for obj in [self.create(case, **spec) for case in self.cases]:
            with log_in(self.cluster, self.cluster.wait_ready(obj)) as connection:
                fill(connection)

    def found(self):
        return {case.statement: self.databases.found(case.obj) for case in self.cases}

    def deliver(self):
        """The statements that the server carried out."""
        held = [(case.statement, late) for case in self.cases for late in case.held]
        return {statement for statement, late in held if late.deliver()}

    def assert_successors_unharmed(self):
        before = self.found()
        carried_out = self.deliver()
        assert self.found() == before
        assert carried_out == set()
        for case in self.cases:
            with log_in(self.cluster, case.obj) as connection:
                assert has_rows(connection)

    def records(self):
        found = self.cluster.leftovers()
        return [each for each in found if each["owner"]["namespace"] == self._namespace]

    def remove_by_hand(self):
        for case in self.cases:
            query = "UPDATE pg_database SET datistemplate = false WHERE datname = %s"
            self._postgres.execute(query, [case.name])
            self.databases.remove_by_hand(case.obj)
        for record in self.records():
            drop_record(self.cluster, {"metadata": record["owner"]})

    def close(self):
        self.let_through()
        self.delete()
        self.remove_by_hand()
        self.cluster.delete(self.server)
        self.cluster.wait_gone(self.server)


@pytest.fixture
def late(sandbox, postgres, namespace):
    sandbox.ensure(OPERATOR)
    with (
        closing(Relay(POSTGRES, sandbox.port("postgres"))) as relay,
        closing(LateStatements(sandbox, postgres, namespace, relay)) as statements,
    ):
        yield statements


def test_no_statement_lands_after_its_retry(late, cluster):
    late.begin([*CREATING, ADOPTING, *DELETING])
    late.let_through()
    for case in late.cases:
        (cluster.wait_gone if case.statement in DELETING else cluster.wait_ready)(case.obj)
    before = late.found()

    assert late.deliver() == set()
    assert late.found() == before


def test_no_statement_lands_after_the_cleanup(late):
    late.begin(CREATING)
    late.delete()

    assert late.deliver() == set()
    assert not any(late.found().values())


def test_no_statement_lands_after_a_release_and_its_deferred_cleanup(late, sandbox, cluster):
    late.begin(["CREATE ROLE", "CREATE DATABASE"])
    sandbox.kill(OPERATOR)
    for case in late.cases:
        cluster.delete(case.obj)
        where = [f"{case.obj['kind']}/{case.name}", "-n", case.obj["metadata"]["namespace"]]
        late.databases.installation.finalizers(
            "release", *where, "--finalizer", late.databases.finalizer, "--yes"
        )
    assert len(late.records()) == 2
    sandbox.start(OPERATOR)
    eventually(lambda: not late.records())

    assert late.deliver() == set()
    assert not any(late.found().values())


def test_no_statement_harms_a_successor(late):
    late.begin([*CREATING, *DELETING])
    late.let_through(DELETING)
    late.delete()
    late.create_successors()

    late.assert_successors_unharmed()


def test_no_statement_harms_the_adopter_of_what_was_retained(late):
    late.begin([*CREATING, ADOPTING, *DELETING[:-1]])  # By DROP ROLE there is no data to adopt.
    late.delete(deletionPolicy="Retain")
    late.create_successors(adopt=True)

    late.assert_successors_unharmed()


def test_no_statement_harms_a_successor_of_what_was_retained_and_removed_by_hand(late):
    """No cleanup ever runs for the first object, and the second never sees its mark."""
    late.begin([*CREATING, ADOPTING, *DELETING])
    late.delete(deletionPolicy="Retain")
    late.remove_by_hand()
    late.create_successors()

    late.assert_successors_unharmed()


@pytest.fixture
def api(sandbox):
    sandbox.ensure(OPERATOR)
    kubeconfig = sandbox.component(OPERATOR).kubeconfig
    direct = kubeconfig.read_text()
    sandbox.stop(OPERATOR)
    with closing(relay_api(sandbox, OPERATOR)) as relay:
        sandbox.start(OPERATOR)
        yield relay
        sandbox.stop(OPERATOR)
    kubeconfig.write_text(direct)


def test_late_writes_of_the_secret_are_refused_or_collected(api, create, cluster, namespace):
    held = {b"POST": [], b"PUT": []}

    def hold_three_of_each(request):
        found = re.match(rb"(POST|PUT) \S+/%s/secrets" % namespace.encode(), request)
        if found and len(held[found[1]]) < 3:
            held[found[1]].append(Late())
            return held[found[1]][-1]
        return None

    def deliver_one_of_each():
        return [next(each).deliver().split()[1] for each in waiting]

    api.on_write = hold_three_of_each
    obj = cluster.wait_ready(create())
    cluster.patch(secret_of(cluster, obj), {"data": {"password": None}})
    password = eventually(lambda: credentials(cluster, obj).get("password"))
    waiting = [iter(each) for each in held.values()]
    assert deliver_one_of_each() == [b"409", b"409"]
    assert credentials(cluster, obj)["password"] == password

    cluster.delete(obj)
    eventually(lambda: not secret_of(cluster, obj))
    assert deliver_one_of_each()[0] == b"201"
    eventually(lambda: not secret_of(cluster, obj))

    successor = cluster.wait_ready(create(obj["spec"]["name"]))
    before = secret_of(cluster, successor)
    assert deliver_one_of_each() == [b"409", b"409"]
    assert secret_of(cluster, successor) == before
    cluster.delete(successor)
    cluster.wait_gone(successor)
