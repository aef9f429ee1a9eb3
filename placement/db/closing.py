"""The last writes of every transaction that has changed a tree, just before it commits.

After its events and the writes that were queued come the trees, each with a new revision, its
totals and its fingerprint. Then the checksum of each tree's *shard* follows the revision. A shard
is a fixed share of the trees, so a worker learns from a few hundred sums whether its copy of them
is current. Last, the quotas are charged. Many transactions write the same shard or quota, so those
rows are held the shortest time. On PostgreSQL the writes that charge a project go in one round trip
with COMMIT.
"""

import itertools
import random
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite

from placement.db.connection.combining import run_together, run_with_commit
from placement.db.connection.transaction import Transaction, Write
from placement.db.sql.batches import batches
from placement.db.sql.dialects import DATABASE_MS
from placement.db.tables import quotas, shards, trees
from placement.db.tree_rows import load_trees
from placement.model.holdings.quotas import Charges
from placement.model.search.totals import fingerprint_of, totals_of
from placement.model.search.trees import Tree

# A prime, so that roots fall evenly on the shards however many providers each host has.
SHARDS = 251
MODULUS = 2**54  # of a checksum, so that the sum of them all has 63 bits at most

_FEW = 4  # trees, which may be written while the shards are held
_FEW_CHARGES = 8  # rows of _CHARGE, which may go with the COMMIT
_ENTROPY = random.SystemRandom()
_STORE = (
    sa.update(trees).where(trees.c.id == sa.bindparam("root_id")).values(written_at=DATABASE_MS)
)
_UNSUMMED = sa.select(trees.c.id).where(trees.c.totals.is_(None))
_on_mysql, _on_postgresql, _on_sqlite = (d.insert(shards) for d in (mysql, postgresql, sqlite))
_MASK = sa.literal_column(str(MODULUS - 1), sa.BigInteger)
_ADD_TO_SHARD: dict[str, sa.Insert] = {
    "mysql": _on_mysql.on_duplicate_key_update(
        checksum=(shards.c.checksum + _on_mysql.inserted.checksum).bitwise_and(_MASK)
    ),
    **{
        name: insert.on_conflict_do_update(
            index_elements=["id"],
            set_={"checksum": (shards.c.checksum + insert.excluded.checksum).bitwise_and(_MASK)},
        )
        for name, insert in (("postgresql", _on_postgresql), ("sqlite", _on_sqlite))
    },
}
_of_project = quotas.c.project_id == sa.bindparam("project")
_STORE_UNLESS_LIMITED = _STORE.where(~sa.exists().where(_of_project))
# One statement charges so many classes, which is all of them for most claims.
_SLOTS = [(f"name{n}", f"change{n}", f"preemptible{n}") for n in range(4)]
_is_class = {slot: quotas.c.resource_class == sa.bindparam(slot[0]) for slot in _SLOTS}
_change, _preemptible = (
    sa.case(*((_is_class[e], sa.bindparam(e[at], type_=sa.BigInteger)) for e in _SLOTS))
    for at in (1, 2)
)
_CHARGE = (
    sa.update(quotas)
    .where(_of_project, sa.or_(*_is_class.values()))
    .values(used=quotas.c.used + _change, preemptible=quotas.c.preemptible + _preemptible)
)
_IS_PASSED = sa.case(
    (quotas.c.borrow.is_(None), (quotas.c.used > quotas.c.most) & (_change > 0)),
    else_=((quotas.c.used - quotas.c.preemptible > quotas.c.most) & (_change > _preemptible))
    | ((quotas.c.preemptible > quotas.c.borrow) & (_preemptible > 0)),
)


def new_revision() -> int:
    """Return a revision for a tree or a named lock.

    It is random and not a counter, so no rollback, restore or reused id can bring an old one back.
    """
    return _ENTROPY.getrandbits(63)


def store(connection: sa.Connection, changed: Mapping[int, Tree | None]) -> None:
    """Have locked trees stored before the commit, by root id. One that is None is read then."""
    state = Transaction.of(connection)
    state.changed |= changed
    state.close = close


def flush(connection: sa.Connection) -> None:
    """Run the queued writes now, for a transaction that goes on."""
    state = Transaction.of(connection)
    run_together(connection, *state.queued)
    state.queued, state.changed = [], dict.fromkeys(state.changed)


