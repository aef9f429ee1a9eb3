"""The statements that a request runs, and how the engine says it would run them."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from placement.db import tables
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


def fleet_wide(statement):
    """Return the steps that find a tree's rows by a class or a label alone, and so read them all.

    Only the few rows of sharing providers may be found so.
    """
    return {
        alias: keys
        for alias, keys in searches(statement)
        if _OF_A_TREE.fullmatch(alias) and not _NARROWS.search(keys)
    }


def searches(statement):
    """Return each step that searches an index, as its alias and the columns that it goes by."""
    steps = {"sqlite": _sqlite_keys, "postgresql": _postgresql_keys, "mysql": _mysql_keys}
    with _connected(statement) as connection:
        return list(steps[statement.engine.name](connection, statement))


_OF_A_TREE = re.compile(r"(inventor(y|ies)|also|trait|membership|link|state|sharing_member)(_\d+)?")
_NARROWS = re.compile(r"(root|provider)_id|sharing|is_root|rowid")


def _sqlite_keys(connection, statement):
    """Yield each step's alias, and the columns by which it searches an index."""
    plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement.text}", statement.parameters)
    for row in plan:
        if step := re.match(r"SEARCH (?:TABLE \S+ AS )?(\S+) .*\((.*)\)", row.detail):
            yield step.groups()


def _postgresql_keys(connection, statement):
    for step in _postgresql_steps(connection, statement):
        if index := step.get("Index Name"):
            is_partial = index.endswith("_sharing")  # and so needs no condition on that column
            yield step["Alias"], step.get("Index Cond", "") + " sharing" * is_partial


def _mysql_keys(connection, statement):
    explain = f"EXPLAIN FORMAT=JSON {statement.text}"
    (plan,) = connection.exec_driver_sql(explain, statement.parameters).one()
    # As text, since MariaDB's JSON can have a key twice, and quotes that it has not escaped.
    for step in plan.split('"table_name": "')[1:]:
        keys = re.search(r'"used_key_parts": \[(.*?)\]', step, re.DOTALL)
        # They count the rows of a constant key as they plan, and rightly take one with hardly any.
        if keys and not re.search(r'"rows(_examined_per_scan)?": 1,', step):
            yield step.partition('"')[0], keys[1]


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
        if stored and step.type in ("ALL", "index") and not _is_tiny(connection, step):
            yield step.table, str(step)


def _is_tiny(connection, step):
    """Return whether a step has an index, and under two rows. MySQL then scans the index."""
    if step.possible_keys is None or step.table not in tables.metadata.tables:
        return False
    return connection.exec_driver_sql(f"SELECT count(*) FROM {step.table}").scalar() < 2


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


def _postgresql_steps(connection, statement):
    """Return the steps of the generic plan, which the service uses and a plain EXPLAIN wouldn't."""
    [([plan],)] = _run_prepared(connection, statement, "EXPLAIN (FORMAT JSON) EXECUTE")
    steps = [plan["Plan"]]
    for step in steps:
        steps += step.pop("Plans", ())
    return steps


def _postgresql(connection, statement):
    leading = dict(connection.exec_driver_sql(_LEADING_COLUMNS).all())
    for step in _postgresql_steps(connection, statement):
        # With sequential scans turned off, a whole table is read through one of its indexes.
        if index := step.get("Index Name"):
            if not re.search(rf"\({leading[index]}(\)::text)? [=<>]", step.get("Index Cond", "")):
                yield step.get("Alias", index), str(step)
        elif step["Node Type"] == "Seq Scan":
            yield step["Alias"], str(step)
