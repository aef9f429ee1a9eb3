"""A run-time check that only a provider-side write changes a trait.

On a guarded connection, a statement that names a trait table and has a verb that writes is refused
before it runs.
"""

import functools
import re

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.transaction import Transaction

_ALWAYS = "traits_are_read_only"  # an option of the engine
_LONGEST_CACHED = 8000
_TRAIT_TABLES = (tables.traits, tables.provider_traits)
_NAMES_A_TRAIT_TABLE = re.compile(rf"\b({'|'.join(t.name for t in _TRAIT_TABLES)})\b", re.I)
_WRITES = re.compile(
    r"\b(INSERT|(?<!FOR )UPDATE|DELETE|REPLACE|MERGE|TRUNCATE|DROP|ALTER|RENAME|COPY|LOAD)\b", re.I
)


class TraitWriteRefused(RuntimeError):
    """A guarded connection tried to write a trait. It is a bug: no request can cause it."""


def install(engine: sa.Engine, *, always: bool) -> None:
    """Guard every connection of the engine, or only those whose Transaction `guards_traits`."""
    if always:
        engine.update_execution_options(**{_ALWAYS: True})

    # The text is judged, so that raw SQL and writes inside a WITH are caught too.
    def before_running(_: object, statement: str, *rest: sa.engine.ExecutionContext) -> None:
        check(rest[-1].root_connection, statement)

    for event in ("do_execute", "do_executemany", "do_execute_no_params"):
        sa.event.listen(engine, event, before_running)


def check(connection: sa.Connection, statement: str) -> None:
    """Raise TraitWriteRefused if the connection is guarded and the statement may write a trait."""
    if connection.get_execution_options().get(_ALWAYS) or Transaction.of(connection).guards_traits:
        judge = _judged_before if len(statement) <= _LONGEST_CACHED else _may_write_traits
        if judge(statement):
            raise TraitWriteRefused(f"This transaction must not write traits: {statement[:200]}")


def _may_write_traits(statement: str) -> bool:
    return bool(_NAMES_A_TRAIT_TABLE.search(statement) and _WRITES.search(statement))


_judged_before = functools.lru_cache(maxsize=512)(_may_write_traits)
