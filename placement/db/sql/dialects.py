"""The few expressions that are spelled differently for each engine."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Probe(FunctionElement[bool]):
    """A correlated EXISTS subquery, behind an optimisation fence that keeps it from being a join.

    As joins, a dozen conditions take longer to plan than to run, and are often worked out for the
    whole fleet before LIMIT applies. As probes, they cost one index look-up for each row reached.
    """

    inherit_cache = True


@compiles(Probe)
def _probe(element: Probe, compiler: SQLCompiler, **options: Any) -> str:
    (subquery,) = (compiler.process(each, **options) for each in element.clauses)
    select = subquery.removesuffix(")")
    if compiler.dialect.name == "postgresql":
        return f"EXISTS {select} OFFSET 0)"
    return f"({select} LIMIT 1) IS NOT NULL)"


class ByEngine(FunctionElement[bool]):
    """Two forms of one condition: the first for PostgreSQL, the second for the others."""

    inherit_cache = True


@compiles(ByEngine)
def _by_engine(element: ByEngine, compiler: SQLCompiler, **options: Any) -> str:
    for_postgresql, for_others = element.clauses
    chosen = for_postgresql if compiler.dialect.name == "postgresql" else for_others
    return f"({compiler.process(chosen, **options)})"


class _Clock(FunctionElement[int]):
    type = sa.BigInteger()
    inherit_cache = True


@compiles(_Clock)
def _clock(element: _Clock, compiler: SQLCompiler, **options: Any) -> str:
    return {
        "sqlite": "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
        # As a subquery, it is worked out once and not for each row.
        "postgresql": "(SELECT CAST(EXTRACT(epoch FROM statement_timestamp()) * 1000 AS BIGINT))",
        "mysql": "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
    }[compiler.dialect.name]


# Milliseconds since 1970 by the database's clock, the one that all workers share.
NOW_MS = _Clock()


class _Timestamp(FunctionElement[datetime]):
    type = sa.DateTime()
    inherit_cache = True


@compiles(_Timestamp)
def _timestamp(element: _Timestamp, compiler: SQLCompiler, **options: Any) -> str:
    return {
        # With six zeros, as SQLAlchemy writes it, since SQLite compares timestamps as text.
        "sqlite": "(datetime('now') || '.000000')",
        "postgresql": "date_trunc('second', statement_timestamp() AT TIME ZONE 'UTC')",
        "mysql": "UTC_TIMESTAMP()",
    }[compiler.dialect.name]


# The same clock, in the form of a stored timestamp: UTC, naive, in whole seconds.
NOW = _Timestamp()


class Milliseconds(FunctionElement[int]):
    """A stored timestamp, in milliseconds since 1970."""

    type = sa.BigInteger()
    inherit_cache = True


@compiles(Milliseconds)
def _milliseconds(element: Milliseconds, compiler: SQLCompiler, **options: Any) -> str:
    return {
        "sqlite": "(CAST(strftime('%s', {}) AS INTEGER) * 1000)",
        "postgresql": "CAST(EXTRACT(epoch FROM {}) * 1000 AS BIGINT)",
        "mysql": "(TIMESTAMPDIFF(SECOND, '1970-01-01', {}) * 1000)",
    }[compiler.dialect.name].format(compiler.process(element.clauses, **options))


def can_skip_locked(dialect: sa.Dialect) -> bool:
    """Return False for MariaDB 10.5, the one supported server without SKIP LOCKED."""
    is_mariadb = getattr(dialect, "is_mariadb", False)
    return not is_mariadb or (dialect.server_version_info or ()) >= (10, 6)


def as_real(number: sa.ColumnElement[Any]) -> sa.ColumnElement[float]:
    """Return the number as a double, for summing capacities that would overflow as integers."""
    return number * sa.literal_column("1e0", sa.Double)


def as_text(*columns: sa.ColumnElement[Any], separator: str) -> sa.ColumnElement[str]:
    """Return the columns concatenated as text, with `separator` between them."""
    first, *rest = (c if isinstance(c.type, sa.String) else sa.cast(c, sa.String) for c in columns)
    for column in rest:
        first = first + sa.literal_column(f"'{separator}'", sa.String) + column
    return first
