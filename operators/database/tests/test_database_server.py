"""The server as the operator meets it: TLS, rights, outages, and tenants side by side."""

from concurrent.futures import wait
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from database_operator.backend.postgres import Postgres
from finalizer_tools.sandbox import pki
from finalizer_tools.testing import eventually
from support.database import OwnedDatabase, blocked, new_owner, present, statement_in, unique
from support.relay import POSTGRES, Late, Relay


def test_a_neighbour_cannot_enter_at_any_stage(admin, owned):
    name, owner = unique(), new_owner()
    admin.create_role(name, owner)
    admin.create_database(name, owner)
    with pytest.raises(psycopg.OperationalError, match="not currently accepting connections"):
        owned.connect(name)
    admin.open_database(name, owner)
    with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
        owned.connect(name)


def test_a_revoke_without_effect_is_noticed(admin, owned):
    friend = admin.provision()
    connect = f"GRANT CONNECT ON DATABASE {owned.name} TO"
    with owned.connect() as connection:
        connection.execute(f"{connect} {friend.name} WITH GRANT OPTION")
    with friend.connect() as connection:
        connection.execute(f"{connect} PUBLIC")
    blocked("StillPublic", admin.open_database, owned.name, owned.owner)


def test_of_several_claims_to_one_name_exactly_one_wins(admin):
    name, owners = unique(), [new_owner() for _ in range(5)]
    claims = [admin.start("create_role", name, owner) for owner in owners]
    wait(claims, timeout=60)
    (winner,) = {claim.result().mark for claim in claims}
    assert winner in owners


def test_the_first_mark_format_is_still_read_and_cleaned(new_admin, sandbox, postgres):
    _, secret = sandbox.backend("postgres")
    with sandbox.connect(user=secret["username"], password=secret["password"]) as connection:
        connection.execute((Path(__file__).parent / "samples/role-v1.sql").read_text())
    admin = new_admin()
    (mark,) = [each.mark for each in admin.tenants() if each.name == "sample_v1"]
    assert (mark.namespace, mark.name, mark.provisioned) == ("shop", "orders", True)
    admin.clean(OwnedDatabase("sample_v1", mark))
    assert present(postgres, "sample_v1") == set()


@pytest.mark.parametrize("mode", ["disable", "require", "verify-ca", "verify-full"])
def test_each_ssl_mode_connects_as_it_says(new_admin, new_login, postgres, mode):
    secret = new_login()
    new_admin(secret, sslMode=mode).check()
    query = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = %s"
    assert postgres.execute(query, [secret["username"]]).fetchall() == [(mode != "disable",)]


def test_a_certificate_from_another_authority_is_refused(new_admin, tmp_path):
    pki.create(tmp_path)
    for bundle in (None, (tmp_path / "ca.crt").read_text(), "-----BEGIN CERTIFICATE-----\ncut"):
        assert "certificate" in blocked("TLSFailed", new_admin(caBundle=bundle).check).message


def test_a_certificate_for_another_host_passes_only_verify_ca(new_admin, monkeypatch):
    monkeypatch.setenv("PGHOSTADDR", "127.0.0.1")  # Any name then leads to the sandbox.
    new_admin(host="other.test", sslMode="verify-ca").check()
    assert "host name" in blocked("TLSFailed", new_admin(host="other.test").check).message


def test_a_bundle_saved_on_windows_works(new_admin, sandbox, postgres):
    admin = new_admin(caBundle=sandbox.ca_bundle.replace("\n", "\r\n").strip())
    assert present(postgres, admin.provision().name) == {"role", "database"}


def test_a_wrong_password_is_never_taken_for_gone(new_admin, new_login, owned):
    admin = new_admin(new_login() | {"password": "not-the-password"})
    first, second = (blocked("LoginRefused", admin.clean, owned).message for _ in range(2))
    assert first == second
    assert "password authentication failed" in first
    assert "not-the-password" not in first


def test_a_server_that_accepts_no_writes_is_never_taken_for_gone(new_admin, new_login, postgres):
    secret = new_login()
    postgres.execute(f"ALTER ROLE {secret['username']} SET default_transaction_read_only = on")
    blocked("ReadOnly", new_admin(secret).clean, OwnedDatabase(unique(), new_owner()))


