"""The mark on a database whose import has begun and not finished.

Such a database is empty. Served, it would have every host register anew with nothing allocated,
and give out capacity that is in use. The mark is a row of `named_locks`, so it also makes two
imports take turns.
"""

import sqlalchemy as sa

from placement.db import locks
from placement.db.tables import named_locks, providers
from placement.model.errors import SetupError, Unavailable

_NAME = "unfinished import"
EXPLANATION = (
    "An import into this database has not finished, so it must not be served. Let it finish or run "
    "it again. To start with no data instead, run `placement-manage db import --abandon`."
)
_MARK = sa.select(named_locks.c.lock_name).where(named_locks.c.lock_name == _NAME)


def is_marked(connection: sa.Connection) -> bool:
    return connection.scalar(_MARK) is not None


def can_begin(connection: sa.Connection) -> bool:
    """Return whether an import could still begin, which it cannot once there is a provider."""
    return connection.scalar(sa.select(providers.c.id).limit(1)) is None


def mark(connection: sa.Connection) -> None:
    """Set the mark, and keep any other import waiting until the transaction ends."""
    locks.lock_named(connection, _NAME)


def clear(connection: sa.Connection) -> bool:
    """Remove the mark, and return whether there was one."""
    removal = sa.delete(named_locks).where(named_locks.c.lock_name == _NAME)
    return bool(connection.execute(removal).rowcount)


def hold_off(connection: sa.Connection) -> None:
    """Raise Unavailable, for a request, if the database has the mark."""
    if is_marked(connection):
        raise Unavailable(EXPLANATION)


def refuse(connection: sa.Connection) -> None:
    """Raise SetupError, for a command or a start, if the database has the mark."""
    if is_marked(connection):
        raise SetupError(EXPLANATION)
