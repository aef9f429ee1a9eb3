"""The mark on a database that a rehearsal has filled. It is a row of `named_locks`."""

import sqlalchemy as sa

from placement.db import locks
from placement.db.tables import named_locks

_NAME = "rehearsal"
_IS_MARK = named_locks.c.lock_name == _NAME
EXPLANATION = (
    "A rehearsal (`db import --no-final`) filled this database, so it may lack claims. Give it to "
    "no clients. For the switch, stop the old service and import into a new database."
)


def is_marked(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(named_locks.c.lock_name).where(_IS_MARK)) is not None


def set_mark(connection: sa.Connection, is_rehearsal: bool) -> None:
    if is_rehearsal:
        locks.lock_named(connection, _NAME)
    else:
        connection.execute(sa.delete(named_locks).where(_IS_MARK))
