"""What SQL can tell of every host's rank, without reading any tree."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db import blocks, sieves, tables
from placement.db.batches import KEYS, rows_for
from placement.db.reach import Reach
from placement.db.shapes import Shape
from placement.db.survey import Survey
from placement.db.tables import trees
from placement.model.scheduling import Prospect

_stock = tables.inventories.alias("stock")
_holder = tables.provider_traits.alias("holder")
_MANY = 512
_NOTHING = sa.literal_column("0", sa.Integer)


def find(
    connection: sa.Connection, shape: Shape, amounts: Mapping[str, int], facts: Survey
) -> list[Prospect]:
    """Every host with enough free in sum. `shape` is blanked, and `amounts` fills it in."""
    rows = connection.execute(_shares(shape, facts), amounts).all()
    preferred, everywhere = Counter[int](), 0
    for (trait, classes), count in _wishes(shape).items():
        holders = connection.execute(_holders(trait, classes, facts.reach)).all()
        if any(shares for _, shares in holders):
            everywhere += count
        else:
            with_room = (root_id for root_id, shares in holders if shares is not None)
            preferred.update(dict.fromkeys(with_room, count))
    return [(root, free, each, preferred.get(root, 0) + everywhere) for root, free, each in rows]


class Passing:
    """The revisions of those trees, among some, that pass every sieve."""

    def __init__(
        self, connection: sa.Connection, shape: Shape, amounts: Mapping[str, int], facts: Survey
    ) -> None:
        self._connection, self._amounts = connection, amounts
        self._all_statement, self._some_statement = _passing(shape, facts)
        self._all: dict[int, int] | None = None

    def __call__(self, root_ids: Sequence[int]) -> dict[int, int]:
        if self._all is None and len(root_ids) < _MANY:
            rows = rows_for(self._connection, self._some_statement, root_ids, **self._amounts)
            return dict(map(tuple, rows))
        if self._all is None:
            # Few pass, it seems, so one statement for the whole fleet is quicker.
            self._all = dict(
                map(tuple, self._connection.execute(self._all_statement, self._amounts))
            )
        return {root_id: self._all[root_id] for root_id in root_ids if root_id in self._all}


@functools.lru_cache(maxsize=128)
def _passing(shape: Shape, facts: Survey) -> tuple[sa.Executable, sa.Executable]:
    conditions = (sieve.condition for sieve in sieves.for_shape(shape, facts))
    statement = sa.select(trees.c.id, trees.c.revision).where(*conditions)
    return statement, statement.where(trees.c.id.in_(KEYS))


@functools.lru_cache(maxsize=128)
def _shares(shape: Shape, facts: Survey) -> sa.Executable:
    # What pools give is not the host's to fill, so only its own classes count.
    classes = sorted(shape.classes - facts.shared)
    if not classes:
        return sa.select(trees.c.id, _NOTHING, _NOTHING).where(*_near(trees.c.id, shape, facts))
    free = facts.reach.free(_stock)
    per_class = (
        sa.select(
            _stock.c.root_id,
            _stock.c.resource_class,
            sa.func.sum(_real(sa.case((free > _NOTHING, free), else_=_NOTHING))).label("free"),
            sa.func.sum(_real(_stock.c.capacity)).label("capacity"),
        )
        .where(
            blocks.among(_stock.c.resource_class, classes), *_near(_stock.c.root_id, shape, facts)
        )
        .group_by(_stock.c.root_id, _stock.c.resource_class)
        .subquery("per_class")
    )
    totals = {name: blocks.sum_of(shape.amounts[name]) for name in classes}
    wanted = sa.case(totals, value=per_class.c.resource_class)
    return (
        sa.select(
            per_class.c.root_id,
            sa.func.avg((per_class.c.free - wanted) / per_class.c.capacity),
            sa.func.avg(_real(wanted) / per_class.c.capacity),
        )
        .where(per_class.c.free >= wanted)
        .group_by(per_class.c.root_id)
        .having(sa.func.count() == len(classes))
    )


def _near(root_id: blocks.Id, shape: Shape, facts: Survey) -> Iterator[blocks.Condition]:
    """Conditions that spare reading the whole fleet."""
    if shape.root.in_tree:
        yield root_id == blocks.root_of(shape.root.in_tree)
    if facts.rare:
        yield facts.rare[0].among_holders(root_id, facts.rare[1])


def _real(number: sa.ColumnElement[Any]) -> sa.ColumnElement[float]:
    """Sums of huge capacities would overflow as integers."""
    return sa.cast(number, sa.Double)


def _wishes(shape: Shape) -> Counter[tuple[str, frozenset[str]]]:
    return Counter((trait, group.classes) for group in shape.groups for trait in group.preferred)


@functools.lru_cache(maxsize=128)
def _holders(trait: str, classes: frozenset[str], reach: Reach) -> sa.Executable:
    """The roots of providers with the trait, and whether they share: null if they are full."""
    shares = sa.select(_stock.c.sharing).where(
        _stock.c.provider_id == _holder.c.provider_id,
        blocks.among(_stock.c.resource_class, classes),
        reach.free(_stock) > _NOTHING,
    )
    is_sharing = shares.suffix_with("LIMIT 1").scalar_subquery()
    return sa.select(_holder.c.root_id, is_sharing).where(_holder.c.trait == trait)
