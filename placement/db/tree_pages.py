"""The trees that pass every sieve, a page at a time."""

import itertools
import random
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from placement.db.blocks import Condition
from placement.db.tables import trees

# Each sieve only narrows, and the search checks every rule itself. Past this many, one more costs
# more to plan than it saves.
_MOST_SIEVES = 48
_PRIME = 2**31 - 1


class TreePages:
    def __init__(self, connection: sa.Connection, sieves: Iterable[Condition], *, shuffled: bool):
        position = _random_position() if shuffled else trees.c.id
        self._statement = (
            sa.select(trees.c.id, trees.c.revision, position.label("position"))
            .where(position > sa.bindparam("after"), *itertools.islice(sieves, _MOST_SIEVES))
            .order_by(position)
            .limit(sa.bindparam("size", type_=sa.Integer))
        )
        self._connection = connection
        self._after = -1
        self.exhausted = False

    def take(self, size: int) -> dict[int, int]:
        """The revisions of the next `size` trees, by root id."""
        rows = self._connection.execute(self._statement, {"after": self._after, "size": size}).all()
        self.exhausted = len(rows) < size
        if rows:
            self._after = rows[-1].position
        return {root_id: revision for root_id, revision, _ in rows}


def _random_position() -> sa.ColumnElement[Any]:
    """A random permutation of ids that stays the same from one page to the next."""
    factor, shift = (sa.literal(random.randrange(1, _PRIME), sa.BigInteger) for _ in range(2))
    return (trees.c.id * factor + shift) % _PRIME
