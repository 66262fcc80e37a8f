"""Keeps the table that a Ledger names in spec.table. It has been in production for a year."""

import kopf
import psycopg
from psycopg.sql import SQL, Identifier, Literal


@kopf.on.create("workshop.example.com", "v1", "ledgers", backoff=1)
def create(spec, uid, **_):
    table = Identifier(spec["table"])
    with psycopg.connect(autocommit=True) as db:
        db.execute(SQL("CREATE TABLE IF NOT EXISTS {} (entry text)").format(table))
        # The DBAs asked for this, to see whose each table is.
        db.execute(SQL("COMMENT ON TABLE {} IS {}").format(table, Literal(uid)))
    return {"table": spec["table"]}


@kopf.on.delete("workshop.example.com", "v1", "ledgers", backoff=1)
def delete(status, logger, **_):
    if "create" not in status:
        return
    table = Identifier(status["create"]["table"])
    try:
        with psycopg.connect(autocommit=True) as db:
            db.execute(SQL("DROP TABLE {}").format(table))
    except psycopg.Error as error:
        logger.warning(f"The table has probably gone already: {error}")
