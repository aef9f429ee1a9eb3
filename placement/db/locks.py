"""Locks. Every write takes them in one order: consumers by uuid, named locks, trees by id."""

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
    """Random, not counted: no rollback, restore or reused id can bring an old one back."""
    return _ENTROPY.getrandbits(63)


def lock_trees(connection: sa.Connection, root_ids: Iterable[int]) -> None:
    """Take each tree for this transaction, and outdate every worker's copy of it.

    It is a write and not SELECT FOR UPDATE, because only writes collide across a Galera cluster.
    """
    revision = new_revision()
    rows = [{"root_id": root_id, "new_revision": revision} for root_id in sorted(set(root_ids))]
    if rows and connection.execute(_SET_REVISION, rows).rowcount != len(rows):
        raise Raced


def lock_every_tree(connection: sa.Connection) -> None:
    connection.execute(sa.update(trees).values(revision=new_revision()))


def lock_named(connection: sa.Connection, name: str) -> None:
    revised = {"revision": new_revision()}
    locking = sa.update(named_locks).where(named_locks.c.name == name)
    if not connection.execute(locking, revised).rowcount:
        connection.execute(sa.insert(named_locks), {"name": name, **revised})
