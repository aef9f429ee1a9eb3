"""The locks that writes take.

Lock ordering prevents deadlocks. Every write waits for locks in the order of `Kind`, and by key
within a kind. What db/closing.py writes comes after them all. A write that takes trees in any other
order does not wait for them. /schedule and a booking lock trees before they insert their consumers
or reservation, which are new, so that only a concurrent write to the same uuid can deadlock with
them.
"""

import enum
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from placement.db import closing
from placement.db.connection import engines
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.connection.transaction import Transaction
from placement.db.sql.batches import KEYS
from placement.db.sql.dialects import can_skip_locked
from placement.db.tables import named_locks, trees
from placement.db.tree_rows import load_trees
from placement.model.search.trees import Tree

# The named lock that every creation, move or renaming of a host takes. Its revision then changes.
MEMBERSHIP = "pools"
_SCHEMA_KEY = int.from_bytes(b"plac", "big")
_A_YEAR = 365 * 86_400  # in seconds; MariaDB cannot wait without a limit
_TREES = (
    sa.select(trees.c.id, trees.c.tree_revision)
    .where(trees.c.id.in_(KEYS))
    .order_by(trees.c.id)
    .with_hint(trees, "FORCE INDEX (PRIMARY)", "mysql")  # a scan would wait for other trees too
)
_LOCK_TREES = {skip: Prepared(_TREES.with_for_update(skip_locked=skip)) for skip in (False, True)}


class Kind(enum.IntEnum):
    RESERVATION = 1
    CONSUMER = 2
    GANG = 3
    NAMED = 4
    TREE = 5


class OutOfOrder(RuntimeWarning):
    """A write waits for a lock in an order that can deadlock. It is a bug, and fails a test."""


def note(connection: sa.Connection, kind: Kind, keys: Collection[Any], *, wait: bool) -> None:
    """Record that the transaction asks for locks that it does not hold, and check their order."""
    state = Transaction.of(connection)
    if wait and keys and (first := (kind, min(keys))) < state.last_lock:
        warnings.warn(OutOfOrder(f"{first} is locked after {state.last_lock}"), stacklevel=3)
    state.last_lock = max(state.last_lock, (kind, max(keys))) if keys else state.last_lock


def lock_trees(connection: sa.Connection, root_ids: Iterable[int]) -> None:
    """Lock trees that the transaction will write. It raises Raced if one has gone."""
    root_ids = set(root_ids)
    if len(try_to_lock_trees(connection, root_ids, wait=True)) < len(root_ids):
        raise Raced
    closing.store(connection, dict.fromkeys(root_ids))


def try_to_lock_trees(
    connection: sa.Connection, root_ids: Iterable[int], *, wait: bool
) -> dict[int, int]:
    """Return the revisions, by root id, of those of the trees that it now holds.

    Unless it may `wait`, it leaves out those that another transaction holds. A write must still
    call `lock_trees`, which then runs no statement. Row locks do not span a Galera cluster, but the
    commit writes the same rows (`closing`), and writes do collide.
    """
    held, root_ids = Transaction.of(connection).trees, set(root_ids)
    if new := sorted(root_ids - held.keys()):
        statement = _LOCK_TREES[not wait and can_skip_locked(connection.dialect)]
        held |= (locked := dict(statement.rows_for(connection, new)))
        note(connection, Kind.TREE, locked, wait=wait)
    return {each: held[each] for each in root_ids if each in held}


def read_again(connection: sa.Connection, read: Mapping[int, Tree]) -> dict[int, Tree]:
    """Return trees that are now locked, reading again any that changed before the lock."""
    locked = Transaction.of(connection).trees
    outdated = [root_id for root_id, tree in read.items() if tree.revision != locked[root_id]]
    return {**read, **{tree.root.id: tree for tree in load_trees(connection, outdated)}}


def lock_every_tree(connection: sa.Connection) -> None:
    every = connection.scalars(sa.select(trees.c.id))
    lock_trees(connection, try_to_lock_trees(connection, every, wait=True))


def lock_named(connection: sa.Connection, name: str) -> None:
    """Take the lock called `name` until the transaction ends. Its row is created on first use."""
    if name in (held := Transaction.of(connection).names):
        return
    note(connection, Kind.NAMED, [""], wait=True)
    held.add(name)
    revised = {"revision": closing.new_revision()}
    locking = sa.update(named_locks).where(named_locks.c.lock_name == name)
    if not connection.execute(locking, revised).rowcount:
        connection.execute(sa.insert(named_locks), {"lock_name": name, **revised})


@contextmanager
def schema_lock(connection: sa.Connection) -> Iterator[None]:
    """Make changes of the schema take turns, by an advisory lock, which needs no table.

    On SQLite, the transaction holds the whole file already. Galera has no such lock across its
    nodes, and some of its releases refuse the statement.
    """
    engine = None if engines.is_galera(connection) else connection.dialect.name
    name = sa.func.concat("placement:", sa.func.md5(sa.func.database()))  # 64 characters at most
    if engine == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_KEY)))
    # This lock is the session's, since each change of a table ends the transaction there.
    elif engine == "mysql" and not connection.scalar(sa.select(sa.func.get_lock(name, _A_YEAR))):
        raise Raced
    try:
        yield
    finally:
        if engine == "mysql" and not connection.invalidated:
            connection.execute(sa.select(sa.func.release_lock(name)))
