"""Judging many trees at once, by sets that are read once and hashed (semi-joins).

Like a probe, a set leaves the planner no choice of joins, so no plan rests on statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from placement.db.sql.conditions import Amount, Condition, Id, Lookup
from placement.db.sql.dialects import ByEngine

Span = Callable[[Id], Condition]  # gives the condition that a root's id is one of some trees'


def in_set(value: Id, rows: sa.Select[Any]) -> Condition:
    """Return the condition that the value is among the rows. They are read when first needed."""
    rows = rows.correlate(None)
    # A bare IN would become a join, and MariaDB would run all but a derived table for each value.
    derived = sa.select(rows.distinct().subquery())
    return ByEngine(value.in_(rows).is_(sa.true()), value.in_(derived).is_(sa.true()))


@dataclass(frozen=True, slots=True)
class SetLookup(Lookup):
    """Reads the rows of all the trees in a span by one range scan, in place of a probe for each."""

    span: Span

    def has_row(self, key: Id, wanted: Id, *conditions: Condition) -> Condition:
        return in_set(wanted, self._keys(key, *conditions))

    def has_total(
        self, key: Id, wanted: Id, *conditions: Condition, total: Id, least: Amount
    ) -> Condition:
        return in_set(wanted, self._keys(key, *conditions).group_by(key).having(total >= least))

    def within(self, table: sa.FromClause, root_id: Id) -> list[Condition]:
        return []  # the span says that

    def _keys(self, key: Id, *conditions: Condition) -> sa.Select[Any]:
        # A table without `root_id` is asked only about roots.
        return sa.select(key).where(self.span(key.table.c.get("root_id", key)), *conditions)
