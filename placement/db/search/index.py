"""A worker's copy of every tree's revision, fingerprint and totals.

A request brings the shards' revisions that it has read, and the index reads those shards again that
it has at another revision. So it never reads the whole fleet after the first time, and is never
behind or ahead of a request, whichever server wrote and even if the database was restored.
"""

import bisect
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from cachetools import LRUCache
from numpy.typing import NDArray

from placement.db.closing import SHARDS
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import NeedsSnapshot
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import ZERO
from placement.db.sql.dialects import as_text
from placement.db.tables import shards, trees
from placement.model.search.host_table import (
    ClassSet,
    ClassSets,
    Floats,
    HostTable,
    Ints,
    Reader,
    SharingTrees,
    Totals,
)
from placement.model.search.totals import SHARES_WITH, Room

SHARD_REVISION = as_text(*shards.c["id", "revision"], separator=" ")
# The trees of some shards. A row with the id 0 gives a shard's revision, in place of totals.
_OF_SHARDS = Prepared(
    sa.union_all(
        sa.select(*trees.c["id", "tree_revision", "fingerprint", "totals"]).where(
            trees.c.shard.in_(KEYS)
        ),
        sa.select(ZERO, ZERO, ZERO, SHARD_REVISION).where(shards.c.id.in_(KEYS)),
    )
)
_MOST_CLASSES = 16  # whose columns are kept. Each takes 48 bytes a host.
_CLASS_SET = "class set"  # the name of the column that numbers each host's ClassSet
_LAST_CHANGED = 4
_NOTHING = (0.0,) * len(Totals._fields)


