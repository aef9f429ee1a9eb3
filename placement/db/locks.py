"""The locks that writes take.

Lock ordering prevents deadlocks. Every write takes consumers by uuid (`claims.lock_consumers`),
then named locks, then trees by id.
"""

import random
from collections.abc import Iterable

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.tables import named_locks, trees

_SET_REVISION = (
    sa.update(trees)
    .where(trees.c.id == sa.bindparam("root_id"))
    .values(revision=sa.bindparam("new_revision"))
)
_ENTROPY = random.SystemRandom()


def new_revision() -> int:
    """Return a revision for a tree.

    It is random and not a counter, so no rollback, restore or reused id can bring an old one back.
    """
    return _ENTROPY.getrandbits(63)


def lock_trees(connection: sa.Connection, root_ids: Iterable[int]) -> None:
    """Lock the trees until the transaction ends, by giving each a new revision.

    That also invalidates every worker's cached copy. It is an UPDATE and not SELECT FOR UPDATE,
    because only writes conflict across a Galera cluster. It raises Raced if a tree has gone.
    """
    revision = new_revision()
    rows = [{"root_id": root_id, "new_revision": revision} for root_id in sorted(set(root_ids))]
    if rows and connection.execute(_SET_REVISION, rows).rowcount != len(rows):
        raise Raced


def lock_every_tree(connection: sa.Connection) -> None:
    connection.execute(sa.update(trees).values(revision=new_revision()))


def lock_named(connection: sa.Connection, name: str) -> None:
    """Take the lock called `name` until the transaction ends. Its row is created on first use."""
    revised = {"revision": new_revision()}
    locking = sa.update(named_locks).where(named_locks.c.name == name)
    if not connection.execute(locking, revised).rowcount:
        connection.execute(sa.insert(named_locks), {"name": name, **revised})
