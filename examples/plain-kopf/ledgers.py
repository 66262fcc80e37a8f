import psycopg
from psycopg.sql import SQL, Identifier

from finalizers import Finalizer

ledgers = Finalizer("acme.example.com", "v1", "ledgers", name="acme.example.com/cleanup")


def execute(statement: str, uid: str) -> None:
    # The schema is named after the uid, so it can never be another object's.
    with psycopg.connect(connect_timeout=5) as connection:
        connection.execute(SQL(statement).format(Identifier(f"ledger-{uid}")))


@ledgers.on_apply
def create(uid: str, **_: object) -> dict[str, str]:
    execute("CREATE SCHEMA IF NOT EXISTS {}", uid)
    return {"schema": f"ledger-{uid}"}  # Stored in status.create, as kopf would.


@ledgers.on_cleanup
def drop(uid: str, **_: object) -> None:
    execute("DROP SCHEMA IF EXISTS {} CASCADE", uid)
