"""For a query that few trees can serve: finding the amount that rules most of them out.

One pass over the inventories of that class is then far quicker than probing every tree.
"""

import functools

import sqlalchemy as sa

from placement.db import blocks, tables
from placement.db.dialects import ByEngine, InFew
from placement.db.prepared import Prepared
from placement.db.shapes import Shape
from placement.db.survey import Survey
from placement.db.tables import trees
from placement.model.queries import Group

Need = tuple[str, int]  # a class and a blanked amount

_SAMPLED_TREES = 128
_SCARCE_BELOW = _SAMPLED_TREES // 8
_MOST_NEEDS = 8
_later = trees.alias("later")
_stock = tables.inventories.alias("scarce")


def within_next(count: sa.ColumnElement[int]) -> blocks.Condition:
    """The tree is one of the first `count` whose ids are above the parameter `after`."""
    later = sa.select(_later.c.id).where(_later.c.id > sa.bindparam("after")).order_by(_later.c.id)
    beyond = later.limit(blocks.ONE).offset(count).scalar_subquery()
    return trees.c.id < sa.func.coalesce(beyond, sa.literal(2**31, sa.BigInteger))


def scarcest(
    connection: sa.Connection, shape: Shape, facts: Survey, parameters: dict[str, int]
) -> Need | None:
    """Judged by the next few trees. A wrong guess costs only time."""
    if not (needs := _needs(shape, facts)):
        return None
    (counts,) = _sample(shape, facts).rows(connection, **parameters)
    holders, need = min(zip(counts, needs, strict=True))
    return need if holders < _SCARCE_BELOW else None


def among_holders(need: Need, facts: Survey) -> blocks.Condition:
    has_room = blocks.offers(_stock, *need, facts.reach.is_empty)
    holders = sa.select(_stock.c.root_id).where(has_room).scalar_subquery()
    # MariaDB would make a bare IN a join, and reach it only after every probe.
    return ByEngine(InFew(trees.c.id, holders), trees.c.id.in_(holders).is_(sa.true()))


def _needs(shape: Shape, facts: Survey) -> list[Need]:
    """What a tree must have itself, as no sharing provider could give it."""
    wanted = (need for group in shape.groups for need in group.resources)
    return [need for need in dict.fromkeys(wanted) if need[0] not in facts.shared][:_MOST_NEEDS]


@functools.lru_cache(maxsize=128)
def _sample(shape: Shape, facts: Survey) -> Prepared:
    served = (facts.reach.serves(Group((need,)), by_pool=False) for need in _needs(shape, facts))
    counts = (sa.func.count(sa.case((is_served, blocks.ONE))) for is_served in served)
    near = trees.c.id > sa.bindparam("after"), within_next(sa.literal(_SAMPLED_TREES))
    return Prepared(sa.select(*counts).select_from(trees).where(*near))
