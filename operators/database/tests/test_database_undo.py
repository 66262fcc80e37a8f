"""Whatever delays an undo or confuses a mark, the rows are still on the server afterwards."""

from contextlib import closing

import psycopg
import pytest

from finalizer_tools.testing import eventually
from support.database import (
    as_admin,
    credentials,
    fill,
    has_rows,
    log_in,
    new_owner,
    nudge,
    password_works,
    present,
    rows_readable,
    unique,
)
from support.doctor import finalizers
from support.records import forget, record_of, run_out, wait_record
from support.shelves import conditions, remove

BOTH = {"role", "database"}


@pytest.fixture
def in_window(cluster):
    """Deletes an object, and waits until its recovery window has closed the login."""

    def delete(obj):
        remove(cluster, cluster.patch(obj, {"spec": {"recoveryWindow": "1h"}}))
        wait_record(cluster, obj, suspended=True)
        return obj["spec"]["name"]

    return delete


@pytest.fixture
def on_own_server(create, cluster, sandbox):
    """A DatabaseServer that a test may delete, and an object with rows on it."""
    sandbox.ensure("postgres")
    server = cluster.add_backend("DatabaseServer", *sandbox.backend("postgres"))
    obj = cluster.wait_ready(create(server=server["metadata"]["name"]))
    with log_in(cluster, obj) as connection:
        fill(connection)
    yield server, obj
    cluster.delete(server)


def kept(sandbox, name):
    with as_admin(sandbox, name) as connection:
        return has_rows(connection)


def message(obj):
    return conditions(obj)["Ready"]["message"]


def test_a_window_closes_the_login_and_its_end_drops_the_data(
    shop, in_window, cluster, sandbox, postgres
):
    password = credentials(cluster, shop)["password"]
    with closing(log_in(cluster, shop)) as application:
        name = in_window(shop)
        with pytest.raises(psycopg.OperationalError):
            application.execute("DROP TABLE orders")
    assert not password_works(sandbox, name, password)
    assert kept(sandbox, name)

    run_out(cluster, shop)

    eventually(lambda: not record_of(cluster, shop))
    assert present(postgres, name) == set()


def test_retain_leaves_the_login_on(shop, cluster, sandbox):
    password = credentials(cluster, shop)["password"]
    spec = {"deletionPolicy": "Retain", "recoveryWindow": "1h"}
    remove(cluster, cluster.patch(shop, {"spec": spec}))
    assert record_of(cluster, shop)["state"] == "Retained"
    assert password_works(sandbox, shop["spec"]["name"], password)


def test_a_reverted_prune_waits_past_its_window_until_it_adopts(shop, in_window, create, cluster):
    again = cluster.wait_reason(create(in_window(shop)), "Conflict")
    assert "spec.adopt" in message(again) and "leftovers reap" in message(again)

    run_out(cluster, shop)

    assert record_of(cluster, shop)["held"] == "Wanted"
    cluster.wait_ready(cluster.patch(again, {"spec": {"adopt": True}}))
    assert rows_readable(cluster, again)


def test_an_adopter_with_a_mistyped_name_makes_nothing_and_can_be_corrected(
    shop, in_window, create, cluster, postgres
):
    name, typo = in_window(shop), unique()
    mistaken = cluster.wait_reason(create(typo, adopt=True), "Conflict")
    assert f'spec.name (it was "{name}")' in message(mistaken)

    run_out(cluster, shop)
    remove(cluster, mistaken)

    assert present(postgres, typo) == set()
    assert rows_readable(cluster, cluster.wait_ready(create(name, adopt=True)))


@pytest.mark.slow
def test_an_adopter_that_waits_for_the_server_keeps_the_rows(
    shop, in_window, create, cluster, sandbox
):
    name = in_window(shop)
    sandbox.stop("postgres")
    adopter = cluster.wait_reason(create(name, adopt=True), "BackendUnreachable")

    run_out(cluster, shop)
    sandbox.start("postgres")

    assert rows_readable(cluster, cluster.wait_ready(adopter))


