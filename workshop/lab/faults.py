"""Makes PostgreSQL refuse, or hold up, one kind of statement about one Ledger."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

# A sequence counts the tries, because the error rolls back any other write.
_TRIGGER = """
CREATE SCHEMA IF NOT EXISTS checker;
CREATE SEQUENCE checker.{ledger};
CREATE OR REPLACE FUNCTION checker.interfere() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_query() LIKE '%{ledger}%' THEN
        PERFORM nextval('checker.{ledger}');
        {action};
    END IF;
END $$;
DROP EVENT TRIGGER IF EXISTS checker;
CREATE EVENT TRIGGER checker ON ddl_command_start WHEN TAG IN ('{statement}')
    EXECUTE FUNCTION checker.interfere();
"""

Tries = Callable[[], int]


@contextmanager
def _interfering(postgres: psycopg.Connection[Any], **fields: str) -> Iterator[Tries]:
    def tries() -> int:
        query = f"SELECT last_value FROM checker.{fields['ledger']} WHERE is_called"
        return sum(row[0] for row in postgres.execute(query))

    postgres.execute(_TRIGGER.format_map(fields))
    try:
        yield tries
    finally:
        postgres.execute("DROP EVENT TRIGGER checker")


@contextmanager
def refusing(postgres: psycopg.Connection[Any], statement: str, ledger: str) -> Iterator[Tries]:
    """The operator gets an `OperationalError`, as in an outage. Yields a count of its tries."""
    action = "RAISE connection_failure USING MESSAGE = 'the checker is faking an outage'"
    with _interfering(postgres, statement=statement, ledger=ledger, action=action) as tries:
        yield tries


@contextmanager
def holding_up(postgres: psycopg.Connection[Any], statement: str, ledger: str) -> Iterator[Tries]:
    """The statement is carried out when the block ends."""
    action = "PERFORM pg_advisory_xact_lock_shared(1)"
    postgres.execute("SELECT pg_advisory_lock(1)")
    try:
        with _interfering(postgres, statement=statement, ledger=ledger, action=action) as tries:
            yield tries
    finally:
        postgres.execute("SELECT pg_advisory_unlock(1)")
