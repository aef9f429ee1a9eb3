"""What each tree has of each class in sum, kept for as long as its revision stands."""

import functools
import math
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db import blocks
from placement.db.batches import KEYS
from placement.db.dialects import as_real
from placement.db.prepared import Prepared
from placement.db.tables import inventories, trees
from placement.model.names import NUMA_ROOT


class Room(NamedTuple):
    in_all: float
    on_one_node: float  # boundless if a provider other than a NUMA node has some


class Total(NamedTuple):
    free: Room
    capacity: Room


class Totals(dict[str, Total]):
    """By class. Equal trees share one, which compares by identity so that it can be a key."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__


# An inventory can be overfull, and an imported one can have a capacity below zero.
_free, _capacity = (
    sa.case((each >= blocks.ONE, each), else_=0)
    for each in (blocks.free(inventories), inventories.c.capacity)
)
_is_node = blocks.TRAITS.on_provider(inventories.c.provider_id, [NUMA_ROOT])
_SUMS = Prepared(
    sa.select(
        sa.select(trees.c.revision).where(trees.c.id == inventories.c.root_id).scalar_subquery(),
        *inventories.c["root_id", "resource_class"],
        sa.func.sum(as_real(_free)),
        sa.func.sum(as_real(_capacity)),
        sa.func.max(_free),
        sa.func.max(_capacity),
        sa.func.min(sa.case((_is_node, 1), else_=0)),
    )
    .where(inventories.c.root_id.in_(KEYS))
    .group_by(*inventories.c["root_id", "resource_class"])
)


class TotalsCache:
    """One small entry for each tree. It has no other bound, as a ranking needs them all."""

    def __init__(self) -> None:
        self._revisions: dict[int, int] = {}
        self._totals: dict[int, Totals] = {}
        self._lock = threading.Lock()

    def get(
        self, connection: sa.Connection, revisions: Mapping[int, int], *, is_every_tree: bool
    ) -> dict[int, Totals]:
        """By root id: at `revisions`, or as they have become since."""
        with self._lock:
            known, kept = self._revisions, self._totals
            found = {root: kept[root] for root, rev in revisions.items() if known.get(root) == rev}
        loaded, newer = _load(connection, sorted(revisions.keys() - found.keys()))
        with self._lock:
            kept |= loaded
            known |= {root_id: newer.get(root_id, revisions[root_id]) for root_id in loaded}
            if is_every_tree and len(known) > len(revisions):
                for gone in known.keys() - revisions.keys():
                    del known[gone], kept[gone]
        return found | loaded


def _load(
    connection: sa.Connection, root_ids: list[int]
) -> tuple[dict[int, Totals], dict[int, int]]:
    """With the revisions that the sums are of."""
    rows, revisions = defaultdict(list), {}
    for revision, root_id, *sums in _SUMS.rows_for(connection, root_ids):
        revisions[root_id] = revision
        rows[root_id].append(tuple(sums))
    return {root_id: _shared(*sorted(rows[root_id])) for root_id in root_ids}, revisions


@functools.lru_cache(maxsize=4096)
def _shared(*rows: tuple[Any, ...]) -> Totals:
    return Totals({sys.intern(name): _total(*map(float, numbers)) for name, *numbers in rows})


def _total(free: float, capacity: float, most_free: float, most: float, on_nodes: float) -> Total:
    if not on_nodes:
        most_free = most = math.inf
    return Total(Room(free, most_free), Room(capacity, most))
