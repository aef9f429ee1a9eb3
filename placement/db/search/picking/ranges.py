"""Ranges of the roots' ids, by which statements go through the fleet (keyset pagination)."""

from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.conditions import ONE, Condition, Id
from placement.db.tables import trees

END = 2**31 - 1  # no root has a higher id
SHORT = 128  # trees. Up to so many are probed one by one, and more are judged in bulk.

_AFTER, _LAST, MOST = (sa.bindparam(name, type_=sa.Integer) for name in ("after", "last", "most"))
_later = sa.select(trees.c.id).where(trees.c.id > _AFTER).order_by(trees.c.id)
_LATER = Prepared(_later.limit(ONE).offset(sa.bindparam("skipped", type_=sa.Integer)))


class Range(NamedTuple):
    """The `width` trees that come after an id, of which at `most` so many are wanted."""

    after: int
    width: int
    most: int

    def end(self, connection: sa.Connection) -> int:
        """Return the id that ends it, or END if no tree comes later."""
        rows = _LATER.rows(connection, after=self.after, skipped=self.width)
        return int(rows[0][0]) - 1 if rows else END


def in_range(root_id: Id) -> Condition:
    """Return the condition that an id comes `after` one parameter, and is at most `last`."""
    return (root_id > _AFTER) & (root_id <= _LAST)
