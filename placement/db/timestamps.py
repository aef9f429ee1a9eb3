"""The present, by the database's clock, so that stored times agree whichever server wrote them."""

from datetime import datetime

import sqlalchemy as sa

from placement.db.sql.dialects import NOW_MS
from placement.model import clock

_OPTION = "now"
_READ = sa.select(NOW_MS)


def now(connection: sa.Connection) -> datetime:
    """Return the time at which this transaction first asked for it."""
    moment: datetime | None = connection.get_execution_options().get(_OPTION)
    if moment is None:
        moment = clock.from_ms(connection.execute(_READ).scalar_one())
        connection.execution_options(**{_OPTION: moment})
    return moment
