"""Deleting the maintenance windows that ended long ago.

No search looks at such a window, so this takes none of the locks that other writes to one do.
"""

import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import maintenance, maintenance_hosts
from placement.model.holdings.reservations import DAY_MS
from placement.model.maintenance import DAYS_KEPT

_OLD = sa.select(maintenance.c.name).where(
    maintenance.c.ends_at < NOW_MS - sa.literal(DAYS_KEPT * DAY_MS, sa.BigInteger)
)


def forget(database: Database) -> bool:
    """Delete one such window, which may name a whole fleet, and return if more are left."""
    names = database.read_autocommit(lambda each: each.scalars(_OLD.limit(2)).all())
    if names:
        database.write_as_consumer(_delete, names[0])
    return len(names) > 1


def _delete(connection: sa.Connection, name: str) -> None:
    # Asked again under its row's lock, since a new window may have taken the name.
    if connection.scalar(_OLD.where(maintenance.c.name == name).with_for_update()):
        for key in (maintenance_hosts.c.maintenance, maintenance.c.name):
            connection.execute(sa.delete(key.table).where(key == name))
