"""The trees that pass every sieve, a page at a time."""

import functools
import itertools
import random
from collections.abc import Mapping

import sqlalchemy as sa

from placement.db import sieves
from placement.db.shapes import Shape
from placement.db.survey import Label, Survey
from placement.db.tables import trees

# Each sieve only narrows, and the search checks every rule itself. Past this many, one more costs
# more to plan than it saves.
_MOST_SIEVES = 48
_PRIME = 2**31 - 1
# A permutation of ids, which stays the same from one page to the next.
_SHUFFLED = (
    trees.c.id * sa.bindparam("factor", type_=sa.BigInteger)
    + sa.bindparam("shift", type_=sa.BigInteger)
) % _PRIME


class TreePages:
    def __init__(
        self,
        connection: sa.Connection,
        shape: Shape,
        amounts: Mapping[str, int],
        survey: Survey,
        *,
        shuffled: bool,
    ) -> None:
        self._connection = connection
        self._statement = statement(shape, survey.shared, survey.rare, shuffled)
        self._parameters = {**amounts, "after": -1}
        if shuffled:
            self._parameters |= {key: random.randrange(1, _PRIME) for key in ("factor", "shift")}
        self.exhausted = False

    def take(self, size: int) -> dict[int, int]:
        """The revisions of the next `size` trees, by root id."""
        rows = self._connection.execute(self._statement, self._parameters | {"size": size}).all()
        self.exhausted = len(rows) < size
        if rows:
            self._parameters["after"] = rows[-1][0]
        return {row[-2]: row[-1] for row in rows}


@functools.lru_cache(maxsize=128)
def statement(
    shape: Shape, shared: frozenset[str], rare: Label | None, shuffled: bool
) -> sa.Executable:
    conditions = list(itertools.islice(sieves.for_shape(shape, shared), _MOST_SIEVES))
    if rare:
        # Start from the few trees that have it, and not from the whole fleet.
        conditions.insert(0, rare[0].among_holders(trees.c.id, rare[1]))
    position = _SHUFFLED.label("position") if shuffled else trees.c.id
    return (
        sa.select(*[position] * shuffled, trees.c.id, trees.c.revision)
        .where(position > sa.bindparam("after"), *conditions)
        .order_by(position)
        .limit(sa.bindparam("size", type_=sa.Integer))
    )