@pytest.mark.slow
def test_a_suspension_that_fails_holds_up_nothing_and_is_retried(shop, cluster, sandbox):
    password = credentials(cluster, shop)["password"]
    sandbox.stop("postgres")
    remove(cluster, cluster.patch(shop, {"spec": {"recoveryWindow": "1h"}}))
    eventually(lambda: record_of(cluster, shop).get("cleanup"))

    sandbox.start("postgres")

    wait_record(cluster, shop, suspended=True)
    assert not password_works(sandbox, shop["spec"]["name"], password)
    run_out(cluster, shop)


@pytest.mark.slow
def test_an_adopter_that_waits_for_approval_keeps_the_rows(
    shop, in_window, create, cluster, namespace
):
    name = in_window(shop)
    remove(cluster, cluster.get("Namespace", namespace))
    cluster.ensure_namespace(namespace)
    adopter = cluster.wait_reason(create(name, adopt=True), "Conflict")
    assert "leftovers approve" in message(adopter)

    run_out(cluster, shop)

    uid = shop["metadata"]["uid"]
    done = finalizers(cluster.kubeconfig, "leftovers", "approve", uid)
    assert done.status == 0, done.err
    assert rows_readable(cluster, cluster.wait_ready(adopter))


def test_a_server_that_is_being_deleted_admits_an_adopter(
    on_own_server, in_window, create, cluster
):
    server, obj = on_own_server
    name = in_window(obj)
    cluster.delete(server)
    cluster.wait_reason(server, "InUse")

    adopter = create(name, server=server["metadata"]["name"], adopt=True)

    assert rows_readable(cluster, cluster.wait_ready(adopter))
    remove(cluster, adopter)
    cluster.wait_gone(server)


def test_a_loss_is_noticed_on_a_server_that_is_being_deleted(on_own_server, cluster, postgres):
    server, obj = on_own_server
    cluster.delete(server)
    cluster.wait_reason(server, "InUse")

    postgres.execute(f"DROP DATABASE {obj['spec']['name']} WITH (FORCE)")

    cluster.wait_reason(nudge(cluster, obj), "Lost")


def test_an_adopter_of_a_database_that_has_gone_does_not_start_empty(
    shop, in_window, create, cluster, postgres
):
    name = in_window(shop)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
    postgres.execute(f"DROP ROLE {name}")

    cluster.wait_reason(create(name, adopt=True), "Lost")

    assert present(postgres, name) == set()
    forget(cluster, shop)


def commands(listing):
    """By kind: whether the command would run if it were pasted."""
    return {each["kind"]: not each["command"].startswith("#") for each in listing["holds"]}


@pytest.mark.parametrize("noticed", [True, False], ids=["noticed", "deleted at once"])
def test_a_role_whose_comment_was_replaced_stays_listed_with_its_database(
    shop, cluster, sandbox, postgres, noticed
):
    name, inert = shop["spec"]["name"], {"database": False, "role": False}
    postgres.execute(f"COMMENT ON ROLE {name} IS 'the shop team'")
    if noticed:
        assert commands(cluster.wait_reason(nudge(cluster, shop), "Conflict")["status"]) == inert

    remove(cluster, shop)

    assert commands(wait_record(cluster, shop, state="Retained", cause="mark removed")) == inert
    assert present(postgres, name) == BOTH and kept(sandbox, name)


def test_a_role_with_anothers_mark_has_no_command_that_would_drop_it(shop, cluster, postgres):
    postgres.execute(f"COMMENT ON ROLE {shop['spec']['name']} IS '{new_owner()}'")

    status = cluster.wait_reason(nudge(cluster, shop), "Conflict")["status"]

    assert not any(commands(status).values())
    remove(cluster, shop)
    assert present(postgres, shop["spec"]["name"]) == BOTH


def test_a_database_that_was_given_away_has_no_command_that_would_drop_it(shop, cluster, postgres):
    postgres.execute(f"ALTER DATABASE {shop['spec']['name']} OWNER TO postgres")

    status = cluster.wait_reason(nudge(cluster, shop), "Conflict")["status"]

    assert commands(status) == {"database": False, "role": True}
    postgres.execute(f"DROP DATABASE {shop['spec']['name']} WITH (FORCE)")
