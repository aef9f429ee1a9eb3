"""What a transaction stores, just before it commits, for each tree that it has written.

The tree gets a new revision, its totals and its fingerprint. Its *shard* gets a new revision too. A
shard is a fixed share of the trees, so a worker learns from a few hundred revisions which trees it
must read again. Those rows are written last and in order, so nobody waits for them for long.
"""

import functools
import random
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite

from placement.db.connection.combining import Write, run_together
from placement.db.connection.transaction import Transaction
from placement.db.sql.batches import batches
from placement.db.tables import shards, trees
from placement.db.tree_rows import load_trees
from placement.model.totals import fingerprint_of, totals_of
from placement.model.trees import Tree

# A prime, so that roots fall evenly on the shards however many providers each host has.
SHARDS = 251

_OPTION = "tree_writes"
_ENTROPY = random.SystemRandom()
_STORE = sa.update(trees).where(trees.c.id == sa.bindparam("root_id"))
_UNSUMMED = sa.select(trees.c.id).where(trees.c.totals.is_(None))
_on_mysql, _on_postgresql, _on_sqlite = (d.insert(shards) for d in (mysql, postgresql, sqlite))
_REVISE_SHARD: dict[str, sa.Insert] = {
    "mysql": _on_mysql.on_duplicate_key_update(revision=_on_mysql.inserted.revision),
    **{
        name: insert.on_conflict_do_update(
            index_elements=["id"], set_={"revision": insert.excluded.revision}
        )
        for name, insert in (("postgresql", _on_postgresql), ("sqlite", _on_sqlite))
    },
}


def new_revision() -> int:
    """Return a revision for a tree, a shard or a named lock.

    It is random and not a counter, so no rollback, restore or reused id can bring an old one back.
    """
    return _ENTROPY.getrandbits(63)


@dataclass(frozen=True, slots=True)
class TreeWrites:
    """The trees that one transaction holds, by root id. `db.locks` keeps them up to date."""

    locked: dict[int, int] = field(default_factory=dict)  # with the revision that each then had
    changed: set[int] = field(default_factory=set)  # those that the commit must read and store


def writes_of(connection: sa.Connection) -> TreeWrites:
    writes: TreeWrites | None = connection.get_execution_options().get(_OPTION)
    if writes is None:
        writes = TreeWrites()
        connection.execution_options(**{_OPTION: writes})
        Transaction.of(connection).close = functools.partial(_store, root_ids=writes.changed)
    return writes


def add_trees(connection: sa.Connection, root_ids: Collection[int]) -> None:
    """Insert the rows of `trees` for new roots. The commit completes them."""
    for some in batches(root_ids):
        rows = [{"id": each, "tree_revision": 0, "shard": each % SHARDS} for each in some]
        connection.execute(sa.insert(trees), rows)
    writes = writes_of(connection)
    writes.locked.update(dict.fromkeys(root_ids, 0))
    writes.changed.update(root_ids)


def without_totals(connection: sa.Connection) -> list[int]:
    """Return the ids of the trees whose totals a migration has left to be worked out."""
    return list(connection.scalars(_UNSUMMED))


def _store(connection: sa.Connection, root_ids: Collection[int]) -> None:
    for some in batches(sorted(root_ids)):
        run_together(connection, storing_trees(load_trees(connection, some)))
    run_together(connection, revising_shards(connection.dialect, root_ids))
    Transaction.of(connection).check_quotas()


def storing_trees(changed: Iterable[Tree]) -> Write:
    """Return the write that stores these trees, and give them their new revision."""
    revision, rows = new_revision(), []
    for tree in changed:
        tree.revision = revision
        derived = {"totals": totals_of(tree), "fingerprint": fingerprint_of(tree)}
        rows.append({"root_id": tree.root.id, "tree_revision": revision, **derived})
    return _STORE, rows


def revising_shards(dialect: sa.Dialect, root_ids: Iterable[int]) -> Write:
    """Return the write that revises the trees' shards. It must be among a transaction's last."""
    revision, revised = new_revision(), sorted({root_id % SHARDS for root_id in root_ids})
    return _REVISE_SHARD[dialect.name], [{"id": each, "revision": revision} for each in revised]
