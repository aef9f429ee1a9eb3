"""Leads: single conditions, for each of which an index can list the trees that meet it.

Where most trees fail, judging them all costs a scan for each condition. So the one lead that leaves
the fewest is scanned alone, and only the trees that it gives are judged.
"""

import functools
import itertools
from collections.abc import Iterator, Set
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search import filters
from placement.db.search.picking.ranges import END, MOST, in_range
from placement.db.search.shape import Shape
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import TRAITS, Condition, Id, LabelTable
from placement.db.sql.id_lists import listed, numbers_in
from placement.db.tables import TREES_BY_CLASS, inventories, trees

_MOST_LEADS = 8  # of labels, and as many of amounts


def _listing(root_id: Id, *clauses: Condition, having: Condition | None = None) -> Prepared:
    """Return the statement for the `most` first ids in a range that meet the clauses."""
    rows = sa.select(root_id).where(in_range(root_id), *clauses).group_by(root_id)
    if root_id is inventories.c.root_id:
        rows = conditions.using(TREES_BY_CLASS, inventories, rows)
    rows = rows if having is None else rows.having(having)
    return Prepared(sa.select(listed(*rows.order_by(root_id).limit(MOST).subquery("lead").c)))


_amount = sa.bindparam("amount", type_=sa.BigInteger)
_free, _of_class = conditions.free(inventories), inventories.c.resource_class.in_(KEYS)
_EVERY_TREE = _listing(trees.c.id)
_ON_ONE_PROVIDER = _listing(
    inventories.c.root_id, _of_class, conditions.has_room(inventories, _amount)
)
_IN_ALL = _listing(
    inventories.c.root_id,
    _of_class,
    _free >= conditions.ONE,
    having=conditions.sum_up_to(_free, _amount) >= _amount,
)


@functools.cache
def _with_label(labels: LabelTable) -> Prepared:
    return _listing(labels.table.c.root_id, labels.name.in_(KEYS))


class Lead(NamedTuple):
    """A condition that every tree which can serve a query meets. The default leaves them all."""

    statement: Prepared = _EVERY_TREE
    names: Set[str] = frozenset([""])
    amount: int = 0

    def root_ids(
        self, connection: sa.Connection, after: int = 0, last: int = END, most: int = END
    ) -> list[int]:
        """Return the first so many trees in a range that meet it, in the order of their ids."""
        rows = self.statement.rows_for(
            connection, self.names, amount=self.amount, after=after, last=last, most=most
        )
        return sorted({each for (text,) in rows for each in numbers_in(text)})[:most]


def best(
    connection: sa.Connection, shape: Shape, shared: Set[str], last: int, fewer_than: int
) -> Lead | None:
    """Return the lead that leaves the fewest trees up to the id `last`, if they are so few.

    Each count stops at the best so far (branch and bound), so a poor lead costs little.
    """
    found = None
    for kind in _of_labels, _of_amounts:
        for lead in itertools.islice(kind(shape, shared), _MOST_LEADS):
            if (count := len(lead.root_ids(connection, 0, last, fewer_than))) < fewer_than:
                found, fewer_than = lead, count
            if not fewer_than:
                return found
    return found


def _of_labels(shape: Shape, shared: Set[str]) -> Iterator[Lead]:
    of_root = ((TRAITS, names) for names in shape.root.traits.required)
    for table, names in dict.fromkeys([*of_root, *filters.required_labels(shape, shared)]):
        yield Lead(_with_label(table), names)


def _of_amounts(shape: Shape, shared: Set[str]) -> Iterator[Lead]:
    for name, amounts in shape.amounts.items():
        if name not in shared:
            yield Lead(_ON_ONE_PROVIDER, {name}, max(amounts))
            if amounts.total() > 1:
                yield Lead(_IN_ALL, {name}, sum(amounts.elements()))
