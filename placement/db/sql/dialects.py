"""The few expressions that are spelled differently for each engine."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from placement.db.sql import own_clock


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


_DATABASE_MS = {
    "sqlite": "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
    "postgresql": "CAST(EXTRACT(epoch FROM statement_timestamp()) * 1000 AS BIGINT)",
    "mysql": "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
}


class _Clock(FunctionElement[int]):
    """Milliseconds since 1970 by the database's clock, or by `own` if that is far from it."""

    type = sa.BigInteger()
    inherit_cache = True
    own: Callable[[], int | None] | None = None  # called each time that a statement is run
    distance = "abs({database} - {own})"


@compiles(_Clock)
def _clock(element: _Clock, compiler: SQLCompiler, **options: Any) -> str:
    text = _DATABASE_MS[compiler.dialect.name]
    if own := type(element).own:
        # Two, since SQLAlchemy misnumbers a repeated parameter in an INSERT of several rows.
        compared, used = (
            compiler.process(sa.bindparam(None, type_=sa.BigInteger, callable_=own), **options)
            for _ in range(2)
        )
        distance = element.distance.format(database=text, own=compared)
        text = f"CASE WHEN {distance} > {own_clock.TOLERANCE_MS} THEN {used} ELSE {text} END"
    # As a subquery, it is worked out once and not for each row.
    return f"(SELECT {text})" if compiler.dialect.name == "postgresql" else text


class _Now(_Clock):
    inherit_cache, own = True, own_clock.confirmed_ms


class _Latest(_Clock):
    inherit_cache, own, distance = True, own_clock.assumed_ms, "{own} - {database}"


class _Earliest(_Clock):
    inherit_cache, own, distance = True, own_clock.earliest_ms, "{database} - {own}"


class _EarliestConfirmed(_Earliest):
    inherit_cache, own = True, own_clock.confirmed_ms


# The one clock that all workers share. No deadline is set or judged by it bare.
DATABASE_MS = _Clock()
# The present: the database's clock, without a jump that this process has seen it make.
NOW_MS = _Now()
# While the two clocks differ, the present lies between these. Deadlines are set by the latest and
# judged by the earliest, as with TrueTime, so workers that disagree can only end something late.
LATEST_MS, EARLIEST_MS = _Latest(), _Earliest()
# For a judgement that ends nothing for good, and so need not wait out a constant skew.
EARLIEST_CONFIRMED_MS = _EarliestConfirmed()


class Timestamp(FunctionElement[datetime]):
    """Milliseconds since 1970 in the form of a stored timestamp: UTC, naive, in whole seconds."""

    type = sa.DateTime()
    inherit_cache = True


@compiles(Timestamp)
def _timestamp(element: Timestamp, compiler: SQLCompiler, **options: Any) -> str:
    (time,) = element.clauses
    if compiler.dialect.name == "postgresql" and type(time) is _Clock:  # and not a subclass
        return "date_trunc('second', statement_timestamp() AT TIME ZONE 'UTC')"  # which is quicker
    return {
        # With six zeros, as SQLAlchemy writes it, since SQLite compares timestamps as text.
        "sqlite": "(datetime({} / 1000, 'unixepoch') || '.000000')",
        "postgresql": "(to_timestamp({} / 1000) AT TIME ZONE 'UTC')",
        "mysql": "TIMESTAMPADD(SECOND, {} DIV 1000, TIMESTAMP '1970-01-01 00:00:00')",
    }[compiler.dialect.name].format(compiler.process(time, **options))


# For rows from whose time nothing is counted, which are spared the check for a jump.
NOW = Timestamp(DATABASE_MS)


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


def as_text(*columns: sa.ColumnElement[Any], separator: str) -> sa.ColumnElement[str]:
    """Return the columns concatenated as text, with `separator` between them."""
    first, *rest = (c if isinstance(c.type, sa.String) else sa.cast(c, sa.String) for c in columns)
    for column in rest:
        first = first + sa.literal_column(f"'{separator}'", sa.String) + column
    return first