class HostIndex:
    """The trees' rows as columns, in the order of the ids. All of a worker's threads share it.

    An update writes in place, unless a request still reads the columns (copy-on-write).
    """

    def __init__(self) -> None:
        self._shard_revisions: Set[str] = frozenset()
        self._ids, self._shard_sizes = np.empty(0, np.int64), [0] * SHARDS
        self._revisions, self._fingerprints = np.empty(0, np.int64), np.empty(0, np.int64)
        self._totals = np.empty(0, np.object_)  # as stored, in JSON
        self._columns = LRUCache[str, Floats](_MOST_CLASSES)  # parsed from those, by class
        self._shares_with: dict[int, list[str]] = {}  # parsed from those too, by root id
        self._sharing = SharingTrees({})
        self._class_sets: dict[ClassSet, int] = {}
        self._readers = weakref.WeakSet[Reader]()
        self._lock = threading.Lock()

    def table(
        self, connection: sa.Connection, shard_revisions: Set[str], classes: Collection[str]
    ) -> HostTable:
        """Return the fleet at these values of SHARD_REVISION, with the totals of `classes`.

        It raises NeedsSnapshot if the connection sees others. A host that lacks one of the classes
        may be shown as lacking others too.
        """
        with self._lock:
            if differing := shard_revisions ^ self._shard_revisions:
                changed = {int(each.split()[0]) for each in differing}
                rows = sorted(_OF_SHARDS.rows_for(connection, changed))
                first_tree = bisect.bisect(rows, (1,))
                if {row[3] for row in rows[:first_tree]} != differing & shard_revisions:
                    raise NeedsSnapshot
                self._update(changed, rows[first_tree:])
                self._shard_revisions = shard_revisions
            self._readers.add(reader := Reader())
            totals = self._totals_of(classes)
            columns = self._ids, self._revisions, self._fingerprints
            return HostTable(*columns, totals, self._sharing, reader)

    def class_sets(self, table: HostTable) -> ClassSets:
        """Return which classes each of the table's hosts has, and has free.

        They may be a little newer than the table, and so serve only to order hosts.
        """
        with self._lock:
            if (column := self._columns.get(_CLASS_SET)) is None:
                column = self._columns[_CLASS_SET] = self._parse(self._totals, _CLASS_SET)
            numbers = column[0].astype(np.int64)
            if table.root_ids is not self._ids:
                numbers = np.append(numbers, 0)[self._ids.searchsorted(table.root_ids)]
            return ClassSets(list(self._class_sets), numbers)

    def capacities(self) -> dict[str, Room]:
        """Return each class's capacity: the sum over all hosts, and the most in one place."""
        with self._lock:
            texts = Counter(self._totals.tolist())
        found: dict[str, Room] = {}
        for text, count in texts.items():
            for name, (*_, in_all, on_node, on_provider) in _by_class(text).items():
                old = found.get(name, Room(0, 0))
                largest = max(old[1], on_node), max(old[2], on_provider)
                found[name] = Room(old.in_all + count * in_all, *largest)
        return found

    def _parse(self, texts: Collection[str], name: str) -> Floats:
        """Return the columns of one class, or the one of _CLASS_SET, from the hosts' totals."""
        numbers = {text: at for at, text in enumerate(set(texts))}
        if name == _CLASS_SET:
            known, sets = self._class_sets, map(_class_set, numbers)
            parsed = np.array([[known.setdefault(each, len(known)) for each in sets]], np.float64)
        else:
            distinct = [orjson.loads(text).get(name, _NOTHING) for text in numbers]
            parsed = np.array(distinct, np.float64).reshape(-1, len(_NOTHING)).T
        return parsed.take(np.fromiter(map(numbers.__getitem__, texts), np.int64), axis=1)

    def _totals_of(self, classes: Collection[str]) -> dict[str, Totals]:
        """Return the classes' columns, but stop parsing once no host has them all."""
        totals: dict[str, Totals] = {}
        for name in classes:
            if (columns := self._columns.get(name)) is None:
                if totals and not np.all([each.capacity > 0 for each in totals.values()], 0).any():
                    nothing = np.zeros((len(_NOTHING), len(self._ids)))
                    return dict.fromkeys(classes, Totals(*nothing)) | totals
                columns = self._columns[name] = self._parse(self._totals, name)
            totals[name] = Totals(*columns)
        return totals

    def _update(self, shard_ids: Collection[int], rows: Sequence[Any]) -> None:
        """Replace all that the index has of these shards by `rows`, which are sorted by id."""
        numbers = list(zip(*rows, strict=True))[:3]
        ids, revisions, fingerprints = np.array(numbers, np.int64).reshape(3, -1)
        gone = []
        if not self._has_just(ids, shard_ids):
            is_replaced = np.isin(self._ids % SHARDS, list(shard_ids), kind="table")
            gone = np.setdiff1d(self._ids[is_replaced], ids, assume_unique=True).tolist()
            self._resize(np.sort(np.append(self._ids[~is_replaced], ids)))
        if self._readers:
            self._revisions, self._fingerprints = self._revisions.copy(), self._fingerprints.copy()
            self._columns.update({name: each.copy() for name, each in self._columns.items()})
            self._readers.clear()
        places = self._ids.searchsorted(ids)
        (newer,) = (self._revisions[places] != revisions).nonzero()
        places = places[newer]
        shared: dict[str, str] = {}  # equal hosts share one text
        texts = [shared.setdefault(rows[at][3], rows[at][3]) for at in newer.tolist()]
        self._totals[places] = np.array(texts, np.object_)
        for name in list(self._columns):
            self._columns[name][:, places] = self._parse(texts, name)
        self._fingerprints[places], self._revisions[places] = fingerprints[newer], revisions[newer]
        self._update_sharing(dict(zip(ids[newer].tolist(), texts, strict=True)), gone)

    def _update_sharing(self, written: Mapping[int, str], gone: Collection[int]) -> None:
        """Note which of the written trees have sharing providers, given their totals."""
        shares_with = self._shares_with
        old = {each: shares_with.pop(each) for each in (*written, *gone) if each in shares_with}
        new = {
            root_id: orjson.loads(text)[SHARES_WITH]
            for root_id, text in written.items()
            if SHARES_WITH in text
        }
        shares_with |= new
        if new != old:
            by_aggregate = defaultdict(list)
            for root_id, aggregates in shares_with.items():
                for aggregate in aggregates:
                    by_aggregate[aggregate].append(root_id)
            self._sharing = SharingTrees(by_aggregate)
        elif new:
            self._sharing = self._sharing._replace(last_changed=list(new)[:_LAST_CHANGED])

    def _has_just(self, ids: Ints, shard_ids: Collection[int]) -> bool:
        """Return whether the ids are those that the index has of these shards."""
        if len(ids) != sum(self._shard_sizes[each] for each in shard_ids):
            return False
        return self._ids.take(self._ids.searchsorted(ids), mode="clip").tobytes() == ids.tobytes()

    def _resize(self, ids: Ints) -> None:
        """Keep rows for just these ids. A new row gets a revision that no tree has."""
        _, source, target = np.intersect1d(self._ids, ids, assume_unique=True, return_indices=True)

        def resized(old: NDArray[Any], filler: object) -> NDArray[Any]:
            new = np.full((*old.shape[:-1], len(ids)), filler, old.dtype)
            new[..., target] = old[..., source]
            return new

        self._revisions = resized(self._revisions, -1)
        self._fingerprints, self._totals = resized(self._fingerprints, 0), resized(self._totals, "")
        for name in list(self._columns):
            self._columns[name] = resized(self._columns[name], 0)
        self._ids, self._shard_sizes = ids, np.bincount(ids % SHARDS, minlength=SHARDS).tolist()


def _by_class(totals: str) -> dict[str, list[float]]:
    return {name: each for name, each in orjson.loads(totals).items() if name != SHARES_WITH}


def _class_set(totals: str) -> ClassSet:
    by_class = _by_class(totals)
    return ClassSet(frozenset(by_class), frozenset(name for name in by_class if by_class[name][0]))
