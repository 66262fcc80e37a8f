"""Keeps the table that a Ledger names in spec.table. Its comment is the owner mark."""

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from finalizers import Finalizer

ledgers = Finalizer("workshop.example.com", "v1", "ledgers", name="workshop.example.com/cleanup")


def is_ours(db, table, uid):
    query = "SELECT obj_description(to_regclass(%s), 'pg_class')"
    return db.execute(query, [table.as_string(db)]).fetchone() == (uid,)


@ledgers.on_apply
def create(spec, uid, **_):
    table = Identifier(spec["table"])
    with psycopg.connect() as db:  # One transaction, so no table exists without its mark.
        if not is_ours(db, table, uid):
            # This fails if the name is taken, rather than mark someone else's table as ours.
            db.execute(SQL("CREATE TABLE {} (entry text)").format(table))
            db.execute(SQL("COMMENT ON TABLE {} IS {}").format(table, Literal(uid)))
    return {"table": spec["table"]}


@ledgers.on_cleanup
def delete(spec, uid, **_):
    table = Identifier(spec["table"])
    with psycopg.connect() as db:
        if is_ours(db, table, uid):  # A table that is missing, or another's, is success.
            db.execute(SQL("DROP TABLE {}").format(table))
