"""Scanning the fleet for the trees that pass every host filter, a page at a time.

It uses keyset pagination: each page starts after the last id of the one before. Two things make
it quicker:

- Plan cache. Each shape's plan is kept. The first page's statement also checks that the statistics
  behind it still hold, and the scan plans again if they do not.
- Scan window. In a large fleet a page looks only at the next so many trees. Once a window gives too
  few, the scan goes on without one, and among the holders of the scarcest amount if there is one.
"""

import functools
import operator
import random
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.filters import host_filters
from placement.db.search.shape import Shape
from placement.db.search.stats import (
    Need,
    PlanStats,
    among_holders_of,
    read_stats,
    scarcest_need,
    stats_still_hold,
    within_window,
)
from placement.db.tables import trees

_PLAN_SECONDS = 60  # then look again for a rare label to start from
_SPARE_TREES = 4  # a few trees pass the filters and still give nothing
_LARGEST_PAGE = 5000
_MIN_WINDOW, _WINDOW_PER_ROW = 512, 4  # trees
_PRIME = 2**31 - 1
# A random order that stays the same from page to page: an affine permutation of the ids.
_SHUFFLED = (
    trees.c.id * sa.bindparam("factor", type_=sa.BigInteger)
    + sa.bindparam("shift", type_=sa.BigInteger)
) % _PRIME
_OUTDATED = -1  # in place of an id, it says that the plan's statistics no longer hold


@dataclass(frozen=True, slots=True)
class _Plan:
    """The statement that reads a shape's pages, and the statistics that it was built from."""

    stats: PlanStats
    statement: Prepared
    has_window: bool  # a page looks only at the next trees, so a short one is not the last
    expires: float


class TreeScan:
    """One request's scan for the trees that pass the filters of a parameterized shape.

    `require_known_names` is called if a class or trait does not exist, to raise the error that
    names it. With `shuffled`, the trees come in a random order and not by id.
    """

    def __init__(
        self,
        connection: sa.Connection,
        shape: Shape,
        amounts: Mapping[str, int],
        require_known_names: Callable[[], None],
        *,
        shuffled: bool,
        as_if_empty: bool = False,
    ) -> None:
        self._connection, self._shape, self._shuffled = connection, shape, shuffled
        self._require_known_names = require_known_names
        self._cached = _plan_cache(connection.engine, shape, shuffled, as_if_empty)
        self._as_if_empty = as_if_empty
        self._parameters = {**amounts, "after": -1}
        if shuffled:
            self._parameters |= {key: random.randrange(1, _PRIME) for key in ("factor", "shift")}
        plan = self._cached.get("plan")
        self._is_checked = plan is None or plan.expires < time.monotonic()
        self._plan = plan if plan and not self._is_checked else self._new_plan()
        self._is_exhausted = False

    @property
    def stats(self) -> PlanStats:
        """Return the plan's statistics. They may be outdated until the first page has been read."""
        return self._plan.stats

    def pages(self, missing: Callable[[], int]) -> Iterator[dict[int, int]]:
        """Yield pages of revisions by root id, until `missing()` is 0 or no tree is left.

        `missing` returns how many more results the caller wants, which sets the size of a page. The
        size doubles each time that a page with enough trees gave too few results.
        """
        shortfalls = 0  # pages that fell short although they had a tree for all that was missing
        while wanted := missing():
            page = self._read_page(min((wanted + _SPARE_TREES) << shortfalls, _LARGEST_PAGE))
            if page:
                yield page
            if self._is_exhausted:
                return
            shortfalls += len(page) >= wanted

    def _read_page(self, size: int) -> dict[int, int]:
        """Return the next `size` trees' revisions by root id, planning again if that is needed."""
        window = max(_MIN_WINDOW, _WINDOW_PER_ROW * size)
        rows = sorted(
            self._plan.statement.rows(
                self._connection, size=size, window=window, **self._parameters
            )
        )
        if rows and rows[0][0] == _OUTDATED:
            if not self._is_checked:
                self._plan, self._is_checked = self._new_plan(), True
                return self._read_page(size)
            del rows[0]  # the fleet changed during this request, so either state is a right answer
        self._is_checked = True
        self._is_exhausted = len(rows) < size
        if rows:
            self._parameters["after"] = rows[-1][0]
        if self._is_exhausted and self._plan.has_window:
            self._drop_window()
        return dict(map(operator.itemgetter(-2, -1), rows))

    def _drop_window(self) -> None:
        """Switch to a statement without a window, which starts from the scarcest need, if any."""
        need = scarcest_need(self._connection, self._shape, self.stats, self._parameters)
        statement = _statement(self._shape, self.stats, scarce=need)
        self._plan = _Plan(self.stats, statement, False, self._plan.expires)
        self._is_exhausted = False

    def _new_plan(self) -> _Plan:
        """Return a plan made from fresh statistics, and cache it for later requests."""
        stats = read_stats(self._connection, self._shape, as_if_empty=self._as_if_empty)
        if not stats.names_exist:
            self._require_known_names()
        windowed = stats.is_large and not (stats.rare or self._shuffled)
        statement = _statement(self._shape, stats, shuffled=self._shuffled, windowed=windowed)
        plan = _Plan(stats, statement, windowed, time.monotonic() + _PLAN_SECONDS)
        self._cached["plan"] = plan
        return plan


@functools.lru_cache(maxsize=128)
def _plan_cache(database: sa.Engine, shape: Shape, *mode: bool) -> dict[str, _Plan]:
    """Return the dictionary that keeps the latest plan for these arguments, in an LRU cache."""
    return {}


@functools.lru_cache(maxsize=128)
def _statement(
    shape: Shape,
    stats: PlanStats,
    *,
    shuffled: bool = False,
    windowed: bool = False,
    scarce: Need | None = None,
) -> Prepared:
    """Return the statement for one page, whose rows are ([position,] root id, revision).

    If the statistics no longer hold, it gives one more row, with _OUTDATED in every column.
    """
    conditions = [host_filter.condition for host_filter in host_filters(shape, stats)]
    if stats.rare:
        # Start from the few trees that have it, and not from the whole fleet.
        label_table, names = stats.rare
        conditions.insert(0, label_table.among_holders(trees.c.id, names))
    if scarce:
        conditions.insert(0, among_holders_of(scarce, stats))
    if windowed:
        conditions.insert(0, within_window(sa.bindparam("window", type_=sa.Integer)))
    position = _SHUFFLED.label("position") if shuffled else trees.c.id
    page = (
        sa.select(*[position] * shuffled, trees.c.id, trees.c.revision)
        .where(position > sa.bindparam("after"), *conditions)
        .order_by(position)
        .limit(sa.bindparam("size", type_=sa.Integer))
        .subquery("page")
    )
    markers: list[sa.ColumnElement[Any]] = [sa.literal_column(str(_OUTDATED)) for _ in page.c]
    if_outdated = sa.select(*markers).where(~stats_still_hold(shape, stats))
    return Prepared(sa.union_all(sa.select(page), if_outdated))