def close(connection: sa.Connection) -> list[Tree]:
    """Run the last writes, and return those of the trees that were given, at their new revision.

    It calls the transaction's `check_quotas` if a quota may have been passed. Writes that it leaves
    to the commit make that raise Raced instead, and the next attempt is wary of their projects.
    """
    state = Transaction.of(connection)
    if journal := state.journal:
        state.journal = None
        journal(connection)
    if not (state.changed or state.queued or state.charges):
        return []
    if None in state.changed.values():
        flush(connection)
    charging = _charging(state.charges, state.preemptible)
    known = list(filter(None, state.changed.values()))
    unknown = load_trees(connection, sorted(key for key, e in state.changed.items() if not e))
    rows = [_row_of(tree) for tree in itertools.chain(known, unknown)]
    revisions = dict.fromkeys(state.changed, 0) | {e["root_id"]: e["tree_revision"] for e in rows}
    changes = [(root_id, new - state.trees[root_id]) for root_id, new in revisions.items()]
    first, revising = state.queued, adding_to_shards(connection.dialect, changes)
    state.trees |= revisions
    state.queued, state.changed, state.charges, state.preemptible = [], {}, {}, {}
    # It refers to the connection, and that cycle would keep the whole change in memory.
    check_quotas, state.check_quotas = state.check_quotas, lambda: None
    writes = [*first, Write(_STORE, rows), revising]
    state.charged = {each["project"] for each in charging.rows}
    wariness = state.wariness if connection.dialect.name == "postgresql" else None
    if wariness and 0 < len(charging.rows) <= _FEW_CHARGES and not wariness.covers(state.charged):
        run_with_commit(connection, *writes, charging)
        return known
    if connection.dialect.name != "postgresql" and len(charging.rows) == 1 and rows:
        # The write of a few trees tells whether there is a quota, which spares a round trip.
        few, rest, project = rows[:_FEW], rows[_FEW:], {"project": charging.rows[0]["project"]}
        asking = Write(_STORE_UNLESS_LIMITED, [each | project for each in few])
        if run_together(connection, *first, Write(_STORE, rest), revising, asking)[-1] == len(few):
            return known
        writes = [Write(_STORE, few)]
    if run_together(connection, *writes, charging)[-1]:
        if wariness:
            wariness.note(state.charged)
        check_quotas()
    return known


def add_trees(connection: sa.Connection, root_ids: Collection[int]) -> None:
    """Insert the rows of `trees` for new roots. `close` completes them."""
    for some in batches(root_ids):
        rows = [{"id": each, "tree_revision": 0, "shard": each % SHARDS} for each in some]
        connection.execute(sa.insert(trees), rows)
    state = Transaction.of(connection)
    # One may have the id of a tree that this transaction has removed, and that its shard counts.
    state.trees |= {each: 0 for each in root_ids if each not in state.trees}
    store(connection, dict.fromkeys(root_ids))


def without_totals(connection: sa.Connection) -> list[int]:
    """Return the ids of the trees whose totals a migration has left to be worked out."""
    return list(connection.scalars(_UNSUMMED))


def adding_to_shards(dialect: sa.Dialect, changes: Iterable[tuple[int, int]]) -> Write:
    """Return the write that adds to checksums, each number to the shard of the id before it.

    It must be among a transaction's last.
    """
    sums = Counter[int]()
    for root_id, change in changes:
        sums[root_id % SHARDS] += change
    rows = [{"id": shard, "checksum": sums[shard] % MODULUS} for shard in sorted(sums)]
    return Write(_ADD_TO_SHARD[dialect.name], rows)


def _row_of(tree: Tree) -> dict[str, Any]:
    """Return the tree's row for _STORE, and give the tree a new revision."""
    tree.revision, totals = new_revision(), totals_of(tree)
    derived = {"totals": totals, "fingerprint": fingerprint_of(totals)}
    return {"root_id": tree.root.id, "tree_revision": tree.revision, **derived}


def _charging(charges: Charges, preemptible: Charges) -> Write:
    """Return the write that adds to the quotas' use, in the order of their keys."""
    rows, keys = [], sorted(key for key in charges if charges[key] or preemptible.get(key))
    for project, own in itertools.groupby(keys, lambda key: key[0]):
        for some in batches(own, len(_SLOTS)):
            rows.append(row := dict[str, object](project=project))
            for (name, change, part), key in zip(_SLOTS, itertools.cycle(some)):
                row[name], row[change], row[part] = key[1], charges[key], preemptible.get(key, 0)
    return Write(_CHARGE, rows, counted=_IS_PASSED)