def test_any_other_refusal_is_passed_on_with_its_code(admin):
    error = blocked("StatementFailed", admin.create_role, "pg_mine", new_owner())
    assert error.message == 'role name "pg_mine" is reserved (SQLSTATE 42939)'


def test_missing_rights_are_named_and_need_no_superuser_to_grant(new_admin, new_login, sandbox):
    first, weak = new_login(), {"username": unique("login"), "password": "weak"}
    with sandbox.connect(user=first["username"], password=first["password"]) as connection:
        connection.execute(f"CREATE ROLE {weak['username']} LOGIN CREATEDB PASSWORD 'weak'")
        admin = new_admin(weak)
        refusal = blocked("PermissionDenied", admin.check)
        assert "lacks CREATEROLE" in refusal.message
        blocked("PermissionDenied", admin.create_role, unique(), new_owner())
        connection.execute(statement_in(refusal.advice))
    admin.check()


@pytest.mark.parametrize("rights", ["SUPERUSER", "CREATEDB CREATEROLE NOINHERIT"])
def test_other_kinds_of_admin_work_or_are_told_why_not(new_admin, new_login, postgres, rights):
    admin = new_admin(new_login(rights))
    if "NOINHERIT" in rights and postgres.info.server_version < 160000:
        assert "lacks INHERIT" in blocked("PermissionDenied", admin.check).message
        return
    admin.check()
    owned = admin.provision()
    with owned.connect():
        admin.shut_out(owned.name, owned.owner)
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


def follow(advice, sandbox, login):
    """As on a hosted server: with the login that the advice names, which is no superuser."""
    assert login["username"] in advice
    with sandbox.connect(user=login["username"], password=login["password"]) as connection:
        connection.execute(statement_in(advice))


def test_a_new_admin_login_is_told_the_grant_that_it_needs(new_admin, new_login, sandbox, postgres):
    owned = new_admin(first := new_login()).provision()
    successor = new_admin(new_login())
    if postgres.info.server_version >= 160000:  # Before that, CREATEROLE covered every role.
        follow(blocked("PermissionDenied", successor.clean, owned).advice, sandbox, first)
    successor.clean(owned)
    assert present(postgres, owned.name) == set()


def test_one_connection_serves_many_tenants(new_admin, new_login, postgres, monkeypatch):
    monkeypatch.setattr(
        "database_operator.backend.sessions.PING_SECONDS", 60
    )  # A slow one is replaced.
    secret = new_login()
    admin = new_admin(secret)
    admin.check()
    query = ("SELECT pid FROM pg_stat_activity WHERE usename = %s", [secret["username"]])
    before = postgres.execute(*query).fetchall()
    for _ in range(3):
        admin.clean(admin.provision())
    assert postgres.execute(*query).fetchall() == before


@pytest.mark.parametrize(
    "change", ["PASSWORD 'changed'", "NOLOGIN", "VALID UNTIL '2001-01-01'", "PASSWORD NULL"]
)
def test_a_login_that_stopped_working_is_noticed_and_restored(admin, owned, postgres, change):
    assert admin.password_works(owned.name, owned.password)
    postgres.execute(f"ALTER ROLE {owned.name} {change}")
    # A session publishes its statistics when it next runs something, or else after 10 s.
    postgres.execute("SELECT pg_stat_force_next_flush()")
    eventually(lambda: not admin.password_works(owned.name, owned.password))
    admin.set_password(owned.name, owned.password, owned.owner)
    assert admin.password_works(owned.name, owned.password)


@pytest.mark.parametrize("limited", ["ROLE", "DATABASE"])
def test_a_connection_limit_is_not_taken_for_a_wrong_password(admin, owned, postgres, limited):
    postgres.execute(f"ALTER {limited} {owned.name} CONNECTION LIMIT 0")
    assert admin.password_works(owned.name, owned.password)
    assert not admin.password_works(owned.name, "another password")


def test_a_login_is_not_tried_again_while_no_role_changes(admin, owned, monkeypatch):
    logins, log_in = [], Postgres.why_login_fails
    monkeypatch.setattr(
        Postgres, "why_login_fails", lambda *args: logins.append(args) or log_in(*args)
    )

    def works_without_a_login():
        logins.clear()
        return admin.password_works(owned.name, owned.password) and not logins

    eventually(works_without_a_login)  # The statistics of the role's creation may still come in.
    assert not admin.password_works(owned.name, "another password")


