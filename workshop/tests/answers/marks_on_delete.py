"""Exercise 11 with kopf's own handlers, which gives up on a name that is taken."""

import kopf
import psycopg
from psycopg.sql import SQL, Identifier, Literal

MARKS = "SELECT obj_description(oid, 'pg_class') FROM pg_class WHERE relname = %s"


@kopf.on.create("ledgers", backoff=0.2)
def create(spec, uid, **_):
    table = Identifier(spec["table"])
    with psycopg.connect() as db:
        found = db.execute(MARKS, [spec["table"]]).fetchone()
        if not found:
            db.execute(SQL("CREATE TABLE {} (entry text)").format(table))
            db.execute(SQL("COMMENT ON TABLE {} IS {}").format(table, Literal(uid)))
        elif found != (uid,):
            raise kopf.PermanentError("the table is someone else's")


@kopf.on.delete("ledgers", backoff=0.2)
def delete(spec, uid, **_):
    with psycopg.connect() as db:
        if db.execute(MARKS, [spec["table"]]).fetchone() == (uid,):
            db.execute(SQL("DROP TABLE {}").format(Identifier(spec["table"])))
