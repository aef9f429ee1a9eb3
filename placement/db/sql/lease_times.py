"""The SQL for when a consumer's lease ends, which renewals and the clock watch share."""

import sqlalchemy as sa

from placement.db.sql.dialects import LATEST_MS
from placement.db.tables import consumers, reservations

Time = sa.ColumnElement[int]  # in milliseconds

RENEWED = LATEST_MS + consumers.c.ttl * sa.literal(1000, sa.BigInteger)  # its end if renewed now
WINDOW_END = (  # the end of the reservation whose copy it has claimed, or NULL
    sa.select(reservations.c.ends_at).where(reservations.c.uuid == consumers.c.reservation)
).scalar_subquery()


def earlier(time: Time, other: Time) -> Time:
    """Return the earlier of two times, of which the second may be NULL."""
    return sa.case((other < time, other), else_=time)