def test_a_silent_server_is_unreachable_and_then_used_again(admin, owned, sandbox, postgres):
    sandbox.pause("postgres")
    blocked("BackendUnreachable", admin.clean, owned)
    sandbox.resume("postgres")
    admin.clean(owned)
    assert present(postgres, owned.name) == set()


@pytest.fixture
def relay(sandbox, postgres):
    with closing(Relay(POSTGRES, sandbox.port("postgres"))) as relay:
        yield relay


def test_a_dripping_server_is_unreachable(relay, new_admin, monkeypatch):
    """Neither the open connection nor a new one is waited for, though bytes keep coming."""
    admin = new_admin(port=relay.port, sslMode="disable")
    admin.check()
    monkeypatch.setattr("database_operator.backend.sessions.PING_SECONDS", 1.5)
    monkeypatch.setattr("database_operator.backend.sessions.CONNECT_SECONDS", 2)
    relay.dripping = True
    assert "timeout" in blocked("BackendUnreachable", admin.check).message


@pytest.mark.parametrize("fault", ["dripping", "closed port"])
def test_a_login_with_no_answer_is_not_taken_for_a_refusal(
    relay, new_admin, owned, monkeypatch, fault
):
    """A refusal would have a sound password set again, or the check for tables skipped."""
    admin = new_admin(port=relay.port, sslMode="disable")
    monkeypatch.setattr("database_operator.backend.sessions.CONNECT_SECONDS", 2)
    if fault == "dripping":
        relay.dripping = True
    else:
        relay.refuse()
    blocked("LoginUnanswered", admin.why_login_fails, owned.name, owned.password)
    blocked("LoginUnanswered", admin.allow_tables, owned.name, owned.password, owned.owner)


def test_a_cancelled_call_ends_without_waiting_for_the_server(relay, new_admin):
    """psycopg by itself would open a second connection, to ask the server to cancel, and wait."""
    admin, late = new_admin(port=relay.port, sslMode="disable"), Late(cut_after=60)
    relay.on_write = lambda request: late
    call = admin.start("create_role", unique(), new_owner())
    eventually(lambda: late.request)
    call.cancel()
    eventually(lambda: not admin.is_busy())
    assert relay.counts["connections"] == 1


def test_a_statement_of_an_earlier_admin_login_holds_up_the_cleanup_until_it_has_gone(
    relay, new_admin, new_login, sandbox, postgres
):
    earlier, late = new_admin(first := new_login(), port=relay.port, sslMode="disable"), Late()
    relay.on_write = lambda request: late
    owned, admin = OwnedDatabase(unique(), new_owner()), new_admin(new_login())
    blocked("BackendUnreachable", earlier.create_role, owned.name, owned.owner)

    follow(blocked("ForeignSession", admin.clean, owned).advice, sandbox, first)

    admin.clean(owned)
    assert not late.deliver()
    assert present(postgres, owned.name) == set()


def test_a_tenant_that_copies_the_operators_session_name_is_not_waited_for(admin, owned, postgres):
    with closing(admin.provision().connect()) as neighbour:
        neighbour.execute(f"SET application_name = 'finalizers {owned.owner.uid}'")
        admin.clean(owned)
        assert neighbour.execute("SELECT 1").fetchone() == (1,)
    assert present(postgres, owned.name) == set()


def test_a_role_in_another_encoding_does_not_stop_the_listing(admin, owned, sandbox, postgres):
    """Roles are shared by all databases, and keep the bytes of the one they were made in."""
    name = unique()
    postgres.execute(f"CREATE DATABASE {name} ENCODING LATIN1 TEMPLATE template0")
    with sandbox.connect(dbname=name) as latin1:
        latin1.execute(f"CREATE ROLE {name}_é; COMMENT ON ROLE {name}_é IS 'café'")
        try:
            assert owned.owner.finished() in [each.mark for each in admin.tenants()]
        finally:
            latin1.execute(f"DROP ROLE {name}_é")


def test_a_restart_between_calls_goes_unnoticed(admin, owned, sandbox):
    sandbox.stop("postgres")
    sandbox.start("postgres")
    admin.clean(owned)
    with sandbox.connect() as postgres:
        assert present(postgres, owned.name) == set()
