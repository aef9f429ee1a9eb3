"""The statements that a request runs, and how the engine says it would run them."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from placement.db.connection import engines
from tests.support.storage.databases import on_each_statement


@dataclass
class Statement:
    engine: sa.Engine  # the reader or the writer
    text: str
    parameters: Any


@contextlib.contextmanager
def captured(database):
    """Yield a list that gains each statement run, except those that begin or end a transaction."""
    statements = []

    def record(connection, _cursor, text, parameters, _context, _many):
        if not text.startswith(("BEGIN", "START TRANSACTION", "COMMIT")):
            first = parameters[0] if isinstance(parameters, list) else parameters
            statements.append(Statement(connection.engine, text, first))

    with on_each_statement(database, record):
        yield statements


def rows_returned(statement):
    with _connected(statement) as connection:
        if statement.engine.name == "postgresql":
            return len(_run_prepared(connection, statement, "EXECUTE"))
        return len(connection.exec_driver_sql(statement.text, statement.parameters).all())


def scans(statement):
    """Return the steps of the plan that read a whole table or index, by table or alias."""
    explain = {"sqlite": _sqlite, "postgresql": _postgresql, "mysql": _mariadb}
    with _connected(statement) as connection:
        return dict(explain[statement.engine.name](connection, statement))


@contextlib.contextmanager
def _connected(statement):
    with statement.engine.connect() as connection:
        engines.begin(connection, writing=False)
        yield connection
        connection.commit()


def _sqlite(connection, statement):
    plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement.text}", statement.parameters)
    # SQLite before 3.36 words its steps otherwise.
    steps = [re.sub(r"^(SCAN|SEARCH) (TABLE )?(\S+ AS )?", r"\1 ", row.detail) for row in plan]
    derived = {s.split()[1] for s in steps if s.startswith(("CO-ROUTINE", "MATERIALIZE"))}
    for step in steps:
        # An automatic index is built by a scan, and ANY marks a skip-scan.
        if re.match(r"SCAN (?!.*(CONSTANT ROW|VIRTUAL TABLE))|SEARCH .*(AUTOMATIC|ANY\()", step):
            name = step.split()[1]
            if name not in {*derived, "SUBQUERY"}:
                yield name, step


def _mariadb(connection, statement):
    for step in connection.exec_driver_sql(f"EXPLAIN {statement.text}", statement.parameters):
        stored = step.select_type != "INSERT" and not (step.table or "<").startswith("<")
        if stored and step.type in ("ALL", "index"):
            yield step.table, str(step)


_LEADING_COLUMNS = """
    SELECT indexrelid::regclass::text, attname
    FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
"""


def _run_prepared(connection, statement, verb):
    """Return the rows of `verb` on the statement as a PostgreSQL prepared statement."""
    from psycopg import sql

    text, values = statement.text, statement.parameters
    if isinstance(values, dict):
        text %= {name: f"${at}" for at, name in enumerate(values, 1)}
        values = values.values()
    driver = connection.connection.driver_connection
    listed = ", ".join(sql.quote(value, driver) for value in values)
    driver.execute(f"PREPARE tried AS {text}", prepare=False)
    rows = driver.execute(f"{verb} tried" + (listed and f"({listed})"), prepare=False).fetchall()
    driver.execute("DEALLOCATE tried", prepare=False)
    return rows


def _postgresql(connection, statement):
    """Yield the scans of the generic plan, which the service uses and a plain EXPLAIN would not."""
    [([plan],)] = _run_prepared(connection, statement, "EXPLAIN (FORMAT JSON) EXECUTE")
    leading = dict(connection.exec_driver_sql(_LEADING_COLUMNS).all())
    steps = [plan["Plan"]]
    for step in steps:
        steps += step.pop("Plans", ())
        # With sequential scans turned off, a whole table is read through one of its indexes.
        if index := step.get("Index Name"):
            if not re.search(rf"\({leading[index]}(\)::text)? [=<>]", step.get("Index Cond", "")):
                yield step.get("Alias", index), str(step)
        elif step["Node Type"] == "Seq Scan":
            yield step["Alias"], str(step)
