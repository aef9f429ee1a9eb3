"""The present, by the database's clock, so that stored times agree whichever server wrote them."""

from datetime import datetime

import sqlalchemy as sa

from placement.db.connection.transaction import Transaction
from placement.db.sql.dialects import NOW_MS
from placement.model import clock

_READ = sa.select(NOW_MS)


def now(connection: sa.Connection) -> datetime:
    """Return the time at which this transaction first asked for it."""
    state = Transaction.of(connection)
    state.now = state.now or clock.from_ms(connection.execute(_READ).scalar_one())
    return state.now
