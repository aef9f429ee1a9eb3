"""What a transaction stores, just before it commits, for each tree that it has written.

The tree gets a new revision, its totals and its fingerprint. Its *shard* gets a new revision too. A
shard is a fixed share of the trees, so a worker learns from a few hundred revisions which trees it
must read again. Those rows are written last and in order, so nobody waits for them for long.
"""

import random
from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite

from placement.db.connection.database import before_commit
from placement.db.sql.batches import batches
from placement.db.tables import shards, trees
from placement.db.tree_rows import load_trees
from placement.model.totals import fingerprint_of, totals_of

# A prime, so that roots fall evenly on the shards however many providers each host has.
SHARDS = 251

_OPTION = "changed_trees"
_ENTROPY = random.SystemRandom()
_STORE = sa.update(trees).where(trees.c.id == sa.bindparam("root_id"))
_UNSUMMED = sa.select(trees.c.id).where(trees.c.totals.is_(None))
_on_mysql, _on_postgresql, _on_sqlite = (d.insert(shards) for d in (mysql, postgresql, sqlite))
_REVISE_SHARD: dict[str, sa.Executable] = {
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


def changed_trees(connection: sa.Connection) -> set[int]:
    """Return the ids of the trees that this transaction has locked or added. Callers add to it."""
    root_ids: set[int] | None = connection.get_execution_options().get(_OPTION)
    if root_ids is None:
        root_ids = set()
        connection.execution_options(**{_OPTION: root_ids})
        before_commit(connection, lambda: _store(connection, sorted(root_ids)))
    return root_ids


def add_trees(connection: sa.Connection, root_ids: Collection[int]) -> None:
    """Insert the rows of `trees` for new roots. The commit completes them."""
    for some in batches(root_ids):
        rows = [{"id": each, "revision": 0, "shard": each % SHARDS} for each in some]
        connection.execute(sa.insert(trees), rows)
    changed_trees(connection).update(root_ids)


def without_totals(connection: sa.Connection) -> list[int]:
    """Return the ids of the trees whose totals a migration has left to be worked out."""
    return list(connection.scalars(_UNSUMMED))


def _store(connection: sa.Connection, root_ids: list[int]) -> None:
    revision = new_revision()
    for some in batches(root_ids):
        rows = [
            {
                "root_id": tree.root.id,
                "revision": revision,
                "totals": totals_of(tree),
                "fingerprint": fingerprint_of(tree),
            }
            for tree in load_trees(connection, some)
        ]
        if rows:
            connection.execute(_STORE, rows)
    if revised := sorted({root_id % SHARDS for root_id in root_ids}):
        connection.execute(
            _REVISE_SHARD[connection.dialect.name],
            [{"id": shard, "revision": revision} for shard in revised],
        )
